package mqhost;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.Base64;
import java.util.List;

/** A record in a topic. Its key and value are text, and also bytes. Both may be null. */
public final class KafkaRecord {
    private final JsonObject json;

    KafkaRecord(JsonObject json) {
        this.json = json;
    }

    public String topic() {
        return json.get("topic").getAsString();
    }

    public int partition() {
        return json.get("partition").getAsInt();
    }

    public long offset() {
        return json.get("offset").getAsLong();
    }

    public Instant timestamp() {
        return Instant.ofEpochMilli(json.get("timestamp").getAsLong());
    }

    /** The key as text. Throws if it is not UTF-8. */
    public String key() {
        return text(json, "key");
    }

    public byte[] keyBytes() {
        return bytes(json, "key");
    }

    /** The value as text, or null for a tombstone. Throws if it is not UTF-8. */
    public String value() {
        return text(json, "value");
    }

    public byte[] valueBytes() {
        return bytes(json, "value");
    }

    /** In their order. A key may repeat. */
    public List<Header> headers() {
        return json.getAsJsonArray("headers").asList().stream()
                .map(each -> new Header(each.getAsJsonObject()))
                .toList();
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof KafkaRecord record && toString().equals(record.toString());
    }

    @Override
    public int hashCode() {
        return toString().hashCode();
    }

    /** As {@code mqhost consume --json} prints it. */
    @Override
    public String toString() {
        return json.toString();
    }

    private static String text(JsonObject json, String part) {
        if (json.has(part + "_base64")) {
            throw new MqhostException("This " + part + " is not UTF-8. Read it with " + part
                    + "Bytes(), or if a schema wrote it, with KafkaCluster.decodedRecords().");
        }
        JsonElement content = json.get(part);
        if (content.isJsonNull()) {
            return null;
        }
        return content.isJsonPrimitive() ? content.getAsString() : content.toString();
    }

    private static byte[] bytes(JsonObject json, String part) {
        if (json.has(part + "_base64")) {
            return Base64.getDecoder().decode(json.get(part + "_base64").getAsString());
        }
        String text = text(json, part);
        return text == null ? null : text.getBytes(UTF_8);
    }

    /** One of a record's headers. */
    public static final class Header {
        private final JsonObject json;

        private Header(JsonObject json) {
            this.json = json;
        }

        public String key() {
            return text(json, "key");
        }

        /** The value as text, or null. Throws if it is not UTF-8. */
        public String value() {
            return text(json, "value");
        }

        public byte[] valueBytes() {
            return bytes(json, "value");
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Header header && json.equals(header.json);
        }

        @Override
        public int hashCode() {
            return json.hashCode();
        }

        @Override
        public String toString() {
            return json.toString();
        }
    }
}
