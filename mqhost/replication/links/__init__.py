"""How records travel from a leader to a follower: fetches on a socket, batches in a shared-memory ring.

Kafka's followers send the same Fetch request as consumers, over TCP. These brokers share a machine, so
they hold the same conversation in a cheaper form, which `protocol.py` describes.
"""
