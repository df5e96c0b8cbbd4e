package mqhost;

import java.time.Duration;

/**
 * A failure for {@link KafkaCluster#inject}: {@code Fault.lostReply().api("Produce").times(1)}.
 *
 * <p>A fault is immutable, and can be injected any number of times. The kit's own reads and writes are exempt.
 */
public sealed class Fault permits RequestFault, Fault.HoldPartition, Fault.SmallFetches {
    private final Parameters parameters;

    Fault(Parameters parameters) {
        this.parameters = parameters;
    }

    /** Carries the request out, then closes the connection unanswered. */
    public static RequestFault lostReply() {
        return new RequestFault(named("lost-reply"));
    }

    /** Closes the connection before carrying the request out. */
    public static RequestFault disconnect() {
        return new RequestFault(named("disconnect"));
    }

    /** Answers with an error, such as "NOT_ENOUGH_REPLICAS", and does not carry the request out. */
    public static RequestFault errorReply(String error) {
        return new RequestFault(named("error-reply").and("error", error));
    }

    /** Carries the request out, then answers with an error, such as "REQUEST_TIMED_OUT". */
    public static RequestFault lateError(String error) {
        return new RequestFault(named("late-error").and("error", error));
    }

    /** Carries the request out, and holds its reply. Clearing the fault lets held replies go. */
    public static RequestFault delay(Duration duration) {
        return new RequestFault(named("delay").and("seconds", duration));
    }

    /** Closes the connection, and carries the request out this much later, perhaps after its retry. */
    public static RequestFault lateRequest(Duration duration) {
        return new RequestFault(named("late-request").and("seconds", duration));
    }

    /** Gives consumers no more records of a partition. Writes go on. */
    public static HoldPartition holdPartition(String topic, int partition) {
        return new HoldPartition(named("hold-partition").and("topic", topic).and("partition", partition));
    }

    /** Answers each fetch with one batch at most. The partitions take turns. */
    public static SmallFetches smallFetches() {
        return new SmallFetches(named("small-fetches"));
    }

    /** Delays a broker's fetches from its leaders. acks=all then waits for it, until it leaves the ISR. */
    public static Fault slowReplica(int broker, Duration duration) {
        return new Fault(named("slow-replica").and("broker", broker).and("seconds", duration));
    }

    /** Fails a broker's appends as a full disk would. */
    public static Fault diskFull(int broker) {
        return new Fault(named("disk-full").and("broker", broker));
    }

    @Override
    public String toString() {
        return parameters.toString();
    }

    Parameters parameters() {
        return parameters;
    }

    private static Parameters named(String kind) {
        return Parameters.of("fault", kind);
    }

    /** From {@link #holdPartition}. */
    public static final class HoldPartition extends Fault {
        private HoldPartition(Parameters parameters) {
            super(parameters);
        }

        /** Only for consumers with this client.id. */
        public HoldPartition clientId(String clientId) {
            return new HoldPartition(parameters().and("client_id", clientId));
        }
    }

    /** From {@link #smallFetches}. */
    public static final class SmallFetches extends Fault {
        private SmallFetches(Parameters parameters) {
            super(parameters);
        }

        /** Only for consumers with this client.id. */
        public SmallFetches clientId(String clientId) {
            return new SmallFetches(parameters().and("client_id", clientId));
        }

        /** Only for fetches that name this topic. */
        public SmallFetches topic(String topic) {
            return new SmallFetches(parameters().and("topic", topic));
        }
    }
}
