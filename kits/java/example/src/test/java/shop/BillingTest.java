package shop;

import static org.assertj.core.api.Assertions.assertThat;

import mqhost.KafkaCluster;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

/** Has the same annotations as CheckoutTest, so the two share a context, and the listener stays up. */
@SpringBootTest
@MqhostTest(topics = "orders")
class BillingTest {
    @Autowired
    Checkout checkout;

    @Autowired
    Billing billing;

    KafkaCluster kafka;

    @BeforeEach
    void forgetEarlierOrders() {
        billing.clear();
    }

    @Test
    void chargesEveryOrderWhenTheLeaderDies() {
        checkout.placeOrder("44");

        kafka.leader("orders", 0).kill();
        checkout.placeOrder("45");

        kafka.waitUntilConsumed("billing");
        assertThat(billing.charged()).containsExactly("44", "45");
    }

    @Test
    void chargesOnceForAnOrderThatComesTwice() {
        kafka.produce("orders", "46");
        kafka.waitUntilConsumed("billing");

        kafka.redeliver("billing");

        kafka.waitUntilConsumed("billing");
        assertThat(billing.received()).containsExactly("46", "46");
        assertThat(billing.charged()).containsExactly("46");
    }
}
