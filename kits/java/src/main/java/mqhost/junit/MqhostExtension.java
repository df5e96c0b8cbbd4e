package mqhost.junit;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import mqhost.KafkaCluster;
import org.junit.jupiter.api.TestInstance.Lifecycle;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.jupiter.api.extension.TestInstanceFactoryContext;
import org.junit.jupiter.api.extension.TestInstancePreConstructCallback;
import org.junit.platform.commons.support.AnnotationSupport;

/**
 * The extension behind {@link MqhostTest}. Its resource lock means that only one test is here at a time.
 *
 * <p>In a Spring test this only injects the cluster, and {@link SpringTestListener} readies it. Spring is optional, so
 * no class of Spring's may be named here.
 */
final class MqhostExtension
        implements BeforeAllCallback,
                TestInstancePreConstructCallback,
                BeforeEachCallback,
                AfterEachCallback,
                AfterAllCallback,
                ParameterResolver {
    private static final String SPRING_EXTENSION = "org.springframework.test.context.junit.jupiter.SpringExtension";
    private static final Map<MqhostTest, KafkaCluster> SHARED = new HashMap<>();

    static {
        Runtime.getRuntime().addShutdownHook(new Thread(MqhostExtension::closeShared, "mqhost-shutdown"));
    }

    /** The cluster on which a test has begun and not yet ended, or null. */
    private KafkaCluster inUse;

    @Override
    public void beforeAll(ExtensionContext context) {
        for (Field field : Tests.clusterFields(context.getRequiredTestClass(), true)) {
            Tests.inject(field, null, clusterForWholeClass(context));
        }
    }

    @Override
    public void preConstructTestInstance(TestInstanceFactoryContext factory, ExtensionContext context) {
        if (factory.getOuterInstance().isEmpty()) {
            end(null); // A test that is disabled, or whose constructor failed, has had no afterEach.
        }
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        KafkaCluster cluster = clusterForTest(context);
        for (Object instance : context.getRequiredTestInstances().getAllInstances()) {
            Tests.clusterFields(instance.getClass(), false).forEach(field -> Tests.inject(field, instance, cluster));
        }
    }

    @Override
    public void afterEach(ExtensionContext context) {
        end(context.getExecutionException().orElse(null));
    }

    @Override
    public void afterAll(ExtensionContext context) {
        end(null);
    }

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        return parameter.getParameter().getType() == KafkaCluster.class
                && !(usesSpring(context) && SpringClusters.isAutowired(parameter, context));
    }

    @Override
    public KafkaCluster resolveParameter(ParameterContext parameter, ExtensionContext context) {
        boolean constructsOneTest = parameter.getDeclaringExecutable() instanceof Constructor
                && context.getTestInstanceLifecycle().orElse(Lifecycle.PER_METHOD) == Lifecycle.PER_METHOD;
        return constructsOneTest || context.getTestMethod().isPresent()
                ? clusterForTest(context)
                : clusterForWholeClass(context);
    }

    /** The test begins at the first call, which may be for its constructor: that must not see the old ports. */
    private KafkaCluster clusterForTest(ExtensionContext context) {
        if (usesSpring(context)) {
            return SpringClusters.of(context);
        }
        if (inUse == null) {
            MqhostTest wanted = annotation(context);
            KafkaCluster cluster = shared(wanted);
            cluster.beginTest(wanted.keepClients());
            inUse = cluster;
        }
        return inUse;
    }

    private static KafkaCluster clusterForWholeClass(ExtensionContext context) {
        if (usesSpring(context)) {
            return SpringClusters.of(context);
        }
        MqhostTest wanted = annotation(context);
        if (!wanted.keepClients()) {
            throw new ExtensionConfigurationException("The cluster is reset and moves to new ports before each test,"
                    + " so a static field or @BeforeAll cannot use it. Take it in an instance field or @BeforeEach,"
                    + " or write @MqhostTest(keepClients = true).");
        }
        return shared(wanted);
    }

    private void end(Throwable failure) {
        KafkaCluster cluster = inUse;
        inUse = null;
        if (cluster != null) {
            Tests.end(cluster, failure);
        }
    }

    private static synchronized KafkaCluster shared(MqhostTest wanted) {
        return SHARED.compute(wanted, (key, known) -> known == null || known.isClosed() ? Tests.launch(key) : known);
    }

    private static synchronized void closeShared() {
        SHARED.values().forEach(KafkaCluster::close);
    }

    private static MqhostTest annotation(ExtensionContext context) {
        return testClasses(context)
                .flatMap(each -> AnnotationSupport.findAnnotation(each, MqhostTest.class).stream())
                .findFirst()
                .orElseThrow();
    }

    private static boolean usesSpring(ExtensionContext context) {
        return testClasses(context)
                .flatMap(each -> AnnotationSupport.findRepeatableAnnotations(each, ExtendWith.class).stream())
                .flatMap(each -> Stream.of(each.value()))
                .anyMatch(extension -> extension.getName().equals(SPRING_EXTENSION));
    }

    /** The test's class, and for a nested test those around it. */
    private static Stream<Class<?>> testClasses(ExtensionContext context) {
        return Stream.iterate(
                        context, Objects::nonNull, each -> each.getParent().orElse(null))
                .flatMap(each -> each.getTestClass().stream());
    }
}
