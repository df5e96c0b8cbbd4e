package mqhost.junit;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import mqhost.KafkaCluster;
import mqhost.MqhostException;
import org.junit.platform.commons.support.HierarchyTraversalMode;
import org.junit.platform.commons.support.ModifierSupport;
import org.junit.platform.commons.support.ReflectionSupport;
import org.opentest4j.TestAbortedException;

/** What is done for a test in the same way with Spring and without. */
final class Tests {
    private Tests() {}

    static KafkaCluster launch(MqhostTest wanted) {
        var options = new ArrayList<String>();
        List.of(wanted.topics()).forEach(topic -> options.add("--topic=" + topic));
        List.of(wanted.config()).forEach(setting -> options.add("--config=" + setting));
        if (wanted.brokers() != 0) {
            options.add("--brokers=" + wanted.brokers());
        }
        if (wanted.schemaRegistry()) {
            options.add("--schema-registry");
        }
        options.addAll(List.of(wanted.options()));
        return KafkaCluster.launch(options.toArray(String[]::new));
    }

    static List<Field> clusterFields(Class<?> testClass, boolean wantsStatic) {
        return ReflectionSupport.findFields(
                testClass,
                field -> field.getType() == KafkaCluster.class
                        && ModifierSupport.isNotFinal(field)
                        && ModifierSupport.isStatic(field) == wantsStatic,
                HierarchyTraversalMode.TOP_DOWN);
    }

    /** {@code instance} is null for a static field. */
    static void inject(Field field, Object instance, KafkaCluster cluster) {
        try {
            field.setAccessible(true);
            field.set(instance, cluster);
        } catch (IllegalAccessException error) {
            throw new IllegalStateException("Cannot put the cluster in " + field, error);
        }
    }

    /** {@code failure} is null if the test passed. */
    static void end(KafkaCluster cluster, Throwable failure) {
        // A test that timed out may have left its thread interrupted, and it needs its report most of all.
        boolean wasInterrupted = Thread.interrupted();
        try {
            if (failure != null && !(failure instanceof TestAbortedException)) {
                String report = cluster.report();
                if (!report.isEmpty()) {
                    failure.addSuppressed(new Report(report));
                }
            }
            cluster.endTest();
        } catch (MqhostException error) {
            if (!cluster.isClosed()) {
                throw error;
            }
        } finally {
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    /** Every runner and IDE prints a failure's suppressed exceptions, so the report travels as one. */
    private static final class Report extends Exception {
        private static final long serialVersionUID = 1;

        Report(String text) {
            super("what the cluster saw\n" + text, null, false, false);
        }
    }
}
