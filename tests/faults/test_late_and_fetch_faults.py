"""Late errors and requests, limits on fetches, the finer filters, and faults that hit nothing.

Mostly by bare requests. `tests/interop/test_faults.py` has three clients, and Kafka beside them.
"""

from contextlib import closing
from itertools import count

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from mqhost import Cluster, faults
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.late_errors import LATE_ERRORS
from mqhost.protocol.messages import API_MODULES
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.protocol.partition_entries import APIS_BY_PARTITION, partition_entries
from mqhost.protocol.schema import Struct
from mqhost.records.batch import iter_batches
from mqhost.server.registry import served_apis
from tests.support.commands import Mqhost
from tests.support.requests import fetch_request, fetched, new_topic, produce_request, produced
from tools.waiting import until
from tools.wire import Client, Connection, ConnectionClosed, batch, make

MARK = ErrorCode.POLICY_VIOLATION  # Which no request here earns by itself.
BY_NAME = 12  # The last version of Produce and Fetch that names its topics.
_numbers = count()

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def shared():
    with Cluster(brokers=2, topics=["orders:2:2"]) as started:
        yield started


@pytest.fixture
def cluster(shared):
    shared.reset()
    return shared


@pytest.fixture
def topic(cluster):
    """Both of its partitions are on broker 1."""
    with Client(cluster.bootstrap_servers) as client:
        return new_topic(client, partitions=2, replicas=2)


@pytest.fixture
def wire(cluster):
    with connect(cluster) as connection:
        yield connection


def connect(cluster, broker_id=1):
    return Connection(f"127.0.0.1:{cluster.broker(broker_id).port}")


def write(wire, topic, value, partition=0, **fields):
    return produced(wire.call(produce_request(topic, batch(value), partition, **fields), BY_NAME))


def write_both(wire, topic):
    data = [{"name": topic, "partition_data": [{"index": i, "records": batch(b"a")} for i in (0, 1)]}]
    (reply,) = wire.call(make(ProduceRequest, acks=-1, timeout_ms=9000, topic_data=data), BY_NAME).responses
    return {each.index: (each.error_code, each.base_offset) for each in reply.partition_responses}


def stored(cluster, topic):
    return [(record.partition, record.value) for record in cluster.records(topic)]


def batches(reply):
    """The partition and base offset of each."""
    return [
        (data.partition_index, header.base_offset)
        for data in fetched(reply)
        for header, _ in iter_batches(data.records or b"")
    ]


def next_in_session(reply, epoch, **fields):
    request = fetch_request("", session_id=reply.session_id, session_epoch=epoch, **fields)
    request.topics = []
    return request


def arrivals(cluster):
    return [event.text for event in cluster.events() if event.kind == "late_request_arrived"]


def never_hit(cluster):
    return [str(finding) for finding in cluster.findings() if finding.name == "fault_never_hit"]


def test_late_errors_are_listed_for_apis_that_exist():
    assert {api for apis in LATE_ERRORS.values() for api in apis} <= set(API_MODULES)


def test_a_late_error_follows_the_write_and_only_where_kafka_could_give_it(cluster, topic, wire):
    with cluster.inject(faults.LateError("NOT_ENOUGH_REPLICAS_AFTER_APPEND")) as fault:
        wire.call(make(MetadataRequest))
        assert write(wire, topic, b"a", acks=1) == (0, 0)
        assert write(wire, topic, b"b") == (ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND, 1)
        assert fault.hits == 1
        assert write(wire, topic, b"c", partition=9) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert stored(cluster, topic) == [(0, b"a"), (0, b"b")]


def test_a_commit_that_gets_a_late_error_is_stored(cluster):
    with closing(Consumer(cluster.client_config() | {"group.id": "billing"})) as consumer:
        cluster.inject(faults.LateError("UNKNOWN_SERVER_ERROR", api="OffsetCommit"))
        with pytest.raises(KafkaException, match="UNKNOWN"):
            consumer.commit(offsets=[TopicPartition("orders", 0, 7)], asynchronous=False)
        assert consumer.committed([TopicPartition("orders", 0)], 30)[0].offset == 7


