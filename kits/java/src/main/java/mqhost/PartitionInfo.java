package mqhost;

import java.util.List;

/** A partition at one moment. {@code leader} is null while it is offline. */
public record PartitionInfo(
        String topic,
        int partition,
        Integer leader,
        List<Integer> replicas,
        List<Integer> isr,
        int leaderEpoch,
        long startOffset,
        long lastStableOffset,
        long highWatermark,
        long endOffset,
        List<Integer> eligibleLeaders,
        List<Integer> addingReplicas,
        List<Integer> removingReplicas,
        boolean isHealthy,
        boolean stale) {}
