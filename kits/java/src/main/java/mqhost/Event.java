package mqhost;

/** One thing that happened. {@code kind} is a stable name, such as "leader_changed". What it is not about is null. */
public record Event(
        long number,
        long timeMs,
        String kind,
        String sentence,
        Integer broker,
        String topic,
        Integer partition,
        String group) {
    @Override
    public String toString() {
        return sentence;
    }
}
