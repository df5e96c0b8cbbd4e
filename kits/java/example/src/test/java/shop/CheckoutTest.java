package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import mqhost.Fault;
import mqhost.Injection;
import mqhost.KafkaCluster;
import mqhost.KafkaRecord;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

@SpringBootTest
@MqhostTest(topics = "orders")
class CheckoutTest {
    @Autowired
    Checkout checkout;

    /** `mqhost explore` runs this one again for each failure that Kafka could bring. */
    @Test
    void writesAnOrderOnce(KafkaCluster kafka) {
        checkout.placeOrder("41");

        assertThat(kafka.records("orders")).extracting(KafkaRecord::value).containsExactly("41");
    }

    @Test
    void writesAnOrderOnceWhenTheReplyIsLost(KafkaCluster kafka) {
        Injection fault = kafka.inject(Fault.lostReply().api("Produce").times(1));

        checkout.placeOrder("42");

        assertThat(fault.hits()).isOne();
        assertThat(kafka.records("orders")).extracting(KafkaRecord::value).containsExactly("42");
    }

    @Test
    void ordersExpireAfterAWeek(KafkaCluster kafka) {
        checkout.placeOrder("43");
        kafka.waitUntilConsumed("billing");

        kafka.advanceTime(Duration.ofDays(6));
        assertThat(kafka.records("orders")).hasSize(1);
        kafka.advanceTime(Duration.ofDays(2));
        assertThat(kafka.records("orders")).isEmpty();
    }
}
