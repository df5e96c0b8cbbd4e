"""Reading old records without making the event loop wait for the disk.

A read of recent records is a copy from the kernel's page cache, which is quicker than waking a thread. A read
of old ones can wait for the disk, and on the event loop every client of the broker would wait with it.
Kafka has a pool of threads to wait in. Here a reader goes round this loop instead:

1. On the event loop, try the whole read. A file whose bytes are not cached raises `NotCachedError`.
2. In a thread, read that part of the file and throw the bytes away. The kernel now has them.
3. Begin again at 1, from the offset.

Invariant: no byte that a thread read is used. So it does no harm if the segment is truncated, compacted or
deleted during step 2, as the next try sees the log as it is then.
"""

import asyncio
import errno
import io
import os
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

R = TypeVar("R")

# A read needs a few parts of a segment and its indexes. One that misses more often is losing them as fast as
# they load, or its disk is failing. It then waits on the event loop, to get its bytes or its error.
MAX_LOADS = 8

_BLOCK_BYTES = 1024 * 1024
_BLOCKS_AHEAD = 2  # The next read will most likely want them.
_THREADS = 4
_NO_WAIT: int | None = getattr(os, "RWF_NOWAIT", None)
# For the guess that is made where the kernel does not tell.
_TAIL_BYTES = 8 * _BLOCK_BYTES
_REMEMBERED_BLOCKS = 256


class NotCachedError(Exception):
    """The read would have waited for the disk. It is no OSError, since nothing has failed."""

    def __init__(self, path: str, position: int, size_bytes: int) -> None:
        self.path = path
        self.blocks = range(position // _BLOCK_BYTES, (position + size_bytes - 1) // _BLOCK_BYTES + 1)


class PageCache:
    """One for each `Files`, whose `read` asks it whether waiting is allowed."""

    def __init__(self, read: Callable[[str, int, int], bytes]) -> None:
        self.forbids_waiting = False  # Only on the event loop's thread.
        self._read = read
        self._source = _CachedBytes()
        # It fills a new `bytes` in place. Making a `bytearray` would first zero it, and take a sixth longer.
        self._reader = io.BufferedReader(self._source, buffer_size=1)
        self._kernel_tells = _NO_WAIT is not None
        self._loaded: dict[tuple[str, int], None] = {}  # Paths and blocks, the latest last.

    async def without_waiting(
        self, read: Callable[..., R], *arguments: object, after_load: Callable[[], None] = lambda: None
    ) -> R:
        """Run `read` until it gets through. It must find its log anew, and be safe to cut short."""
        for _ in range(MAX_LOADS):
            try:
                return self.attempt(read, *arguments)
            except NotCachedError as error:
                miss = error.with_traceback(None)  # Its frames hold what was read so far.
            await self.load(miss)
            after_load()
        return read(*arguments)

    def attempt(self, read: Callable[..., R], *arguments: object) -> R:
        """Step 1. It may raise `NotCachedError`."""
        self.forbids_waiting = True
        try:
            return read(*arguments)
        finally:
            self.forbids_waiting = False

    async def load(self, miss: NotCachedError) -> None:
        """Step 2."""
        blocks = range(miss.blocks.start, miss.blocks.stop + _BLOCKS_AHEAD)
        await asyncio.get_running_loop().run_in_executor(_threads(), self._touch, miss.path, blocks)
        if not self._kernel_tells:
            self._loaded |= {(miss.path, block): None for block in blocks}
            while len(self._loaded) > _REMEMBERED_BLOCKS:
                del self._loaded[next(iter(self._loaded))]

    def _touch(self, path: str, blocks: range) -> None:
        with suppress(OSError):  # If the log still needs this file, a later try meets the error itself.
            for block in blocks:
                if len(self._read(path, block * _BLOCK_BYTES, _BLOCK_BYTES)) < _BLOCK_BYTES:
                    return

    def read_cached(self, path: str, descriptor: int, position: int, size_bytes: int) -> bytes:
        """As `os.pread`, but raise `NotCachedError` rather than wait."""
        if not self._kernel_tells:
            return self._read_by_guess(path, descriptor, position, size_bytes)
        self._source.descriptor, self._source.position = descriptor, position
        try:
            data = self._reader.read(size_bytes)
        except BlockingIOError:
            raise NotCachedError(path, position, size_bytes) from None
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):
                raise
            self._kernel_tells = False
            return self._read_by_guess(path, descriptor, position, size_bytes)
        # Linux 5.9 and 5.10 can report a miss as the end of the file.
        if len(data) < size_bytes and position + len(data) < os.fstat(descriptor).st_size:
            raise NotCachedError(path, position, size_bytes)
        return data

    def _read_by_guess(self, path: str, descriptor: int, position: int, size_bytes: int) -> bytes:
        """For macOS and some file systems: take as cached only a file's end, and what was just loaded."""
        if position < os.fstat(descriptor).st_size - _TAIL_BYTES:
            miss = NotCachedError(path, position, size_bytes)
            if any((path, block) not in self._loaded for block in miss.blocks):
                raise miss
        return os.pread(descriptor, size_bytes, position)


class _CachedBytes(io.RawIOBase):
    descriptor = position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size_bytes = os.preadv(self.descriptor, (buffer,), self.position, _NO_WAIT or 0)
        self.position += size_bytes
        return size_bytes


@cache
def _threads() -> Executor:
    """Of their own, so that no flush or decompression queues behind many readers of old records."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_THREADS)
