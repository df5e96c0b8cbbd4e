import asyncio
import errno
import os
import random
import resource
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.disk import files as files_module
from mqhost.disk import upkeep as upkeep_module
from mqhost.disk.files import DiskFiles
from mqhost.disk.full_disk import FillableFiles
from mqhost.disk.log_manager import LogManager
from mqhost.disk.power_cut import drop_unflushed
from mqhost.errors import MqhostError
from mqhost.tasks import Tasks
from tests.support.logs import NOW, ROOT, TOPIC_ID, all_records, append, config, state, write_at_random
from tests.support.memory_files import MemoryFiles

QUICK = BrokerConfig.resolve(
    {
        "log.retention.check.interval.ms": "1",
        "log.cleaner.backoff.ms": "1",
        "producer.id.expiration.check.interval.ms": "10",
        "producer.id.expiration.ms": "60000",
    }
)


class SetClock(Clock):
    time_ms = NOW

    def wall_ms(self):
        return self.time_ms


def manager_on(files, directory=ROOT, durable=True):
    events, moved, clock = [], [], SetClock()
    manager = LogManager(
        files,
        str(directory),
        lambda: QUICK,
        clock,
        Tasks(),
        events.append,
        durable=durable,
        on_damage=lambda log, damage: None,
        on_log_start_moved=moved.append,
    )
    manager.events, manager.moved, manager.clock = events, moved, clock
    return manager


@asynccontextmanager
async def running(files, directory=ROOT, **options):
    manager = manager_on(files, directory, **options)
    manager.saved_epoch = await manager.open()
    upkeep = asyncio.create_task(manager.run())
    yield manager
    assert not upkeep.done()
    await manager.close(7)
    await upkeep


async def run_loop_until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


@pytest.fixture(autouse=True)
def quick_checkpoints(monkeypatch):
    monkeypatch.setattr(upkeep_module, "CHECKPOINT_INTERVAL_MS", 10)


def on_a_loop(test):
    def run(tmp_path):
        asyncio.run(asyncio.wait_for(test(tmp_path), 60))

    return run


@on_a_loop
async def test_only_a_clean_shutdown_hands_on_its_broker_epoch(tmp_path):
    async with running(DiskFiles(), tmp_path) as manager:
        assert manager.saved_epoch == -1
        log = manager.create("a-1", 3, TOPIC_ID, config())
        manager.create("x" * 249, 0, TOPIC_ID, config())
        write_at_random(log, random.Random(0), 30)
        log.set_high_watermark(9)
        expected = state(log)
        with pytest.raises(MqhostError, match="Another broker is using"):
            await manager_on(DiskFiles(), tmp_path).open()
    files = DiskFiles()
    crashed = manager_on(files, tmp_path)
    assert await crashed.open() == 7
    files.unlock(f"{tmp_path}/.lock")
    async with running(DiskFiles(), tmp_path) as manager:
        log = manager.logs["a-1", 3]
        assert (manager.saved_epoch, state(log), log.high_watermark, log.topic_id) == (
            -1,
            expected,
            9,
            TOPIC_ID,
        )
        manager.delete(manager.create("x" * 249, 0, TOPIC_ID, config()))
    assert sorted(os.listdir(tmp_path)) == [".clean-shutdown", ".lock", "a-1-3"]


@on_a_loop
async def test_a_topic_made_anew_shares_nothing_with_its_namesake(tmp_path):
    async with running(DiskFiles(), tmp_path) as manager:
        old = manager.create("a", 0, TOPIC_ID, config(cleanup_policy=("compact",)))
        assert manager.create("a", 0, TOPIC_ID, old.config) is old
        write_at_random(old, random.Random(0), 40)
        old.set_high_watermark(old.log_end_offset)
        cleanup = asyncio.create_task(manager.run_cleanup(old))
        await asyncio.sleep(0)
        new = manager.create("a", 0, bytes(16), config())
        await cleanup
        append(new, b"new")
        assert {name.split(".")[1] for name in os.listdir(new.directory)} == {"log", "stamps", "metadata"}
        assert [record.value for record in all_records(new)] == [b"new"]


