import java.nio.file.*;
import java.util.*;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/** Counts the visits to each page, exactly once. Arguments: `buggy` or `fixed`, and a directory for state. */
public class Visits {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.put("application.id", "visits");
        settings.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        // Each run has a clean cluster, so it must not find the last run's state.
        settings.put("state.dir", Files.createTempDirectory(Path.of(arguments[1]), "state").toString());
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("consumer.heartbeat.interval.ms", 200);

        var builder = new StreamsBuilder();
        var byPage = builder.<String, String>stream("visits").selectKey((visitor, page) -> page);
        KStream<String, Long> counts;
        if (arguments[0].equals("buggy")) {
            // An aborted transaction rolls a state store back, but not this map.
            var seen = new HashMap<String, Long>();
            counts = byPage.repartition().mapValues(page -> seen.merge(page, 1L, Long::sum));
        } else {
            counts = byPage.groupByKey().count(Materialized.as(Stores.inMemoryKeyValueStore("seen"))).toStream();
        }
        counts.mapValues(count -> count.toString()).to("counts");
        new KafkaStreams(builder.build(), settings).start();
    }
}
