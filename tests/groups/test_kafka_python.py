"""kafka-python gets the wait that it needs before a first rebalance, and no other client pays for it."""

import time
from contextlib import closing

import pytest

from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import Classic, Desk


def joining(desk, software="kafka-python", name="app", protocols=("range",)):
    member = Classic(desk, name, protocols=protocols)
    member.software = software
    member.join()
    desk.advance(0)
    return member


@pytest.mark.parametrize(
    ("client", "waits"),
    [
        ({}, True),
        ({"software": "", "name": "kafka-python-3.0.13"}, True),
        ({"software": "", "protocols": ("range", "roundrobin")}, True),
        ({"software": "librdkafka", "protocols": ("range", "roundrobin")}, False),
        ({"software": "", "protocols": ("roundrobin",)}, False),
    ],
)
def test_only_kafka_python_waits_and_only_for_a_moment(client, waits):
    desk = Desk()
    member = joining(desk, **client)
    assert member.is_waiting is waits
    desk.advance(200)
    member.sync({member: range(4)})
    assert (member.generation, len(member.owned)) == (1, 4)


def test_a_delay_that_the_user_set_is_obeyed():
    member = joining(Desk({"group.initial.rebalance.delay.ms": 0}))
    member.sync({member: []})
    assert member.synced.error_code == ErrorCode.NONE


def test_a_leader_that_knew_no_partitions_joins_once_more_after_kafkas_whole_delay():
    desk = Desk()
    member = joining(desk)
    desk.advance(200)
    member.sync({member: []})
    assert member.synced.error_code == ErrorCode.REBALANCE_IN_PROGRESS
    member.join()
    desk.advance(2799)
    assert member.is_waiting
    desk.advance(1)
    member.sync({member: []})  # The topic may not exist.
    assert member.synced.error_code == ErrorCode.NONE


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From importing kafka-python.
@pytest.mark.parametrize("metadata_pause_ms", [100, 1000], ids=["stock", "late-metadata"])
def test_a_real_consumer_with_short_polls_gets_its_records(cluster, metadata_pause_ms, monkeypatch):
    from kafka import KafkaConsumer
    from kafka.cluster import ClusterMetadata

    # The longer pause stands for a busy machine. No setting of the consumer reaches it.
    monkeypatch.setitem(ClusterMetadata.DEFAULT_CONFIG, "retry_backoff_ms", metadata_pause_ms)
    name = f"short-polls-{metadata_pause_ms}"
    cluster.create_topic(name)
    cluster.produce(name, "42")
    usual = {"bootstrap_servers": cluster.bootstrap_servers, "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(name, group_id=name, client_id=name, **usual)) as consumer:
        deadline = time.monotonic() + 20
        while not (batches := consumer.poll(timeout_ms=2)):
            assert time.monotonic() < deadline
    assert [record.value for batch in batches.values() for record in batch] == [b"42"]


@pytest.mark.parametrize("rejoins_after_ms", [0, 4000])
def test_an_id_whose_reply_was_lost_holds_up_the_repeat_no_more_than_kafkas_first_rebalance(rejoins_after_ms):
    desk = Desk()
    Classic(desk, "app").join(come_back=False)
    member = joining(desk)
    desk.advance(200)
    member.sync({member: []})
    desk.advance(rejoins_after_ms)
    member.join()
    desk.advance(max(0, 2800 - rejoins_after_ms))
    assert not member.is_waiting
