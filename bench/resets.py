"""`reset()`, in a process of its own, so that another version of mqhost can take its turn too."""

import subprocess
import sys

from bench.peers import name_of
from bench.results import Table

_PROGRAM = """
import statistics, time
from mqhost import Cluster

samples = []
with Cluster(topics=["orders:3"]) as cluster:
    for _ in range(30):
        cluster.produce("orders", "a")
        started = time.perf_counter()
        cluster.reset()
        samples.append((time.perf_counter() - started) * 1000)
        assert cluster.partition("orders", 0).high_watermark == 0
print(statistics.median(samples))
"""


def resetting(repeats, with_kafka, other_checkouts=()):
    table = Table("Resetting")
    versions = {"mqhost": sys.executable}
    versions |= {name_of(each): each.resolve() / ".venv/bin/python" for each in other_checkouts}
    for _ in range(repeats):
        for name, python in versions.items():
            median_ms = float(subprocess.check_output([python, "-P", "-c", _PROGRAM]))
            table.add("`reset()` after one write, ms", name, median_ms)
    return [table]
