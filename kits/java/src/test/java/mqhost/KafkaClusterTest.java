package mqhost;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@MqhostTest(
        topics = "orders:2",
        schemaRegistry = true,
        config = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
class KafkaClusterTest {
    private static final byte[] NOT_UTF_8 = {(byte) 0xff, 0};

    KafkaCluster kafka;

    @Test
    void aRecordComesBackAsItWasWritten() {
        Instant time = Instant.ofEpochMilli(System.currentTimeMillis());
        String text = "\"é\u2028\n\ud83d\ude00";
        NewRecord record =
                NewRecord.to("orders").key(text).value(NOT_UTF_8).partition(1).timestamp(time);
        KafkaRecord written =
                kafka.produce(record.header("a", "b").header("a", NOT_UTF_8).header("c", null));

        assertThat(kafka.records("orders")).containsExactly(written);
        assertThat(List.of(written.key(), written.partition(), written.offset(), written.timestamp()))
                .isEqualTo(List.of(text, 1, 0L, time));
        assertThat(written.valueBytes()).isEqualTo(NOT_UTF_8);
        assertThatThrownBy(written::value).hasMessageContaining("valueBytes()");
        assertThat(written.headers())
                .extracting(KafkaRecord.Header::valueBytes)
                .containsExactly("b".getBytes(UTF_8), NOT_UTF_8, null);
        assertThat(kafka.produce("orders", "ada", null).value()).isNull();
        assertThat(kafka.produce("orders", Map.of("id", Long.MAX_VALUE)).value())
                .isEqualTo("{\"id\":9223372036854775807}");
        assertThat(kafka.produceMany("orders", Arrays.asList("é", NOT_UTF_8, null)))
                .extracting(KafkaRecord::valueBytes)
                .containsExactly("é".getBytes(UTF_8), NOT_UTF_8, null);
    }

    @Test
    void aJavaRecordKeepsItsTimesAndEveryDigit() {
        record Order(Instant placed, Duration term, BigDecimal amount, String note) {}
        var order = new Order(Instant.EPOCH, Duration.ofHours(1), new BigDecimal("12345678901234567.80"), "<é>");
        UUID key = UUID.randomUUID();
        KafkaRecord written = kafka.produce("orders", key, order);

        assertThat(written.key()).isEqualTo(key.toString());
        assertThat(written.value().replace('"', '\''))
                .isEqualTo("{'placed':'1970-01-01T00:00:00Z','term':'PT1H','amount':12345678901234567.80,'note':'<é>'}")
                .isEqualTo(kafka.produceMany("orders", List.of(order))
                        .get(0)
                        .value()
                        .replace('"', '\''));
        assertThatThrownBy(() -> kafka.produce("orders", Optional.of(1))).isInstanceOf(ConfigException.class);
    }

    @Test
    void aSchemaEncodesAndDecodes(@TempDir Path directory) throws IOException {
        record Order(long orderId) {}
        Path schema = Files.writeString(
                directory.resolve("order.avsc"),
                "{\"type\":\"record\",\"name\":\"Order\",\"fields\":[{\"name\":\"orderId\",\"type\":\"long\"}]}");
        assertThat(kafka.registerSchema("orders-value", schema)).isPositive();
        kafka.produce(NewRecord.to("orders").value(new Order(7)).schema("orders-value"));

        assertThat(kafka.decodedRecords("orders").get(0).value()).isEqualTo("{\"orderId\":7}");
        assertThat(kafka.clientProperties()).containsEntry("schema.registry.url", kafka.schemaRegistryUrl());
    }

    @Test
    void topicsAndOffsetsCanBeChanged() {
        kafka.createTopic("audit", 1, 2, Map.of("retention.ms", 600_000));
        kafka.alterTopic("audit", Collections.singletonMap("retention.ms", null));
        kafka.produceMany("audit", List.of("a", "b", "c"));

        assertThat(kafka.trim("audit", Position.offset(1))).containsExactly(new PartitionOffset("audit", 0, 1));
        assertThat(kafka.seek("billing", "audit", Position.beforeEnd(1)))
                .containsExactly(new PartitionOffset("audit", 0, 2));
        assertThat(kafka.group("billing").lag()).isOne();
        assertThat(kafka.redeliver("billing")).containsExactly(new PartitionOffset("audit", 0, 1));
        assertThat(kafka.seek("billing", Position.at(Instant.EPOCH)))
                .containsExactly(new PartitionOffset("audit", 0, 1));
        kafka.addPartitions("audit", 3);
        assertThat(kafka.snapshot().topics())
                .filteredOn(topic -> topic.name().equals("audit"))
                .singleElement()
                .satisfies(topic -> {
                    assertThat(topic.config()).isEmpty();
                    assertThat(topic.partitions())
                            .hasSize(3)
                            .allMatch(partition -> partition.replicas().size() == 2);
                });
        assertThat(kafka.createAcls(Acl.of("User:ada", "read").topic("audit").deny()))
                .isEqualTo(kafka.acls())
                .hasSize(1);
        assertThat(kafka.deleteAcls(Acl.of("User:ada")))
                .extracting(AclInfo::resourceName)
                .containsExactly("audit");
    }

    @Test
    void quotasAreSetAndDeleted() {
        Quota shop = Quota.ofUser(Quota.DEFAULT, "shop");
        assertThat(kafka.setQuota(shop.producerByteRate(1024).requestPercentage(0.5)))
                .isEqualTo(kafka.quotas());
        assertThat(kafka.deleteQuota(shop, "request_percentage")).hasSize(1);
        assertThat(kafka.deleteQuota(shop))
                .containsExactly(new QuotaInfo("<default>", "shop", null, "producer_byte_rate", 1024));
    }

    @Test
    void brokersFailAndComeBack() {
        Broker leader = kafka.leader("orders", 0);
        leader.killLosingUnflushed();

        assertThat(leader.state()).isEqualTo(Broker.State.DOWN);
        assertThat(leader.pid()).isNull();
        assertThat(kafka.partition("orders", 0).isr()).hasSize(2).doesNotContain(leader.id());
        assertThat(kafka.events()).extracting(Event::kind).contains("leader_changed");
        leader.start();
        kafka.waitUntilHealthy();
        assertThat(kafka.moveLeader("orders", 0, leader.id())).isEqualTo(leader.id());
        assertThat(kafka.brokers())
                .extracting(Broker::state)
                .containsOnly(Broker.State.UP)
                .hasSize(3);
        assertThat(kafka.status()).containsEntry("cluster_id", kafka.clusterId());
    }

    @Test
    void everyFaultCanBeArmed() {
        Duration brief = Duration.ofMillis(250);
        List<Fault> faults = List.of(
                Fault.lostReply()
                        .api("Produce")
                        .topic("orders")
                        .partition(0)
                        .broker(1)
                        .after(1)
                        .times(2),
                Fault.disconnect().group("billing").clientId("app").rate(0.5).seed(7),
                Fault.errorReply("NOT_ENOUGH_REPLICAS").transactionalId("checkout"),
                Fault.lateError("REQUEST_TIMED_OUT"),
                Fault.delay(brief),
                Fault.lateRequest(brief),
                Fault.holdPartition("orders", 1).clientId("app"),
                Fault.smallFetches().topic("orders").clientId("app"),
                Fault.slowReplica(2, brief),
                Fault.diskFull(3));
        faults.forEach(fault -> kafka.inject(fault).close());

        assertThat(kafka.events())
                .filteredOn(event -> event.kind().equals("fault_added"))
                .hasSameSizeAs(faults);
        assertThat(kafka.report()).contains("Delay(seconds=0.25)");
        assertThat(kafka.findings()).extracting(Finding::name).contains("fault_never_hit");
    }

    @Test
    void anAppGetsTheAddress() {
        try (App app = kafka.runApp("sh", "-c", "echo $KAFKA_BOOTSTRAP_SERVERS; exit 3")) {
            assertThat(app.waitFor()).isEqualTo(3);
            assertThat(app.output()).contains(kafka.bootstrapServers());
            assertThat(kafka.apps()).extracting(App::isRunning).containsExactly(false);
        }
    }

    @Test
    void aWaitHoldsUpNoOtherCall() {
        var waiting = CompletableFuture.supplyAsync(() -> kafka.waitForRecords("orders", 1));
        assertThatThrownBy(() -> kafka.waitForRecords("orders", 1, Duration.ofMillis(50)))
                .isInstanceOf(WaitTimeoutException.class);
        KafkaRecord written = kafka.produce("orders", "42");

        assertThat(waiting.join()).containsExactly(written);
    }

    @Test
    void errorsKeepTheirKindAndMessage() {
        assertThatThrownBy(() -> kafka.inject(Fault.lostReply().api("Prodcue")))
                .isInstanceOf(ConfigException.class)
                .hasMessageContaining("Did you mean 'Produce'?");
        kafka.stop();
        assertThatThrownBy(kafka::bootstrapServers).isInstanceOf(NotRunningException.class);
    }
}