@on_a_loop
async def test_upkeep_follows_the_clock_but_leaves_unconfigured_logs_alone(_):
    files = MemoryFiles()
    async with running(files, durable=False) as manager:
        append(manager.create("unclaimed", 0, TOPIC_ID, config()), b"old")
        manager.logs["unclaimed", 0].set_high_watermark(1)
    assert files.sync_count == 0
    async with running(files) as manager:
        moved = manager.moved
        expiring = manager.create("expiring", 0, TOPIC_ID, config(retention_ms=5000))
        compacted = manager.create("compacted", 0, TOPIC_ID, config(cleanup_policy=("compact",)))
        for log in (expiring, compacted):
            for sequence in range(4):
                append(log, (b"key", bytes(600)), producer=1, sequence=sequence)
            log.set_high_watermark(4)
        await run_loop_until(lambda: len(all_records(compacted)) == 2 and expiring.recovery_point == 3)
        await run_loop_until(lambda: manager.events)  # The event comes only when the whole pass is over.
        assert (moved, len(expiring.producers)) == ([], 1)
        manager.clock.time_ms += 10**10
        await run_loop_until(lambda: expiring.size_bytes == len(expiring.producers) == 0)
        assert moved == [expiring] and manager.logs["unclaimed", 0].log_start_offset == 0
        assert {event.kind for event in manager.events} == {"log_compacted", "segments_deleted"}


@on_a_loop
async def test_file_delete_delay_ms_keeps_a_dropped_segment_until_then_or_the_next_start(tmp_path):
    def lingering():
        return [path.parent.name for path in tmp_path.glob("*/*.deleted")]

    async with running(DiskFiles(), tmp_path) as manager:
        for topic, delay_ms in [("slow", 10**9), ("quick", 20)]:
            log = manager.create(topic, 0, TOPIC_ID, config(retention_bytes=0, file_delete_delay_ms=delay_ms))
            append(log, b"old")
            log.set_high_watermark(1)
            await manager.run_cleanup(log)
        await run_loop_until(lambda: lingering() == ["slow-0"])
    async with running(DiskFiles(), tmp_path):
        assert lingering() == []


@on_a_loop
async def test_flushes_are_shared_and_flush_ms_needs_no_caller(_):
    files = MemoryFiles()
    async with running(files) as manager:
        log = manager.create("a", 0, TOPIC_ID, config(flush_messages=2))
        append(log, b"first")
        assert not log.needs_flush
        await manager.flush(log)
        append(log, b"a", b"b")
        assert log.needs_flush
        files.sync_count = 0
        await asyncio.gather(*(manager.flush(log) for _ in range(9)))
        assert (log.recovery_point, files.sync_count) == (3, 1)

        append(log, b"truncated")
        flush = asyncio.create_task(manager.flush(log))
        await asyncio.sleep(0)
        log.truncate_to(3)
        append(log, b"unflushed")
        await flush
        assert log.recovery_point == 3
        log.configure(config(flush_ms=1))
        await run_loop_until(lambda: log.recovery_point == 4)


@on_a_loop
async def test_a_full_disk_is_one_event_and_upkeep_resumes_with_room(tmp_path):
    files = FillableFiles(DiskFiles())
    async with running(files, tmp_path) as manager:
        log = manager.create("a", 0, TOPIC_ID, config())
        append(log, b"kept")
        log.set_high_watermark(1)
        files.set_full(True)
        for refused in (lambda: append(log, b"lost"), lambda: manager.create("b", 0, TOPIC_ID, config())):
            with pytest.raises(OSError) as caught:
                refused()
            assert caught.value.errno == errno.ENOSPC
        await run_loop_until(lambda: manager.events)
        files.set_full(False)
        await run_loop_until(lambda: log.saved_checkpoint.high_watermark == 1)
        assert [str(event) for event in manager.events] == [
            "Could not checkpoint a-0, because No space left on device"
        ]
        assert list(manager.logs) == [("a", 0)] and append(log, b"next").base_offset == 1


