"""Bits flip in the files of a stopped cluster, and real clients must still get the truth."""

import struct
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from mqhost import Cluster
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from tests.support.clusters import connect, segments, values, wait_for_equal_replicas, wait_for_event, write
from tools.wire import make

pytestmark = pytest.mark.processes

OFFSETS = "__consumer_offsets"


def flip(data_dir, broker_id, topic, find_position):
    (path,) = (data_dir / f"broker-{broker_id}/{topic}-0").glob("*.log")
    data = bytearray(path.read_bytes())
    data[find_position(data)] ^= 1
    path.write_bytes(data)


def group_client(cluster):
    return closing(Consumer(cluster.client_config() | {"group.id": "billing", "log_level": 0}))


def test_leaders_with_flipped_bits_are_mended_and_mislead_no_client(tmp_path):
    settings = {"offsets.topic.num.partitions": 1}
    with Cluster(topics=["orders:1:3", "payments:1:3"], config=settings, data_dir=tmp_path) as cluster:
        for topic in ("orders", "payments"):
            cluster.produce(topic, b"paid")
        with group_client(cluster) as consumer:
            consumer.commit(offsets=[TopicPartition("orders", 0, 70_000)], asynchronous=False)
        leaders = {topic: cluster.partition(topic, 0).leader for topic in ("orders", "payments", OFFSETS)}
    flip(tmp_path, leaders["orders"], "orders", lambda data: data.index(b"paid"))
    flip(tmp_path, leaders["payments"], "payments", lambda data: 6)  # In the base offset.
    flip(tmp_path, leaders[OFFSETS], OFFSETS, lambda data: data.rindex(struct.pack(">q", 70_000)) + 5)

    with Cluster(data_dir=tmp_path) as cluster:
        with group_client(cluster) as consumer:
            assert consumer.committed([TopicPartition("orders", 0)], 30)[0].offset == 70_000
        assert values(cluster, "orders") == values(cluster, "payments") == [b"paid"]
        for topic, broker_id in leaders.items():
            assert "position 0" in wait_for_event(cluster, "log_damaged", topic=topic, broker=broker_id).cause
            wait_for_event(cluster, "log_mended", topic=topic, broker=broker_id)
            wait_for_equal_replicas(cluster, topic)
        assert "damaged_log" not in {finding.name for finding in cluster.findings()}


def test_a_lone_damaged_replica_gives_no_answer_and_keeps_its_files(tmp_path):
    settings = {"offsets.topic.num.partitions": 1, "log.flush.interval.messages": 1}
    with Cluster(1, topics=["orders"], config=settings, data_dir=tmp_path) as cluster:
        with group_client(cluster) as consumer:
            consumer.commit(offsets=[TopicPartition("orders", 0, 70_000)], asynchronous=False)
        cluster.broker(1).restart()  # The offsets are now summarized, and the orders will need recovery.
        cluster.produce("orders", b"paid")
        cluster.broker(1).kill()
        flip(tmp_path, 1, "orders", lambda data: data.index(b"paid"))
        flip(tmp_path, 1, OFFSETS, lambda data: 9)  # In the length.
        before = [segments(cluster, 1, topic) for topic in ("orders", OFFSETS)]
        cluster.broker(1).start()

        for topic in ("orders", OFFSETS):
            wait_for_event(cluster, "log_damaged", topic=topic)
            wait_for_event(cluster, "storage_failed", topic=topic)
        found = {finding.topic: finding for finding in cluster.findings() if finding.name == "damaged_log"}
        assert set(found) == {"orders", OFFSETS}
        assert "broker-1/orders-0" in found["orders"].evidence
        assert write(cluster.broker(1), "orders", b"more") == ErrorCode.KAFKA_STORAGE_ERROR
        with connect(cluster.broker(1)) as connection:
            reply = connection.call(make(OffsetFetchRequest, group_id="billing", topics=None), 5)
        assert reply.error_code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        assert [segments(cluster, 1, topic) for topic in ("orders", OFFSETS)] == before

        cluster.delete_topic("orders")
        assert not (tmp_path / "broker-1/orders-0").exists()
        assert [each.topic for each in cluster.findings() if each.name == "damaged_log"] == [OFFSETS]
