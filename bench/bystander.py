"""A client that writes one record at a time to every broker, and remembers its longest wait.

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
        """Since the last call, and including the write that is under way."""
        print(file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


def _write_for_ever(servers, topic):
    producer = new_producer(servers, topic, linger_ms=0, topic_metadata_refresh_interval_ms=-1)
    is_asked = threading.Event()

    def listen():
        for _ in sys.stdin:
            is_asked.set()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    longest_s = 0
    while listener.is_alive():
        started, errors = time.perf_counter(), []
        for partition in range(PARTITIONS):
            note = lambda error, message, errors=errors: errors.append(error)  # noqa: E731
            producer.produce(topic, SMALL_VALUE, partition=partition, on_delivery=note)
        producer.flush(120)
        assert errors == [None] * PARTITIONS, errors
        longest_s = max(longest_s, time.perf_counter() - started)
        if is_asked.wait(_PAUSE_S):
            is_asked.clear()
            print(longest_s * 1000, flush=True)
            longest_s = 0


if __name__ == "__main__":
    _write_for_ever(*sys.argv[1:])
