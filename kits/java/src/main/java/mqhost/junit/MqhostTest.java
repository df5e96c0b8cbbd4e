package mqhost.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.parallel.ResourceLock;

/**
 * Gives each test of this class a clean Kafka cluster, in every parameter and field of type
 * {@link mqhost.KafkaCluster}. A failed test's report gets the cluster's events and findings.
 *
 * <p>Classes with the same options share one cluster, which is reset and moved to new ports before each test. Tests
 * with this annotation take turns, even when JUnit runs in parallel.
 *
 * <p>In a Spring test, each application context has a cluster of its own, as a bean, and Spring Boot's Kafka
 * properties point at it. Between tests it behaves as with {@link #keepClients}.
 */
@Documented
@Inherited
@Target(ElementType.TYPE)
@Retention(RetentionPolicy.RUNTIME)
@ExtendWith(MqhostExtension.class)
@ResourceLock("mqhost")
public @interface MqhostTest {
    /** Topics to create, each as NAME[:PARTITIONS[:REPLICATION]]. */
    String[] topics() default {};

    /** How many brokers. By default as many as mqhost.toml says, or else 3. */
    int brokers() default 0;

    /** Broker settings by Kafka's names, each as KEY=VALUE. */
    String[] config() default {};

    /** Runs a Schema Registry. */
    boolean schemaRegistry() default false;

    /** Further options of {@code mqhost up}, such as "--tls" or "--config-file=compose.yaml". */
    String[] options() default {};

    /**
     * For an app that stays connected from test to test, such as one that starts in {@code @BeforeAll}. Ports and the
     * app's topics and groups stay. Before each test the cluster is healed, consumers finish, and records are deleted.
     */
    boolean keepClients() default false;
}
