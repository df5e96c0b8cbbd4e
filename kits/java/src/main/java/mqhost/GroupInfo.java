package mqhost;

import java.util.List;

/** A consumer group at one moment. {@code state} is Kafka's word, such as "Stable" or "Empty". */
public record GroupInfo(
        String name,
        String state,
        String type,
        List<Member> members,
        List<Offset> offsets,
        long lag,
        String assignor,
        Integer coordinator,
        long inFlight,
        List<Deliveries> deliveries) {
    /** A consumer in the group. {@code instanceId} is null unless its membership is static. */
    public record Member(
            String memberId,
            String clientId,
            String host,
            List<String> subscription,
            List<PartitionId> assignment,
            String instanceId) {}

    /** Where the group stands in a partition. What is not known, or not there, is null. */
    public record Offset(
            String topic, int partition, Long committedOffset, Long endOffset, Long lag, String memberId) {}

    /** A share group's unfinished records with one delivery count. {@code memberId} is null if nobody holds them. */
    public record Deliveries(String topic, int partition, int deliveryCount, long records, String memberId) {}
}
