"""What the dashboard costs, and how soon it shows things on an emulated terminal."""

import os
import signal
import sys
import time
from functools import partial

from bench.peers import cpu_seconds
from bench.results import Table
from mqhost import Cluster
from tools.virtual_terminal import VirtualTerminal

_IDLE_WINDOW_S = 3


def responding(repeats, with_kafka):
    table = Table("The dashboard at 120x40")
    for partitions in (12, 1000):
        config = {"auto.leader.rebalance.enable": False}
        with Cluster(topics=[f"big:{partitions}:3"], config=config) as cluster:
            command = [sys.executable, "-m", "mqhost", "top", "--data-dir", cluster.data_dir]
            with VirtualTerminal(command, (120, 40)) as terminal:
                terminal.wait_for("big-0: ")
                for measure in (_idling, _keys, _failovers):
                    for row, value in measure(cluster, terminal, repeats):
                        table.add(row, f"{partitions:,} partitions", value)
    return [table]


def _idling(cluster, terminal, repeats):
    snapshot = cluster.snapshot()
    pids = [terminal.process.pid, snapshot.controller.pid, *(broker.pid for broker in snapshot.brokers)]
    _watch(terminal, 1)
    for _ in range(repeats):
        before = list(map(cpu_seconds, pids))
        seconds = _watch(terminal, _IDLE_WINDOW_S)
        shares = [(cpu_seconds(pid) - used) / seconds * 100 for pid, used in zip(pids, before, strict=True)]
        yield "Idle, % of a core", shares[0]
        yield "Idle, with the cluster that it watches, % of a core", sum(shares)


def _watch(terminal, seconds):
    started = time.perf_counter()
    while (left := started + seconds - time.perf_counter()) > 0:
        terminal.read(left)
    return time.perf_counter() - started


def _keys(cluster, terminal, repeats):
    for _ in range(repeats):
        for row, keys, phrase in (("Scrolling a line", "down", "big-1: "), ("Filtering", "/g-9", "big-9: ")):
            before = cpu_seconds(terminal.process.pid)
            yield f"{row}, ms", _timed(terminal, partial(terminal.press, keys), phrase)
            yield f"{row}, ms of CPU", (cpu_seconds(terminal.process.pid) - before) * 1000
        terminal.press("\x15", "enter", "g")
        terminal.wait_for("big-0: ")


def _failovers(cluster, terminal, repeats):
    for _ in range(repeats):
        terminal.wait_for("● healthy", without=["new leader"])
        kill = partial(os.kill, cluster.broker(cluster.partition("big").leader).pid, signal.SIGKILL)
        yield (
            "From `kill -9` to the new leader and ISR, ms",
            _timed(terminal, kill, "new leader"),
        )
        cluster.wait_until_healthy(timeout=120)


def _timed(terminal, act, phrase):
    started = time.perf_counter()
    act()
    terminal.wait_for(phrase)
    return (time.perf_counter() - started) * 1000
