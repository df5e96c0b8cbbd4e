package mqhost.junit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import java.util.List;
import mqhost.Broker;
import mqhost.Fault;
import mqhost.KafkaCluster;
import mqhost.NewRecord;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.testkit.engine.EngineTestKit;

class MqhostExtensionTest {
    @Test
    void eachTestGetsACleanClusterEvenInParallel() {
        assertThat(failuresOf(Messy.class, 4)).isEmpty();
    }

    @Test
    void keptClientsKeepTheirAddress() {
        assertThat(failuresOf(Kept.class, 2)).isEmpty();
    }

    @Test
    void aFailureCarriesEventsAndFindings() {
        assertThat(failuresOf(TimesOut.class, 1))
                .singleElement()
                .satisfies(failure -> assertThat(failure)
                        .hasStackTraceContaining("mqhost events")
                        .hasStackTraceContaining("was armed: LostReply")
                        .hasStackTraceContaining("mqhost findings"));
    }

    @Test
    void setUpThatAResetWouldUndoIsRefused() {
        assertThat(failuresOf(TooEarly.class, 0))
                .singleElement()
                .satisfies(failure -> assertThat(failure).hasStackTraceContaining("keepClients = true"));
    }

    private static List<Throwable> failuresOf(Class<?> tests, int count) {
        var results = EngineTestKit.engine("junit-jupiter")
                .configurationParameter("junit.jupiter.execution.parallel.enabled", "true")
                .configurationParameter("junit.jupiter.execution.parallel.mode.default", "concurrent")
                .selectors(selectClass(tests))
                .execute();
        assertThat(results.testEvents().finished().count()).isEqualTo(count);
        return results.allEvents().failed().stream()
                .map(event -> event.getRequiredPayload(TestExecutionResult.class)
                        .getThrowable()
                        .orElseThrow())
                .toList();
    }

    @MqhostTest(topics = "orders")
    static class Messy {
        final String addressInConstructor;

        KafkaCluster kafka;

        Messy(KafkaCluster early) {
            addressInConstructor = early.bootstrapServers();
            early.createTopic("made-in-constructor");
        }

        @RepeatedTest(3)
        void breaksIt() {
            assertThat(kafka.bootstrapServers()).isEqualTo(addressInConstructor);
            assertThat(kafka.brokers()).allMatch(broker -> broker.state() == Broker.State.UP);
            assertThat(kafka.produce("orders", "42").offset()).isZero();
            kafka.broker(1).kill();
        }

        @Test
        @Disabled("JUnit still runs the constructor, whose topic must be gone for the next test.")
        void isSkipped() {
            breaksIt();
        }

        @Nested
        class Inner {
            @Test
            void seesTheOuterField() {
                breaksIt();
            }
        }
    }

    @MqhostTest(topics = "orders", brokers = 1, config = "num.partitions=2", keepClients = true)
    static class Kept {
        static KafkaCluster kafka;
        static String address;

        @BeforeAll
        static void connect() {
            address = kafka.bootstrapServers();
        }

        @RepeatedTest(2)
        void writes() {
            assertThat(kafka.bootstrapServers()).isEqualTo(address).doesNotContain(",");
            assertThat(kafka.records("orders")).isEmpty();
            kafka.produce(NewRecord.to("orders").partition(1).value("42"));
        }
    }

    @MqhostTest(topics = "orders")
    static class TimesOut {
        @Test
        @Timeout(2)
        void waitsInVain(KafkaCluster kafka) {
            kafka.inject(Fault.lostReply()).clear();
            kafka.waitForRecords("orders", 1);
        }
    }

    @MqhostTest(topics = "orders")
    static class TooEarly {
        @BeforeAll
        static void fill(KafkaCluster kafka) {
            kafka.produce("orders", "42");
        }

        @Test
        void reads(KafkaCluster kafka) {
            assertThat(kafka.records("orders")).hasSize(1);
        }
    }
}
