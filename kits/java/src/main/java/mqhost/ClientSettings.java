package mqhost;

import java.util.Map;

/**
 * All that a client needs, with any CA and login.
 *
 * @param schemaRegistryUrl null if the cluster has no registry
 * @param java by the Java client's names
 * @param env as the variables that {@code mqhost run} sets
 */
public record ClientSettings(
        String bootstrapServers, String schemaRegistryUrl, Map<String, String> java, Map<String, String> env) {}
