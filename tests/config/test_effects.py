"""What settings do, for those that no other test has a use for, and what `--timings kafka` brings back."""

import random
import time

import pytest

from mqhost import Cluster
from mqhost.config.topic import TopicConfig
from mqhost.disk import compaction
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from mqhost.protocol.messages.describe_topic_partitions import DescribeTopicPartitionsRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.records.validation import validate_produced
from tests.support import logs as disk
from tests.support.commands import Mqhost
from tests.support.group_desk import Desk
from tests.support.pacing import run_paced
from tests.support.security import SMALL
from tools.waiting import until
from tools.wire import Client, batch, make, read_records

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def cluster():
    config = {
        "num.partitions": 4,
        "default.replication.factor": 1,
        "delete.topic.enable": False,
        "fetch.max.bytes": 1024,
        "max.request.partition.size.limit": 3,
        "offset.metadata.max.bytes": 5,
        "offsets.commit.timeout.ms": 1000,
        "offsets.topic.replication.factor": 2,
        "offsets.topic.segment.bytes": 2 * MIB,
        "transaction.state.log.segment.bytes": 3 * MIB,
        "group.consumer.heartbeat.interval.ms": 300,
        "group.consumer.session.timeout.ms": 400,
        "group.consumer.min.session.timeout.ms": 400,
        "replica.lag.time.max.ms": 60_000,
        "broker.session.timeout.ms": 60_000,
    }
    with Cluster(topics=["orders"], config=config | SMALL) as cluster:
        yield cluster


@pytest.fixture
def wire(cluster):
    with Client(cluster.bootstrap_servers) as wire:
        yield wire


def commit(coordinator, metadata=""):
    topics = [{"name": "orders", "partitions": [{"committed_metadata": metadata}]}]
    return list(
        error_codes(coordinator.call(make(OffsetCommitRequest, group_id="billing", topics=topics), 8))
    )


def heartbeat(wire, group):
    joining = {"rebalance_timeout_ms": 1000, "subscribed_topic_names": ["orders"], "topic_partitions": []}
    return wire.coordinator(group).call(
        ConsumerGroupHeartbeatRequest(group_id=group, member_id="a", **joining)
    )


def test_the_shape_of_topics(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)

    def shape(topic):
        described = mqhost.json("topic describe", topic)
        partitions = described["partitions"]
        return len(partitions), len(partitions[0]["replicas"]), described["config"].get("segment.bytes")

    assert shape("orders") == (4, 1, None)
    assert shape("__consumer_offsets") == (1, 2, str(2 * MIB))
    assert shape("__transaction_state") == (1, 3, str(3 * MIB))
    assert "disabled" in mqhost.refusal("topic delete orders").lower()


def test_the_limits_on_replies_and_offset_metadata(wire):
    leader = wire.leader("orders")
    for _ in range(5):
        data = [{"name": "orders", "partition_data": [{"records": batch(bytes(400))}]}]
        leader.call(make(ProduceRequest, acks=-1, timeout_ms=30_000, topic_data=data), 9)
    topics = [{"topic": "orders", "partitions": [{"partition_max_bytes": MIB}]}]
    fetched = leader.call(make(FetchRequest, max_bytes=MIB, topics=topics), 12)
    assert len(read_records(fetched.responses[0].partitions[0].records)) == 2

    described = leader.call(make(DescribeTopicPartitionsRequest, topics=[{"name": "orders"}]))
    assert described.next_cursor.partition_index == 3

    coordinator = wire.coordinator("billing")
    assert (commit(coordinator, "12345"), commit(coordinator, "123456")) == (
        [],
        [ErrorCode.OFFSET_METADATA_TOO_LARGE],
    )


def test_a_members_heartbeat_and_session(cluster, wire):
    assert heartbeat(wire, "brief").heartbeat_interval_ms == 300
    until(
        lambda: not cluster.group("brief").members, timeout_seconds=20
    )  # By default it would stay for 45 s.


