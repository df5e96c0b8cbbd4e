import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Prints what consumers and producers see. `judge/scenarios/disturbances.py` has the protocol. */
public class Disturbed {
    static String servers, prefix;

    public static void main(String[] arguments) throws Exception {
        servers = arguments[0];
        prefix = arguments[1];
        String strategy = "partition.assignment.strategy";
        consume("java-eager", Map.of(strategy, RangeAssignor.class.getName()));
        consume("java-cooperative", Map.of(strategy, CooperativeStickyAssignor.class.getName()));
        consume("java-static", Map.of(strategy, RangeAssignor.class.getName(), "group.instance.id", "one"));
        consume("java-new", Map.of("group.protocol", "consumer"));

        var producers = new HashMap<String, KafkaProducer<String, String>>();
        var plain = producer(Map.of());
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            String name = words[1], outcome = "done";
            try {
                switch (words[0]) {
                    case "send" -> plain.send(new ProducerRecord<>(prefix + "in", words[2])).get();
                    case "open" -> {
                        var made = producer(Map.of("transactional.id", prefix + name, "transaction.timeout.ms", words[2]));
                        producers.put(name, made);
                        made.initTransactions();
                        made.beginTransaction();
                        made.send(new ProducerRecord<>(prefix + "out", name)).get();
                    }
                    case "commit" -> producers.get(name).commitTransaction();
                    default -> throw new Error(line);
                }
            } catch (Exception error) {
                outcome = error.getClass().getSimpleName();
            }
            System.out.println(name + " " + words[0] + " " + outcome);
        }
        System.exit(0);
    }

    static KafkaProducer<String, String> producer(Map<String, String> own) {
        var settings = new HashMap<String, Object>(own);
        settings.put("bootstrap.servers", servers);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    static void consume(String name, Map<String, String> own) {
        var settings = new HashMap<String, Object>(own);
        settings.putAll(Map.of("bootstrap.servers", servers, "group.id", prefix + name));
        settings.putAll(Map.of("auto.offset.reset", "earliest", "auto.commit.interval.ms", 100));
        if (!own.containsKey("group.protocol")) {
            settings.putAll(Map.of("session.timeout.ms", 4000, "heartbeat.interval.ms", 200));
        }
        new Thread(() -> {
            var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
            consumer.subscribe(List.of(prefix + "in"), new ConsumerRebalanceListener() {
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    System.out.println(name + " assigned " + partitions.size());
                }

                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    System.out.println(name + " revoked " + partitions.size());
                }

                public void onPartitionsLost(Collection<TopicPartition> partitions) {
                    System.out.println(name + " lost " + partitions.size());
                }
            });
            while (true) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(name + " record " + record.value());
                }
            }
        }).start();
    }
}
