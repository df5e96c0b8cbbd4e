import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

/** The drivers' command line for the Java client. */
public class Driver {
    static final Map<String, Object> settings = new HashMap<>();
    static String topic, target, group;
    static volatile boolean stopping;

    public static void main(String[] arguments) throws Exception {
        for (var argument : List.of(arguments).subList(1, arguments.length)) {
            var pair = argument.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        topic = (String) settings.remove("topic");
        target = (String) settings.remove("target");
        group = (String) settings.remove("group");
        translateSecurity();
        sun.misc.Signal.handle(new sun.misc.Signal("TERM"), signal -> stopping = true);
        Driver.class.getDeclaredMethod(arguments[0]).invoke(null);
    }

    static void translateSecurity() {
        if (settings.containsKey("ssl.ca.location")) {
            settings.put("ssl.truststore.type", "PEM");
            settings.put("ssl.truststore.location", settings.remove("ssl.ca.location"));
        }
        if (settings.containsKey("sasl.mechanism")) {
            var module = settings.get("sasl.mechanism").equals("PLAIN") ? "plain.Plain" : "scram.Scram";
            settings.put("sasl.jaas.config",
                "org.apache.kafka.common.security.%sLoginModule required username=\"%s\" password=\"%s\";"
                    .formatted(module, settings.remove("sasl.username"), settings.remove("sasl.password")));
        }
    }

    static Producer<String, String> producer(String name, String value) {
        var config = new HashMap<>(settings);
        config.put(name, value);
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    static Consumer<String, String> consumer() {
        var config = new HashMap<>(settings);
        config.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest", "enable.auto.commit", target == null));
        config.put("auto.commit.interval.ms", 200);
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    static void produce() throws Exception {
        try (var producer = producer("compression.type", "snappy")) {
            var futures = new ArrayList<Future<RecordMetadata>>();
            new BufferedReader(new InputStreamReader(System.in)).lines().map(line -> line.split(":"))
                .forEach(pair -> futures.add(producer.send(new ProducerRecord<>(topic, pair[0], pair[1]))));
            for (var future : futures) future.get();
        }
    }

    static void consume() {
        try (var consumer = consumer()) {
            while (!stopping) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(record.key() + ":" + record.value());
                }
            }
        }
    }

    static void share() {
        settings.putAll(Map.of("group.id", group, "share.acknowledgement.mode", "explicit"));
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!stopping) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var delivery = record.key() + ":" + record.deliveryCount().orElseThrow();
                    System.out.println(delivery);
                    consumer.acknowledge(record, switch (delivery) {
                        case "bad:1" -> AcknowledgeType.REJECT;
                        case "flaky:1" -> AcknowledgeType.RELEASE;
                        default -> AcknowledgeType.ACCEPT;
                    });
                }
            }
        }
    }

    static void copy() {
        try (var producer = producer("transactional.id", group); var consumer = consumer()) {
            producer.initTransactions();
            while (!stopping) {
                var records = consumer.poll(Duration.ofMillis(100));
                if (records.isEmpty()) continue;
                for (var end : List.<Runnable>of(producer::abortTransaction, producer::commitTransaction)) {
                    producer.beginTransaction();
                    records.forEach(record -> producer.send(new ProducerRecord<>(target, record.key(), record.value())));
                    producer.flush();
                    producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                    end.run();
                }
            }
        }
    }

    static void create() throws Exception {
        try (var admin = Admin.create(settings)) {
            var newTopic = new NewTopic(topic, Optional.of(2), Optional.empty());
            admin.createTopics(List.of(newTopic.configs(Map.of("retention.ms", "1000000")))).all().get();
            admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(4))).all().get();
            var change = new AlterConfigOp(new ConfigEntry("retention.ms", "2000000"), AlterConfigOp.OpType.SET);
            admin.incrementalAlterConfigs(Map.of(resource(), List.of(change))).all().get();
        }
    }

    static void describe() throws Exception {
        try (var admin = Admin.create(settings)) {
            var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
            System.out.println("partitions " + description.partitions().size());
            var config = admin.describeConfigs(List.of(resource())).all().get().get(resource());
            System.out.println("retention.ms " + config.get("retention.ms").value());
            admin.listGroups().all().get().forEach(listing -> System.out.println("group " + listing.groupId()));
        }
    }

    static void delete() throws Exception {
        try (var admin = Admin.create(settings)) {
            admin.deleteTopics(List.of(topic)).all().get();
        }
    }

    static ConfigResource resource() {
        return new ConfigResource(ConfigResource.Type.TOPIC, topic);
    }
}
