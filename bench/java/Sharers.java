import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The members of a share group, for Mover. The group has its topic's name. */
class Sharers {
    static final List<KafkaShareConsumer<byte[], byte[]>> members = new ArrayList<>();
    static final AtomicInteger received = new AtomicInteger();

    /** Returns once every member has partitions, so that no peer's heartbeat interval is timed. */
    static long join(String servers, String topic, int count) throws Exception {
        received.set(0);
        try (var admin = Admin.create(Map.of("bootstrap.servers", servers))) {
            var earliest = new ConfigEntry("share.auto.offset.reset", "earliest");
            var change = List.of(new AlterConfigOp(earliest, AlterConfigOp.OpType.SET));
            admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, topic), change)).all().get();
            Map<String, Object> settings = Map.of(
                    "bootstrap.servers", servers, "group.id", topic, "retry.backoff.ms", "10", "fetch.max.wait.ms", "10");
            while (members.size() < count) {
                members.add(new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer()));
                members.get(members.size() - 1).subscribe(List.of(topic));
            }
            // A second's polling after that, for the members to hear of it and open their sessions.
            for (int settledRounds = 0; settledRounds < 10; settledRounds += isSettled(admin, topic) ? 1 : 0) {
                for (var member : members) received.addAndGet(member.poll(Duration.ofMillis(100 / count)).count());
            }
        }
        return 0;
    }

    static boolean isSettled(Admin admin, String group) throws InterruptedException {
        try {
            var described = admin.describeShareGroups(List.of(group)).all().get().get(group);
            return members.size() == described.members().stream()
                    .filter(each -> each.memberEpoch() == described.groupEpoch())
                    .filter(each -> !each.assignment().topicPartitions().isEmpty())
                    .count();
        } catch (ExecutionException notYetThere) {
            return false;
        }
    }

    /** Each member polls in a thread of its own, until the group has received and accepted this many records. */
    static long drain(int count) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(members.size());
        var ended = new AtomicLong();
        long started = System.nanoTime();
        var work = members.stream().<Callable<Void>>map(member -> () -> {
            while (received.get() < count) {
                var records = member.poll(Duration.ofMillis(10));
                if (System.nanoTime() - started > 300e9) throw new IllegalStateException("Records are missing");
                if (records.isEmpty()) continue;
                if (!Mover.values.contains(ByteBuffer.wrap(records.iterator().next().value()))) {
                    throw new IllegalStateException("A record was read that was never sent");
                }
                received.addAndGet(records.count());
            }
            for (var refusal : member.commitSync().values()) if (refusal.isPresent()) throw refusal.get();
            ended.accumulateAndGet(System.nanoTime(), Math::max);
            return null;
        });
        for (var done : threads.invokeAll(work.toList())) done.get();
        if (received.get() != count) throw new IllegalStateException("Records came twice");
        members.forEach(member -> threads.submit(() -> member.close()));
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
        members.clear();
        return ended.get() - started;
    }
}
