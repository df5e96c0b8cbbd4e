package mqhost;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/**
 * A record to write: {@code NewRecord.to("orders").key("ada").value("42").header("source", "web")}.
 *
 * <p>As a key or value, a String is sent as UTF-8, a byte[] as it is, and a Map, List, number or Java record as JSON.
 * Each method returns a copy, so one instance can be the start of many.
 */
public final class NewRecord {
    private final Parameters shared;
    private final List<Map<String, Object>> headers;
    private final Object key;
    private final Object value;

    private NewRecord(Parameters shared, List<Map<String, Object>> headers, Object key, Object value) {
        this.shared = shared;
        this.headers = headers;
        this.key = key;
        this.value = value;
    }

    /** With no key and no value, which makes a tombstone. */
    public static NewRecord to(String topic) {
        return new NewRecord(Parameters.of("topic", topic), List.of(), null, null);
    }

    public NewRecord key(Object key) {
        return new NewRecord(shared, headers, key, value);
    }

    public NewRecord value(Object value) {
        return new NewRecord(shared, headers, key, value);
    }

    /** Adds a header, whose value is a String, a byte[] or null. */
    public NewRecord header(String name, Object content) {
        var more = new ArrayList<>(headers);
        more.add(withContent(Parameters.of("key", name), "value", content).byName());
        return new NewRecord(shared, more, key, value);
    }

    /** By default a key goes where the Java producer would send it. */
    public NewRecord partition(int partition) {
        return with("partition", partition);
    }

    public NewRecord timestamp(Instant timestamp) {
        return with("timestamp", timestamp.toEpochMilli());
    }

    /** Encodes the value, which is JSON, by the latest schema of this subject. */
    public NewRecord schema(String subject) {
        return with("schema", subject);
    }

    /** Encodes the key, which is JSON, by the latest schema of this subject. */
    public NewRecord keySchema(String subject) {
        return with("key_schema", subject);
    }

    /** Chooses the value's Protobuf message, if it is not the schema's first. */
    public NewRecord message(String name) {
        return with("message", name);
    }

    Parameters forOne() {
        return withContent(withContent(shared.and("headers", headers), "key", key), "value", value);
    }

    Parameters forMany(List<?> keys, List<?> values) {
        return withContents(withContents(shared.and("headers", headers), "keys", keys), "values", values);
    }

    private NewRecord with(String name, Object setting) {
        return new NewRecord(shared.and(name, setting), headers, key, value);
    }

    private static Parameters withContent(Parameters parameters, String name, Object content) {
        return content instanceof byte[]
                ? parameters.and(name + "_base64", base64(content))
                : parameters.and(name, content);
    }

    private static Parameters withContents(Parameters parameters, String name, List<?> contents) {
        return contents != null && contents.stream().anyMatch(byte[].class::isInstance)
                ? parameters.and(
                        name + "_base64",
                        contents.stream().map(NewRecord::base64).toList())
                : parameters.and(name, contents);
    }

    private static String base64(Object content) {
        if (content == null) {
            return null;
        }
        if (content instanceof byte[] bytes) {
            return Base64.getEncoder().encodeToString(bytes);
        }
        return base64((content instanceof String text ? text : Json.write(content)).getBytes(UTF_8));
    }
}
