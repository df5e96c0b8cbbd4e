import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Answers each line of standard input with one line. See `tests/interop/fault_clients.py`. */
public class FaultDriver {
    static KafkaConsumer<String, String> consumer;

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            var answer = new ArrayList<String>();
            switch (words[0]) {
                case "write" -> write(words[1], words[2], words[3], words[4].split(","), answer);
                case "open" -> open(words[1], words[2], Boolean.parseBoolean(words[3]));
                case "poll" -> consumer.poll(Duration.ofMillis(50)).forEach(each -> answer.add(each.value()));
                case "close" -> consumer.close();
                default -> throw new IllegalArgumentException(line);
            }
            System.out.println(String.join(" ", answer));
        }
    }

    static void write(String servers, String topic, String mode, String[] values, List<String> outcomes)
            throws Exception {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", servers, "linger.ms", 1000));
        boolean isTransactional = mode.equals("transactional");
        if (isTransactional) {
            settings.put("transactional.id", topic);
        }
        settings.put("enable.idempotence", isTransactional || mode.equals("idempotent"));
        settings.put("retries", mode.equals("once") ? 0 : 100);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            if (isTransactional) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            var sent = new ArrayList<Future<?>>();
            for (int partition = 0; partition < values.length; partition++) {
                sent.add(producer.send(new ProducerRecord<>(topic, partition, null, values[partition])));
            }
            producer.flush();
            if (isTransactional) {
                producer.commitTransaction();
            }
            for (var each : sent) {
                try {
                    each.get();
                    outcomes.add("0");
                } catch (ExecutionException error) {
                    outcomes.add(String.valueOf(Errors.forException(error.getCause()).code()));
                }
            }
        }
    }

    static void open(String servers, String topic, boolean isTiny) {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", servers, "fetch.max.wait.ms", 50));
        settings.put("isolation.level", "read_committed");
        if (isTiny) {
            settings.put("max.partition.fetch.bytes", 1);
        }
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        var partitions = List.of(new TopicPartition(topic, 0), new TopicPartition(topic, 1));
        consumer.assign(partitions);
        partitions.forEach(each -> consumer.seek(each, 0));
    }
}
