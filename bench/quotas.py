"""How closely a greedy producer and a greedy consumer are held to their quotas."""

import statistics
import time

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from bench.peers import Kafka, Mqhost
from bench.results import Table
from mqhost.client.quotas import entity_for, set_quotas

_BYTES_PER_SECOND = 500_000
_VALUE = b"x" * 1000
# A fetch that would pass the quota is refused whole, so each window falls short by up to one fetch. With
# librdkafka's default of 1 MB that is a fifth of this quota, on Kafka too.
_BATCH_BYTES = 50_000
_SECONDS = 70  # Six windows.
_SAMPLE_SECONDS = 0.1


def _prepare(settings):
    admin = AdminClient(settings)
    for created in admin.create_topics([NewTopic(name, 1, 1) for name in ("full", "empty")]).values():
        created.result()
    filler = Producer(settings | {"batch.size": _BATCH_BYTES})
    for _ in range(2 * _SECONDS * _BYTES_PER_SECOND // len(_VALUE)):
        filler.produce("full", _VALUE)
    assert filler.flush(120) == 0
    limits = dict.fromkeys(("producer_byte_rate", "consumer_byte_rate"), _BYTES_PER_SECOND)
    set_quotas(settings, entity_for(None, "greedy", None), limits)


def _measure(servers):
    """Bytes of values a second, by role. They come in bursts, so this fits a line through the totals."""
    settings = {"bootstrap.servers": servers, "log_level": 0}
    _prepare(settings)
    greedy = settings | {"client.id": "greedy"}
    producer = Producer(greedy | {"batch.size": _BATCH_BYTES})
    reading = {"group.id": "greedy", "enable.auto.commit": False, "max.partition.fetch.bytes": _BATCH_BYTES}
    consumer = Consumer(greedy | reading)
    consumer.assign([TopicPartition("full", 0, 0)])
    totals, times, samples = {"Producer": 0, "Consumer": 0}, [], []

    def delivered(error, message):
        totals["Producer"] += 0 if error else len(message)

    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < _SECONDS:
        while len(producer) < 2000:
            producer.produce("empty", _VALUE, on_delivery=delivered)
        totals["Consumer"] += sum(map(len, consumer.consume(100_000, _SAMPLE_SECONDS)))
        producer.poll(0)
        times.append(elapsed)
        samples.append(dict(totals))
    rates = {
        role: statistics.linear_regression(times, [each[role] for each in samples]).slope for role in totals
    }
    producer.purge()
    consumer.close()
    return rates


def held_to_a_quota(repeats, with_kafka):
    table = Table(f"A quota of {_BYTES_PER_SECOND:,} bytes a second")
    for _ in range(repeats):
        for peer in [Mqhost(), *([Kafka()] if with_kafka else [])]:
            with peer:
                for role, rate in _measure(peer.servers).items():
                    table.add(f"{role}, % of its quota", peer.name, 100 * rate / _BYTES_PER_SECOND)
    return [table]
