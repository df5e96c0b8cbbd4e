package mqhost;

/** The cluster or the app has been stopped. */
public final class NotRunningException extends MqhostException {
    private static final long serialVersionUID = 1;

    NotRunningException(String message) {
        super(message);
    }
}
