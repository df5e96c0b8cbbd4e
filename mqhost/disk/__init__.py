"""Partitions on disk: segments, indexes, recovery, retention, compaction and producer state.

Start with `log.py` and `segment.py`. A follower's truncation is decided in `replication/truncation.py`.

A segment's *summary* is a small file with its size, offsets and index checksums. It is written once the
segment is flushed, so that a restart can trust the segment without reading it. Kafka has no such file.
"""
