"""Retention, compaction and trimming, on every replica and through an election."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from tests.support.clusters import roles, segments, values, wait_for_equal_replicas, write
from tools.waiting import until


def start_offset(cluster, topic):
    return cluster.snapshot().partition(topic, 0).start_offset


def test_a_new_retention_time_deletes_what_is_there_and_keeps_the_next_offset(cluster, mqhost, topic):
    cluster.create_topic(topic, 1, 3)
    mqhost("produce", topic, stdin=b"a\nb\nc\n")
    mqhost("topic alter -c retention.ms=1", topic)
    for broker in cluster.brokers:
        until(lambda broker=broker: segments(cluster, broker.id, topic) == {f"{3:020}.log": b""})
    mqhost("topic alter --unset retention.ms", topic)
    assert cluster.produce(topic, b"d").offset == 3


def test_retention_by_size_keeps_at_least_that_many_bytes(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"segment.bytes": 2**20, "retention.bytes": 1_500_000})
    for _ in range(5):
        assert write(roles(cluster, topic)[0], topic, bytes(600_000)) == ErrorCode.NONE
    until(lambda: start_offset(cluster, topic) == 2)
    assert [record.offset for record in cluster.records(topic)] == [2, 3, 4]
    wait_for_equal_replicas(cluster, topic)


def test_compaction_keeps_the_latest_values_and_drops_a_tombstone_in_its_second_pass(cluster, mqhost, topic):
    cluster.create_topic(topic, 1, 3, {"cleanup.policy": "compact", "delete.retention.ms": 1500})
    mqhost("produce -K : -Z", topic, stdin=b"a:1\nb:1\na:2\nb:\nc:1\n")

    def after_cleanup():
        mqhost("topic run-cleanup", topic)
        return [(record.offset, record.key, record.value) for record in cluster.records(topic)]

    assert after_cleanup() == [(2, b"a", b"2"), (3, b"b", None), (4, b"c", b"1")]
    until(after_cleanup, lambda found: found == [(2, b"a", b"2"), (4, b"c", b"1")])


@pytest.mark.parametrize("lose_unflushed", [False, True])
def test_trimmed_records_stay_gone_under_a_new_leader(cluster, mqhost, topic, lose_unflushed):
    cluster.create_topic(topic, 1, 3)
    mqhost("produce", topic, stdin=b"a\nb\nc\n")
    mqhost("topic trim -o 2", topic)
    leader = roles(cluster, topic)[0]
    leader.kill(lose_unflushed=lose_unflushed)
    assert values(cluster, topic) == [b"c"]
    leader.start()
    cluster.wait_until_healthy()
    mqhost("partition elect", topic)
    assert (cluster.partition(topic).leader, values(cluster, topic)) == (leader.id, [b"c"])
