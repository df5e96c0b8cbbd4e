"""Advancing time, with real clients. No test waits after a jump: what fell due must be there on return."""

import time
from datetime import timedelta

import pytest
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaException, Producer, TopicPartition

from mqhost import Cluster, MqhostError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.describe_producers import DescribeProducersRequest
from tests.support.clusters import Stream, roles, segments, values, wait_for_equal_replicas, wait_for_event
from tests.support.commands import Mqhost
from tests.support.dashboard import top
from tests.support.transactions import WireProducer
from tools.waiting import until
from tools.wire import Client, make

DAY_MS = 86_400_000


@pytest.fixture
def cluster(cluster):
    yield cluster
    cluster.reset()


def write(cluster, topic, *records, age_ms=0, **settings):
    """Each record is a value, or a key and a value, and is a batch of its own."""
    producer, errors = Producer(cluster.client_config() | {"linger.ms": 0} | settings), []
    for record in records:
        key, value = record if isinstance(record, tuple) else (None, record)
        timestamp = int(time.time() * 1000) - age_ms
        producer.produce(topic, value, key, timestamp=timestamp, on_delivery=lambda e, _: errors.append(e))
        assert producer.flush(30) == 0
    assert errors == [None] * len(records)


def pairs(cluster, topic):
    return [(record.key, record.value) for record in cluster.records(topic)]


def kinds(cluster):
    return [event.kind for event in cluster.events()]


def known_producers(cluster, topic):
    request = make(DescribeProducersRequest, topics=[{"name": topic, "partition_indexes": [0]}])
    with Client(cluster.bootstrap_servers) as client, client.leader(topic) as leader:
        return leader.call(request).topics[0].partitions[0].active_producers


@pytest.mark.parametrize("timestamp_type", ["CreateTime", "LogAppendTime"])
def test_each_record_ages_by_the_jumps_after_it(cluster, topic, timestamp_type):
    strict = {"message.timestamp.before.max.ms": 60_000, "message.timestamp.after.max.ms": 60_000}
    cluster.create_topic(
        topic, 1, 3, {"message.timestamp.type": timestamp_type, "segment.ms": DAY_MS} | strict
    )
    write(cluster, topic, b"first")
    cluster.advance_time(days=4)
    write(cluster, topic, b"second")
    assert values(cluster, topic) == [b"first", b"second"]
    assert abs(cluster.records(topic)[1].timestamp - time.time() * 1000) < 60_000
    cluster.advance_time(timedelta(days=4))
    assert values(cluster, topic) == [b"second"]
    assert [list(segments(cluster, each.id, topic)) for each in cluster.brokers] == [
        [f"{1:020}.log", f"{2:020}.log"]
    ] * 3
    cluster.advance_time(days=3)
    assert values(cluster, topic) == []
    assert not {"broker_fenced", "isr_shrunk", "leader_changed"} & set(kinds(cluster))


def test_a_record_with_an_old_timestamp_is_as_old_as_it_says(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    cluster.advance_time(days=30)
    write(cluster, topic, b"six days old", age_ms=6 * DAY_MS)
    cluster.advance_time(hours=23)
    assert values(cluster, topic) == [b"six days old"]
    cluster.advance_time(hours=1)
    assert values(cluster, topic) == []


def test_a_segment_lives_as_long_as_its_newest_record_though_that_has_the_lower_timestamp(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"segment.ms": 100 * DAY_MS})
    write(cluster, topic, b"a")
    cluster.advance_time(days=5)
    write(cluster, topic, b"b", age_ms=DAY_MS)
    cluster.advance_time(days=5, hours=23)
    assert values(cluster, topic) == [b"a", b"b"]
    cluster.advance_time(hours=1)
    assert values(cluster, topic) == []


def test_one_jump_rolls_compacts_and_then_removes_tombstones_only_if_it_is_long_enough(cluster):
    for topic, lag_ms in (("soon", 0), ("late", 8 * DAY_MS)):
        cluster.create_topic(topic, 1, 3, {"cleanup.policy": "compact", "min.compaction.lag.ms": lag_ms})
        write(cluster, topic, (b"a", b"1"), (b"b", b"1"), (b"a", b"2"), (b"b", None))
    cluster.advance_time(days=6)
    assert len(pairs(cluster, "soon")) == len(pairs(cluster, "late")) == 4
    cluster.advance_time(days=2, hours=1)
    assert pairs(cluster, "soon") == [(b"a", b"2")]  # Rolled on day 7, and its tombstone went on day 8.
    assert pairs(cluster, "late") == [(b"a", b"2"), (b"b", None)]
    write(cluster, "late", (b"a", b"3"), (b"a", b"4"))
    cluster.advance_time(days=7, hours=1)
    assert pairs(cluster, "late") == [(b"a", b"2"), (b"a", b"3"), (b"a", b"4")]


