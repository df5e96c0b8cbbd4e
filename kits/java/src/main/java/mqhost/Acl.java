package mqhost;

/** Access rules to create or delete: {@code Acl.of("User:ada", "consumer").topic("orders")}. Immutable. */
public final class Acl {
    private final Parameters parameters;

    private Acl(Parameters parameters) {
        this.parameters = parameters;
    }

    /** For deleting: the principal's rules for any operation. */
    public static Acl of(String principal) {
        return new Acl(Parameters.of("principal", principal));
    }

    /** {@code operation} is Kafka's name for one, or "producer" or "consumer" for all that such a client needs. */
    public static Acl of(String principal, String operation) {
        return new Acl(Parameters.of("principal", principal).and("operation", operation));
    }

    public Acl topic(String topic) {
        return new Acl(parameters().and("topic", topic));
    }

    public Acl group(String group) {
        return new Acl(parameters().and("group", group));
    }

    public Acl transactionalId(String transactionalId) {
        return new Acl(parameters().and("transactional_id", transactionalId));
    }

    /** On the cluster itself. */
    public Acl cluster() {
        return new Acl(parameters().and("cluster", true));
    }

    /** For creating: the names are prefixes. */
    public Acl prefixed() {
        return new Acl(parameters().and("prefixed", true));
    }

    /** For creating: deny instead of allow. */
    public Acl deny() {
        return new Acl(parameters().and("deny", true));
    }

    /** For creating: only from this host. */
    public Acl host(String host) {
        return new Acl(parameters().and("host", host));
    }

    Parameters parameters() {
        return parameters;
    }
}
