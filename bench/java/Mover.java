import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Moves streams for bench/clients.py. It answers each line of input with the seconds that the work took. */
public class Mover {
    record Sample(byte[] key, byte[] value, List<Header> headers) {}

    static final List<Sample> samples = new ArrayList<>();
    static final Set<ByteBuffer> values = new HashSet<>();
    static KafkaProducer<byte[], byte[]> connected;

    public static void main(String[] arguments) throws Exception {
        readSamples(arguments[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            long nanoseconds = switch (words[0]) {
                case "connect" -> connect(words[1], words[2], words[3]);
                case "produce" -> produce(words[1], Integer.parseInt(words[2]));
                case "consume" -> consume(words[1], words[2], Integer.parseInt(words[3]));
                case "copy" -> copy(words[1], words[2], words[3], Integer.parseInt(words[4]), words[5]);
                case "join" -> Sharers.join(words[1], words[2], Integer.parseInt(words[3]));
                case "drain" -> Sharers.drain(Integer.parseInt(words[1]));
                default -> throw new IllegalArgumentException(line);
            };
            System.out.println(nanoseconds / 1e9);
        }
    }

    static long connect(String servers, String topic, String codec) throws Exception {
        connected = newProducer(servers, Map.of("compression.type", codec));
        connected.send(new ProducerRecord<>(topic, samples.get(0).value)).get();
        return 0;
    }

    static long produce(String topic, int count) throws Exception {
        var failure = new AtomicReference<Exception>();
        long started = System.nanoTime();
        for (int number = 0; number < count; number++) {
            Sample sample = samples.get(number % samples.size());
            connected.send(new ProducerRecord<>(topic, null, sample.key, sample.value, sample.headers), (where, error) -> {
                if (error != null) failure.set(error);
            });
        }
        connected.flush();
        long elapsed = System.nanoTime() - started;
        connected.close();
        if (failure.get() != null) throw failure.get();
        return elapsed;
    }

    static long consume(String servers, String topic, int count) {
        try (var consumer = newConsumer(servers, Map.of())) {
            var partitions = consumer.partitionsFor(topic).stream().map(each -> new TopicPartition(topic, each.partition()));
            long started = System.nanoTime();
            consumer.assign(partitions.toList());
            while (count > 0) count -= poll(consumer).count();
            return System.nanoTime() - started;
        }
    }

    static long copy(String servers, String source, String target, int count, String recordsPerTransaction) {
        try (var consumer = newConsumer(servers, Map.of("group.id", target, "max.poll.records", recordsPerTransaction));
                var producer = newProducer(servers, Map.of("transactional.id", target))) {
            producer.initTransactions();
            consumer.subscribe(List.of(source));
            long started = 0;
            while (count > 0) {
                var records = poll(consumer);
                if (started == 0) started = System.nanoTime();
                producer.beginTransaction();
                for (var each : records) {
                    producer.send(new ProducerRecord<>(target, null, each.key(), each.value(), each.headers()));
                }
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                producer.commitTransaction();
                count -= records.count();
            }
            return System.nanoTime() - started;
        }
    }

    /** Some records, the first of which is checked. */
    static ConsumerRecords<byte[], byte[]> poll(KafkaConsumer<byte[], byte[]> consumer) {
        for (long deadline = System.currentTimeMillis() + 60_000; System.currentTimeMillis() < deadline; ) {
            var records = consumer.poll(Duration.ofSeconds(1));
            if (records.isEmpty()) continue;
            if (values.contains(ByteBuffer.wrap(records.iterator().next().value()))) return records;
            throw new IllegalStateException("A record was read that was never sent");
        }
        throw new IllegalStateException("Records are missing");
    }

    static KafkaProducer<byte[], byte[]> newProducer(String servers, Map<String, String> more) {
        var settings = new HashMap<String, Object>(more);
        settings.putAll(Map.of("bootstrap.servers", servers, "retry.backoff.ms", "10"));
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static KafkaConsumer<byte[], byte[]> newConsumer(String servers, Map<String, String> more) {
        var settings = new HashMap<String, Object>(more);
        settings.putAll(Map.of("bootstrap.servers", servers, "retry.backoff.ms", "10", "fetch.max.wait.ms", "10"));
        settings.putAll(Map.of("auto.offset.reset", "earliest", "enable.auto.commit", "false"));
        settings.put("isolation.level", "read_committed");
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    /** Each sample is its number of headers, in a byte, then its key, value, and headers' names and values. */
    static void readSamples(String path) throws IOException {
        try (var file = new DataInputStream(new FileInputStream(path))) {
            for (int headerCount; (headerCount = file.read()) >= 0; ) {
                var sample = new Sample(readField(file), readField(file), new ArrayList<>());
                while (headerCount-- > 0) {
                    sample.headers.add(new RecordHeader(new String(readField(file)), readField(file)));
                }
                samples.add(sample);
                values.add(ByteBuffer.wrap(sample.value));
            }
        }
    }

    static byte[] readField(DataInputStream file) throws IOException {
        return file.readNBytes(file.readUnsignedShort());
    }
}
