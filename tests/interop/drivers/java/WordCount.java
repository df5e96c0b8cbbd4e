import java.util.*;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;

/** Counts the words of the topic `lines` into `counts`. Arguments: bootstrap servers, state directory, protocol. */
public class WordCount {
    public static void main(String[] arguments) {
        var settings = new Properties();
        settings.put("application.id", "word-count");
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache every word gives an update, so a word counted twice or never shows in the output.
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("group.protocol", arguments[2]);
        if (arguments[2].equals("classic")) {
            // The shortest that brokers allow, so that a killed instance is soon replaced.
            settings.put("consumer.session.timeout.ms", 6000);
            settings.put("consumer.heartbeat.interval.ms", 1000);
        }

        var builder = new StreamsBuilder();
        builder.<String, String>stream("lines")
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word)
            .count()
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts");
        new KafkaStreams(builder.build(), settings).start();
    }
}
