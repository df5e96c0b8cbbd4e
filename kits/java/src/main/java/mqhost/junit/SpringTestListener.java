package mqhost.junit;

import mqhost.KafkaCluster;
import org.springframework.context.ApplicationContext;
import org.springframework.test.context.TestContext;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.TestExecutionListener;
import org.springframework.util.ClassUtils;

/**
 * Begins and ends each Spring test on its context's cluster.
 *
 * <p>A listener with no order runs last before a test, and first after it. So {@code @DirtiesContext} has replaced the
 * context before the test begins, and has not yet closed it when the report is taken.
 */
final class SpringTestListener implements TestExecutionListener {
    private static final String IN_USE = SpringTestListener.class.getName();
    private static final boolean HAS_SPRING_KAFKA = ClassUtils.isPresent(
            "org.springframework.kafka.core.ConsumerFactory", SpringTestListener.class.getClassLoader());

    @Override
    public void beforeTestMethod(TestContext test) throws InterruptedException {
        if (!TestContextAnnotationUtils.hasAnnotation(test.getTestClass(), MqhostTest.class)) {
            return;
        }
        ApplicationContext context = test.getApplicationContext();
        KafkaCluster cluster = context.getBean(SpringClusters.BEAN_NAME, KafkaCluster.class);
        Tests.clusterFields(test.getTestClass(), false)
                .forEach(field -> Tests.inject(field, test.getTestInstance(), cluster));
        if (HAS_SPRING_KAFKA) {
            SpringKafkaListeners.prepare(context, cluster);
        }
        cluster.beginTest(true);
        test.setAttribute(IN_USE, cluster);
    }

    @Override
    public void afterTestMethod(TestContext test) {
        if (test.removeAttribute(IN_USE) instanceof KafkaCluster cluster) {
            Tests.end(cluster, test.getTestException());
        }
    }
}
