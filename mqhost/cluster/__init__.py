"""Launching, finding, driving and waiting for a cluster, by the bus and the Kafka protocol alone.

`handle.Cluster` is the public face. It and the command line both stand on `session.Session`.
"""
