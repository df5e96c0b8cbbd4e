package mqhost;

import java.util.List;

/** The whole cluster at one moment. */
public record Snapshot(
        String clusterId,
        long timeMs,
        long timeAheadMs,
        List<BrokerInfo> brokers,
        List<TopicInfo> topics,
        List<GroupInfo> groups,
        List<TransactionInfo> transactions,
        List<RequestCounts> requests,
        List<Event> events,
        List<Finding> findings) {
    /** {@code pid} is null while the broker is down. */
    public record BrokerInfo(
            int id, String host, int port, Long pid, Broker.State state, boolean fenced, String rack) {}

    /** What the clients with one id have asked of one API. */
    public record RequestCounts(String clientId, String api, long requests, long errors, String lastError) {}
}
