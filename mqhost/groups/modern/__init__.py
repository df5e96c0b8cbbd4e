"""What groups share whose coordinator assigns the partitions. Kafka calls them modern groups."""
