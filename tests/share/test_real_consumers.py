"""Share groups on real brokers."""

import subprocess
import sys

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer

from mqhost import Cluster, faults
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest
from mqhost.protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from mqhost.records.batch import iter_batches, iter_records
from tests.support.share import ACCEPT, REJECT, RELEASE, ShareMember, acquired, configure_group
from tools.waiting import until
from tools.wire import Client, make

STATE_TOPIC = "__share_group_state"


@pytest.fixture
def member(cluster, topic):
    cluster.create_topic(topic)
    configure_group(cluster, topic)
    with ShareMember(cluster, topic, topic).join() as member:
        yield member


def letters_in(cluster, topic):
    with Client(cluster.bootstrap_servers) as client:
        asked = [{"topic": topic, "partitions": [{"partition_max_bytes": 10**6}]}]
        data = client.leader(topic).call(make(FetchRequest, topics=asked), 11).responses[0].partitions[0]
    return [record for _, batch in iter_batches(data.records) for record in iter_records(batch)]


def test_a_real_consumer_gets_a_released_record_again_and_the_others_once(cluster, topic, member):
    member.produce(b"good", b"flaky", b"bad")
    config = {"bootstrap.servers": cluster.bootstrap_servers, "group.id": topic}
    deliveries = []

    def poll():
        for message in consumer.poll(0.1):
            deliveries.append(delivery := (message.value(), message.delivery_count()))
            outcomes = {(b"flaky", 1): AcknowledgeType.RELEASE, (b"bad", 1): AcknowledgeType.REJECT}
            consumer.acknowledge(message, outcomes.get(delivery, AcknowledgeType.ACCEPT))
        return len(deliveries) >= 4

    with ShareConsumer(config | {"share.acknowledgement.mode": "explicit"}) as consumer:
        consumer.subscribe([topic])
        until(poll)
    assert deliveries == [(b"good", 1), (b"flaky", 1), (b"bad", 1), (b"flaky", 2)]
    member.produce(b"later")
    assert member.fetch() == [(3, 3, 1)]


def test_a_lost_connection_wakes_a_waiting_member_with_the_records(cluster, topic, member):
    member.produce(b"0", b"1")
    with ShareMember(cluster, topic, topic, "b") as other:
        assert other.fetch() == [(0, 1, 1)]
        member.connection.send(member.fetch_request())
    assert acquired(member.connection.receive()) == [(0, 1, 2)]


def test_an_acknowledgement_counts_though_the_client_hangs_up_right_behind_it(cluster, topic, member):
    member.produce(b"0", b"1")
    with ShareMember(cluster, topic, topic, "b") as other:
        assert other.fetch() == [(0, 1, 1)]
        other.connection.send(other.request(ShareAcknowledgeRequest, [(0, 0, ACCEPT)]))
    assert member.fetch() == [(1, 1, 2)]


def test_a_new_leader_knows_what_was_acknowledged_and_hands_out_what_was_held(cluster, topic, member):
    member.produce(*[b"x"] * 5)
    assert member.fetch() == [(0, 4, 1)]
    assert not member.acknowledge((1, 1, ACCEPT), (2, 2, RELEASE), (4, 4, ACCEPT))
    old = member.connection
    cluster.move_leader(topic)
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert member.fetch() == ErrorCode.NOT_LEADER_OR_FOLLOWER
    member.connect()
    assert member.connection is not old
    assert member.fetch() == [(0, 0, 1), (2, 2, 2), (3, 3, 1)]


def test_faults_find_a_sessions_topic_and_leave_the_session_in_step(cluster, topic, member):
    member.produce(b"0")
    assert member.fetch() == [(0, 0, 1)]
    member.produce(b"1")
    with cluster.inject(faults.ErrorReply("KAFKA_STORAGE_ERROR", topic=topic, group=topic)):
        assert member.fetch(topics=[]) == ErrorCode.KAFKA_STORAGE_ERROR
        assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.KAFKA_STORAGE_ERROR
    assert member.fetch(topics=[]) == [(1, 1, 1)]
    assert not member.acknowledge((0, 1, ACCEPT))


def test_a_held_partition_gives_nothing_and_a_small_fetch_one_batch(cluster, topic, member):
    member.produce(b"0")
    assert member.fetch() == [(0, 0, 1)]
    member.produce(b"1"), member.produce(b"2")
    with cluster.inject(faults.HoldPartition(topic, 0)):
        assert member.fetch(max_wait_ms=0) == []
    with cluster.inject(faults.SmallFetches(topic=topic)):
        assert member.fetch() == [(1, 1, 1)]


