import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.*;

/** Ships each order at least once. Argument: `buggy` or `fixed`. */
public class Shipping {
    public static void main(String[] arguments) throws Exception {
        var commitsFirst = arguments[0].equals("buggy");
        var servers = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
        Map<String, Object> reading = Map.of(
            "bootstrap.servers", servers,
            "group.id", "shipping",
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "heartbeat.interval.ms", 200);
        var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(
            Map.<String, Object>of("bootstrap.servers", servers), new StringSerializer(), new StringSerializer());

        consumer.subscribe(List.of("orders"));
        while (true) {
            var orders = consumer.poll(Duration.ofSeconds(1));
            if (orders.isEmpty()) continue;
            if (commitsFirst) commit(consumer);
            for (var order : orders) producer.send(new ProducerRecord<>("shipments", order.value())).get();
            if (!commitsFirst) commit(consumer);
        }
    }

    static void commit(KafkaConsumer<String, String> consumer) {
        try {
            consumer.commitSync();
        } catch (CommitFailedException | RebalanceInProgressException refusal) {
            System.err.println("The next poll joins the group again: " + refusal);
        }
    }
}
