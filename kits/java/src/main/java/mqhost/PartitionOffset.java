package mqhost;

/** A place in a partition. */
public record PartitionOffset(String topic, int partition, long offset) {}
