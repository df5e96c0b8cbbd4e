package shop;

import static org.assertj.core.api.Assertions.assertThat;

import mqhost.KafkaCluster;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.ConsumerFactory;

/** Added to a copy of the example, which has no login settings of its own. */
@SpringBootTest
@MqhostTest(brokers = 1, topics = "orders", options = {"--tls", "--oauth", "--user=shop:secret"})
class LoginTest {
    @Autowired
    Checkout checkout;

    @Autowired
    Billing billing;

    @RepeatedTest(2)
    void theAppLogsInWithAToken(KafkaCluster kafka, @Autowired ConsumerFactory<?, ?> consumers) {
        assertThat(consumers.getConfigurationProperties())
                .containsEntry("sasl.mechanism", "OAUTHBEARER")
                .containsEntry("sasl.oauthbearer.token.endpoint.url", kafka.oauthTokenUrl());
        billing.clear();
        checkout.placeOrder("42");
        kafka.waitUntilConsumed("billing");
        assertThat(billing.received()).containsExactly("42");
    }
}
