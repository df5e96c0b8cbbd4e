package mqhost;

/** mqhost could not do what was asked. The message is one that a user can act on. */
public class MqhostException extends RuntimeException {
    private static final long serialVersionUID = 1;

    MqhostException(String message) {
        super(message);
    }

    MqhostException(String message, Throwable cause) {
        super(message, cause);
    }

    /** The exception for the {@code kind} of an error from {@code mqhost control}. */
    static MqhostException of(String kind, String message) {
        return switch (kind) {
            case "ConfigError" -> new ConfigException(message);
            case "NotRunningError" -> new NotRunningException(message);
            case "WaitTimeoutError" -> new WaitTimeoutException(message);
            default -> new MqhostException(message);
        };
    }
}
