package mqhost;

import com.google.gson.annotations.SerializedName;

/** One broker's process. */
public final class Broker {
    /** What a broker is doing. */
    public enum State {
        @SerializedName("up")
        UP,
        @SerializedName("starting")
        STARTING,
        @SerializedName("down")
        DOWN,
        @SerializedName("paused")
        PAUSED,
        @SerializedName("isolated")
        ISOLATED
    }

    private final Control control;
    private final int id;

    Broker(Control control, int id) {
        this.control = control;
        this.id = id;
    }

    public int id() {
        return id;
    }

    public State state() {
        return Json.read(control.call("broker.state", self()), State.class);
    }

    public String host() {
        return control.call("broker.host", self()).getAsString();
    }

    /** It stays the same through restarts. */
    public int port() {
        return control.call("broker.port", self()).getAsInt();
    }

    /** Null while the broker is down. */
    public Long pid() {
        return Json.read(control.call("broker.pid", self()), Long.class);
    }

    /** Ends it with SIGKILL, and returns once the other brokers know the new leaders. */
    public void kill() {
        control.call("broker.kill", self());
    }

    /** Kills it as a power cut would: what it has not flushed is lost. */
    public void killLosingUnflushed() {
        control.call("broker.kill", self().and("lose_unflushed", true));
    }

    /** Shuts it down cleanly, handing its partitions over first. */
    public void stop() {
        control.call("broker.stop", self());
    }

    /** Starts it, and returns once it serves clients. It may still be catching up. */
    public void start() {
        control.call("broker.start", self());
    }

    /** Stops it cleanly, and starts it again. */
    public void restart() {
        control.call("broker.restart", self());
    }

    /** Freezes it until {@link #resume}. The cluster finds out by its timeouts. */
    public void pause() {
        control.call("broker.pause", self());
    }

    public void resume() {
        control.call("broker.resume", self());
    }

    /** Cuts it off from its peers and the controller, not from clients, until {@link #heal}. */
    public void isolate() {
        control.call("broker.isolate", self());
    }

    public void heal() {
        control.call("broker.heal", self());
    }

    /** Rebuilds its replicas on the other brokers, then stops it and forgets it. */
    public void remove() {
        control.call("broker.remove", self());
    }

    @Override
    public String toString() {
        return "Broker " + id;
    }

    private Parameters self() {
        return Parameters.of("id", id);
    }
}
