"""mqhost at a usual size and at ten times it: time and memory must grow no faster than the job."""

import os
import random
import shutil
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import TopicPartition

from bench import workloads
from bench.peers import Mqhost
from bench.results import Table
from bench.workloads import new_consumer, new_name, new_producer, percentile

SCALES = (("Usual", 1), ("Ten times", 10))
_API_VERSIONS_REQUEST = bytes.fromhex("0000000a 0012 0000 00000001 0000")


@contextmanager
def timed(table, row, column):
    started = time.perf_counter()
    yield
    table.add(f"{row}, ms", column, (time.perf_counter() - started) * 1000)


def growth(repeats, with_kafka):
    table = Table("Growth")
    for work in (_partitions, _connections, _members, _compaction):
        for column, scale in SCALES:
            work(table, column, scale, repeats)
    return [table]


def _partitions(table, column, scale, repeats):
    row = "100 and 1,000 partitions"
    for _ in range(repeats):
        peer = Mqhost(options=["--topic", f"wide:{100 * scale}"])
        with ExitStack() as stack:
            with timed(table, f"{row}: start", column):
                stack.enter_context(peer)
            table.add(f"{row}: memory, MiB", column, peer.memory_mib())
            reader = new_consumer(peer.servers, new_name(), fetch_wait_max_ms=500)
            reader.assign([TopicPartition("wide", each, 0) for each in range(1, 100 * scale)])
            table.add(
                f"{row}: one busy partition while the rest are read, p50 in ms", column, _p50(peer, "wide")
            )
            reader.close()
            table.add(f"{row}: failover, ms", column, workloads.failover_ms(peer, "wide"))


def _p50(peer, topic):
    producer = new_producer(peer.servers, topic, linger_ms=0)
    return percentile(workloads.latencies_ms(producer, topic, lambda done: done < 1000), 50)


def _connections(table, column, scale, repeats):
    row = "100 and 1,000 connections"
    with Mqhost(options=["--topic", "orders:1"]) as peer:
        leader = peer.cluster.broker(peer.cluster.partition("orders").leader)
        address = (leader.host, leader.port)
        for _ in range(repeats):
            with ExitStack() as stack:
                with timed(table, f"{row}: open and use each", column):
                    for _ in range(100 * scale):
                        connection = stack.enter_context(socket.create_connection(address))
                        connection.sendall(_API_VERSIONS_REQUEST)
                        assert connection.recv(4096)
                table.add(f"{row}: memory, MiB", column, peer.memory_mib())
                table.add(f"{row}: another client's write, p50 in ms", column, _p50(peer, "orders"))