def test_records_that_are_given_up_reach_the_dead_letter_queue(cluster, topic, member):
    queue = f"dlq.{topic}"
    cluster.create_topic(queue, config={"errors.deadletterqueue.group.enable": True})
    settings = {"errors_deadletterqueue_copy_record_enable": True, "share_delivery_count_limit": 2}
    configure_group(cluster, topic, errors_deadletterqueue_topic_name=queue, **settings)
    member.produce(b"bad", b"flaky")
    assert member.fetch() == [(0, 1, 1)]
    assert not member.acknowledge((0, 1, REJECT, RELEASE))
    assert member.fetch() == [(1, 1, 2)]
    assert not member.acknowledge((1, 1, RELEASE))
    letters = until(lambda: letters_in(cluster, queue), lambda letters: len(letters) == 2)
    assert [(each.value, dict(each.headers)["__dlq.errors.delivery.count"]) for each in letters] == [
        (b"bad", b"1"),
        (b"flaky", b"2"),
    ]


def test_a_letter_that_cannot_be_written_is_an_event(cluster, topic, member):
    configure_group(cluster, topic, errors_deadletterqueue_topic_name="dlq.missing")
    member.produce(b"bad")
    assert member.fetch() == [(0, 0, 1)]
    assert not member.acknowledge((0, 0, REJECT))
    [event] = until(lambda: [each for each in cluster.events() if each.kind == "dead_letter_lost"])
    assert (event.group, event.cause) == (topic, "there is no topic 'dlq.missing'")


def test_advancing_time_expires_locks_and_a_reset_forgets_the_group(cluster, topic, member):
    member.produce(b"0")
    assert member.fetch() == [(0, 0, 1)]
    cluster.advance_time(seconds=20)
    assert member.fetch(max_wait_ms=0) == []
    cluster.advance_time(seconds=11)
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE
    assert member.fetch(max_wait_ms=0) == [(0, 0, 2)]
    cluster.reset()
    assert not cluster.snapshot().groups
    assert STATE_TOPIC not in [each.name for each in cluster.snapshot().topics]


@pytest.mark.processes
def test_no_share_code_is_loaded_until_it_is_asked_for():
    script = (
        "import sys, mqhost.broker_proc as b; b.preload(); print([m for m in sys.modules if 'share' in m])"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [name for name in eval(loaded) if name.startswith("mqhost")] == ["mqhost.bus.messages.share"]


@pytest.mark.slow
@pytest.mark.processes
def test_the_state_survives_pruning_a_dead_coordinator_and_a_restart(tmp_path):
    config = {
        "share.coordinator.state.topic.num.partitions": 1,
        "share.coordinator.state.topic.replication.factor": 3,
        "share.coordinator.state.topic.min.isr": 1,
        "share.coordinator.state.topic.segment.bytes": 2**20,
        "share.coordinator.state.topic.prune.interval.ms": 50,
        "errors.deadletterqueue.auto.create.topics.enable": True,
        "errors.deadletterqueue.topic.name.prefix": "failed.",
    }
    with Cluster(data_dir=tmp_path, topics=["jobs"], config=config) as cluster:
        configure_group(cluster, "workers", errors_deadletterqueue_topic_name="failed.jobs")
        with ShareMember(cluster, "workers", "jobs").join() as member:
            member.produce(*[b"x"] * 4)
            assert member.fetch() == [(0, 3, 1)]
            assert not member.acknowledge((0, 1, RELEASE, ACCEPT))
            earliest = make(
                ListOffsetsRequest, topics=[{"name": STATE_TOPIC, "partitions": [{"timestamp": -2}]}]
            )
            until(lambda: member.client.leader(STATE_TOPIC).call(earliest).topics[0].partitions[0].offset > 1)
            if member.client.leader_id(STATE_TOPIC) == member.client.leader_id("jobs"):
                cluster.move_leader(STATE_TOPIC)
            coordinator = cluster.broker(member.client.leader_id(STATE_TOPIC))
            coordinator.kill()
            assert not member.acknowledge((2, 3, REJECT, ACCEPT))
            coordinator.start()
            until(lambda: "failed.jobs" in [each.name for each in cluster.snapshot().topics])
            assert until(lambda: letters_in(cluster, "failed.jobs"))[0].value is None
    with Cluster(data_dir=tmp_path) as cluster, ShareMember(cluster, "workers", "jobs") as member:
        assert member.fetch() == [(0, 0, 2)]


@pytest.mark.processes
def test_a_start_by_duration_counts_advanced_time():
    with Cluster(1, topics=["jobs"]) as cluster:
        for _ in range(2):
            cluster.produce("jobs", "older")
            cluster.advance_time(hours=2)
        cluster.produce("jobs", "new")
        for hours, first_offset in {1: 2, 3: 1, 5: 0}.items():
            configure_group(cluster, group := f"g{hours}", share_auto_offset_reset=f"by_duration:PT{hours}H")
            with ShareMember(cluster, group, "jobs").join() as member:
                assert member.fetch() == [(first_offset, 2, 1)]
