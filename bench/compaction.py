"""Compacting three replicas of one partition, in which each key was written twice, in a random order."""

import random
import time
from contextlib import ExitStack

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from bench import workloads
from bench.peers import Kafka, Mqhost, take_turns
from bench.results import Table
from bench.workloads import new_consumer, new_name, new_producer

_KEYS = (100_000, 1_000_000)
_BACKOFF_MS = 20  # How often each cleaner looks for work.


def compacting(repeats, with_kafka):
    result = Table("Compaction")
    ours = Mqhost(options=["--config", f"log.cleaner.backoff.ms={_BACKOFF_MS}"])
    theirs = [Kafka(settings={"log.cleaner.backoff.ms": _BACKOFF_MS})] * with_kafka
    with ExitStack() as stack:
        peers = [stack.enter_context(peer) for peer in (ours, *theirs)]
        for peer, counts in take_turns(peers, repeats):
            for keys in _KEYS:
                _compact(peer, keys, result if counts else Table("Warm-up"))
    return [result]


def _compact(peer, keys, table):
    """Kafka cannot be told to compact. So the clock starts when a full topic's policy is changed."""
    peer.create_topics([topic := new_name()], 1)
    producer = new_producer(peer.servers, topic)
    each_twice = [b"%d" % number for number in range(keys)] * 2
    random.Random(keys).shuffle(each_twice)  # So that every batch has to be rewritten.
    workloads.write_many(producer, topic, [b"v" * 20], 2 * keys, iter(each_twice))
    _alter(peer, topic, "segment.ms", "1")
    while len(segments := list(peer.log_directory().glob(f"**/{topic}-0/*.log"))) < 6:
        workloads.write_one(producer, topic, key=b"roll")  # The active segment is never compacted.
    firsts = [each for each in segments if int(each.stem) == 0]
    assert len(firsts) == 3
    size_bytes = firsts[0].stat().st_size
    peer.settle()

    before, started = peer.cpu_seconds(), time.perf_counter()
    _alter(peer, topic, "cleanup.policy", "compact")
    while not all(_has_shrunk(each, size_bytes) for each in firsts):
        time.sleep(0.005)
    table.add(f"Compact {keys:,} keys, s", peer.name, time.perf_counter() - started)
    table.add(f"Compact {keys:,} keys, brokers' CPU in s", peer.name, peer.cpu_seconds() - before)

    reader = new_consumer(peer.servers, new_name())
    reader.assign([TopicPartition(topic, 0, 0)])
    left = [message.key() for _ in range(keys // 100_000) for message in reader.consume(100_000, 60)]
    assert len(set(left)) == keys and reader.poll(60).key() == b"roll"
    reader.close()
    peer.delete_topics([topic])
    peer.settle()


def _alter(peer, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    admin = peer.admin()
    for done in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[entry])]
    ).values():
        done.result()


def _has_shrunk(segment, size_bytes):
    try:
        return segment.stat().st_size < 0.6 * size_bytes
    except FileNotFoundError:  # It is being replaced.
        return False
