package mqhost;

/** A fault that hits each request that passes all its filters. Each filter returns a copy. */
public final class RequestFault extends Fault {
    RequestFault(Parameters parameters) {
        super(parameters);
    }

    /** Only this API, by Kafka's name, such as "Produce" or "OffsetCommit". */
    public RequestFault api(String api) {
        return new RequestFault(parameters().and("api", api));
    }

    /** Only requests that name this topic. */
    public RequestFault topic(String topic) {
        return new RequestFault(parameters().and("topic", topic));
    }

    /** Only this partition. An error spares the request's other partitions. */
    public RequestFault partition(int partition) {
        return new RequestFault(parameters().and("partition", partition));
    }

    /** Only requests that name this group. */
    public RequestFault group(String group) {
        return new RequestFault(parameters().and("group", group));
    }

    /** Only requests that name this transactional id. */
    public RequestFault transactionalId(String transactionalId) {
        return new RequestFault(parameters().and("transactional_id", transactionalId));
    }

    /** Only requests to the broker with this id. */
    public RequestFault broker(int broker) {
        return new RequestFault(parameters().and("broker", broker));
    }

    /** Only clients with this client.id. */
    public RequestFault clientId(String clientId) {
        return new RequestFault(parameters().and("client_id", clientId));
    }

    /** First lets this many pass, across the cluster. */
    public RequestFault after(long requests) {
        return new RequestFault(parameters().and("after", requests));
    }

    /** Stops after this many hits, across the cluster. */
    public RequestFault times(long hits) {
        return new RequestFault(parameters().and("times", hits));
    }

    /** Hits only this share of requests, up to 1. */
    public RequestFault rate(double share) {
        return new RequestFault(parameters().and("rate", share));
    }

    /** With a rate: the same seed picks the same requests. */
    public RequestFault seed(long seed) {
        return new RequestFault(parameters().and("seed", seed));
    }
}
