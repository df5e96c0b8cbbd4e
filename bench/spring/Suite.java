package shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.test.context.EmbeddedKafka;

/** Twenty tests of the Java kit's example, on each kind of cluster. Each prints when it began and ended, in ms. */
@SpringBootTest(properties = "spring.kafka.consumer.auto-offset-reset=earliest")
abstract class Suite {
    private static final long JVM_STARTED_NS =
            System.nanoTime() - ManagementFactory.getRuntimeMXBean().getUptime() * 1_000_000;

    @Autowired
    Checkout checkout;

    @Autowired
    Billing billing;

    @RepeatedTest(20)
    void chargesEachOrder() {
        long beganNs = System.nanoTime();
        billing.clear();
        List<String> orders = IntStream.range(0, 10).mapToObj(number -> beganNs + "-" + number).toList();
        orders.forEach(checkout::placeOrder);
        await().pollInterval(Duration.ofMillis(2)).atMost(Duration.ofSeconds(60)).until(() -> billing.charged().size() >= 10);
        assertThat(billing.charged()).containsExactlyInAnyOrderElementsOf(orders);
        System.out.println("TEST " + (beganNs - JVM_STARTED_NS) / 1e6 + " " + (System.nanoTime() - JVM_STARTED_NS) / 1e6);
    }

    @MqhostTest(topics = "orders:3:3")
    static class WithKit extends Suite {}

    /** Its topics get a replica on each broker. Like mqhost, it does not wait for more members to join a new group. */
    @EmbeddedKafka(
            count = 3,
            kraft = true,
            topics = "orders",
            partitions = 3,
            brokerProperties = {"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=3"})
    static class WithEmbeddedKafka extends Suite {}

    /** The address comes from a variable. */
    static class WithRunningCluster extends Suite {}
}
