package mqhost;

/** Quotas to set or delete: {@code Quota.ofClientId("shop").producerByteRate(1024)}. Immutable. */
public final class Quota {
    /** In place of a name: each user, client id or address that has no quota of its own. */
    public static final String DEFAULT = "<default>";

    private final Parameters owner;
    private final Parameters parameters;

    private Quota(Parameters owner, Parameters parameters) {
        this.owner = owner;
        this.parameters = parameters;
    }

    private static Quota of(Parameters owner) {
        return new Quota(owner, owner);
    }

    public static Quota ofUser(String user) {
        return of(Parameters.of("user", user));
    }

    public static Quota ofUser(String user, String clientId) {
        return of(Parameters.of("user", user).and("client_id", clientId));
    }

    public static Quota ofClientId(String clientId) {
        return of(Parameters.of("client_id", clientId));
    }

    public static Quota ofIp(String address) {
        return of(Parameters.of("ip", address));
    }

    public Quota producerByteRate(long perSecond) {
        return new Quota(owner, parameters.and("producer_byte_rate", perSecond));
    }

    public Quota consumerByteRate(long perSecond) {
        return new Quota(owner, parameters.and("consumer_byte_rate", perSecond));
    }

    public Quota requestPercentage(double ofOneCore) {
        return new Quota(owner, parameters.and("request_percentage", ofOneCore));
    }

    public Quota controllerMutationRate(double perSecond) {
        return new Quota(owner, parameters.and("controller_mutation_rate", perSecond));
    }

    public Quota connectionCreationRate(int perSecond) {
        return new Quota(owner, parameters.and("connection_creation_rate", perSecond));
    }

    Parameters owner() {
        return owner;
    }

    Parameters parameters() {
        return parameters;
    }
}
