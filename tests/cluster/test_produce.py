"""`Cluster.produce` keeps its connections, and must stay right whatever happens between two calls."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from mqhost import ConfigError, MqhostError
from mqhost.bus.messages.supervisor import MoveToNewPorts
from mqhost.client import direct
from mqhost.client.records import NewRecord
from mqhost.client.writer import write_records


def values(cluster, topic):
    return [record.value for record in cluster.records(topic)]


def test_json_values_and_timestamps(cluster, topic):
    cluster.create_topic(topic, 1, config={"retention.ms": -1})
    written = [
        cluster.produce(topic, {"é": [1, None, 2**70]}, 7, timestamp=0),
        cluster.produce(topic, False, timestamp=datetime(2020, 1, 1, tzinfo=UTC)),
    ]
    assert [(each.key, each.value.decode(), each.timestamp) for each in written] == [
        (b"7", f'{{"é":[1,null,{2**70}]}}', 0),
        (None, "false", 1577836800000),
    ]
    cluster.alter_topic(topic, {"message.timestamp.type": "LogAppendTime"})
    written.append(cluster.produce(topic, "a", timestamp=5))
    assert cluster.records(topic) == written and written[-1].timestamp > 5


def test_a_bad_record_writes_nothing(cluster, topic):
    cluster.create_topic(topic, 1)
    for arguments in (
        {"values": ["a", float("nan")]},
        {"values": ["a", {1}]},
        {"values": "ab"},
        {"values": ["a"], "keys": []},
        {"values": ["a"], "timestamp": 1.5},
    ):
        with pytest.raises(ConfigError):
            cluster.produce_many(topic, **arguments)
    assert cluster.produce_many(topic, []) == cluster.records(topic) == []


def test_keys_go_where_librdkafkas_murmur2_sends_them(cluster, topic):
    cluster.create_topic(topic, 7, 1)
    keys = [random.Random(size).randbytes(size) for size in range(40)]
    ours = cluster.produce_many(topic, keys, keys)
    write_records(cluster.client_config(), topic, [NewRecord(b"theirs", key) for key in keys])
    theirs = {each.key: each.partition for each in cluster.records(topic) if each.value == b"theirs"}
    assert [(each.key, each.partition) for each in ours] == [(key, theirs[key]) for key in keys]


def test_many_records_are_split_to_fit_the_topic_and_a_refusal_says_how_far_they_got(cluster, topic):
    cluster.create_topic(topic, 1, config={"max.message.bytes": 300})
    written = cluster.produce_many(topic, range(100))
    with pytest.raises(MqhostError, match=r"max\.message\.bytes.* 1 of 2 records"):
        cluster.produce_many(topic, ["small", "x" * 400])
    assert cluster.produce(topic, "next").offset == 101
    assert cluster.records(topic)[:100] == written


def test_a_second_write_opens_no_connection(cluster, topic, monkeypatch):
    cluster.create_topic(topic, 1)
    cluster.produce(topic, "a")
    monkeypatch.setattr(direct, "open_connection", None)
    monkeypatch.setattr("mqhost.cluster.kept_producer._SILENCE_MS", 30_000)
    assert cluster.produce(topic, "b").offset == 1


def test_a_write_whose_reply_is_lost_is_stored_once(cluster, topic, monkeypatch):
    cluster.create_topic(topic, 1)
    receive, lost = direct.receive, []

    def lose_one(connection, request, version):
        reply = receive(connection, request, version)
        if request.API_NAME == "Produce" and not lost:
            lost.append(reply)
            raise ConnectionError
        return reply

    monkeypatch.setattr(direct, "receive", lose_one)
    cluster.produce(topic, "a")
    assert lost and values(cluster, topic) == [b"a"]


def test_it_follows_new_partitions_new_topics_new_ports_and_resets(cluster, topic):
    cluster.create_topic(topic, 1)
    assert cluster.produce(topic, "a", "d").partition == 0
    assert cluster.add_partitions(topic, count=4) == 5
    assert {cluster.produce(topic, "a", str(key)).partition for key in range(20)} == set(range(5))
    cluster.delete_topic(topic)
    cluster.create_topic(topic, 1)
    assert cluster.produce(topic, "b", "d").offset == 0
    cluster._session.call(MoveToNewPorts([]))
    assert cluster.produce(topic, "c").offset == 1
    cluster.reset()
    cluster.produce(topic, "d")
    assert values(cluster, topic) == [b"d"]


@pytest.mark.parametrize(
    "mishap",
    ["kill", pytest.param("pause", marks=pytest.mark.slow), pytest.param("isolate", marks=pytest.mark.slow)],
)
def test_it_outlives_its_leader(cluster, topic, mishap):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, "a")
    getattr(cluster.broker(cluster.partition(topic).leader), mishap)()
    cluster.produce(topic, "b")
    assert values(cluster, topic) == [b"a", b"b"]
    cluster.reset()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_a_fork_write_at_once(cluster, topic):
    cluster.create_topic(topic, 1)
    cluster.produce(topic, "first")
    if (child := os.fork()) == 0:
        try:
            for number in range(20):
                cluster.produce(topic, f"child {number}")
        finally:
            os._exit(0)
    with ThreadPoolExecutor(4) as threads:
        written = list(threads.map(lambda number: cluster.produce(topic, number), range(40)))
    os.waitpid(child, 0)
    stored = cluster.records(topic)
    assert len({each.value for each in stored}) == len(stored) == 61
    assert all(stored[each.offset] == each for each in written)