def test_a_late_request_lands_after_its_retry_though_the_fault_was_cleared(cluster, topic, wire):
    with connect(cluster) as first, cluster.inject(faults.LateRequest(0.3, api="Produce", times=1)):
        with pytest.raises(ConnectionClosed):
            write(first, topic, b"late")
        assert write(wire, topic, b"retry") == (0, 0)
    assert until(lambda: arrivals(cluster)) == ["A late Produce of client 'wire' was carried out"]
    assert stored(cluster, topic) == [(0, b"retry"), (0, b"late")]


@pytest.mark.slow
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_late_request_never_lands_after_a_reset(cluster, is_paused):
    def write_late(value):
        leader = cluster.partition("orders", 0).leader
        with (
            connect(cluster, leader) as connection,
            cluster.inject(faults.LateRequest(1, api="Produce")),
            pytest.raises(ConnectionClosed),
        ):
            write(connection, "orders", value)
        return cluster.broker(leader)

    broker = write_late(b"of the last test")
    if is_paused:
        broker.pause()
    cluster.reset()
    write_late(b"of this test")  # It is as late, so the other would have landed before it.
    until(lambda: (0, b"of this test") in stored(cluster, "orders"))
    assert stored(cluster, "orders") == [(0, b"of this test")]


def test_an_error_for_one_partition_spares_the_rest(cluster, topic, wire):
    with cluster.inject(faults.ErrorReply(MARK.name, api="Produce", topic=topic, partition=1)) as fault:
        assert write_both(wire, topic) == {0: (0, 0), 1: (MARK, -1)}
        assert write(wire, topic, b"b") == (0, 1)
    assert (fault.hits, stored(cluster, topic)) == (1, [(0, b"a"), (0, b"b")])
    with cluster.inject(faults.LateError("REQUEST_TIMED_OUT", partition=1)):
        assert write_both(wire, topic) == {0: (0, 2), 1: (ErrorCode.REQUEST_TIMED_OUT, 0)}


def about_both_partitions(layout, topic, topic_id):
    """A message of any layout that lists partitions 0 and 1 of the topic."""
    values = {}
    for name, declared in layout.FIELDS.items():
        is_nested = isinstance(declared.kind, type) and issubclass(declared.kind, Struct)
        if name in ("partitions", "partition_data", "partition_indexes"):
            index = is_nested and next(
                n for n in ("partition_index", "partition", "index") if n in declared.kind.FIELDS
            )
            values[name] = [declared.kind(**{index: i}) if is_nested else i for i in (0, 1)]
        elif name in ("topics", "topic_data", "topic_partitions", "v3_and_below_topics", "groups"):
            values[name] = [about_both_partitions(declared.kind, topic, topic_id)]
        elif name in ("name", "topic", "group_id", "transactional_id", "v3_and_below_transactional_id"):
            values[name] = topic
        elif name in ("topic_id", "acks"):
            values[name] = topic_id if name == "topic_id" else 1
    return layout(**values)


def test_every_api_that_answers_by_partition_can_refuse_just_one(cluster, topic):
    with Client(cluster.bootstrap_servers) as client:
        topic_id, coordinator = client.topic_id(topic), client.coordinator(topic)
        by_id = {topic_id: cluster.snapshot().topic(topic)}
        cluster.inject(faults.ErrorReply(MARK.name, topic=topic, partition=1))
        with closing(Consumer(cluster.client_config() | {"group.id": topic})) as consumer:
            consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False)  # Makes the group.
        for api in (api for api in served_apis().values() if api.request.API_NAME in APIS_BY_PARTITION):
            if "Share" in (name := api.request.API_NAME):  # They need a share group: see tests/share/.
                continue
            # From version 4, only brokers send AddPartitionsToTxn.
            for version in (0, 3) if name == "AddPartitionsToTxn" else (api.versions[0], api.versions[-1]):
                reply = coordinator.call(about_both_partitions(api.request, topic, topic_id), version)
                refused = {
                    index: MARK in (vars(entry).get("error_code"), vars(entry).get("partition_error_code"))
                    for _, index, entry in partition_entries(reply, by_id)
                }
                assert refused == {0: False, 1: True}, (name, version)


