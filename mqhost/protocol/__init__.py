"""Kafka's wire protocol. Read `framing` for what surrounds a message, then `codec` for what is in one.

`messages/` and `error_codes` are generated from Apache Kafka's specifications by tools/generate_protocol.py.
"""
