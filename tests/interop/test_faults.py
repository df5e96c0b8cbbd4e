"""What three clients see under each fault, beside what they see when Apache Kafka is really in that state."""

import os
import signal
from contextlib import closing, contextmanager
from itertools import count

import pytest
from confluent_kafka import Producer

from mqhost import Cluster, faults
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.records.batch import iter_batches
from tests.interop.fault_clients import Java, KafkaPython, Librdkafka
from tests.interop.late_proxy import LateProxy
from tests.support.requests import fetch_request, fetched, produce_request, produced
from tools.reference_kafka import ReferenceKafka
from tools.waiting import until
from tools.wire import Client, batch, make

pytestmark = pytest.mark.processes

BY_NAME = 12  # The last version of Produce and Fetch that names its topics.
_numbers = count()


@pytest.fixture(scope="module")
def ours():
    with Cluster(brokers=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def kafka():
    settings = {"transaction.state.log.num.partitions": 1, "offsets.topic.num.partitions": 1}
    with ReferenceKafka(nodes=2, config=settings) as started:
        yield started


@pytest.fixture(scope="module", params=["librdkafka", "kafka-python", "java"])
def client(request):
    if request.param == "java":
        with Java() as java:
            yield java
    else:
        yield Librdkafka() if request.param == "librdkafka" else KafkaPython()


def create(cluster, *, replicas=(1,), **settings):
    """A topic with two partitions that broker 1 leads."""
    name = f"topic-{next(_numbers)}"
    new = {
        "name": name,
        "num_partitions": -1,
        "replication_factor": -1,
        "assignments": [{"partition_index": index, "broker_ids": list(replicas)} for index in (0, 1)],
        "configs": [{"name": key.replace("_", "."), "value": str(value)} for key, value in settings.items()],
    }
    with Client(cluster.bootstrap_servers) as wire:
        assert not wire.call(make(CreateTopicsRequest, topics=[new], timeout_ms=30_000)).topics[0].error_code
        until(
            lambda: [data.error_code for data in fetch(cluster, fetch_request(name, 0, 0))],
            lambda codes: codes == [0, 0],
        )
    return name


def fetch(cluster, request):
    with Client(cluster.bootstrap_servers) as wire:
        return fetched(wire.broker(1).call(request, BY_NAME))


def ends(cluster, topic):
    return [data.high_watermark for data in fetch(cluster, fetch_request(topic, 0, 0))]


def append(cluster, topic, partition, value, **fields):
    with Client(cluster.bootstrap_servers) as wire:
        request = produce_request(topic, batch(value.encode()), partition, **fields)
        return produced(wire.broker(1).call(request, BY_NAME))


def read(client, wanted):
    """Poll until so many records have come. Returns each poll that brought any."""
    polls = []
    until(lambda: polls.append(client.poll()) or sum(map(len, polls)) >= wanted)
    return [poll for poll in polls if poll]


@contextmanager
def paused(node):
    os.kill(node.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(node.pid, signal.SIGCONT)


def test_a_late_error_is_the_reply_of_a_leader_whose_follower_stalls(ours, kafka):
    topic = create(kafka, replicas=(1, 2))
    with Client(kafka.bootstrap_servers) as wire:
        leader = wire.broker(1)
        with paused(kafka.nodes[2]):
            real = leader.call(produce_request(topic, batch(b"a"), timeout_ms=100), BY_NAME)
    until(lambda: ends(kafka, topic) == [1, 0])
    topic = create(ours, replicas=(1, 2))
    with Client(ours.bootstrap_servers) as wire, ours.inject(faults.LateError("REQUEST_TIMED_OUT")):
        injected = wire.broker(1).call(produce_request(topic, batch(b"a")), BY_NAME)
    assert injected.responses[0].partition_responses == real.responses[0].partition_responses
    assert (produced(injected)[0], ends(ours, topic)) == (ErrorCode.REQUEST_TIMED_OUT, [1, 0])


@pytest.mark.parametrize(
    ("mode", "code", "copies"),
    [("once", ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND, 1), ("retrying", 0, 2), ("idempotent", 0, 1)],
)
def test_after_a_late_error_the_record_is_stored_and_only_idempotence_keeps_it_single(
    ours, client, mode, code, copies
):
    topic = create(ours)
    with ours.inject(faults.LateError("NOT_ENOUGH_REPLICAS_AFTER_APPEND", topic=topic, times=1)):
        assert client.write(ours.bootstrap_servers, topic, mode, ["a"]) == [code]
    assert ends(ours, topic) == [copies, 0]


@pytest.mark.parametrize(("mode", "copies"), [("retrying", 2), ("idempotent", 1)])
def test_a_late_request_is_one_that_a_proxy_kept_back(ours, kafka, client, mode, copies):
    topic = create(kafka)
    with LateProxy([node.port for node in kafka.nodes.values()]) as proxy:
        real = client.write(proxy.address, topic, mode, ["a"])
        proxy.release()
    assert (real, ends(kafka, topic)) == ([0], [copies, 0])

    topic, seen = create(ours), ours.events()[-1].number
    with ours.inject(faults.LateRequest(0.4, api="Produce", times=1)):
        assert client.write(ours.bootstrap_servers, topic, mode, ["a"]) == real
    until(lambda: any(e.kind == "late_request_arrived" and e.number > seen for e in ours.events()))
    assert ends(ours, topic) == [copies, 0]


def test_one_partition_fails_as_it_does_when_its_batch_is_too_large(ours, kafka, client):
    values = ["a", "b" * 500]
    topic = create(kafka, max_message_bytes=200)
    real = client.write(kafka.bootstrap_servers, topic, "once", values), ends(kafka, topic)
    topic = create(ours)
    with ours.inject(faults.ErrorReply("MESSAGE_TOO_LARGE", api="Produce", topic=topic, partition=1)):
        injected = client.write(ours.bootstrap_servers, topic, "once", values), ends(ours, topic)
    assert injected == real == ([0, ErrorCode.MESSAGE_TOO_LARGE], [1, 0])


def test_after_lets_the_first_writes_pass(ours, client):
    topic = create(ours)
    with ours.inject(faults.ErrorReply("INVALID_RECORD", api="Produce", after=1)):
        codes = [client.write(ours.bootstrap_servers, topic, "once", ["a"]) for _ in range(2)]
    assert codes == [[0], [ErrorCode.INVALID_RECORD]]


def test_a_transactional_id_picks_its_producer_whose_commit_survives_a_late_error(ours, client):
    other, topic = create(ours), create(ours)
    late = faults.LateError("COORDINATOR_NOT_AVAILABLE", api="EndTxn", transactional_id=topic, times=1)
    with ours.inject(late) as fault:
        for name, hits in [(other, 0), (topic, 1)]:
            assert client.write(ours.bootstrap_servers, name, "transactional", ["a"]) == [0]
            assert fault.hits == hits
    assert [record.value for record in ours.wait_for_records(topic, 1)] == [b"a"]


def with_aborted_records(cluster):
    """Each partition has a committed record, an aborted one and a committed one, each with its marker."""
    topic = create(cluster)
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "transactional.id": topic})
    producer.init_transactions(60)
    producer.list_topics(topic, 30)
    for value in ("first", "aborted", "last"):
        producer.begin_transaction()
        for partition in (0, 1):
            producer.produce(topic, f"{partition}-{value}", partition=partition)
        assert producer.flush(30) == 0
        (producer.abort_transaction if value == "aborted" else producer.commit_transaction)(30)
    until(lambda: ends(cluster, topic) == [6, 6])
    return topic