def test_one_partition_of_a_fetch_session_is_refused_and_the_session_goes_on(cluster, topic, wire):
    opened = wire.call(fetch_request(topic, 0, 0, session_epoch=0), BY_NAME)
    write(wire, topic, b"a")
    cluster.inject(faults.ErrorReply(MARK.name, api="Fetch", partition=1, times=1))
    reply = wire.call(next_in_session(opened, 1), BY_NAME)
    assert {data.partition_index: data.error_code for data in fetched(reply)} == {0: 0, 1: MARK}
    assert batches(reply) == [(0, 0)]
    write(wire, topic, b"b", partition=1)
    assert (1, 0) in batches(wire.call(next_in_session(opened, 2), BY_NAME))


def test_after_is_counted_across_brokers(cluster):
    cluster.inject(faults.ErrorReply(MARK.name, api="Metadata", after=3, times=2))
    with connect(cluster, 1) as one, connect(cluster, 2) as two:
        replies = [each.call(make(MetadataRequest, topics=[{"name": "orders"}])) for each in [one, two] * 3]
    assert [reply.topics[0].error_code for reply in replies] == [0, 0, 0, MARK, MARK, 0]


def test_a_hold_reaches_a_waiting_fetch_and_its_clearing_wakes_one(cluster, topic, wire):
    long_poll = {"min_bytes": 1, "max_wait_ms": 600_000}
    with connect(cluster) as reader:
        opened = reader.call(fetch_request(topic, 0, 0, session_epoch=0), BY_NAME)
        reader.send(next_in_session(opened, 1, **long_poll), BY_NAME)
        wire.call(make(MetadataRequest))  # By now the broker has read the fetch.
        with cluster.inject(faults.HoldPartition(topic, 0)) as fault:
            assert write(wire, topic, b"held") == (0, 0)
            assert batches(reader.receive()) == []
            (data,) = fetched(reader.call(next_in_session(opened, 2), BY_NAME))
            assert (data.partition_index, data.high_watermark, data.records) == (0, 1, b"")
            assert stored(cluster, topic) == [(0, b"held")]
            reader.send(next_in_session(opened, 3, **long_poll), BY_NAME)
            until(lambda: fault.hits == 2)
        assert batches(reader.receive()) == [(0, 0)]


def test_a_session_gets_held_records_that_it_did_not_ask_for_again(cluster, topic, wire):
    write_both(wire, topic)
    with cluster.inject(faults.HoldPartition(topic, 0)):
        opened = wire.call(fetch_request(topic, 0, 1, session_epoch=0, min_bytes=1, max_wait_ms=5), BY_NAME)
        assert batches(opened) == []
        assert batches(wire.call(fetch_request(topic, 0, 0), BY_NAME)) == [(1, 0)]
        opened = wire.call(fetch_request(topic, 0, 1, session_epoch=0, min_bytes=1, max_wait_ms=5), BY_NAME)
    assert batches(wire.call(next_in_session(opened, 1), BY_NAME)) == [(0, 0)]


@pytest.mark.slow
def test_a_hold_follows_the_leader_and_is_no_end_of_the_partition(cluster, topic):
    settings = {"group.id": "g", "enable.partition.eof": True, "fetch.wait.max.ms": 10, "log_level": 0}
    cluster.produce(topic, "held", partition=0)
    with closing(Consumer(cluster.client_config() | settings)) as consumer:
        with cluster.inject(faults.HoldPartition(topic, 0)) as fault:
            consumer.assign([TopicPartition(topic, 0, 0)])
            until(lambda: fault.hits)
            cluster.broker(1).stop()
            hits = fault.hits
            until(lambda: fault.hits > hits + 2)
            polled = consumer.consume(10, 0)
            assert [m for m in polled if not m.error() or m.error().code() == KafkaError._PARTITION_EOF] == []
        assert until(lambda: consumer.poll(0.1), lambda m: m is not None and not m.error()).value() == b"held"


def test_small_fetches_take_turns_though_the_client_always_asks_in_one_order(cluster, topic, wire):
    for partition in (0, 0, 0, 1, 1):
        write(wire, topic, b"a", partition)
    offsets, seen = [0, 0], []
    with cluster.inject(faults.SmallFetches()) as fault:
        for _ in range(6):
            seen.append(got := batches(wire.call(fetch_request(topic, *offsets), BY_NAME)))
            for partition, offset in got:
                offsets[partition] = offset + 1
    assert seen == [[(0, 0)], [(1, 0)], [(0, 1)], [(1, 1)], [(0, 2)], []]
    assert fault.hits == 5
    with (
        cluster.inject(faults.SmallFetches(topic="orders")),
        cluster.inject(faults.SmallFetches(client_id="x")),
    ):
        assert len(batches(wire.call(fetch_request(topic, 0, 0), BY_NAME))) == 5


