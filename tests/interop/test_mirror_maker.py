import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

import mqhost
from tests.interop.programs import Program
from tests.interop.records import numbered, store
from tools.reference_kafka import jars, java_command

MIRROR_MAKER_VERSION = "4.3.0"
SETTINGS = """\
clusters = old, new
old.bootstrap.servers = {source}
new.bootstrap.servers = {target}
old->new.enabled = true
old->new.topics = orders
replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy
sync.topic.acls.enabled = false
sync.group.offsets.enabled = true
sync.group.offsets.interval.seconds = 1
emit.checkpoints.interval.seconds = 1
emit.heartbeats.enabled = false
offset.lag.max = 0
offset.storage.partitions = 1
status.storage.partitions = 1
new.plugin.discovery = service_load
# The last offset syncs wait for a flush, by default a minute.
new.offset.flush.interval.ms = 500
"""


def contents(cluster):
    return [(each.partition, each.key, each.value, each.headers) for each in cluster.records("orders")]


@pytest.mark.timeout(600)
def test_mirror_maker_copies_a_topic_and_a_group(tmp_path):
    # The target is mqhost too, so Kafka Connect's own group and topics are put to the test as well.
    with mqhost.Cluster() as source, mqhost.Cluster() as target:
        source.create_topic("orders", partitions=3, config={"retention.ms": "2000000"})
        store(source, "orders", numbered(0, 100))
        source.produce("orders", b"100", key=b"key-0", headers=[("trace", b"1")])
        end = TopicPartition("orders", 0, source.partition("orders", 0).high_watermark)
        old_consumer, new_consumer = (
            Consumer({"bootstrap.servers": cluster.bootstrap_servers, "group.id": "billing"})
            for cluster in (source, target)
        )
        old_consumer.commit(offsets=[end], asynchronous=False)
        settings = tmp_path / "mirror.properties"
        settings.write_text(SETTINGS.format(source=source.bootstrap_servers, target=target.bootstrap_servers))
        command = java_command(
            "org.apache.kafka.connect.mirror.MirrorMaker",
            *(settings, "--clusters", "new"),
            jar_directory=jars(["connect-mirror", "connect-runtime"], MIRROR_MAKER_VERSION),
        )
        admin = AdminClient({"bootstrap.servers": target.bootstrap_servers})

        with Program(command) as mirror_maker:
            mirror_maker.wait_until(lambda: "orders" in admin.list_topics().topics, timeout_seconds=120)
            target.wait_for_records("orders", 101, timeout=60)
            mirror_maker.wait_until(lambda: new_consumer.committed([end])[0].offset == end.offset)

        assert contents(target) == contents(source)
        [config] = admin.describe_configs([ConfigResource("topic", "orders")]).values()
        assert config.result()["retention.ms"].value == "2000000"
        old_consumer.close()
        new_consumer.close()
