"""What people wait for all day: a fresh cluster for each test, and `status`."""

import time

from confluent_kafka import TopicPartition

from bench import workloads
from bench.growth import timed
from bench.peers import Mqhost
from bench.results import Table
from mqhost import Cluster

_TESTS = 100


def everyday(repeats, with_kafka):
    table = Table("Every day")
    for _ in range(min(repeats, 3)):
        _suite(table)
    with Mqhost(options=["--topic", "wide:1000"]) as peer:
        for _ in range(2 * repeats):
            with timed(table, "`mqhost status`", "mqhost"):
                peer.command("status")
    return [table]


def small_test(cluster):
    servers = cluster.bootstrap_servers
    producer = workloads.new_producer(servers, "orders", linger_ms=0)
    for number in range(10):
        producer.produce("orders", b"%d" % number, partition=0)
    assert producer.flush(60) == 0
    consumer = workloads.new_consumer(servers, "billing")
    consumer.list_topics("orders", timeout=60)
    consumer.committed([TopicPartition("orders", 0)], 60)  # Or librdkafka may put the commit off for 1 s.
    consumer.assign([TopicPartition("orders", 0, 0)])
    assert [(m.offset(), int(m.value())) for m in consumer.consume(10, 60)] == [(n, n) for n in range(10)]
    consumer.commit(asynchronous=False)
    consumer.close()


def _suite(table):
    started = time.perf_counter()
    with Cluster(topics=["orders:3"]) as cluster:
        for _ in range(_TESTS):
            small_test(cluster)
            with timed(table, "`reset()` after a small test", "mqhost"):
                cluster.reset()
    table.add(f"{_TESTS} small tests with `reset()`, s", "mqhost", time.perf_counter() - started)
    started = time.perf_counter()
    for _ in range(_TESTS):
        with Cluster(topics=["orders:3"]) as cluster:
            small_test(cluster)
    table.add(f"{_TESTS} small tests with a new cluster each, s", "mqhost", time.perf_counter() - started)
