"""Replication: how the copies of a partition stay the same, and when a write is safe.

One replica of each partition is the leader, and takes the writes. The others are followers, which fetch
from the leader. Read in this order:

    replica          one broker's copy of a partition, and the path of a write through it
    high_watermark   which records are committed, and so visible and safe
    isr              which followers are in sync, and how they leave and rejoin
    truncation       how a follower drops the records that a new leader never had
    commit_waiters   how an acks=all write waits
    manager          all the replicas of a broker, kept in step with the metadata
    links/           how fetches and records travel between brokers
"""