@on_a_loop
async def test_damage_found_after_a_clean_shutdown_makes_it_unclean(tmp_path):
    async with running(DiskFiles(), tmp_path) as manager:
        for topic in "abc":
            append(manager.create(topic, 0, TOPIC_ID, config()), b"record")
    os.truncate(tmp_path / "a-0/00000000000000000000.log", 0)
    os.truncate(tmp_path / "c-0/00000000000000000000.log", 30)
    (tmp_path / "b-0/partition.metadata").write_text("?")
    async with running(DiskFiles(), tmp_path) as manager:
        assert (manager.saved_epoch, list(manager.logs)) == (-1, [])
        assert [event.kind for event in manager.events] == ["log_set_aside"]
        assert list(manager.unopened) == [("a", 0), ("c", 0)]
    assert len(list(tmp_path.glob("b-0.*-stray/*.log"))) == 1


@on_a_loop
async def test_a_flipped_bit_in_the_topic_id_does_not_make_the_log_an_earlier_topics(tmp_path):
    async with running(DiskFiles(), tmp_path) as manager:
        append(manager.create("a", 0, TOPIC_ID, config()), b"record")
    path = tmp_path / "a-0/partition.metadata"
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"AAEC", b"AAEB"))
    async with running(DiskFiles(), tmp_path) as manager:
        log = manager.create("a", 0, TOPIC_ID, config())
        assert ([record.value for record in all_records(log)], log.topic_id) == ([b"record"], TOPIC_ID)
        assert [event.kind for event in manager.events] == ["log_recovered"]
    assert path.read_bytes() == sound


def test_renaming_a_directory_closes_its_files_without_looking_at_the_others(tmp_path):
    looked_at = []

    class WatchedPath(str):
        def __getattribute__(self, name):
            looked_at.append(name)
            return super().__getattribute__(name)

    files = DiskFiles()
    for name in ("other", "deleted"):
        files.make_directory(f"{tmp_path}/{name}")
    files.write(WatchedPath(f"{tmp_path}/other/0.log"), 0, b"other")
    files.write(f"{tmp_path}/deleted/0.log", 0, b"old")
    looked_at.clear()
    files.rename(f"{tmp_path}/deleted", f"{tmp_path}/trash")
    assert looked_at == []
    files.make_directory(f"{tmp_path}/deleted")
    files.write(f"{tmp_path}/deleted/0.log", 0, b"new")
    files.close()
    assert [(tmp_path / name / "0.log").read_bytes() for name in ("trash", "deleted")] == [b"old", b"new"]


KILLED_WRITER = """
import asyncio, os, signal, sys
from tests.disk.test_log_manager import *

async def main():
    manager = manager_on(DiskFiles(), sys.argv[1])
    await manager.open()
    log = manager.create("a", 0, TOPIC_ID, config())
    for sequence in range(5):
        append(log, bytes(300), producer=1, sequence=sequence)
        if sequence == 2:
            await manager.flush(log)
    os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main())
"""


@pytest.mark.processes
@on_a_loop
async def test_what_a_killed_process_had_flushed_is_known_afterwards(tmp_path):
    repository = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    writer = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], cwd=repository)
    assert writer.returncode == -signal.SIGKILL
    assert drop_unflushed(tmp_path) == 2 * 370
    async with running(DiskFiles(), tmp_path) as manager:
        log = manager.logs["a", 0]
        assert (log.log_end_offset, log.producers.get(1).last_sequence) == (3, 2)


def test_open_files_are_bounded_and_given_up_when_descriptors_run_out(tmp_path, monkeypatch):
    monkeypatch.setattr(files_module, "MAX_OPEN_FILES", 5)
    files, before = DiskFiles(), len(os.listdir("/dev/fd"))
    for number in range(20):
        files.write(f"{tmp_path}/{number}", 0, b"%d" % number)
    assert len(os.listdir("/dev/fd")) <= before + 5
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.open(tmp_path, os.O_RDONLY))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        assert files.read_all(f"{tmp_path}/0") == b"0"
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        files.close()
