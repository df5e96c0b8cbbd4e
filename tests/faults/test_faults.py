"""Each fault as a real client sees it; and, by bare requests, exactly which requests are hit."""

import asyncio
import time
from contextlib import closing, suppress
from copy import copy
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import TopicAuthorizationFailedError
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from mqhost import Cluster, MqhostError, faults
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.named_resources import named_resources
from mqhost.server.registry import served_apis
from tests.support.commands import Mqhost
from tools.waiting import until
from tools.wire import Client, Connection, ConnectionClosed, batch, make

QUICK = {"retry.backoff.ms": 1, "reconnect.backoff.ms": 1, "linger.ms": 0, "log_level": 0}
MARK = ErrorCode.POLICY_VIOLATION  # Which no request here earns by itself.


@pytest.fixture(scope="module")
def shared():
    with Cluster(topics=["orders:1:3", "other:1:3"]) as started:
        yield started


@pytest.fixture
def cluster(shared):
    shared.reset()
    return shared


def producer(cluster, **settings):
    own = {name.replace("_", "."): value for name, value in settings.items()}
    made = Producer(cluster.client_config() | QUICK | {"enable.sparse.connections": False} | own)
    made.list_topics("orders", 30)
    return made


def deliver(sender, value="a"):
    """The name of the error, or None."""
    errors = []
    sender.produce("orders", value, on_delivery=lambda error, message: errors.append(error))
    assert sender.flush(30) == 0
    return errors[0] and errors[0].name()


def values(cluster):
    return [record.value for record in cluster.records("orders")]


def connect(cluster, broker_id, client_id="wire"):
    return Connection(f"127.0.0.1:{cluster.broker(broker_id).port}", client_id)


def is_hit(cluster, broker_id, request=None, client_id="wire"):
    with connect(cluster, broker_id, client_id) as connection:
        return MARK in error_codes(connection.call(request or about("orders")))


def about(topic):
    return make(MetadataRequest, topics=[{"name": topic}])


def test_an_error_reply_reaches_the_client_and_nothing_is_written(cluster):
    with cluster.inject(faults.ErrorReply("NOT_ENOUGH_REPLICAS", api="Produce", times=1)) as fault:
        sender = producer(cluster, retries=0)
        assert (deliver(sender, "a"), deliver(sender, "b")) == ("NOT_ENOUGH_REPLICAS", None)
    assert (fault.hits, values(cluster)) == (1, [b"b"])


@pytest.mark.parametrize(
    ("kind", "is_idempotent", "copies"),
    [(faults.LostReply, False, 2), (faults.LostReply, True, 1), (faults.Disconnect, False, 1)],
)
def test_a_retry_duplicates_only_what_was_carried_out(cluster, kind, is_idempotent, copies):
    with cluster.inject(kind(api="Produce", times=1)) as fault:
        assert deliver(producer(cluster, enable_idempotence=is_idempotent)) is None
    assert (fault.hits, values(cluster)) == (1, [b"a"] * copies)


def test_a_delay_holds_the_reply_until_its_time_or_its_clearing(cluster):
    sender = producer(cluster)
    with cluster.inject(faults.Delay(0.2, api="Produce")):
        started = time.monotonic()
        assert deliver(sender) is None
        assert time.monotonic() - started >= 0.19
    with cluster.inject(faults.Delay(3600, api="Produce", times=1)):
        sender.produce("orders", "b")
        cluster.wait_for_records("orders", 2)
        assert sender.flush(0.05) == 1
    assert sender.flush(30) == 0


def test_a_slow_replica_holds_acks_all_up_until_it_is_cleared(cluster):
    sender = producer(cluster)
    follower = cluster.partition("orders").replicas[1]
    with cluster.inject(faults.SlowReplica(follower, 3600)):
        sender.produce("orders", "a")
        assert sender.flush(0.2) == 1
        assert deliver(producer(cluster, acks=1)) is None
    assert sender.flush(30) == 0
    until(lambda: cluster.partition("orders").high_watermark == 2)
    cluster.wait_until_healthy()


def test_a_full_disk_refuses_writes_through_a_restart_and_loses_nothing(cluster):
    cluster.delete_topic("orders")
    cluster.create_topic("orders", replication_factor=1)
    cluster.produce("orders", "kept")
    broker = cluster.broker(cluster.partition("orders").leader)
    with cluster.inject(faults.DiskFull(broker.id)):
        assert deliver(producer(cluster, retries=0)) == "KAFKA_STORAGE_ERROR"
        broker.kill()
        broker.start()
        assert deliver(producer(cluster, retries=0)) == "KAFKA_STORAGE_ERROR"
        assert values(cluster) == [b"kept"]
    assert deliver(producer(cluster, retries=0)) is None
    assert values(cluster) == [b"kept", b"a"]


def test_times_is_counted_across_brokers_that_are_asked_at_once(cluster):
    with cluster.inject(faults.ErrorReply(MARK.name, times=3)) as fault:
        connections = [connect(cluster, broker_id) for broker_id in (1, 2, 3) * 10]
        for connection in connections:
            connection.send(about("orders"))
        replies = [connection.receive() for connection in connections]
        assert sum(MARK in error_codes(reply) for reply in replies) == fault.hits == 3
    for connection in connections:
        connection.close()


