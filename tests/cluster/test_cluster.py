import asyncio
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import mqhost
from mqhost import Cluster, MqhostError, WaitTimeoutError, faults
from mqhost.cluster.aio import AsyncWaits
from tools.waiting import until

MANUAL = Path(__file__).parents[2] / "docs/cluster.md"


@pytest.fixture
def topic(cluster, request):
    cluster.create_topic(request.node.name, partitions=2)
    return request.node.name


def consumer(cluster, group):
    settings = {"group.id": group, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    return Consumer(cluster.client_config() | settings | {"enable.auto.commit": False})


def test_the_public_names():
    promised = {"Cluster", "ConfigError", "MqhostError", "NotRunningError", "Record", "WaitTimeoutError"}
    assert set(mqhost.__all__) == promised | {"faults"}
    assert all(getattr(mqhost, name) for name in mqhost.__all__)


def test_nothing_is_public_that_the_manual_does_not_name(cluster, topic):
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL.read_text()))))
    with cluster.inject(faults.Delay(1, client_id="nobody")) as injection:
        things = (cluster, cluster.aio, cluster.broker(1), cluster.partition(topic), injection)
        assert {name for thing in things for name in dir(thing) if name[0] != "_"} - named == set()


def test_records_come_back_by_partition_then_offset(cluster, topic):
    last = cluster.produce(topic, "é", "k", headers={"a": "1"}, partition=1)
    first = cluster.produce(topic, None, headers=[("a", None), ("a", b"\xff")], partition=0)
    second = cluster.produce(topic, b"", partition=0)
    assert cluster.records(topic) == [first, second, last]
    assert (last.offset, last.key, last.value, last.headers) == (0, b"k", "é".encode(), [("a", b"1")])
    partition = cluster.partition(topic, 0)
    assert (partition.high_watermark, sorted(partition.isr)) == (2, [1, 2, 3])
    assert partition.leader == partition.replicas[0]


