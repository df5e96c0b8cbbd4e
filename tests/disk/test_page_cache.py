"""Real files: a read that the page cache cannot serve is refused, and goes through after a load."""

import asyncio
import errno
import os
import random
import subprocess
import threading
from contextlib import closing

import pytest

from mqhost.disk import page_cache
from mqhost.disk.files import DiskFiles
from mqhost.disk.page_cache import MAX_LOADS, NotCachedError
from mqhost.disk.scrubbing import scrub
from mqhost.pacing import StaleWorkError
from tests.support.logs import append, new_log

MIB = 2**20
CONTENTS = random.Random(1).randbytes(MIB + 7) * 12


@pytest.fixture
def files():
    with closing(DiskFiles()) as files:
        yield files


@pytest.fixture
def path(tmp_path):
    (tmp_path / "0.log").write_bytes(CONTENTS)
    return str(tmp_path / "0.log")


class Kernel:
    """Stands in for `preadv` with RWF_NOWAIT. It has the bytes below `cached_bytes`."""

    def __init__(self, monkeypatch, cached_bytes=0, error=errno.EAGAIN):
        self.cached_bytes, self._error = cached_bytes, error
        monkeypatch.setattr(page_cache, "_NO_WAIT", 8)
        monkeypatch.setattr(os, "preadv", self._preadv, raising=False)

    def _preadv(self, descriptor, buffers, position, flags):
        if position >= self.cached_bytes and self._error:
            raise OSError(self._error, os.strerror(self._error))
        data = os.pread(descriptor, max(0, min(len(buffers[0]), self.cached_bytes - position)), position)
        buffers[0][: len(data)] = data
        return len(data)


def read(files, path, position, size_bytes):
    return asyncio.run(files.page_cache.without_waiting(files.read, path, position, size_bytes))


def test_cached_bytes_read_the_same_as_ever_up_to_the_end_of_the_file(files, path):
    chance, end = random.Random(2), len(CONTENTS)
    places = [(end - 5, 8192), (end, 1), (end + 9, 100), (end - 9, 0), (end - MIB, MIB)]
    places += [(end - chance.randrange(4 * MIB), chance.choice((1, 8, 8192, 100_001))) for _ in range(50)]
    for position, size_bytes in places:
        data = files.page_cache.attempt(files.read, path, position, size_bytes)
        assert type(data) is bytes and data == CONTENTS[position : position + size_bytes]


@pytest.mark.processes
@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="only Linux can drop a file from the cache")
def test_bytes_that_the_kernel_has_dropped_are_read_in_a_thread(files, path, monkeypatch):
    if subprocess.check_output(["stat", "--file-system", "--format=%T", path]) == b"tmpfs\n":
        pytest.skip("a file in memory is always cached")
    threads, pread = set(), os.pread
    files.read(path, 0, 1)
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    monkeypatch.setattr(os, "pread", lambda *given: threads.add(threading.get_ident()) or pread(*given))
    assert read(files, path, 5, 3 * MIB) == CONTENTS[5 : 5 + 3 * MIB]
    assert threads - {threading.get_ident()}


@pytest.mark.parametrize("error", [errno.EAGAIN, None], ids=["refuses", "claims the end of the file"])
def test_a_partly_cached_read_is_a_miss_and_never_a_short_read(monkeypatch, path, error):
    Kernel(monkeypatch, cached_bytes=4096, error=error)
    with closing(DiskFiles()) as files:
        with pytest.raises(NotCachedError):
            files.page_cache.attempt(files.read, path, 4000, 200)
        assert files.page_cache.attempt(files.read, path, 10, 200) == CONTENTS[10:210]
        assert files.read(path, 4000, 200) == CONTENTS[4000:4200]  # Others may still wait.


def test_a_read_that_loading_never_helps_waits_in_the_end(monkeypatch, path):
    Kernel(monkeypatch)
    loads = []
    with closing(DiskFiles()) as files:
        reading = files.page_cache.without_waiting(files.read, path, 3, 9, after_load=lambda: loads.append(1))
        assert asyncio.run(reading) == CONTENTS[3:12]
    assert len(loads) == MAX_LOADS


@pytest.mark.parametrize("system", ["macOS", "a file system that cannot tell"])
def test_without_the_kernels_word_all_but_a_files_end_is_loaded_first(monkeypatch, path, system):
    Kernel(monkeypatch, error=errno.EOPNOTSUPP)
    if system == "macOS":
        monkeypatch.setattr(page_cache, "_NO_WAIT", None)
        monkeypatch.delattr(os, "preadv")
    with closing(DiskFiles()) as files:
        attempt = files.page_cache.attempt
        assert attempt(files.read, path, len(CONTENTS) - MIB, MIB) == CONTENTS[-MIB:]
        with pytest.raises(NotCachedError) as miss:
            attempt(files.read, path, 100, MIB)
        asyncio.run(files.page_cache.load(miss.value))
        assert attempt(files.read, path, 100, 2 * MIB) == CONTENTS[100 : 100 + 2 * MIB]


def uncached_log():
    """A log of several segments, and the paths that have been loaded since it left the page cache."""
    log, loaded = new_log(), set()
    for _ in range(40):
        append(log, b"value")
    load = log.files.page_cache.load
    log.files.is_cached = loaded.__contains__
    log.files.page_cache.load = lambda miss: loaded.add(miss.path) or load(miss)
    return log, loaded


def test_scrubbing_loads_every_segment_in_a_thread():
    log, loaded = uncached_log()
    asyncio.run(scrub(log, log.pacer()))
    assert log.segment_count > 1 and loaded >= {segment.path for segment in log.segments}


def test_scrubbing_gives_up_if_its_log_is_emptied_during_a_load():
    log, _ = uncached_log()
    load = log.files.page_cache.load
    log.files.page_cache.load = lambda miss: log.restart_at(0) or load(miss)
    with pytest.raises(StaleWorkError):
        asyncio.run(scrub(log, log.pacer()))
    assert log.reported == []
