"""One `Cluster.produce()` beside one awaited write of a kept producer: `python -m bench.cluster_produce`."""

import argparse
import statistics
import time

from confluent_kafka import Producer

from mqhost import Cluster

ROUND = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=2000)
    parser.add_argument("--brokers", type=int, default=3)
    options = parser.parse_args()
    writes = options.writes
    with Cluster(options.brokers, topics=[f"orders:3:{options.brokers}"]) as cluster:
        settings = {"enable.idempotence": True, "linger.ms": 0, "socket.nagle.disable": True, "log_level": 0}
        producer = Producer(cluster.client_config() | settings)

        def kept(key: str) -> None:
            producer.produce("orders", "42", key)
            producer.flush()

        ways = {
            "A kept librdkafka producer": kept,
            "Cluster.produce": lambda key: cluster.produce("orders", "42", key),
        }
        # After a pause, Cluster.produce first asks whether the topic has grown.
        for label, pause_seconds in (("in a row", 0), ("after a pause", 0.002)):
            seconds: dict[str, list[float]] = {name: [] for name in ways}
            for _ in range(0, writes, ROUND):
                for name, write in ways.items():
                    for number in range(ROUND):
                        if pause_seconds:
                            time.sleep(pause_seconds)
                        started = time.perf_counter()
                        write(str(number))
                        seconds[name].append(time.perf_counter() - started)
            for name, own in seconds.items():
                print(f"{name}, {label}: {statistics.median(own) * 1000:.2f} ms (median of {len(own)})")


if __name__ == "__main__":
    main()
