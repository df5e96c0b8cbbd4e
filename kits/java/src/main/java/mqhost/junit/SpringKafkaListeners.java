package mqhost.junit;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import mqhost.GroupInfo;
import mqhost.KafkaCluster;
import org.springframework.context.ApplicationContext;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.listener.MessageListenerContainer;

/**
 * The Kafka listeners of one application context. They have to get all that the context's next test writes.
 *
 * <p>A context is ready before its listeners have joined their groups. By default a new group starts at the end of each
 * partition, so it would skip a record that was written sooner. So a context's first test waits for them.
 *
 * <p>Under {@code mqhost run} and {@code mqhost explore} all contexts have the same cluster, where a cached context's
 * listeners would take another's records. So there, only the listeners of the current test's context run.
 */
final class SpringKafkaListeners {
    private static final String OFFSET_RESET = "auto.offset.reset";
    private static final Duration PATIENCE = Duration.ofSeconds(10);
    private static final long POLL_INTERVAL_MS = 20;

    private static final Map<KafkaCluster, SpringKafkaListeners> KNOWN = new HashMap<>();

    private final ApplicationContext context;
    private final KafkaCluster cluster;
    private final String clusterId;
    private final List<MessageListenerContainer> stoppedByUs = new ArrayList<>();
    private boolean haveJoined;

    private SpringKafkaListeners(ApplicationContext context, KafkaCluster cluster) {
        this.context = context;
        this.cluster = cluster;
        clusterId = cluster.clusterId();
    }

    static synchronized void prepare(ApplicationContext context, KafkaCluster cluster) throws InterruptedException {
        KNOWN.keySet().removeIf(KafkaCluster::isClosed);
        SpringKafkaListeners own = KNOWN.computeIfAbsent(cluster, key -> new SpringKafkaListeners(context, key));
        KNOWN.values().stream()
                .filter(other -> other != own && other.clusterId.equals(own.clusterId))
                .forEach(SpringKafkaListeners::stop);
        own.stoppedByUs.forEach(MessageListenerContainer::start);
        own.stoppedByUs.clear();
        if (!own.haveJoined) {
            own.awaitJoined();
            own.haveJoined = true;
        }
    }

    private void stop() {
        for (MessageListenerContainer listener : running().toList()) {
            listener.stop();
            stoppedByUs.add(listener);
            haveJoined = false;
        }
    }

    private void awaitJoined() throws InterruptedException {
        var waiting = new ArrayList<>(
                running().filter(SpringKafkaListeners::joinsAGroup).toList());
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!waiting.isEmpty()) {
            List<GroupInfo> groups = cluster.snapshot().groups();
            waiting.removeIf(listener -> groups.stream().anyMatch(group -> isReady(listener, group)));
            if (System.nanoTime() - deadline > 0) {
                // This is no error: the test may be about to create the listener's topic, or to grant it access.
                for (MessageListenerContainer listener : waiting) {
                    System.err.printf(
                            "mqhost: group '%s' has no position in its topics after %d s. The test starts anyway.%n",
                            listener.getGroupId(), PATIENCE.toSeconds());
                }
                return;
            }
            Thread.sleep(waiting.isEmpty() ? 0 : POLL_INTERVAL_MS);
        }
    }

    private Stream<MessageListenerContainer> running() {
        Stream<MessageListenerContainer> annotated =
                context.getBeanProvider(KafkaListenerEndpointRegistry.class).stream()
                        .flatMap(registry -> registry.getListenerContainers().stream());
        return Stream.concat(annotated, context.getBeanProvider(MessageListenerContainer.class).stream())
                .filter(MessageListenerContainer::isRunning);
    }

    private static boolean joinsAGroup(MessageListenerContainer listener) {
        return listener.getGroupId() != null
                && listener.getContainerProperties().getTopicPartitions() == null;
    }

    private boolean isReady(MessageListenerContainer listener, GroupInfo group) {
        if (!group.name().equals(listener.getGroupId()) || !group.state().equals("Stable")) {
            return false;
        }
        if (startsAtEarliest(listener)) {
            return true;
        }
        String[] topics = listener.getContainerProperties().getTopics(); // Null for a pattern.
        List<String> assigned =
                group.offsets().stream().map(GroupInfo.Offset::topic).toList();
        // Spring commits a listener's starting position at once, unless it uses transactions or automatic commits.
        boolean hasCommitted = group.offsets().stream().allMatch(offset -> offset.committedOffset() != null);
        return (topics == null || assigned.containsAll(List.of(topics))) && (hasCommitted || hasFetched(listener));
    }

    private static boolean hasFetched(MessageListenerContainer listener) {
        return listener.metrics().values().stream()
                .flatMap(metrics -> metrics.values().stream())
                .filter(metric -> metric.metricName().name().equals("fetch-total"))
                .anyMatch(metric -> metric.metricValue() instanceof Double fetches && fetches > 0);
    }

    private boolean startsAtEarliest(MessageListenerContainer listener) {
        Object own =
                listener.getContainerProperties().getKafkaConsumerProperties().getProperty(OFFSET_RESET);
        // A listener does not tell which factory made its consumer, so all of them have to agree.
        return context.getBeanProvider(ConsumerFactory.class).stream().allMatch(factory -> {
            Map<?, ?> properties = factory.getConfigurationProperties();
            return "earliest".equals(own == null ? properties.get(OFFSET_RESET) : own);
        });
    }
}
