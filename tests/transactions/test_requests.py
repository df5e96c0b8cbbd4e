"""Transactions one request at a time, which reaches the orders of events that clients meet only by chance."""

from copy import deepcopy

import pytest

from mqhost import Cluster
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.protocol.messages.describe_producers import DescribeProducersRequest
from mqhost.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.list_transactions import ListTransactionsRequest
from mqhost.protocol.messages.write_txn_markers import WriteTxnMarkersRequest
from tests.support.transactions import WireProducer, committed_values
from tools.waiting import until
from tools.wire import TRANSACTION, Client, make

pytestmark = pytest.mark.processes

NONE = ErrorCode.NONE
both_forms = pytest.mark.parametrize("bumps", [False, True])


def begun(wire, name, bumps, *values, timeout_ms=60_000):
    producer = WireProducer(wire, name, bumps=bumps)
    assert producer.init(timeout_ms) is NONE
    write(producer, name, *values)
    return producer


def write(producer, topic, *values):
    for partition, value in enumerate(values):
        if not producer.bumps:
            assert producer.add(topic, partition) == [NONE]
        assert producer.produce(topic, partition, value) is NONE


def twin_of(producer):
    """A copy that stays behind, like a request that is delayed."""
    return deepcopy(producer, {id(producer.route): producer.route})


def test_producer_ids_never_repeat_across_brokers_and_restarts(cluster, wire):
    def new_ids():
        request = InitProducerIdRequest(transactional_id=None)
        return [wire.broker(broker).call(request, 5).producer_id for broker in (1, 2, 3, 1, 2, 3)]

    ids = new_ids()
    cluster.broker(1).kill()
    cluster.broker(1).start()
    cluster.wait_until_healthy()
    ids += new_ids()
    assert len(set(ids)) == 12 and min(ids) >= 0


@both_forms
def test_transactions_follow_each_other_without_backing_off(cluster, wire, name, bumps):
    producer = begun(wire, name, bumps)
    cluster.pause_controller()
    try:
        for number in range(10):
            write(producer, name, *[b"%d" % number] * 3)
            assert producer.end(commit=number % 2 == 0) is NONE
    finally:
        cluster.resume_controller()
    assert producer.epoch == 10 * bumps
    assert committed_values(cluster, name) == sorted([b"0", b"2", b"4", b"6", b"8"] * 3)


def test_a_write_to_a_partition_that_was_not_added_is_refused(wire, name):
    producer = begun(wire, name, False, b"added")
    assert producer.produce(name, 1, b"stray", version=10) is ErrorCode.INVALID_TXN_STATE
    assert producer.produce(name, 1, b"stray", version=11) is ErrorCode.TRANSACTION_ABORTABLE
    assert producer.end(commit=False) is NONE


@both_forms
def test_a_write_that_comes_after_the_end_opens_no_transaction(cluster, wire, name, bumps):
    producer = begun(wire, name, bumps, b"a")
    late = twin_of(producer)
    assert producer.end(commit=True) is NONE
    assert committed_values(cluster, name) == [b"a"]
    refusal = ErrorCode.INVALID_PRODUCER_EPOCH if bumps else ErrorCode.INVALID_TXN_STATE
    assert [late.produce(name, partition, b"late") for partition in range(3)] == [refusal] * 3


def test_adding_partitions_is_all_or_nothing(wire, name):
    producer = begun(wire, name, False)
    assert producer.add(name, 0, 3) == [
        ErrorCode.OPERATION_NOT_ATTEMPTED,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ]
    assert producer.add("__consumer_offsets", 0) == [ErrorCode.TOPIC_AUTHORIZATION_FAILED]
    assert producer.describe().transaction_state == "Empty"


def test_old_versions_have_another_word_for_being_fenced(wire, name):
    zombie = begun(wire, name, False)
    begun(wire, name, False)
    assert zombie.add(name, 0, version=1) == [ErrorCode.INVALID_PRODUCER_EPOCH]
    assert zombie.add(name, 0, version=2) == [ErrorCode.PRODUCER_FENCED]


@pytest.mark.parametrize("timeout_ms", [0, 120_001])
def test_a_timeout_must_be_positive_and_within_the_limit(wire, timeout_ms):
    assert WireProducer(wire, "any", bumps=True).init(timeout_ms) is ErrorCode.INVALID_TRANSACTION_TIMEOUT


def test_a_transaction_that_times_out_is_aborted_and_its_producer_fenced(cluster, wire, name):
    producer = begun(wire, name, True, b"slow", timeout_ms=500)
    cluster.produce(name, b"held back", partition=0)
    assert committed_values(cluster, name) == [b"held back"]
    assert producer.produce(name, 0, b"more") is ErrorCode.INVALID_PRODUCER_EPOCH
    (event,) = until(
        lambda: [e for e in cluster.events() if e.kind == "transaction_timed_out" and name in e.text]
    )
    assert "transaction.timeout.ms is 500" in event.cause


def test_a_deleted_topic_does_not_keep_a_transaction_from_ending(cluster, wire, name):
    cluster.create_topic("short-lived")
    producer = begun(wire, name, True, b"a")
    write(producer, "short-lived", b"gone")
    cluster.delete_topic("short-lived")
    assert producer.end(commit=True) is NONE
    assert committed_values(cluster, name) == [b"a"]


