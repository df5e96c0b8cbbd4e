"""Kafka's controller: which brokers are alive, which topics exist, and who leads each partition.

Start with `controller.py`, then `broker_registration.py`, `partition_changes.py` and `elections.py`.
The metadata is a tree of *nodes*, each a JSON value at a path, as in ZooKeeper. An *image* is one process's
copy of that tree (`metadata/image.py`).
"""
