package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;
import mqhost.Fault;
import mqhost.GroupInfo;
import mqhost.KafkaCluster;
import mqhost.Position;
import mqhost.Quota;
import mqhost.TopicInfo;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.ClassOrderer;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestClassOrder;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.test.annotation.DirtiesContext;

/** Added to a copy of the example. Its listener has Kafka's default auto.offset.reset, which is latest. */
@TestClassOrder(ClassOrderer.OrderAnnotation.class)
class CachedContextTest {
    abstract static class Orders {
        @Autowired
        Billing billing;

        KafkaCluster kafka;

        void assertNewOrdersArriveOnce() {
            billing.clear();
            assertThat(kafka.records("orders")).isEmpty();
            List<String> orders = Stream.generate(() -> UUID.randomUUID().toString()).limit(5).toList();
            kafka.produceMany("orders", orders);
            kafka.waitUntilConsumed("billing");
            assertThat(billing.received()).containsExactlyInAnyOrderElementsOf(orders);
        }
    }

    @Nested
    @Order(1)
    @SpringBootTest
    @MqhostTest(topics = "orders")
    class AfterAMess extends Orders {
        @RepeatedTest(7)
        void theListenerNeitherSkipsNorRepeats(RepetitionInfo repetition) {
            assertNewOrdersArriveOnce();
            switch (repetition.getCurrentRepetition()) {
                case 1 -> kafka.inject(Fault.holdPartition("orders", 0));
                case 2 -> kafka.broker(kafka.group("billing").coordinator()).kill();
                case 3 -> kafka.evict("billing");
                case 4 -> kafka.redeliver("billing", 3);
                case 5 -> kafka.inject(Fault.disconnect().api("OffsetCommit"));
                default -> {}
            }
            kafka.produce("orders", "left behind");
        }
    }

    @Nested
    @Order(1)
    @SpringBootTest
    @MqhostTest(topics = "orders")
    class InAnyOrder extends Orders {
        @RepeatedTest(2)
        void nothingCarriesOver() {
            assertThat(kafka.snapshot().topics()).extracting(TopicInfo::name).doesNotContain("audit");
            assertThat(kafka.snapshot().groups()).extracting(GroupInfo::name).containsExactly("billing");
            assertThat(kafka.quotas()).isEmpty();
            assertNewOrdersArriveOnce();
            kafka.advanceTime(Duration.ofDays(1));
            assertThat(kafka.records("orders")).hasSize(5);
            kafka.advanceTime(Duration.ofDays(7));
            assertThat(kafka.records("orders")).isEmpty();
            kafka.createTopic("audit", 1);
            kafka.seek("checker", "audit", Position.offset(0));
            kafka.setQuota(Quota.ofClientId("checker").producerByteRate(1));
        }
    }

    @Nested
    @Order(3)
    @SpringBootTest
    @MqhostTest(topics = "orders")
    class BackInTheFirstContext extends Orders {
        @Test
        void getsEveryRecord() {
            assertNewOrdersArriveOnce();
        }
    }

    /** With transactions, Spring commits no starting position. */
    @Nested
    @Order(2)
    @SpringBootTest(properties = "spring.kafka.producer.transaction-id-prefix=shop-")
    @MqhostTest(topics = "orders")
    class WithTransactions extends Orders {
        @Test
        void getsEveryRecord() {
            assertNewOrdersArriveOnce();
        }
    }

    /** Its listener is in the same group as the cached context's, which must not take its records. */
    @Nested
    @SpringBootTest(properties = {
        "spring.kafka.consumer.bootstrap-servers=unset",
        "spring.kafka.consumer.properties.schema.registry.url=unset"
    })
    @MqhostTest(topics = "orders:3", schemaRegistry = true)
    class AnotherContext extends Orders {
        @Test
        void getsEveryRecord() {
            assertNewOrdersArriveOnce();
        }

        @Test
        @DirtiesContext(methodMode = DirtiesContext.MethodMode.BEFORE_METHOD)
        void hasTheRegistryAndTheClusterAsABean(
                @Autowired KafkaCluster bean,
                @Autowired ConsumerFactory<?, ?> consumers,
                @Value("${KAFKA_BOOTSTRAP_SERVERS}") String servers) {
            assertNewOrdersArriveOnce();
            assertThat(bean).isSameAs(kafka);
            assertThat(servers).isEqualTo(kafka.bootstrapServers());
            assertThat(consumers.getConfigurationProperties())
                    .containsEntry("schema.registry.url", kafka.schemaRegistryUrl());
        }
    }
}