def test_transactions_are_described_and_listed(wire, name):
    producer = begun(wire, name, True, b"a", b"b")
    described = producer.describe()
    assert (described.transaction_state, described.producer_id) == ("Ongoing", producer.producer_id)
    assert [(topic.topic, topic.partitions) for topic in described.topics] == [(name, [0, 1])]

    def is_listed(**filters):
        reply = producer.ask_coordinator(ListTransactionsRequest(**filters), 2)
        return ErrorCode(reply.error_code) or name in [
            each.transactional_id for each in reply.transaction_states
        ]

    assert is_listed(state_filters=["Ongoing"], producer_id_filters=[producer.producer_id]) is True
    assert is_listed(transactional_id_pattern=".*described.*") is True
    assert is_listed(transactional_id_pattern="described") is False
    assert is_listed(transactional_id_pattern="(") is ErrorCode.INVALID_REGULAR_EXPRESSION
    assert is_listed(state_filters=["Empty"]) is is_listed(duration_filter=60_000) is False
    assert producer.end(commit=False) is NONE


def test_without_verification_a_transaction_can_hang_until_an_operator_aborts_it(cluster, wire, name):
    def set_verification(value):
        setting = {"name": "transaction.partition.verification.enable", "value": value}
        request = make(IncrementalAlterConfigsRequest, resources=[{"resource_type": 4, "configs": [setting]}])
        assert wire.call(request).responses[0].error_code == NONE

    producer = begun(wire, name, False)
    set_verification("false")
    assert producer.produce(name, 0, b"hanging") is NONE
    set_verification("true")
    cluster.produce(name, b"held back", partition=0)
    assert cluster.records(name) == []

    leader, partition = wire.leader(name), [{"name": name, "partition_indexes": [0]}]
    (found,) = leader.call(make(DescribeProducersRequest, topics=partition)).topics[0].partitions
    (hanging,) = [state for state in found.active_producers if state.current_txn_start_offset == 0]
    marker = {
        "producer_id": hanging.producer_id,
        "producer_epoch": hanging.producer_epoch,
        "topics": partition,
    }
    leader.call(make(WriteTxnMarkersRequest, markers=[marker]), 1)
    assert committed_values(cluster, name) == [b"held back"]


def hold_at_prepare(cluster, wire, producer, holder):
    """Commit with a write to a topic whose only replica is down, and so can take no marker."""
    lonely = f"{producer.transactional_id}-lonely"
    topic = {"name": lonely, "num_partitions": -1, "replication_factor": -1}
    wire.call(make(CreateTopicsRequest, topics=[topic | {"assignments": [{"broker_ids": [holder]}]}]))
    write(producer, lonely, b"held")
    cluster.broker(holder).kill()
    assert producer.end(commit=True) is NONE
    assert producer.describe().transaction_state == "PrepareCommit"
    return lonely


@both_forms
def test_a_commit_is_finished_though_its_coordinator_dies_before_the_markers(cluster, wire, name, bumps):
    producer = begun(wire, name, bumps, b"a", b"b", b"c")
    coordinator = wire.coordinator_id(name, TRANSACTION)
    holder = coordinator % 3 + 1
    lonely = hold_at_prepare(cluster, wire, producer, holder)

    cluster.broker(coordinator).kill()
    cluster.broker(holder).start()
    until(lambda: producer.describe().transaction_state == "CompleteCommit")
    assert committed_values(cluster, lonely) == [b"held"]
    assert committed_values(cluster, name) == [b"a", b"b", b"c"]


def test_markers_are_not_repeated_while_the_coordinators_log_lacks_replicas():
    with Cluster() as cluster, Client(cluster.bootstrap_servers) as wire:
        producer = begun(wire, "till", True)
        holder, bystander = {1, 2, 3} - {wire.coordinator_id("till", TRANSACTION)}
        lonely = hold_at_prepare(cluster, wire, producer, holder)
        setting = {"name": "min.insync.replicas", "value": "3"}
        resource = {"resource_type": 2, "resource_name": "__transaction_state", "configs": [setting]}
        assert (
            not wire.call(make(IncrementalAlterConfigsRequest, resources=[resource])).responses[0].error_code
        )
        cluster.broker(bystander).kill()

        cluster.broker(holder).start()
        cluster.wait_for_records(lonely, 1)
        assert producer.describe().transaction_state == "PrepareCommit"
        cluster.broker(bystander).start()
        until(lambda: producer.describe().transaction_state == "CompleteCommit")
        assert cluster.partition(lonely, 0).high_watermark == 2  # The record and one marker.


def test_a_marker_follows_the_leadership_away_from_a_paused_broker():
    """With one replica of its own log, the coordinator sends markers before the pause is noticed."""
    settings = {
        "broker.session.timeout.ms": 1000,
        "broker.heartbeat.interval.ms": 100,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }
    with Cluster(topics=["orders:3"], config=settings) as cluster, Client(cluster.bootstrap_servers) as wire:
        producer = begun(wire, "orders", True, b"a", b"b", b"c")
        paused = cluster.broker(3 if wire.coordinator_id("orders", TRANSACTION) == 2 else 2)
        paused.pause()
        assert producer.end(commit=True) is NONE
        until(lambda: producer.describe().transaction_state == "CompleteCommit")
        paused.resume()
        assert committed_values(cluster, "orders") == [b"a", b"b", b"c"]


def test_with_kafkas_timings_a_successor_has_to_ask_twice():
    with Cluster(1, topics=["orders"], timings="kafka") as cluster, Client(cluster.bootstrap_servers) as wire:
        begun(wire, "orders", True, b"a")
        successor = WireProducer(wire, "orders", bumps=True)
        assert successor.init() is ErrorCode.CONCURRENT_TRANSACTIONS
        until(successor.init, lambda code: code is NONE)
