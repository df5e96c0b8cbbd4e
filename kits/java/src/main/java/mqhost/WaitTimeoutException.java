package mqhost;

/** A wait ran out of time. The message says what it wanted, and what it last saw. */
public final class WaitTimeoutException extends MqhostException {
    private static final long serialVersionUID = 1;

    WaitTimeoutException(String message) {
        super(message);
    }
}