def test_the_same_seed_hits_the_same_requests(cluster):
    def pattern(fault):
        with cluster.inject(fault) as injection:
            hits = [is_hit(cluster, 1 + number % 3) for number in range(40)]
        assert injection.hits == sum(hits)
        return hits, injection.fault

    first, seeded = pattern(faults.ErrorReply(MARK.name, rate=0.5))
    assert pattern(seeded)[0] == first
    seven, eight = (pattern(faults.ErrorReply(MARK.name, rate=0.25, seed=seed))[0] for seed in (7, 8))
    assert seven != eight
    assert 4 <= sum(seven) <= 16


def test_each_filter_passes_only_its_own(cluster):
    billing, audit = HeartbeatRequest(group_id="billing"), HeartbeatRequest(group_id="audit")
    cases = [
        ({"api": "Heartbeat"}, (1, billing), (1, about("orders"))),
        ({"topic": "orders"}, (1, about("orders")), (1, about("other"))),
        ({"topic": "orders"}, (2, about("orders")), (1, billing)),
        ({"group": "billing"}, (1, billing), (1, audit)),
        ({"broker": 2}, (2, billing), (3, billing)),
        ({"client_id": "app"}, (1, billing, "app"), (1, billing, "app2")),
        ({"group": "billing", "broker": 3}, (3, billing), (3, audit)),
        ({}, (1, billing), (1, billing, "mqhost-reader")),
    ]
    for filters, hit, spared in cases:
        with cluster.inject(faults.ErrorReply(MARK.name, **filters)):
            assert (is_hit(cluster, *hit), is_hit(cluster, *spared)) == (True, False), filters
    assert not is_hit(cluster, 1, billing)


def test_the_clusters_own_calls_are_exempt(cluster):
    with cluster.inject(faults.Disconnect()) as fault:
        record = cluster.produce("orders", "a")
        assert cluster.wait_for_records("orders", 1) == [record]
        cluster.clear_records()
    assert fault.hits == 0


def test_faults_that_end_a_request_take_turns_and_delays_join_in(cluster):
    closing_it = cluster.inject(faults.Disconnect(times=1))
    refusing = cluster.inject(faults.ErrorReply(MARK.name, times=1))
    delaying = cluster.inject(faults.Delay(0.001))
    with pytest.raises(ConnectionClosed):
        is_hit(cluster, 1)
    assert [is_hit(cluster, 2), is_hit(cluster, 3)] == [True, False]
    cluster.clear_faults()
    assert (closing_it.hits, refusing.hits, delaying.hits) == (1, 1, 3)


def test_faults_reach_brokers_that_are_down_paused_or_isolated_with_the_controller_paused(cluster):
    cluster.broker(1).kill()
    cluster.broker(2).pause()
    cluster.broker(3).isolate()
    cluster.pause_controller()
    fault = cluster.inject(faults.ErrorReply(MARK.name, times=3))
    assert is_hit(cluster, 3)
    cluster.broker(2).resume()
    assert is_hit(cluster, 2)
    cluster.resume_controller()
    cluster.broker(1).start()
    assert [is_hit(cluster, 1), is_hit(cluster, 3), fault.hits] == [True, False, 3]


def filled(layout):
    """A request that asks about one of everything."""
    samples = {"string": "orders", "bytes": b"", "records": batch(b"a"), "uuid": bytes(range(16))}
    fields = {}
    for name, field in layout.FIELDS.items():
        if field.is_array and isinstance(field.kind, type):
            fields[name] = [filled(field.kind)]
        elif field.is_array:
            fields[name] = [samples.get(field.kind, 0)]
        elif isinstance(field.kind, type) and field.tag is None:
            fields[name] = filled(field.kind)
        elif field.kind in samples and field.tag is None:
            fields[name] = samples[field.kind]
    return layout(**fields | ({"acks": -1} if "acks" in layout.FIELDS else {}))


def test_every_version_of_every_api_can_be_refused(cluster):
    silent = []
    with cluster.inject(faults.ErrorReply(MARK.name)), connect(cluster, 1) as connection:
        for api in served_apis().values():
            for version in api.versions:
                if MARK not in error_codes(connection.call(filled(api.request), version)):
                    silent.append((api.request.API_NAME, version))
    # These have no field for an error of the whole request, and list nothing instead.
    assert silent == [("DescribeLogDirs", 1), ("DescribeLogDirs", 2)]


def test_a_filter_is_accepted_for_just_the_apis_that_can_pass_it():
    class EveryId:
        def __contains__(self, topic_id):
            return True

        def __getitem__(self, topic_id):
            return SimpleNamespace(name="a")

    def is_accepted(**filters):
        with suppress(MqhostError):
            return bool(faults.Disconnect(**filters))
        return False

    for api in served_apis().values():
        name, request = api.request.API_NAME, filled(api.request)
        if name.endswith("Configs"):
            request.resources = [copy(request.resources[0]) for _ in range(2)]
            request.resources[0].resource_type, request.resources[1].resource_type = 2, 32  # Topic, group.
        named = named_resources(request, EveryId())
        accepted = is_accepted(api=name, topic="a"), is_accepted(api=name, group="a")
        assert accepted == (bool(named.topics), bool(named.groups)), name


