package mqhost;

import java.util.List;

/** A transactional id's latest transaction. {@code state} is Kafka's word, such as "Ongoing". */
public record TransactionInfo(
        String transactionalId,
        String state,
        long producerId,
        int producerEpoch,
        long startedMs,
        int timeoutMs,
        List<PartitionId> partitions,
        Integer coordinator) {}
