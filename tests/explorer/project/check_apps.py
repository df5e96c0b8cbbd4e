"""Plain tests, with clients of their own to feed the apps and to check on them."""

import asyncio
import sys
import threading
import time
import uuid
from collections import Counter

import apps
import pytest
from confluent_kafka import Consumer, Producer


def feed(cluster, topic, values, **options):
    producer = Producer(cluster.client_config())
    for value in values:
        producer.produce(topic, value, key=value, **options)
    assert producer.flush(30) == 0


def read_all(cluster, topic, count):
    settings = {"group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
    consumer, values = Consumer(cluster.client_config() | settings), []
    consumer.subscribe([topic])
    while record := consumer.poll(10 if len(values) < count else 0.3):
        values.append(record.value())
    consumer.close()
    return sorted(values)


def until(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_publish(kafka_cluster):
    topic = f"events-{uuid.uuid4()}"
    kafka_cluster.create_topic(topic, 2)
    settings = {"enable.idempotence": apps.IS_SOUND, "enable.sparse.connections": False}
    apps.publish(Producer(kafka_cluster.client_config() | settings), topic, [b"a", b"b", b"c"])
    assert read_all(kafka_cluster, topic, 3) == [b"a", b"b", b"c"]


def test_count(kafka_cluster):
    values, counts, stopping = [b"%d" % number for number in range(12)], Counter(), threading.Event()
    feed(kafka_cluster, "input", values)
    arguments = kafka_cluster.bootstrap_servers, f"count-{uuid.uuid4()}", counts, stopping
    (thread := threading.Thread(target=apps.count, args=arguments)).start()
    try:
        until(lambda: len(counts) == len(values))
    finally:
        stopping.set()
        thread.join()
    assert counts == Counter(values)


def test_impatient(kafka_cluster):
    feed(kafka_cluster, "single", [b"a", b"b", b"c"])
    assert apps.read_until_idle(kafka_cluster.bootstrap_servers) == {b"a", b"b", b"c"}


class TestSequence:
    @pytest.mark.parametrize("count", [4])
    def test_sequence(self, kafka_cluster, count):
        assert not hasattr(self, "values")
        self.values = [b"%d" % number for number in range(count)]
        feed(kafka_cluster, "single", self.values)
        assert apps.read_in_sequence(kafka_cluster.bootstrap_servers, count) == self.values


def test_latest(kafka_cluster):
    async def scenario():
        app = asyncio.create_task(apps.latest(kafka_cluster.bootstrap_servers, 2))
        for number in (1, 2):
            await asyncio.sleep(0.4)
            await asyncio.to_thread(feed, kafka_cluster, "input", [b"%d" % number], partition=number)
        return await app

    assert asyncio.run(scenario()) == 2


def test_copy(kafka_cluster):
    feed(kafka_cluster, "single", [b"a", b"b"])
    assert kafka_cluster.run_app([sys.executable, apps.__file__]).wait() == 0
    assert read_all(kafka_cluster, "output", 2) == [b"a", b"b"]
