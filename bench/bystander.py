"""A client that writes one record at a time to every broker, and remembers its waits.

It has a process of its own, so that it never waits for the GIL of the client that makes the heavy requests.
"""

import subprocess
import sys
import threading
import time

from bench.workloads import SMALL_VALUE, new_producer

PARTITIONS = 3  # Each broker leads one.
_PAUSE_S = 0.005  # It leaves the cores to the brokers.


class Bystander:
    def __init__(self, servers, topic):
        command = [sys.executable, "-m", "bench.bystander", servers, topic]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()

    def longest_wait_ms(self):
        return self.waits_ms()[-1]

    def waits_ms(self):
        """Since the last call, and including the write that is under way. Sorted."""
        print(file=self._process.stdin, flush=True)
        return sorted(map(float, self._process.stdout.readline().split()))


def _write_for_ever(servers, topic):
    producer = new_producer(servers, topic, linger_ms=0, topic_metadata_refresh_interval_ms=-1)
    is_asked = threading.Event()

    def listen():
        for _ in sys.stdin:
            is_asked.set()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    waits_ms = []
    while listener.is_alive():
        started, errors = time.perf_counter(), []
        for partition in range(PARTITIONS):
            note = lambda error, message, errors=errors: errors.append(error)  # noqa: E731
            producer.produce(topic, SMALL_VALUE, partition=partition, on_delivery=note)
        producer.flush(120)
        assert errors == [None] * PARTITIONS, errors
        waits_ms.append((time.perf_counter() - started) * 1000)
        if is_asked.wait(_PAUSE_S):
            is_asked.clear()
            print(*waits_ms, flush=True)
            waits_ms.clear()


if __name__ == "__main__":
    _write_for_ever(*sys.argv[1:])
