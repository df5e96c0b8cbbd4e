"""One broker: its start and stop, its metadata, and the parts that serve its partitions."""