def test_mistakes_are_named(cluster, topic):
    mistakes = {
        "already exists": lambda: cluster.create_topic(topic),
        "3 broker": lambda: cluster.create_topic("wide", replication_factor=4),
        "retention.ms": lambda: cluster.create_topic("a", config={"retension.ms": 1}),
        "Did you mean": lambda: cluster.records(topic + "x"),
        "no topic 'other'": lambda: cluster.delete_topic("other"),
        "no partition 2": lambda: cluster.partition(topic, 2),
        "no partition 3": lambda: cluster.produce(topic, "a", partition=3),
        "or JSON data": lambda: cluster.produce(topic, {1}),
        "ids are 1, 2, 3": lambda: cluster.broker(4),
        "no group": lambda: cluster.group("nobody"),
        "not running": lambda: Cluster().bootstrap_servers,
        "Write topics as a list": lambda: Cluster(topics=[("orders", 6)]),
        "Write users as a dict": lambda: Cluster(users=[("ada", "secret")]),
        "config must be a dict": lambda: Cluster(config=["min.insync.replicas=2"]),
        "tls must be True or False, not str": lambda: Cluster(tls="no"),
        "data_dir must be a path": lambda: Cluster(data_dir=5),
        "name must be text, not bytes": lambda: cluster.records(b"orders"),
        "name cannot be empty": lambda: cluster.group(""),
        "partition must be a whole number": lambda: cluster.produce(topic, "a", partition="1"),
        "Write headers as": lambda: cluster.produce(topic, "a", headers=["ab"]),
        "such pairs": lambda: cluster.produce(topic, "a", headers={"a\0b": "c"}),
        "cannot be UTF-8": lambda: cluster.produce(topic, "\ud800"),
        "count must be a whole number": lambda: cluster.wait_for_records(topic, "1"),
        "timeout must be a number": lambda: cluster.wait_until_healthy(timeout=None),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(MqhostError, match=message):
            mistake()


def test_a_deleted_topic_comes_back_empty(cluster, topic):
    cluster.produce(topic, "a")
    cluster.delete_topic(topic)
    cluster.create_topic(topic)
    assert cluster.records(topic) == []


def test_a_killed_leader_is_replaced_by_the_time_kill_returns(cluster, topic):
    cluster.produce(topic, "a", partition=0)
    before = cluster.partition(topic, 0)
    broker = cluster.broker(before.leader)
    port = broker.port
    broker.kill()
    after = cluster.partition(topic, 0)
    assert after.leader not in (None, before.leader)
    assert after.leader_epoch > before.leader_epoch
    assert (broker.state, broker.pid) == ("down", None)
    assert cluster.produce(topic, "b", partition=0).offset == 1
    with pytest.raises(WaitTimeoutError, match=f"every ISR full. Last seen: broker {broker.id} is down"):
        cluster.wait_until_healthy(timeout=0.05)

    broker.start()
    cluster.wait_until_healthy()
    assert (broker.state, broker.port, len(cluster.partition(topic, 0).isr)) == ("up", port, 3)
    assert any(event.topic == topic and "killed" in event.cause for event in cluster.events())


@pytest.mark.processes
def test_a_paused_leader_is_named_by_a_wait_and_outwaited_by_a_read():
    with Cluster(topics=["orders"], config={"broker.session.timeout.ms": 1500}) as cluster:
        record = cluster.produce("orders", "a")
        leader = cluster.broker(cluster.partition("orders").leader)
        cluster.pause_controller()
        leader.pause()
        with pytest.raises(WaitTimeoutError, match=f"broker {leader.id} leads orders-0 and is paused"):
            cluster.wait_for_records("orders", 1, timeout=0)
        cluster.resume_controller()
        assert cluster.records("orders") == [record]


def test_the_waits_follow_a_group(cluster, topic):
    cluster.produce(topic, "a", partition=0)
    with pytest.raises(WaitTimeoutError, match=f"2 records in '{topic}'. Last seen: at most 1 record"):
        cluster.wait_for_records(topic, 2, timeout=0)
    with pytest.raises(WaitTimeoutError, match="no group 'billing'"):
        cluster.wait_for_group("billing", timeout=0)

    member = consumer(cluster, "billing")
    member.subscribe([topic])
    message = until(lambda: member.poll(0.1))
    assert len(cluster.wait_for_group("billing", members=1).members[0].assignment) == 2
    with pytest.raises(WaitTimeoutError, match="Stable, with 1 member"):
        cluster.wait_for_group("billing", members=2, timeout=0)
    described, seen = cluster.group("billing"), cluster.snapshot().group("billing")
    assert seen.lag == described.lag == 1  # With no commit yet.
    assert (seen.members, seen.offsets, seen.assignor) == (described.members, described.offsets, "range")
    with pytest.raises(WaitTimeoutError, match="-0 ends at 1 and has no commit"):
        cluster.wait_until_consumed("billing", timeout=0)
    member.commit(message, asynchronous=False)
    cluster.wait_until_consumed("billing")
    member.close()
    assert cluster.wait_for_group("billing", members=0).lag == 0

    cluster.produce(topic, "b", partition=1)  # Where the group has never committed.
    with pytest.raises(WaitTimeoutError, match="-1 ends at 1"):
        cluster.wait_until_consumed("billing", timeout=0)


def test_markers_and_aborted_records_are_not_waited_for(cluster, topic):
    producer = Producer(cluster.client_config() | {"transactional.id": topic})
    producer.init_transactions(30)
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(topic, "a", partition=0)
        producer.flush(30)
        end(30)
    until(lambda: cluster.partition(topic, 0).high_watermark == 4)
    member = consumer(cluster, topic)
    member.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    member.close()
    assert cluster.group(topic).lag == 3
    assert cluster.snapshot().group(topic).offsets == cluster.group(topic).offsets
    assert cluster.snapshot().partition(topic, 0).replicas == cluster.partition(topic, 0).replicas
    cluster.wait_until_consumed(topic)
    with pytest.raises(WaitTimeoutError, match="1 committed record"):
        cluster.wait_for_records(topic, 2, timeout=0)


def test_clear_records_keeps_a_connected_consumer_going(cluster, topic):
    cluster.create_topic("table", config={"cleanup.policy": "compact"})
    cluster.produce("table", "value", "key")
    cluster.produce(topic, "old", partition=0)
    member = consumer(cluster, topic)
    member.subscribe([topic])
    member.commit(until(lambda: member.poll(0.1)), asynchronous=False)

    cluster.clear_records()
    assert cluster.records(topic) == cluster.records("table") == []
    assert cluster.snapshot().topic("table").config == {"cleanup.policy": "compact"}
    assert cluster.group(topic).offsets[0].committed_offset == 1
    cluster.produce(topic, "new", partition=0)
    assert until(lambda: member.poll(0.1)).value() == b"new"
    member.close()


def test_an_awaited_wait_lets_the_loop_run_and_can_be_cancelled(cluster, topic):
    async def story():
        waiting = asyncio.create_task(cluster.aio.wait_for_records(topic, 1))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(cluster.aio.wait_for_group("nobody", timeout=600), 0.1)
        assert not waiting.done()
        record = cluster.produce(topic, "a")
        assert await waiting == [record]
        await cluster.aio.wait_until_healthy()

    asyncio.run(story())


def test_every_wait_has_an_awaitable_twin():
    def waits(kind):
        return {name: inspect.signature(f) for name, f in vars(kind).items() if name.startswith("wait_")}

    assert waits(AsyncWaits) == waits(Cluster) != {}


def test_threads_share_a_cluster(cluster, topic):
    with ThreadPoolExecutor(8) as threads:
        written = list(threads.map(lambda n: cluster.produce(topic, str(n), partition=0), range(24)))
    assert sorted(written, key=lambda record: record.offset) == cluster.records(topic)


def test_an_attached_handle_leaves_the_cluster_running(cluster, topic):
    with Cluster.attach(cluster.data_dir) as attached:
        record = attached.produce(topic, "a")
        assert attached.cluster_id == cluster.cluster_id
    assert cluster.records(topic) == [record]
