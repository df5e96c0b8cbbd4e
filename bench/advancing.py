"""`advance_time()`, on a small cluster in which everything that can fall due does."""

import statistics
import time

from confluent_kafka import Consumer, Producer, TopicPartition

from bench.results import Table
from mqhost import Cluster

_SAMPLES = 10


def _give_it_something_to_expire(cluster):
    for partition in range(3):
        cluster.produce("orders", "a", partition=partition)
    for value in ("1", "2", None):
        cluster.produce("prices", value, "key")
    settings = cluster.client_config() | {"log_level": 0}
    consumer = Consumer(settings | {"group.id": "billing"})
    consumer.committed([TopicPartition("orders", 0)], 60)
    consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
    consumer.close()
    producer = Producer(settings | {"transactional.id": "checkout"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("orders", "b")
    producer.flush(60)


def _time_a_week(cluster):
    started = time.perf_counter()
    cluster.advance_time(weeks=1, hours=1)
    return (time.perf_counter() - started) * 1000


def a_week_passes(repeats, with_kafka):
    table = Table("A week passes")
    for _ in range(repeats):
        with Cluster(topics=["orders:3", "prices:1:3:compact"]) as cluster:
            empty, used = [], []
            for _ in range(_SAMPLES):
                empty.append(_time_a_week(cluster))
                _give_it_something_to_expire(cluster)
                used.append(_time_a_week(cluster))
                assert cluster.records("orders") == [] and len(cluster.records("prices")) == 1
                assert not cluster.snapshot().groups and not cluster.snapshot().transactions
                cluster.reset()
        table.add("With nothing to expire, ms", "mqhost", statistics.median(empty))
        table.add("With records, a group and an open transaction, ms", "mqhost", statistics.median(used))
    return [table]
