package mqhost.junit;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import mqhost.KafkaCluster;

/** Clusters that start while Spring is still preparing their context, so that the two take their time together. */
final class EarlyClusters {
    private static final Set<MqhostTest> SEEN = new HashSet<>();
    private static final Map<MqhostTest, CompletableFuture<KafkaCluster>> UNCLAIMED = new HashMap<>();

    private EarlyClusters() {}

    /** Only an annotation's first class is sure to need a cluster. A later one may get a cached context. */
    static synchronized void startIfNew(MqhostTest wanted) {
        if (SEEN.add(wanted)) {
            UNCLAIMED.put(wanted, CompletableFuture.supplyAsync(() -> Tests.launch(wanted), EarlyClusters::inThread));
        }
    }

    static KafkaCluster takeOrLaunch(MqhostTest wanted) {
        CompletableFuture<KafkaCluster> early = take(wanted);
        try {
            return early == null ? Tests.launch(wanted) : early.join();
        } catch (CompletionException wrapper) {
            throw wrapper.getCause() instanceof RuntimeException error ? error : wrapper;
        }
    }

    private static synchronized CompletableFuture<KafkaCluster> take(MqhostTest wanted) {
        return UNCLAIMED.remove(wanted);
    }

    private static void inThread(Runnable work) {
        var thread = new Thread(work, "mqhost-start");
        thread.setDaemon(true);
        thread.start();
    }
}
