package mqhost;

import java.time.Duration;

/** A process from {@link KafkaCluster#runApp}. It ends with its test, at the latest. */
public final class App implements AutoCloseable {
    private final Control control;
    private final int id;

    App(Control control, int id) {
        this.control = control;
        this.id = id;
    }

    public int id() {
        return id;
    }

    /** What it runs, as a shell would take it. */
    public String command() {
        return control.call("app.command", self()).getAsString();
    }

    public boolean isRunning() {
        return control.call("app.is_running", self()).getAsBoolean();
    }

    /** Null while it is not running. */
    public Long pid() {
        return Json.read(control.call("app.pid", self()), Long.class);
    }

    /** Null while it runs. A negative number is the signal that ended it. */
    public Integer exitCode() {
        return Json.read(control.call("app.exit_code", self()), Integer.class);
    }

    /** The last 256 KiB of its stdout and stderr, over all its starts. */
    public String output() {
        return control.call("app.output", self()).getAsString();
    }

    /** Ends it and all its children with SIGKILL, as a crash would. */
    public void kill() {
        control.call("app.kill", self());
    }

    /** Starts it again, unless it runs. Does not wait for it to be ready. */
    public void start() {
        control.call("app.start", self());
    }

    /** Sends SIGTERM, and kills what is left after 10 s. */
    public void stop() {
        control.call("app.stop", self());
    }

    public void stop(Duration timeout) {
        control.call("app.stop", self().and("timeout", timeout));
    }

    /** Stops it cleanly, and starts it again. */
    public void restart() {
        control.call("app.restart", self());
    }

    /** Waits up to 30 s until it ends by itself, and returns its exit code. */
    public int waitFor() {
        return control.call("app.wait", self()).getAsInt();
    }

    public int waitFor(Duration timeout) {
        return control.call("app.wait", self().and("timeout", timeout)).getAsInt();
    }

    /** Kills it for good. {@link #output} can still be read. */
    @Override
    public void close() {
        control.call("app.close", self());
    }

    @Override
    public String toString() {
        return "App " + id;
    }

    private Parameters self() {
        return Parameters.of("id", id);
    }
}
