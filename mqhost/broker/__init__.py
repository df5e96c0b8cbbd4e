"""One broker: its life, its metadata, and the parts that serve its partitions."""
