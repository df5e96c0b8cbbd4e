"""A stream of writes to break things under, and ways to look at what became of them."""

import threading
from pathlib import Path

from confluent_kafka import Producer

from mqhost.cluster.session import Session
from tests.support.requests import outcome, produce_request
from tools.waiting import until
from tools.wire import Connection, batch

QUICK_PRODUCER = {
    "enable.idempotence": True,
    "enable.sparse.connections": False,
    "linger.ms": 1,
    "topic.metadata.refresh.interval.ms": 50,
    "retry.backoff.ms": 10,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "log_level": 0,
}


class Stream:
    """An idempotent acks=all producer that writes numbered records until its `with` block ends."""

    def __init__(self, cluster, topic, padding_bytes=0):
        self.acknowledged = {}  # (partition, offset) by value
        self._cluster, self._topic = cluster, topic
        self._padding = bytes(padding_bytes)
        self._failures = []
        self._producer = Producer({**cluster.client_config(), **QUICK_PRODUCER})
        self._must_stop = threading.Event()
        self._thread = threading.Thread(target=self._write)

    def __enter__(self):
        self._thread.start()
        self.progress()
        return self

    def __exit__(self, kind, *_):
        self._must_stop.set()
        self._thread.join()
        if kind is None:
            assert self._producer.flush(60) == 0
            assert not self._failures
            self._assert_nothing_lost()

    def progress(self, count=50):
        """Wait until this many more writes have been acknowledged."""
        goal = len(self.acknowledged) + count
        until(lambda: len(self.acknowledged) >= goal, timeout_seconds=60)

    def _write(self):
        number = 0
        while not self._must_stop.is_set():
            for _ in range(20 - len(self._producer)):
                number += 1
                key = b"%d" % number
                self._producer.produce(self._topic, key + self._padding, key, on_delivery=self._on_delivery)
            self._must_stop.wait(0.005)  # A steady trickle, which leaves the machine to what is being tested.
            self._producer.poll(0)

    def _on_delivery(self, error, message):
        if error:
            self._failures.append(error)
        else:
            self.acknowledged[message.key()] = (message.partition(), message.offset())

    def _assert_nothing_lost(self):
        stored = sorted((r.key, (r.partition, r.offset)) for r in self._cluster.records(self._topic))
        assert stored == sorted(self.acknowledged.items())


def connect(broker):
    return Connection(f"{broker.host}:{broker.port}")


def write(broker, topic, value, **options):
    """One write to partition 0 at this very broker, with no retry. Returns its error code."""
    with connect(broker) as connection:
        return outcome(connection.call(produce_request(topic, batch(value), **options), 9))


def values(cluster, topic):
    return [record.value for record in cluster.records(topic)]


def roles(cluster, topic):
    """The leader of partition 0, then its followers."""
    found = cluster.partition(topic, 0)
    return [cluster.broker(each) for each in sorted(found.replicas, key=lambda each: each != found.leader)]


def wait_for_isr(cluster, topic, brokers):
    until(lambda: set(cluster.partition(topic, 0).isr), lambda isr: isr == {each.id for each in brokers})


def wait_for_event(cluster, kind, words="", **fields):
    """The latest event of a kind that has these words in its sentence, and these fields."""

    def matches(event):
        is_like = event.kind == kind and words in str(event)
        return is_like and all(getattr(event, name) == value for name, value in fields.items())

    return until(lambda: list(filter(matches, cluster.events())))[-1]


def log_directory(cluster, broker_id):
    return Path(Session(cluster.data_dir).location().storage_dir, f"broker-{broker_id}")


def segments(cluster, broker_id, topic, partition=0):
    """The bytes of each .log file of one replica, by name."""
    while True:
        paths = sorted((log_directory(cluster, broker_id) / f"{topic}-{partition}").glob("*.log"))
        try:
            return {path.name: path.read_bytes() for path in paths}
        except FileNotFoundError:  # Retention or compaction took it just now.
            continue


def wait_for_equal_replicas(cluster, topic):
    def are_equal(partition):
        first, *others = (segments(cluster, each, topic, partition.partition) for each in partition.replicas)
        return bool(first) and all(other == first for other in others)

    until(lambda: all(map(are_equal, cluster.snapshot().topic(topic).partitions)))