def test_a_transaction_times_out_and_then_its_id_and_records_expire(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    producer = Producer(cluster.client_config() | {"transactional.id": "x", "log_level": 0})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, b"doomed")
    producer.flush(30)
    write(cluster, topic, b"behind it")
    cluster.advance_time(seconds=20)
    (transaction,) = cluster.snapshot().transactions
    assert 20_000 <= time.time() * 1000 - transaction.started_ms < 60_000
    cluster.advance_time(seconds=41)
    assert values(cluster, topic) == [b"behind it"]
    assert "transaction_timed_out" in kinds(cluster)
    with pytest.raises(KafkaException):
        producer.commit_transaction(30)

    with Client(cluster.bootstrap_servers) as client:
        idle, left_open = WireProducer(client, "idle", bumps=True), WireProducer(client, "open", bumps=True)
        assert not left_open.init() and not left_open.produce(topic, 0, b"doomed")
        cluster.advance_time(days=7, minutes=2)
        assert left_open.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND
        assert (values(cluster, topic), known_producers(cluster, topic)) == ([], [])

        assert not idle.init() and not idle.produce(topic, 0, b"new") and not idle.end(commit=True)
        cluster.advance_time(days=6)
        assert idle.describe().transaction_state == "CompleteCommit"
        assert values(cluster, topic) == [b"new"]


def test_a_producer_expires_a_day_after_its_own_last_write(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    write(cluster, topic, b"a", **{"enable.idempotence": True})
    cluster.advance_time(hours=20)
    write(cluster, topic, b"b", **{"enable.idempotence": True})
    _, later = sorted(known_producers(cluster, topic), key=lambda each: each.last_timestamp)
    cluster.advance_time(hours=20)
    assert known_producers(cluster, topic) == [later]
    cluster.advance_time(hours=4)
    assert known_producers(cluster, topic) == []


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_an_empty_groups_offsets_expire_and_a_live_group_keeps_its_offsets_and_member(
    cluster, topic, protocol
):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, "a")
    settings = {"group.protocol": protocol, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    settings["enable.auto.commit"] = False
    gone, live = (Consumer(cluster.client_config() | settings | {"group.id": g}) for g in ("gone", "live"))
    for consumer in (gone, live):
        consumer.subscribe([topic])
    for consumer in (gone, live):
        consumer.commit(until(lambda consumer=consumer: consumer.poll(0.05)), asynchronous=False)
    gone.close()

    def committed(group):
        reader = Consumer(cluster.client_config() | {"group.id": group})
        return reader.committed([TopicPartition(topic, 0)], 30)[0].offset

    cluster.advance_time(days=6)
    assert committed("gone") == 1
    rebalances = kinds(cluster).count("group_rebalanced")
    cluster.advance_time(days=1)
    assert (committed("gone"), committed("live")) == (OFFSET_INVALID, 1)
    assert len(cluster.group("live").members) == 1
    assert kinds(cluster).count("group_rebalanced") == rebalances
    live.close()
    cluster.advance_time(seconds=10)
    assert committed("live") == 1  # An app that restarts after the jump finds its place.
    cluster.advance_time(days=7)
    assert committed("live") == OFFSET_INVALID


def test_the_command_advances_time_and_status_shows_it_until_a_reset(cluster, topic, mqhost):
    mqhost("advance-time 1w1.5d")
    assert mqhost.json("status")["time_ahead_ms"] == 8.5 * DAY_MS
    assert "Time advanced by 8d12h" in map(str, cluster.events())
    cluster.reset()
    assert cluster.snapshot().time_ahead_ms == 0
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, "a")
    cluster.advance_time(days=6)
    assert values(cluster, topic) == [b"a"]
    cluster.advance_time(days=1)
    assert values(cluster, topic) == []


