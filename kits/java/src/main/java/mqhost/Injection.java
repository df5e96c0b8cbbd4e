package mqhost;

/** An armed fault. It lasts until it is cleared or closed, or its test ends. */
public final class Injection implements AutoCloseable {
    private final Control control;
    private final int id;

    Injection(Control control, int id) {
        this.control = control;
        this.id = id;
    }

    public int id() {
        return id;
    }

    /** How many requests it has hit, across the cluster. This can still be read once it is cleared. */
    public long hits() {
        return control.call("injection.hits", self()).getAsLong();
    }

    /** Disarms it. */
    public void clear() {
        control.call("injection.clear", self());
    }

    @Override
    public void close() {
        try {
            clear();
        } catch (NotRunningException expected) {
            // A stopped cluster has no faults left to clear.
        }
    }

    @Override
    public String toString() {
        return "Injection " + id;
    }

    private Parameters self() {
        return Parameters.of("id", id);
    }
}
