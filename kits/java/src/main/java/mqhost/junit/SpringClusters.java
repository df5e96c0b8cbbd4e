package mqhost.junit;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import mqhost.ClientSettings;
import mqhost.KafkaCluster;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.junit.jupiter.SpringExtension;

/**
 * Gives each application context of an {@link MqhostTest} a cluster, which ends with the context.
 *
 * <p>Contexts do not share a cluster. Spring keeps a cached context's listeners running, and they would join the same
 * groups as the next context's, and take its records.
 */
final class SpringClusters implements ContextCustomizerFactory {
    static final String BEAN_NAME = "mqhostCluster";

    /** Each client's own properties override the common ones, and may name a real cluster. So all are set. */
    private static final List<String> PREFIXES = List.of(
            "spring.kafka.",
            "spring.kafka.admin.",
            "spring.kafka.consumer.",
            "spring.kafka.producer.",
            "spring.kafka.streams.");

    @Override
    public ContextCustomizer createContextCustomizer(Class<?> testClass, List<ContextConfigurationAttributes> unused) {
        MqhostTest wanted = TestContextAnnotationUtils.findMergedAnnotation(testClass, MqhostTest.class);
        if (wanted == null) {
            return null;
        }
        EarlyClusters.startIfNew(wanted);
        return new Customizer(wanted);
    }

    static KafkaCluster of(ExtensionContext context) {
        return SpringExtension.getApplicationContext(context).getBean(BEAN_NAME, KafkaCluster.class);
    }

    /** JUnit refuses a parameter that two extensions offer to resolve. */
    static boolean isAutowired(ParameterContext parameter, ExtensionContext context) {
        return new SpringExtension().supportsParameter(parameter, context);
    }

    private static Map<String, Object> properties(ClientSettings settings) {
        // The variables are for placeholders such as ${KAFKA_BOOTSTRAP_SERVERS}.
        var properties = new HashMap<String, Object>(settings.env());
        for (String prefix : PREFIXES) {
            properties.put(prefix + "bootstrap-servers", settings.bootstrapServers());
            settings.java().forEach((name, value) -> properties.put(prefix + "properties." + name, value));
        }
        properties.put("spring.cloud.stream.kafka.binder.brokers", settings.bootstrapServers());
        properties.put("spring.embedded.kafka.brokers", settings.bootstrapServers());
        return properties;
    }

    /** Part of the key by which Spring caches a context, so classes with equal annotations share theirs. */
    private record Customizer(MqhostTest wanted) implements ContextCustomizer {
        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration unused) {
            if (!context.getBeanFactory().containsBean(BEAN_NAME)) { // In a hierarchy, the parent has it.
                KafkaCluster cluster = EarlyClusters.takeOrLaunch(wanted);
                var beans = (DefaultSingletonBeanRegistry) context.getBeanFactory();
                beans.registerSingleton(BEAN_NAME, cluster);
                // Beans are destroyed in reverse order, so the app's clients close while the cluster still answers.
                beans.registerDisposableBean(BEAN_NAME, cluster::close);
            }
            KafkaCluster cluster = context.getBeanFactory().getBean(BEAN_NAME, KafkaCluster.class);
            var source = new MapPropertySource("mqhost", properties(cluster.clientSettings()));
            context.getEnvironment().getPropertySources().addFirst(source);
        }
    }
}