@pytest.fixture(scope="module")
def filled(ours, kafka):
    return with_aborted_records(ours), with_aborted_records(kafka)


def shape(data):
    """Without producer ids and timestamps, which differ between clusters."""
    offsets = [header.base_offset for header, _ in iter_batches(data.records)]
    # Kafka also lists transactions that begin after the records that it returns.
    firsts = [each.first_offset for each in data.aborted_transactions or ()]
    aborted = [first for first in firsts if first <= max(offsets, default=-1)]
    return data.error_code, data.high_watermark, data.last_stable_offset, offsets, aborted


def test_small_and_held_replies_are_those_of_kafka_at_its_size_limit(ours, kafka, filled):
    for offset in range(6):
        real = fetch(kafka, fetch_request(filled[1], offset, 0, isolation_level=1, max_bytes=1))
        with ours.inject(faults.SmallFetches()):
            small = fetch(ours, fetch_request(filled[0], offset, 0, isolation_level=1))
        assert list(map(shape, small)) == list(map(shape, real)), offset
    with ours.inject(faults.HoldPartition(filled[0], 1)):
        held = fetch(ours, fetch_request(filled[0], 5, 0, isolation_level=1))
    assert list(map(shape, held)) == list(map(shape, real))


def test_small_fetches_give_what_a_limit_of_one_byte_gives_on_kafka(ours, kafka, client, filled):
    with closing(client):
        client.open(kafka.bootstrap_servers, filled[1], is_tiny=True)
        real = read(client, 4)
    with closing(client), ours.inject(faults.SmallFetches()) as fault:
        client.open(ours.bootstrap_servers, filled[0])
        injected = read(client, 4)
    assert fault.hits >= 10  # Every batch before the last markers.
    for polls in (real, injected):
        by_partition = sorted((value for poll in polls for value in poll), key=lambda value: value[0])
        assert by_partition == ["0-first", "0-last", "1-first", "1-last"]


def test_a_held_partition_is_overtaken_and_then_arrives_whole(ours, client):
    topic = create(ours)
    append(ours, topic, 0, "before")
    with closing(client):
        client.open(ours.bootstrap_servers, topic)
        assert read(client, 1) == [["before"]]
        with ours.inject(faults.HoldPartition(topic, 0)) as fault:
            append(ours, topic, 0, "earlier")
            append(ours, topic, 1, "later")
            assert read(client, 1) == [["later"]]
            polls = []
            until(lambda: polls.extend(client.poll()) or fault.hits >= 3)
            assert polls == []
        assert read(client, 1) == [["earlier"]]