@pytest.mark.parametrize(
    ("make_fault", "told"),
    [
        (lambda t: faults.Disconnect(api="Produce", topic=t, partition=1), "missed partition=1, as it had 0"),
        (lambda t: faults.Disconnect(api="Produce", broker=2), "missed broker=2, as it had 1"),
        (lambda t: faults.Disconnect(api="Fetch", topic=t), "missed api='Fetch', as it had 'Produce'"),
        (lambda t: faults.Disconnect(api="Produce", transactional_id="a"), "as it had none"),
        (lambda t: faults.Disconnect(api="Produce", after=1), "1 request passed its filters, and after=1"),
        (lambda t: faults.Disconnect(api="Produce", rate=0.001, seed=1), "rate=0.001 picked none"),
        (lambda t: faults.LateError("NOT_LEADER_OR_FOLLOWER"), "it had acks=1"),
        (lambda t: faults.HoldPartition(t, 1), "passed its filters, but had no records"),
    ],
)
def test_a_fault_that_hit_nothing_says_why(shared, make_fault, told):
    name = f"unhit-{next(_numbers)}"
    shared.clear_faults()
    shared.create_topic(name, partitions=2, replication_factor=2)
    fault = make_fault(name)
    is_hold = isinstance(fault, faults.HoldPartition)
    index = 1 if is_hold else 0
    leader = shared.partition(name, index).leader
    if "broker" in told:
        fault, told = faults.Disconnect(api="Produce", broker=3 - leader), f"as it had {leader}"
    with connect(shared, leader) as wire, shared.inject(fault) as armed:
        wire.call(make(MetadataRequest, topics=[{"name": name}]))
        if is_hold:
            wire.call(fetch_request(name, 0, 0), BY_NAME)
        else:
            write(wire, name, b"a", acks=1)
    assert never_hit(shared)[-1].startswith(f"Fault {armed.id}, ")
    assert told in never_hit(shared)[-1]


def test_a_misspelt_topic_is_named_beside_the_real_one_until_a_reset(cluster):
    with cluster.inject(faults.LostReply(api="Produce", topic="order")):
        assert never_hit(cluster) == []  # It was armed a moment ago.
        producer = Producer(cluster.client_config() | {"client.id": "checkout"})
        producer.produce("orders", "a")
        assert producer.flush(30) == 0
    (finding,) = never_hit(cluster)
    assert "Produce of client 'checkout'" in finding
    assert "missed topic='order', as it had 'orders'" in finding
    cluster.reset()
    assert never_hit(cluster) == []


def test_only_a_fault_that_had_to_hit_and_did_not_is_a_finding(cluster, topic, wire):
    with (
        cluster.inject(faults.Delay(0.001, api="Produce")),
        cluster.inject(faults.Disconnect(api="EndTxn"), must_hit=False),
        cluster.inject(faults.SlowReplica(2, 0.001)),
    ):
        write(wire, topic, b"a")
    assert never_hit(cluster) == []
    with cluster.inject(faults.Disconnect(api="Produce")):
        cluster.produce(topic, "b")
    (finding,) = never_hit(cluster)
    assert "mqhost's own, and exempt" in finding


@pytest.mark.slow
def test_the_commands_arm_them_and_the_doctor_tells_of_one_that_stays_unhit(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    for line in (
        "late-error REQUEST_TIMED_OUT --partition 0 --after 0 --transactional-id a",
        "late-request 2 --api EndTxn",
        "hold-partition orders 1",
        "small-fetches --topic orders",
    ):
        mqhost(f"fault add {line}")
    listed = mqhost.json("fault list")
    assert [(each["kind"], each["partition"]) for each in listed[:3]] == [
        ("late-error", 0),
        ("late-request", None),
        ("hold-partition", 1),
    ]
    findings = until(lambda: never_hit(cluster), lambda found: len(found) == 4)
    assert all("has hit nothing" in each and "No request of an app" in each for each in findings)