def test_a_fetch_in_a_session_is_hit_though_it_names_no_topic(cluster):
    asked = [{"topic": "orders", "partitions": [{"partition": 0, "partition_max_bytes": 1000}]}]
    with Client(cluster.bootstrap_servers) as client:
        leader = client.leader("orders")
        session_id = leader.call(make(FetchRequest, topics=asked, session_epoch=0), 12).session_id
        with cluster.inject(faults.ErrorReply(MARK.name, topic="other")):
            assert leader.call(FetchRequest(session_id=session_id, session_epoch=1), 12).responses == []
        with cluster.inject(faults.ErrorReply(MARK.name, topic="orders")):
            reply = leader.call(FetchRequest(session_id=session_id, session_epoch=2), 12)
    assert session_id
    assert (reply.session_id, reply.responses[0].topic, list(error_codes(reply))) == (0, "orders", [MARK])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From importing kafka-python.
def test_a_consumer_with_a_fetch_session_sees_the_error_and_carries_on(cluster):
    import kafka

    consumer = kafka.KafkaConsumer(
        bootstrap_servers=cluster.bootstrap_servers, auto_offset_reset="earliest", fetch_max_wait_ms=10
    )

    def received():
        return [record.value for records in consumer.poll(50).values() for record in records]

    with closing(consumer):
        consumer.assign([kafka.TopicPartition("orders", 0)])
        cluster.produce("orders", "a")
        assert until(received) == [b"a"]
        assert received() == []
        with (
            cluster.inject(
                faults.ErrorReply("TOPIC_AUTHORIZATION_FAILED", api="Fetch", topic="orders", times=1)
            ),
            pytest.raises(kafka.errors.TopicAuthorizationFailedError),
        ):
            until(received)
        cluster.produce("orders", "b")
        assert until(received) == [b"b"]


def test_an_async_consumer_sees_a_refused_fetch(cluster):
    async def consume():
        async with AIOKafkaConsumer("orders", bootstrap_servers=cluster.bootstrap_servers) as consumer:
            await asyncio.wait_for(consumer.getone(), 30)

    cluster.inject(faults.ErrorReply("TOPIC_AUTHORIZATION_FAILED", api="Fetch"))
    with pytest.raises(TopicAuthorizationFailedError):
        asyncio.run(consume())


def test_a_refused_commit_is_not_stored(cluster):
    cluster.inject(faults.ErrorReply("GROUP_AUTHORIZATION_FAILED", api="OffsetCommit", group="billing"))
    with closing(Consumer(cluster.client_config() | {"group.id": "billing"})) as consumer:
        with pytest.raises(KafkaException) as refusal:
            consumer.commit(offsets=[TopicPartition("orders", 0, 5)], asynchronous=False)
        assert refusal.value.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        assert consumer.committed([TopicPartition("orders", 0)], 30)[0].offset < 0


def test_what_cannot_be_injected_is_named(cluster):
    with pytest.raises(MqhostError, match="no broker 4"):
        cluster.inject(faults.DiskFull(4))
    with pytest.raises(MqhostError, match=r"one of mqhost\.faults"):
        cluster.inject(faults.LostReply)


def test_the_fault_command(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    added = mqhost.json("fault add error-reply POLICY_VIOLATION --api metadata --client-id wire --times 1")
    for rest in ("delay 0.001 --group a", "lost-reply --topic a", "disconnect --group a --rate 0.5 --seed 0"):
        mqhost(f"fault add {rest}")
    mqhost("fault add slow-replica 2 0.001")
    mqhost("fault add disk-full 3")
    assert [is_hit(cluster, 1), is_hit(cluster, 2)] == [True, False]
    listed = mqhost.json("fault list")
    assert listed[0] == added | {"hits": 1, "state": "spent"}
    assert (added["api"], listed[3]["seed"], listed[4]["broker"]) == ("Metadata", 0, 2)
    assert mqhost("fault list").lines[-1].split()[1:] == ["disk-full", "armed", "0", "broker=3"]

    assert "Did you mean 'Produce'?" in mqhost.refusal("fault add lost-reply --api Produse", status=2)
    assert "Did you mean 'disk-full'" in mqhost.refusal("fault add diskfull 1", status=2)
    assert "no fault 9999" in mqhost.refusal("fault clear 9999")
    assert mqhost("fault clear", added["id"]).err == "Cleared 1 fault.\n"
    assert mqhost("fault clear").err == "Cleared 5 faults.\n"
    assert mqhost.json("fault list") == []


def test_a_refused_metadata_request_still_lists_the_brokers(cluster):
    with cluster.inject(faults.ErrorReply(MARK.name, api="Metadata")), connect(cluster, 1) as connection:
        reply = connection.call(make(MetadataRequest, topics=[{"name": "orders"}]))
    assert reply.topics[0].error_code == MARK
    assert [broker.node_id for broker in reply.brokers] == [1, 2, 3]
