"""Partitions on disk: segments, indexes, recovery, retention, compaction and producer state."""
