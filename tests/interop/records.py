"""Records as the `key:value` lines that drivers read and write."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

KEYS = 20  # enough for every client's partitioner to use each of three partitions


def numbered(start, stop):
    return [f"key-{number % KEYS}:{number}" for number in range(start, stop)]


def stored(cluster, topic):
    """The topic's committed records."""
    return [f"{record.key.decode()}:{record.value.decode()}" for record in cluster.records(topic)]


def store(cluster, topic, lines):
    for line in lines:
        key, value = line.encode().split(b":")
        cluster.produce(topic, value, key=key)


def by_key(lines):
    """Equal for two lists if they hold the same records, in the same order under each key."""
    return sorted(lines, key=lambda line: line.split(":")[0])


@contextmanager
def streaming(write, records_per_second):
    """Pass numbered records to `write` for as long as the block runs. Gives the list of those written."""
    sent, done = [], threading.Event()

    def feed():
        for start in itertools.count(step=KEYS):
            lines = numbered(start, start + KEYS)
            write(lines)
            sent.extend(lines)
            if done.wait(KEYS / records_per_second):
                return

    with ThreadPoolExecutor(1) as pool:
        feeder = pool.submit(feed)
        try:
            yield sent
        finally:
            done.set()
        feeder.result()
