package mqhost;

import java.util.Map;

/**
 * All that a client needs, with any CA and login.
 *
 * @param schemaRegistryUrl null if the cluster has no registry
 * @param oauthTokenUrl null if the cluster has no token endpoint
 * @param java by the Java client's names
 * @param env as the variables that {@code mqhost run} sets
 */
public record ClientSettings(
        String bootstrapServers,
        String schemaRegistryUrl,
        String oauthTokenUrl,
        Map<String, String> java,
        Map<String, String> env) {}
