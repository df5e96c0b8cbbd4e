package mqhost;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/**
 * One {@code mqhost control} process, and JSON-RPC over its stdin and stdout. Any thread may call.
 *
 * <p>The process removes its cluster when its stdin ends, so even a JVM that is killed leaves nothing behind.
 */
final class Control implements AutoCloseable {
    private static final int PROTOCOL = 1;
    private static final int USAGE_EXIT_CODE = 2;
    private static final int EXIT_TIMEOUT_SECONDS = 30;
    private static final String INSTALL = "Install it from a clone or a git URL, with `pipx install --force"
            + " /path/to/mqhost` or `pip install --upgrade git+URL`. If it is not on the PATH, set MQHOST_BIN to it.";

    private final Process process;
    private final Writer requests;
    private final AtomicLong lastId = new AtomicLong();
    private final Map<Long, CompletableFuture<JsonObject>> waiting = new ConcurrentHashMap<>();
    private final StringBuffer startErrors = new StringBuffer();
    private final Thread errorReader;
    private volatile boolean hasStarted;
    private volatile boolean hasEnded;

    private Control(Process process) {
        this.process = process;
        requests = process.outputWriter(UTF_8);
        errorReader = inBackground("mqhost-stderr", this::passOnErrors);
        inBackground("mqhost-replies", this::readReplies);
    }

    static Control start(String executable, List<String> options) {
        var control = new Control(spawn(executable, options));
        try {
            if (control.call("version").getAsJsonObject().get("protocol").getAsInt() < PROTOCOL) {
                throw tooOld(executable);
            }
        } catch (NotRunningException ended) {
            throw control.whyItDidNotStart(executable);
        } catch (RuntimeException error) {
            control.close();
            throw error;
        }
        control.hasStarted = true;
        return control;
    }

    JsonElement call(String method) {
        return call(method, Parameters.NONE);
    }

    JsonElement call(String method, Parameters parameters) {
        long id = lastId.incrementAndGet();
        String line = Json.write(Map.of("jsonrpc", "2.0", "id", id, "method", method, "params", parameters.byName()));
        var pending = new CompletableFuture<JsonObject>();
        // In this order: either readReplies sees the call when the process ends, or the call sees hasEnded.
        waiting.put(id, pending);
        try {
            if (hasEnded) {
                throw ended();
            }
            synchronized (requests) {
                requests.append(line).append('\n').flush();
            }
            return resultOf(pending.get());
        } catch (IOException | ExecutionException error) {
            throw ended();
        } catch (InterruptedException error) {
            throw interrupted(error);
        } finally {
            waiting.remove(id);
        }
    }

    boolean hasEnded() {
        return hasEnded;
    }

    @Override
    public void close() {
        hasEnded = true;
        try {
            synchronized (requests) {
                requests.close();
            }
        } catch (IOException expected) {
            // The process has ended already.
        }
        try {
            if (!process.waitFor(EXIT_TIMEOUT_SECONDS, TimeUnit.SECONDS)) {
                process.destroyForcibly();
            }
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt(); // The process ends without our waiting.
        }
    }

    private static JsonElement resultOf(JsonObject reply) {
        JsonObject error = reply.getAsJsonObject("error");
        if (error != null) {
            String kind = error.getAsJsonObject("data").get("kind").getAsString();
            throw MqhostException.of(kind, error.get("message").getAsString());
        }
        return reply.get("result");
    }

    private void readReplies() {
        try (BufferedReader replies = process.inputReader(UTF_8)) {
            replies.lines()
                    .filter(line -> line.startsWith("{")) // A version manager's wrapper may print lines of its own.
                    .forEach(line -> deliver(JsonParser.parseString(line).getAsJsonObject()));
        } catch (IOException | UncheckedIOException expected) {
            // The process has ended, which each waiting call is told below.
        } finally {
            hasEnded = true;
            waiting.values().forEach(pending -> pending.completeExceptionally(ended()));
        }
    }

    private void deliver(JsonObject reply) {
        if (reply.get("id").isJsonNull()) {
            // A request was refused unread, as one that is too long is. We cannot tell which, so fail them all.
            waiting.values().forEach(pending -> pending.complete(reply));
            return;
        }
        CompletableFuture<JsonObject> pending = waiting.get(reply.get("id").getAsLong());
        if (pending != null) { // Otherwise its caller was interrupted.
            pending.complete(reply);
        }
    }

    private void passOnErrors() {
        try (BufferedReader errors = process.errorReader(UTF_8)) {
            errors.lines().forEach(line -> {
                System.err.println(line);
                if (!hasStarted) {
                    startErrors.append(line).append('\n');
                }
            });
        } catch (IOException | UncheckedIOException expected) {
            // The process has ended.
        }
    }

    private MqhostException whyItDidNotStart(String executable) {
        close();
        try {
            errorReader.join(TimeUnit.SECONDS.toMillis(1));
            String message =
                    "mqhost did not start a cluster: " + startErrors.toString().strip();
            if (process.waitFor() != USAGE_EXIT_CODE) {
                return new MqhostException(message);
            }
            // A wrong option and a release with no `control` exit alike, but only the first has help for it.
            return spawn(executable, List.of("--help")).waitFor() == 0
                    ? new ConfigException(message)
                    : tooOld(executable);
        } catch (InterruptedException error) {
            return interrupted(error);
        }
    }

    private static Process spawn(String executable, List<String> options) {
        var command = new ArrayList<>(List.of(executable, "control"));
        command.addAll(options);
        try {
            return new ProcessBuilder(command).start();
        } catch (IOException error) {
            throw new MqhostException("Cannot run '" + executable + "'. " + INSTALL, error);
        }
    }

    private static Thread inBackground(String name, Runnable work) {
        var thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private static MqhostException tooOld(String executable) {
        return new MqhostException("'" + executable + "' is too old for this kit. " + INSTALL);
    }

    private static NotRunningException ended() {
        return new NotRunningException("This cluster is gone: it was closed, or its `mqhost control` has ended.");
    }

    private static MqhostException interrupted(InterruptedException cause) {
        Thread.currentThread().interrupt();
        return new MqhostException("Interrupted while waiting for mqhost.", cause);
    }
}
