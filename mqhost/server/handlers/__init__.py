"""What the broker does for each API: a handler turns a request into calls on the broker, and replies.

A file is named after its API, or after the words that a family shares: DescribeAcls is in `acls.py`.
"""
