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
 * Times are written as in ISO 8601. Each method returns a copy, so one instance can be the start of many.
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
        more.add(Parameters.of("key", name).and("value_base64", base64(content)).byName());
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
        Parameters withKey = withContent(shared.and("headers", headers), "key", key, has("key_schema"));
        return withContent(withKey, "value", value, has("schema"));
    }

    Parameters forMany(List<?> keys, List<?> values) {
        Parameters withKeys = withContents(shared.and("headers", headers), "keys", keys, has("key_schema"));
        return withContents(withKeys, "values", values, has("schema"));
    }

    private NewRecord with(String name, Object setting) {
        return new NewRecord(shared.and(name, setting), headers, key, value);
    }

    /** Without a schema the bytes are made here, as a number could lose digits on its way as JSON. */
    private static Parameters withContent(Parameters parameters, String name, Object content, boolean hasSchema) {
        return hasSchema && !(content instanceof byte[])
                ? parameters.and(name, content)
                : parameters.and(name, null).and(name + "_base64", base64(content));
    }

    private static Parameters withContents(Parameters parameters, String name, List<?> contents, boolean hasSchema) {
        return contents == null || (hasSchema && contents.stream().noneMatch(byte[].class::isInstance))
                ? parameters.and(name, contents)
                : parameters.and(
                        name + "_base64",
                        contents.stream().map(NewRecord::base64).toList());
    }

    private boolean has(String setting) {
        return shared.byName().get(setting) != null;
    }

    private static String base64(Object content) {
        if (content instanceof byte[] bytes) {
            return Base64.getEncoder().encodeToString(bytes);
        }
        String text = Json.text(content);
        return text == null ? null : base64(text.getBytes(UTF_8));
    }
}
