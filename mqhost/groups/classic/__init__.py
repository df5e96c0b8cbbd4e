"""Classic groups: all members rejoin at once, and one of them, the leader, assigns the partitions."""
