package mqhost;

/** Names a partition. */
public record PartitionId(String topic, int partition) {}