def _members(table, column, scale, repeats):
    members = 10 * scale
    with Mqhost(options=["--topic", "shared:100"]) as peer:
        for _ in range(repeats):
            group = new_name()
            consumers = [
                new_consumer(peer.servers, group, heartbeat_interval_ms=200, fetch_wait_max_ms=500)
                for _ in range(members)
            ]
            cpu_seconds = peer.cpu_seconds()
            with timed(table, "10 and 100 group members: until each has its share", column):
                for consumer in consumers:
                    consumer.subscribe(["shared"])
                while {len(each.assignment()) for each in consumers if not each.poll(0)} != {100 // members}:
                    time.sleep(0.005)
            table.add(
                "10 and 100 group members: broker CPU, ms", column, (peer.cpu_seconds() - cpu_seconds) * 1000
            )
            closing = [threading.Thread(target=consumer.close) for consumer in consumers]
            for action in (threading.Thread.start, threading.Thread.join):
                for thread in closing:
                    action(thread)


def _compaction(table, column, scale, repeats):
    row, keys = "100,000 and 1,000,000 keys", 100_000 * scale
    with Mqhost(options=["--topic", "orders:1"]) as peer:
        for _ in range(min(repeats, 3)):
            peer.create_topics([topic := new_name()], 1, config={"cleanup.policy": "compact"})
            each_twice = (b"%d" % (number % keys) for number in range(2 * keys))
            workloads.write_many(new_producer(peer.servers, topic), topic, [b"v" * 20], 2 * keys, each_twice)
            producer = new_producer(peer.servers, "orders", linger_ms=0)
            workloads.write_one(producer, "orders")
            cleaning = threading.Thread(target=peer.cluster.run_cleanup, args=[topic])
            with timed(table, f"{row}: compact three replicas", column):
                cleaning.start()
                samples = workloads.latencies_ms(producer, "orders", lambda _, busy=cleaning.is_alive: busy())
            table.add(f"{row}: a write meanwhile, p99 in ms", column, percentile(samples, 99))
            reader = new_consumer(peer.servers, new_name())
            reader.assign([TopicPartition(topic, 0, 0)])
            assert reader.poll(60).offset() == keys
            reader.close()
            peer.delete_topics([topic])


def large_logs(repeats, with_kafka):
    table = Table("0.5 and 5 GB of log")
    if shutil.disk_usage(tempfile.gettempdir()).free < 25e9:
        raise SystemExit(
            f"The large logs need 25 GB free in {tempfile.gettempdir()}. Free some, or set TMPDIR."
        )
    for column, scale in SCALES:
        records, values = 488_000 * scale, workloads.sample_values(1024)
        with Mqhost(options=["--topic", "large:1"]) as peer:
            late = peer.cluster.broker(peer.cluster.partition("large").replicas[-1])
            late.stop()
            first_ms = time.time() * 1000
            workloads.write_many(new_producer(peer.servers, "large"), "large", values, records)
            span_ms = (int(first_ms), int(time.time() * 1000) - 1000)
            for _ in range(min(repeats, 3)):
                _catch_up(table, column, peer, late, records)
            for _ in range(min(repeats, 3)):
                peer.kill_everything()
                with timed(table, "Start after `kill -9`", column):
                    peer.start()
            for _ in range(repeats):
                peer.command("down")
                with timed(table, "Start after a clean stop", column):
                    peer.start()
            _look_up(table, column, peer, records, span_ms, repeats)
            assert workloads.count_stored(peer.servers, "large") == records
    return [table]


def _catch_up(table, column, peer, follower, records):
    """The usual log fits in the page cache and in one segment, so it touches no disk unless made to."""
    source, replica = (
        Path(peer.data_dir, f"broker-{each}", "large-0")
        for each in (peer.cluster.partition("large").leader, follower.id)
    )
    row = "A follower's catch-up from nothing"

    def empty_the_follower():
        follower.stop()
        shutil.rmtree(replica)
        os.sync()  # Or the kernel would slow the follower down for what the others wrote.
        workloads.warm_memory(records * 1100)

    def rejoin():
        follower.start()
        peer.cluster.wait_until_healthy(timeout=600)
        assert log_sizes(replica) == log_sizes(source)

    empty_the_follower()
    evict(source)
    with tempfile.TemporaryDirectory() as copy, timed(table, "A plain copy, disk to disk", column):
        shutil.copytree(source, copy, dirs_exist_ok=True)
        os.sync()

    workloads.warm_memory(records * 1100)
    evict(source)
    cpu_seconds = peer.cpu_seconds()
    with timed(table, f"{row}, disk to disk", column):
        rejoin()
        os.sync()
    table.add(f"{row}, disk to disk, broker CPU in s", column, peer.cpu_seconds() - cpu_seconds)

    empty_the_follower()
    with timed(table, row, column):
        rejoin()
    table.add("Memory, MiB", column, peer.memory_mib())

    follower.stop()
    with timed(table, "A follower's return with nothing to catch up", column):
        rejoin()


def log_sizes(directory):
    return {path.name: path.stat().st_size for path in directory.glob("*.log")}


def evict(directory):
    for path in directory.glob("*.log"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _look_up(table, column, peer, records, span_ms, repeats):
    chance = random.Random(1)
    consumer = new_consumer(peer.servers, new_name(), max_partition_fetch_bytes=1, queued_min_messages=1)
    consumer.list_topics("large", timeout=60)
    for _ in range(4 * repeats):
        time_ms = chance.randint(span_ms[0], max(span_ms))
        with timed(table, "Look-up by time", column):
            (found,) = consumer.offsets_for_times([TopicPartition("large", 0, time_ms)], 60)
        assert 0 <= found.offset < records
    for _ in range(4 * repeats):
        offset = chance.randrange(records)
        with timed(table, "Read at an offset", column):
            consumer.assign([TopicPartition("large", 0, offset)])
            assert consumer.poll(60).offset() == offset
    consumer.close()


def broker_counts(repeats, with_kafka):
    table, values = Table("Brokers"), workloads.sample_values(1024)
    for brokers in (1, 3, 5, 9):
        with Mqhost(brokers) as peer:
            table.add("Idle memory, PSS in MiB", str(brokers), peer.memory_mib())
            for _ in range(repeats):
                peer.create_topics([topic := new_name()], 9, min(brokers, 3))
                producer = new_producer(peer.servers, topic)
                workloads.write_one(producer, topic)
                workloads.warm_memory(4 * 1024 * 200_000)
                seconds = workloads.write_many(producer, topic, values, 200_000)
                assert workloads.count_stored(peer.servers, topic) == 200_001
                table.add("Produce 1 KiB to 9 partitions, MB/s", str(brokers), 204.8 / seconds)
                table.add("Memory after that, PSS in MiB", str(brokers), peer.memory_mib())
                peer.delete_topics([topic])
    return [table]
