"""How soon the dashboard shows things. A time ends when the new text is on an emulated terminal."""

import os
import signal
import sys
import time
from functools import partial

from bench.results import Table
from mqhost import Cluster
from tools.virtual_terminal import VirtualTerminal


def responding(repeats, with_kafka):
    table = Table("The dashboard at 120x40, ms")
    for partitions in (12, 1000):
        config = {"auto.leader.rebalance.enable": False}
        with Cluster(topics=[f"big:{partitions}:3"], config=config) as cluster:
            command = [sys.executable, "-m", "mqhost", "top", "--data-dir", cluster.data_dir]
            with VirtualTerminal(command, (120, 40)) as terminal:
                for row, milliseconds in _samples(cluster, terminal, repeats):
                    table.add(row, f"{partitions:,} partitions", milliseconds)
    return [table]


def _samples(cluster, terminal, repeats):
    def timed(act, phrase):
        started = time.perf_counter()
        act()
        terminal.wait_for(phrase)
        return (time.perf_counter() - started) * 1000

    terminal.wait_for("big-0: ")
    for _ in range(repeats):
        yield "Scrolling a line", timed(partial(terminal.press, "down"), "big-1: ")
        yield "Filtering", timed(partial(terminal.press, "/g-9"), "big-9: ")
        terminal.press("\x15", "enter", "g")
        terminal.wait_for("big-0: ", "● healthy", without=["new leader"])
        kill = partial(os.kill, cluster.broker(cluster.partition("big").leader).pid, signal.SIGKILL)
        yield "From `kill -9` to the new leader and ISR", timed(kill, "new leader")
        cluster.wait_until_healthy(timeout=120)
        terminal.wait_for("● healthy")
