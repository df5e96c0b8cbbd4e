package mqhost;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonDeserializer;
import com.google.gson.JsonElement;
import com.google.gson.JsonIOException;
import com.google.gson.JsonPrimitive;
import com.google.gson.JsonSerializer;
import com.google.gson.ToNumberPolicy;
import com.google.gson.reflect.TypeToken;
import java.time.temporal.TemporalAccessor;
import java.time.temporal.TemporalAmount;
import java.util.List;
import java.util.Map;

/** Between JSON and the kit's types. The build moves Gson to a package of ours, so an app's Gson cannot clash. */
final class Json {
    private static final JsonSerializer<Object> AS_TEXT = (value, type, context) -> new JsonPrimitive(value.toString());
    // A null is data: a tombstone, or a topic setting that returns to its default.
    private static final Gson WRITER = new GsonBuilder()
            .serializeNulls()
            // Gson would read their private fields, which Java forbids. As text they are ISO 8601.
            .registerTypeHierarchyAdapter(TemporalAccessor.class, AS_TEXT)
            .registerTypeHierarchyAdapter(TemporalAmount.class, AS_TEXT)
            .create();
    private static final Gson READER = new GsonBuilder()
            .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
            .setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE)
            .registerTypeAdapter(KafkaRecord.class, (JsonDeserializer<KafkaRecord>)
                    (json, type, context) -> new KafkaRecord(json.getAsJsonObject()))
            .registerTypeAdapter(PartitionId.class, (JsonDeserializer<PartitionId>) (json, type, context) -> {
                JsonArray pair = json.getAsJsonArray();
                return new PartitionId(pair.get(0).getAsString(), pair.get(1).getAsInt());
            })
            .create();

    private Json() {}

    static String write(Object value) {
        return tree(value).toString();
    }

    /** As {@link #write}, but what JSON spells as a string, such as a UUID, has no quotes. Null stays null. */
    static String text(Object value) {
        JsonElement json = tree(value);
        return json.isJsonNull() ? null : json.isJsonPrimitive() ? json.getAsString() : json.toString();
    }

    private static JsonElement tree(Object value) {
        try {
            return WRITER.toJsonTree(value);
        } catch (JsonIOException | IllegalArgumentException error) {
            throw new ConfigException("This cannot be written as JSON, so give it as a String or a byte[]. "
                    + error.getMessage().lines().findFirst().orElse(""));
        }
    }

    static <T> T read(JsonElement json, Class<T> type) {
        return READER.fromJson(json, type);
    }

    static <T> List<T> readList(JsonElement json, Class<T> type) {
        return json.getAsJsonArray().asList().stream()
                .map(each -> read(each, type))
                .toList();
    }

    static Map<String, Object> readMap(JsonElement json) {
        return READER.fromJson(json, new TypeToken<Map<String, Object>>() {});
    }
}
