"""`reset()`, in a process of its own, so that another version of mqhost can take its turn too."""

import subprocess
import sys

from bench.peers import name_of
from bench.results import Table

_PROGRAM = """
import statistics, sys, time
from confluent_kafka import Consumer, TopicPartition
from mqhost import Cluster

uses_group, samples = sys.argv[1] == "True", []
with Cluster(topics=["orders:3"]) as cluster:
    for _ in range(30):
        cluster.produce("orders", "a")
        if uses_group:
            consumer = Consumer(cluster.client_config() | {"group.id": "billing", "log_level": 0})
            consumer.committed([TopicPartition("orders", 0)], 60)
            consumer.commit(offsets=[TopicPartition("orders", 0, 0)], asynchronous=False)
            consumer.close()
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
            for uses_group, what in ((False, "one write"), (True, "a write and a commit")):
                median_ms = float(subprocess.check_output([python, "-P", "-c", _PROGRAM, str(uses_group)]))
                table.add(f"`reset()` after {what}, ms", name, median_ms)
    return [table]
