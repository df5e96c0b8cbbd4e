package mqhost;

import java.time.Instant;
import java.time.temporal.ChronoUnit;

/** A position in each partition, for {@link KafkaCluster#seek} and {@link KafkaCluster#trim}. */
public final class Position {
    public static final Position START = new Position("start");
    public static final Position END = new Position("end");

    private final Object spelling;

    private Position(Object spelling) {
        this.spelling = spelling;
    }

    public static Position offset(long offset) {
        return new Position(notNegative(offset));
    }

    /** This many offsets before the end. */
    public static Position beforeEnd(long count) {
        return count == 0 ? END : new Position(-notNegative(count));
    }

    /** The first record whose timestamp is this or later. */
    public static Position at(Instant time) {
        return new Position("@" + time.truncatedTo(ChronoUnit.MILLIS));
    }

    Object spelling() {
        return spelling;
    }

    private static long notNegative(long number) {
        if (number < 0) {
            throw new ConfigException("A position takes a number from 0 up, not " + number + ".");
        }
        return number;
    }
}
