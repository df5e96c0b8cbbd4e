package mqhost;

import java.util.List;
import java.util.Map;

/** A topic at one moment. {@code config} has the settings that were made on the topic itself. */
public record TopicInfo(
        String name,
        List<PartitionInfo> partitions,
        boolean internal,
        Map<String, String> config,
        int minInsyncReplicas) {}
