"""What a bystander feels while a follower, or a consumer, reads a large log that is only on the disk."""

import os
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bench import workloads
from bench.bystander import PARTITIONS, Bystander
from bench.growth import evict, log_sizes
from bench.peers import Mqhost
from bench.results import Table

_GIGABYTES = float(os.environ.get("BENCH_CATCHUP_GB", "5"))  # Less is for checking that this runs.
_RECORD_BYTES = 1024


def catching_up(repeats, with_kafka, other_checkouts=()):
    table = Table(f"A bystander, while {_GIGABYTES:g} GB come from the disk")
    if shutil.disk_usage(tempfile.gettempdir()).free < (needed := 5 * _GIGABYTES) * 1e9:
        raise SystemExit(
            f"This needs {needed:g} GB free in {tempfile.gettempdir()}. Free some, or set TMPDIR."
        )
    records, values = int(_GIGABYTES * 1e9 / _RECORD_BYTES), workloads.sample_values(_RECORD_BYTES)
    options = ["--topic", "large:1", "--topic", f"small:{PARTITIONS}"]
    for peer in (Mqhost(options=options), *(Mqhost(3, options, each) for each in other_checkouts)):
        with peer:
            workloads.write_many(workloads.new_producer(peer.servers, "large"), "large", values, records)
            for _ in range(min(repeats, 3)):
                _follower(table, peer, records)
                _drop_from_cache(peer)
                with (
                    Bystander(peer.servers, "small") as bystander,
                    _row(table, "A consumer", peer, bystander),
                ):
                    workloads.read_many(peer.servers, "large", values, records)
    return [table]


def _follower(table, peer, records):
    """The follower is a broker of the bystander's topic too, so its writes and flushes count as well."""
    (partition,) = peer.admin().list_topics("large", timeout=60).topics["large"].partitions.values()
    follower = next(each for each in partition.replicas if each != partition.leader)
    source, copy = (Path(peer.data_dir, f"broker-{each}", "large-0") for each in (partition.leader, follower))
    peer.command("broker", "stop", str(follower))
    shutil.rmtree(copy)
    _drop_from_cache(peer)
    workloads.warm_memory(2 * records * _RECORD_BYTES)
    with Bystander(peer.servers, "small") as bystander, _row(table, "A follower", peer, bystander):
        peer.command("broker", "start", str(follower))
        peer.wait_for_full_isr()
    assert log_sizes(copy) == log_sizes(source)


def _drop_from_cache(peer):
    os.sync()  # Only pages that have been written out can be dropped.
    for directory in Path(peer.data_dir).glob("broker-*/large-0"):
        evict(directory)


@contextmanager
def _row(table, reader, peer, bystander):
    bystander.waits_ms()  # Its first writes open connections.
    started = time.perf_counter()
    yield
    seconds, waits_ms = time.perf_counter() - started, bystander.waits_ms()
    table.add(f"{reader} reads: the bystander's p99, ms", peer.name, workloads.percentile(waits_ms, 99))
    table.add(f"{reader} reads: the bystander's longest wait, ms", peer.name, waits_ms[-1])
    table.add(f"{reader} reads: until it has everything, s", peer.name, seconds)
