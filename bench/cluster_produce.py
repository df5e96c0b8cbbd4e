"""One `Cluster.produce()` beside one awaited write of a kept librdkafka producer."""

import time
from statistics import median

from confluent_kafka import Producer

from bench.results import Table
from mqhost import Cluster

_WRITES = 200
# After a pause, `Cluster.produce` first asks whether the topic has grown.
_PAUSES_SECONDS = {"in a row": 0, "after a pause of 2 ms": 0.002}


def producing(repeats, with_kafka):
    table = Table("A write from a test")
    with Cluster(topics=["orders:3"]) as cluster:
        settings = {"enable.idempotence": True, "linger.ms": 0, "socket.nagle.disable": True, "log_level": 0}
        producer = Producer(cluster.client_config() | settings)

        def kept(key):
            producer.produce("orders", "42", key)
            assert producer.flush(60) == 0

        ways = {
            "`cluster.produce()`": lambda key: cluster.produce("orders", "42", key),
            "A kept producer": kept,
        }
        for _ in range(repeats):
            for when, pause_seconds in _PAUSES_SECONDS.items():
                for name, write in ways.items():
                    table.add(f"One record, {when}, p50 in ms", name, _median_ms(write, pause_seconds))
        stored = sum(cluster.partition("orders", index).high_watermark for index in range(3))
        assert stored == repeats * len(_PAUSES_SECONDS) * len(ways) * _WRITES
    return [table]


def _median_ms(write, pause_seconds):
    samples = []
    for number in range(_WRITES):
        if pause_seconds:
            time.sleep(pause_seconds)
        started = time.perf_counter()
        write(str(number))
        samples.append((time.perf_counter() - started) * 1000)
    return median(samples)
