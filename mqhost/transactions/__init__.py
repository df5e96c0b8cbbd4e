"""Producer ids, and the coordinator that makes writes to many partitions atomic.

Read `state_machine.py` for a transaction's stages, then `requests.py`, `markers.py` and `verification.py`.
"""
