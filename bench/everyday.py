"""What people wait for all day: a fresh cluster for each test, `status`, and an open dashboard."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress

from confluent_kafka import TopicPartition

from bench import workloads
from bench.growth import timed
from bench.peers import MQHOST, Mqhost, cpu_seconds
from bench.results import Table
from mqhost import Cluster

_TESTS = 100
_WINDOW_S = 3


def everyday(repeats, with_kafka):
    table = Table("Every day")
    _suite(table)
    with Mqhost(options=["--topic", "wide:1000"]) as peer:
        for _ in range(2 * repeats):
            with timed(table, "`mqhost status`", "mqhost"):
                peer.command("status")
        _dashboard(table, peer, repeats)
    return [table]


def _small_test(cluster):
    servers = cluster.bootstrap_servers
    producer = workloads.new_producer(servers, "orders", linger_ms=0)
    for number in range(10):
        producer.produce("orders", b"%d" % number, partition=0)
    assert producer.flush(60) == 0
    consumer = workloads.new_consumer(servers, "billing")
    consumer.list_topics("orders", timeout=60)
    consumer.assign([TopicPartition("orders", 0, 0)])
    assert [(m.offset(), int(m.value())) for m in consumer.consume(10, 60)] == [(n, n) for n in range(10)]
    consumer.commit(asynchronous=False)
    consumer.close()


def _suite(table):
    started = time.perf_counter()
    with Cluster(topics=["orders:3"]) as cluster:
        for _ in range(_TESTS):
            _small_test(cluster)
            with timed(table, "`reset()` after a small test", "mqhost"):
                cluster.reset()
    table.add(f"{_TESTS} small tests with `reset()`, s", "mqhost", time.perf_counter() - started)
    started = time.perf_counter()
    for _ in range(_TESTS):
        with Cluster(topics=["orders:3"]) as cluster:
            _small_test(cluster)
    table.add(f"{_TESTS} small tests with a new cluster each, s", "mqhost", time.perf_counter() - started)


def _dashboard(table, peer, repeats):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    has_drawn = threading.Event()

    def watch():
        with suppress(OSError):
            while drawn := os.read(screen, 2**16):
                if b"wide" in drawn:
                    has_drawn.set()

    command, environment = (
        [MQHOST, "top", "--data-dir", peer.data_dir],
        os.environ | {"TERM": "xterm-256color"},
    )
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment) as top:
        os.close(terminal)
        threading.Thread(target=watch, daemon=True).start()
        try:
            assert has_drawn.wait(60)
            time.sleep(1)
            for _ in range(repeats):
                before = cpu_seconds(top.pid) + peer.cpu_seconds()
                time.sleep(_WINDOW_S)
                share = (cpu_seconds(top.pid) + peer.cpu_seconds() - before) / _WINDOW_S
                table.add(
                    "An idle dashboard and its cluster, 1,000 partitions, % of a core", "mqhost", share * 100
                )
        finally:
            top.terminate()
