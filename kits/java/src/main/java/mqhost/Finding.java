package mqhost;

/** A likely mistake in how clients use the cluster. {@code name} is stable, such as "skipped_records". */
public record Finding(
        String name,
        String summary,
        String evidence,
        String fix,
        String topic,
        String group,
        String clientId,
        String sentence) {
    @Override
    public String toString() {
        return sentence;
    }
}
