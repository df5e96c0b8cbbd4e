"""What the client does. Every peer gets the same client, with the same settings."""

import random
import tempfile
import time
from itertools import count, cycle, islice

from confluent_kafka import Consumer, Producer, TopicPartition

# These take librdkafka's own timers out of the measurements.
CLIENT_SETTINGS = {"enable.sparse.connections": False, "retry.backoff.ms": 10, "log_level": 0}
_PRODUCER = CLIENT_SETTINGS | {"enable.idempotence": True, "acks": "all"}
_CONSUMER = CLIENT_SETTINGS | {
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 5,
    "auto.offset.reset": "earliest",
}
_READ_TIMEOUT_S = 60
_numbers = count(1)
SMALL_VALUE = b"x" * 100


def new_name():
    return f"bench-{next(_numbers)}"


def sample_values(size_bytes):
    """Random hexadecimal text, which compresses to about half."""
    chance = random.Random(size_bytes)
    return [chance.randbytes(size_bytes // 2).hex().encode() for _ in range(10_000)]


def new_producer(servers, topic, **settings):
    """Connected, and with the topic's leaders known. An underscore in a setting stands for a dot."""
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    producer = Producer({"bootstrap.servers": servers, **_PRODUCER, **settings})
    for _ in range(2):
        producer.list_topics(topic, timeout=60)
    return producer


def new_consumer(servers, group, **settings):
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    return Consumer({"bootstrap.servers": servers, "group.id": group, **_CONSUMER, **settings})


def write_one(producer, topic, value=SMALL_VALUE, **options):
    errors = []
    producer.produce(topic, value, on_delivery=lambda error, message: errors.append(error), **options)
    producer.flush(120)
    assert errors == [None], errors


def warm_memory(size_bytes):
    """Leave this much free memory just used. A virtual machine hands idle memory back to its host, and then
    its first use costs ten times the write that needs it, at random, for any broker that keeps its data.
    """
    with tempfile.TemporaryFile() as file:
        for _ in range(size_bytes >> 20):
            file.write(bytes(1 << 20))


def write_many(producer, topic, values, records, keys=None):
    """Return the seconds until the last acknowledgement."""
    started = time.perf_counter()
    keys = keys or cycle([None])
    source, produce = islice(cycle(values), records), producer.produce
    while chunk := list(islice(source, 5000)):
        while len(producer) > 50_000:
            producer.poll(0.001)
        for value, key in zip(chunk, keys, strict=False):
            produce(topic, value, key)
        producer.poll(0)
    assert producer.flush(300) == 0
    return time.perf_counter() - started


def count_stored(servers, topic):
    consumer = new_consumer(servers, new_name())
    partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
    total = sum(consumer.get_watermark_offsets(TopicPartition(topic, each), 60)[1] for each in partitions)
    consumer.close()
    return total


def read_many(servers, topic, values, records):
    """Read a whole topic back, and return the seconds that it took."""
    consumer, known = new_consumer(servers, new_name(), enable_auto_commit=False), set(values)
    partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
    started, seen = time.perf_counter(), 0
    consumer.assign([TopicPartition(topic, each, 0) for each in partitions])
    while seen < records:
        messages = consumer.consume(min(10_000, records - seen), _READ_TIMEOUT_S)
        assert messages and messages[0].value() in known and messages[-1].value() in known
        seen += len(messages)
    seconds = time.perf_counter() - started
    consumer.close()
    return seconds


def round_trip(servers, topic):
    """Write one record, and read it back in a group. Return the time at which it came."""
    write_one(new_producer(servers, topic), topic, b"first")
    consumer = new_consumer(servers, new_name())
    consumer.subscribe([topic])
    assert consumer.poll(120).value() == b"first"
    arrived = time.perf_counter()
    consumer.close()
    return arrived


def latencies_ms(producer, topic, more):
    """One record at a time, for as long as `more(count so far)` says. Sorted."""
    samples = []
    while more(len(samples)):
        started = time.perf_counter()
        write_one(producer, topic, partition=0)
        samples.append((time.perf_counter() - started) * 1000)
    return sorted(samples)


def percentile(ordered, percent):
    return ordered[len(ordered) * percent // 100]


def transactions_per_second(servers, topic, seconds):
    producer = new_producer(servers, topic, transactional_id=new_name(), linger_ms=0)
    producer.init_transactions(120)
    started, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        producer.begin_transaction()
        producer.produce(topic, SMALL_VALUE, partition=0)
        producer.commit_transaction(60)
        done += 1
    read_many(servers, topic, [SMALL_VALUE], done)  # The consumer sees only what is committed.
    return done / elapsed


def failover_ms(peer, topic):
    """From `kill -9` of partition 0's leader until the next acknowledged write."""
    producer = new_producer(peer.servers, topic, linger_ms=0, topic_metadata_refresh_interval_ms=50)
    write_one(producer, topic, partition=0)
    leader = producer.list_topics(topic, timeout=60).topics[topic].partitions[0].leader
    kill = peer.killer(leader)
    started = time.perf_counter()
    kill()
    write_one(producer, topic, partition=0)
    elapsed_ms = (time.perf_counter() - started) * 1000
    del producer
    peer.revive(leader)
    return elapsed_ms
