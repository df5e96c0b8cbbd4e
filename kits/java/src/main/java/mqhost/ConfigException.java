package mqhost;

/** An argument or an option is wrong. */
public final class ConfigException extends MqhostException {
    private static final long serialVersionUID = 1;

    ConfigException(String message) {
        super(message);
    }
}
