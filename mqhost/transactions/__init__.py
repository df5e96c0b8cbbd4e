"""Producer ids, and the coordinator that makes writes to many partitions atomic."""
