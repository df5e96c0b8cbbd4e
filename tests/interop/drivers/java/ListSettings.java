import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigException;

/**
 * Prints a line for each broker and topic setting, with tabs between its scope, name, type, default, validator,
 * and then "true" or "false" for each argument: whether Kafka takes it as the value.
 */
public class ListSettings {
    public static void main(String[] values) throws Exception {
        print("broker", definitionIn("kafka.server.KafkaConfig$", "configDef"), values);
        try {
            print("topic", definitionIn("org.apache.kafka.storage.internals.log.LogConfig", "CONFIG"), values);
        } catch (ClassNotFoundException beforeKafka3) {
            print("topic", definitionIn("kafka.log.LogConfig$", "kafka$log$LogConfig$$configDef"), values);
        }
    }

    /** By reflection, as older versions keep it private. */
    static ConfigDef definitionIn(String className, String fieldName) throws Exception {
        Class<?> owner = Class.forName(className);
        var field = owner.getDeclaredField(fieldName);
        field.setAccessible(true);
        return (ConfigDef) field.get(className.endsWith("$") ? owner.getField("MODULE$").get(null) : null);
    }

    static void print(String scope, ConfigDef definition, String[] values) {
        for (ConfigDef.ConfigKey key : definition.configKeys().values()) {
            String byDefault = key.hasDefault() ? ConfigDef.convertToString(key.defaultValue, key.type) : null;
            List<String> cells = new ArrayList<>(List.of(scope, key.name, key.type.name()));
            cells.add(Objects.toString(byDefault, ""));
            cells.add(Objects.toString(key.validator, ""));
            for (String value : values) {
                cells.add(String.valueOf(accepts(key, value)));
            }
            System.out.println(String.join("\t", cells));
        }
    }

    static boolean accepts(ConfigDef.ConfigKey key, String text) {
        try {
            Object value = ConfigDef.parseType(key.name, text, key.type);
            if (key.validator != null) {
                key.validator.ensureValid(key.name, value);
            }
            return true;
        } catch (ConfigException refusal) {
            return false;
        }
    }
}