def test_a_commit_waits_only_so_long_for_its_replicas(cluster, wire):
    coordinator, offsets = wire.coordinator("billing"), cluster.partition("__consumer_offsets")
    [follower] = set(offsets.isr) - {offsets.leader}
    cluster.broker(follower).pause()
    started = time.monotonic()
    try:
        assert commit(coordinator) == [ErrorCode.COORDINATOR_NOT_AVAILABLE]
        assert 0.99 <= time.monotonic() - started < 5  # The default.
    finally:
        cluster.broker(follower).resume()


def test_offsets_expire_only_when_they_are_checked():
    desk = Desk({"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 200_000})
    desk.commit(5)
    desk.advance(199_000)
    assert desk.committed() == 5
    desk.advance(2000)
    assert desk.committed() == -1


@pytest.mark.parametrize(
    ("codec", "setting", "levels"),
    [
        ("gzip", "compression_gzip_level", (1, 9)),
        ("lz4", "compression_lz4_level", (1, 17)),
        ("zstd", "compression_zstd_level", (-100, 19)),
    ],
)
def test_a_higher_compression_level_stores_fewer_bytes(codec, setting, levels):
    text = b" ".join(random.Random(0).choices([b"paid", b"order", b"refund", b"parcel"], k=5000))
    configs = [TopicConfig(compression_type=codec, **{setting: level}) for level in levels]
    low, high = (
        len(run_paced(validate_produced, memoryview(disk.batch(text)), each, disk.NOW, 9)) for each in configs
    )
    assert high < low


def test_how_far_ahead_a_timestamp_may_be():
    config = TopicConfig(message_timestamp_after_max_ms=10)
    run_paced(validate_produced, memoryview(disk.batch(b"x", at=disk.NOW + 10)), config, disk.NOW, 9)
    with disk.refused("INVALID_TIMESTAMP"):
        run_paced(validate_produced, memoryview(disk.batch(b"x", at=disk.NOW + 11)), config, disk.NOW, 9)


@pytest.mark.parametrize(("ratio", "is_compacted"), [(0.1, True), (0.9, False)])
def test_how_dirty_a_log_must_be_to_be_compacted(ratio, is_compacted):
    log = disk.new_log(cleanup_policy=("compact",), min_cleanable_dirty_ratio=ratio)
    for number in range(20):
        disk.append(log, (b"%d" % number, bytes(400)))
        log.set_high_watermark(log.log_end_offset)
        if number == 10:
            disk.compact(log)
    assert bool(compaction.plan(log, disk.NOW, force=False).cause) is is_compacted


@pytest.mark.processes
def test_kafkas_timings_bring_back_its_waits():
    """Only lower bounds are asserted, which a busy machine cannot break."""
    session = {"broker.heartbeat.interval.ms": 200, "broker.session.timeout.ms": 3000}  # Not to wait 9 s.
    with (
        Cluster(topics=["orders:3:3"], timings="kafka", config=session | SMALL) as cluster,
        Client(cluster.bootstrap_servers) as wire,
    ):
        assert heartbeat(wire, "modern").heartbeat_interval_ms == 5000
        [created] = wire.call(make(MetadataRequest, topics=[{"name": "new"}])).topics
        assert created.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION

        coordinator = wire.coordinator("classic")
        bystander = cluster.partition("__consumer_offsets").leader % 3 + 1
        join = make(
            JoinGroupRequest,
            group_id="classic",
            session_timeout_ms=10_000,
            rebalance_timeout_ms=10_000,
            protocol_type="any",
            protocols=[{"name": "any"}],
        )
        started = time.monotonic()
        assert coordinator.call(join, 3).generation_id == 1
        assert time.monotonic() - started >= 2.99

        cluster.broker(bystander).kill()  # Under fast timings, its death alone would fence it.
        fenced = until(lambda: [event for event in cluster.events() if event.kind == "broker_fenced"])
        assert fenced[0].cause == "it sent no heartbeat for 3 s"