def test_a_jump_that_makes_no_sense_is_refused(cluster):
    for days in (0, -1, 1e-12, 36_501, 1e30, 10**400, float("inf"), float("nan"), "8", None, True):
        with pytest.raises(MqhostError, match=r"at least 1 ms|must be a number"):
            cluster.advance_time(days=days)
    with pytest.raises(MqhostError, match="must be a timedelta"):
        cluster.advance_time(8)
    cluster.advance_time(days=36_500)
    with pytest.raises(MqhostError, match="at most 100 years"):
        cluster.advance_time(days=1)
    cluster.pause_controller()
    with pytest.raises(MqhostError, match="controller is paused"):
        cluster.advance_time(days=1)


@pytest.mark.slow
def test_chains_finish_though_each_partition_has_times_of_its_own(cluster, topic):
    cluster.create_topic(topic, 40, 1, {"cleanup.policy": "compact"})
    producer = Producer(cluster.client_config())
    for partition in range(40):
        timestamp = int(time.time() * 1000) - partition * DAY_MS // 40
        for value in (b"1", None):
            producer.produce(topic, value, b"key", partition=partition, timestamp=timestamp)
    assert producer.flush(30) == 0
    cluster.advance_time(days=8, hours=6)
    assert pairs(cluster, topic) == []


@pytest.mark.slow
def test_a_producer_that_never_stops_loses_nothing_that_is_young(cluster, topic):
    cluster.create_topic(topic, 3, 3, {"retention.ms": 10 * DAY_MS})
    with Stream(cluster, topic) as stream:
        for _ in range(9):
            cluster.advance_time(days=1)
            stream.progress()


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "remedy"), [("kill", "start"), ("pause", "resume"), ("isolate", "heal")])
def test_a_leader_that_missed_the_jump_and_a_new_broker_agree_with_the_rest(cluster, topic, fault, remedy):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, "old")
    leader, *followers = roles(cluster, topic)
    getattr(leader, fault)()
    cluster.advance_time(days=8)
    getattr(leader, remedy)()
    cluster.wait_until_healthy()
    cluster.produce(topic, "new")
    until(lambda: values(cluster, topic) == [b"new"])
    wait_for_equal_replicas(cluster, topic)
    added = cluster.add_broker()
    followers[0].remove()
    cluster.advance_time(days=6)
    assert b"new" in b"".join(segments(cluster, added.id, topic).values())
    assert values(cluster, topic) == [b"new"]
    cluster.advance_time(days=1)
    for broker in cluster.brokers:
        assert segments(cluster, broker.id, topic) == {f"{2:020}.log": b""}


@pytest.mark.slow
@pytest.mark.processes
def test_a_kept_directory_keeps_its_time_and_is_aged_only_when_confirmed(tmp_path):
    with Cluster(1, data_dir=tmp_path, topics=["t"], config={"log.roll.hours": 1}) as kept:
        kept.produce("t", "first")
        kept.advance_time(days=4)
        kept.produce("t", "second")
    with Cluster(1, data_dir=tmp_path) as kept:
        with pytest.raises(MqhostError, match=r"2 records of t\. Nothing was changed"):
            kept.advance_time(days=4)
        mqhost = Mqhost("--data-dir", tmp_path)
        assert "--yes" in mqhost.refusal("advance-time 4d")
        assert "4d ahead" in mqhost("status").out.decode()
        mqhost("advance-time 4d --yes")
        assert values(kept, "t") == [b"second"]
        kept.reset(force=True)
        assert kept.snapshot().time_ahead_ms == 0


@pytest.mark.slow
def test_a_paused_coordinators_offsets_expire_as_soon_as_another_takes_over(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    consumer = Consumer(cluster.client_config() | {"group.id": "away"})
    consumer.committed([TopicPartition(topic, 0)], 30)
    consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False)
    consumer.close()
    with Client(cluster.bootstrap_servers) as client:
        cluster.broker(client.coordinator_id("away")).pause()
    cluster.advance_time(days=8)
    wait_for_event(cluster, "offsets_expired", group="away")


@pytest.mark.slow
def test_the_dashboard_shows_that_time_is_ahead(cluster):
    cluster.advance_time(days=8)
    with top(cluster) as terminal:
        terminal.wait_for("time +8d")
