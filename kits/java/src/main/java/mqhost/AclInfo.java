package mqhost;

/** One access rule. */
public record AclInfo(
        String principal,
        String permission,
        String operation,
        String resourceType,
        String resourceName,
        String patternType,
        String host) {}
