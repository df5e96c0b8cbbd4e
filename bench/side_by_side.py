"""mqhost, Apache Kafka and librdkafka's mock, taking turns at the same work."""

import time
from contextlib import ExitStack

from bench import workloads
from bench.peers import Kafka, Mock, Mqhost, compared, take_turns
from bench.results import Table
from bench.workloads import new_name, new_producer, percentile

MQHOSTS_TIMEOUTS = {
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    "replica.lag.time.max.ms": 3000,
}
_IDLE_WINDOW_S = 3
_WARM_UP_WRITES = 30_000


def starting(repeats, with_kafka, other_checkouts=()):
    table = Table("Starting and idling")
    for _ in range(repeats):
        for peer in compared(with_kafka, other_checkouts):
            peer.prepare()
            try:
                started = time.perf_counter()
                peer.start()
                listening = time.perf_counter()
                peer.create_topics([topic := new_name()])
                arrived = workloads.round_trip(peer.servers, topic)
                table.add("Launch until ready, s", peer.name, listening - started)
                table.add("Launch until a write is read back in a group, s", peer.name, arrived - started)
                table.add("Idle memory, PSS in MiB", peer.name, peer.memory_mib())
            finally:
                peer.close()
    return [table]


def working(repeats, with_kafka, other_checkouts=()):
    table = Table("Small requests")
    with ExitStack() as stack:
        peers = [stack.enter_context(peer) for peer in compared(with_kafka, other_checkouts)]
        for peer in peers:
            _warm_up(peer)
        for peer, counts in take_turns(peers, repeats):
            for work in (_one_at_a_time, _transactions, _creating_topics):
                work(peer, table if counts else Table("Warm-up"))
        _idling(peers[:-1], table, repeats)
    return [table]


def failing(repeats, with_kafka):
    table = Table("Failover")
    others = [Kafka(), Kafka("Kafka, with mqhost's timeouts", MQHOSTS_TIMEOUTS)] * with_kafka
    with ExitStack() as stack:
        peers = [stack.enter_context(peer) for peer in (Mqhost(), *others)]
        for peer in peers:
            peer.create_topics(["failover"])
        for _ in range(repeats):
            for peer in peers:
                elapsed_ms = workloads.failover_ms(peer, "failover")
                table.add("`kill -9` of a leader until the next write, ms", peer.name, elapsed_ms)
        for peer in peers:
            workloads.read_many(peer.servers, "failover", [workloads.SMALL_VALUE], 2 * repeats)
    return [table]


def _warm_up(peer):
    """A JVM compiles a path fully only after tens of thousands of calls."""
    peer.create_topics([topic := new_name()])
    producer = new_producer(peer.servers, topic, linger_ms=0)
    workloads.latencies_ms(producer, topic, lambda done: done < _WARM_UP_WRITES)
    peer.delete_topics([topic])
    peer.settle()


def _one_at_a_time(peer, table):
    peer.create_topics([topic := new_name()])
    producer = new_producer(peer.servers, topic, linger_ms=0)
    workloads.write_one(producer, topic, partition=0)
    samples = workloads.latencies_ms(producer, topic, lambda done: done < 2000)
    assert workloads.count_stored(peer.servers, topic) == 2001
    workloads.read_many(peer.servers, topic, [workloads.SMALL_VALUE], 2001)
    for percent in (50, 99):
        table.add(
            f"One `acks=all` record at a time, p{percent} in ms", peer.name, percentile(samples, percent)
        )
    peer.delete_topics([topic])
    peer.settle()


def _transactions(peer, table):
    peer.create_topics([topic := new_name()])
    table.add("Transactions a second", peer.name, workloads.transactions_per_second(peer.servers, topic, 2))
    peer.delete_topics([topic])
    peer.settle()


def _creating_topics(peer, table):
    if not isinstance(peer, Mock):
        names, admin = [new_name() for _ in range(100)], peer.admin()
        started = time.perf_counter()
        peer.create_topics(names, partitions=1, admin=admin)
        table.add("Create 100 topics, ms", peer.name, (time.perf_counter() - started) * 1000)
        peer.delete_topics(names)
        peer.settle()


def _idling(peers, table, repeats):
    for row, partitions in (
        ("Idle CPU, % of a core", 4),
        ("Idle CPU with 1,000 partitions, % of a core", 1000),
    ):
        for peer in peers:
            peer.create_topics([topic := new_name()], partitions)
            producer = new_producer(peer.servers, topic)
            for partition in range(partitions):
                producer.produce(topic, b"one", partition=partition)
            assert producer.flush(120) == 0
            del producer
            peer.settle()
        time.sleep(_IDLE_WINDOW_S)
        for _ in range(repeats):
            before = [peer.cpu_seconds() for peer in peers]
            time.sleep(_IDLE_WINDOW_S)
            for peer, cpu_seconds in zip(peers, before, strict=True):
                table.add(row, peer.name, (peer.cpu_seconds() - cpu_seconds) / _IDLE_WINDOW_S * 100)
