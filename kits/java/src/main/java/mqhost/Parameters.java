package mqhost;

import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** A call's parameters by name. Immutable. Unlike {@link Map#of}, it takes null, which stands for a default. */
record Parameters(Map<String, Object> byName) {
    static final Parameters NONE = new Parameters(Map.of());

    static Parameters of(String name, Object value) {
        return NONE.and(name, value);
    }

    Parameters and(String name, Object value) {
        var more = new LinkedHashMap<>(byName);
        more.put(name, value instanceof Duration duration ? seconds(duration) : value);
        return new Parameters(Collections.unmodifiableMap(more));
    }

    private static Object seconds(Duration duration) {
        return duration.getSeconds() + duration.getNano() / 1e9;
    }

    @Override
    public String toString() {
        return byName.toString();
    }
}
