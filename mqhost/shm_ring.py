"""A ring of bytes in shared memory, with one writer and one reader in different processes.

A leader writes batches into the ring, and its follower appends them to its log from there. A *cursor*
counts bytes since the ring was made, so its position in the memory is `cursor % capacity`.

A write is never split by the end of the memory, so the reader can use the bytes where they lie. In a ring
of 100 bytes, a write of 30 at cursor 80 skips 20 bytes, and takes the cursors 100 to 130 (positions 0 to
30). It has to wait until the reader has released everything before cursor 30.

The cursors are not in the shared memory. Each side sends its own over a socket, and a message that arrives
also guarantees that the memory written before it is visible. So nothing polls, and nothing needs a lock.

Invariant: read_cursor <= write_cursor <= read_cursor + capacity.
"""

import mmap
import os
import sys

if sys.version_info < (3, 14):
    import posix_ipc

    def _create_unlinked(name: str) -> int:
        memory = posix_ipc.SharedMemory(name, posix_ipc.O_CREX, mode=0o600)
        memory.unlink()
        return int(memory.fd)

else:
    # posix_ipc has no wheel for these Pythons. This is multiprocessing's binding of the same two calls.
    # Its public SharedMemory class would not do, as it keeps the descriptor to itself.
    import _posixshmem

    def _create_unlinked(name: str) -> int:
        descriptor = _posixshmem.shm_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode=0o600)
        _posixshmem.shm_unlink(name)
        return descriptor


def create_memory(size_bytes: int) -> int:
    """A descriptor for new shared memory. It is unlinked at once, so that no crash can leak it."""
    descriptor = _create_unlinked(f"/mqhost-{os.urandom(8).hex()}")
    try:
        if hasattr(os, "posix_fallocate"):
            # Reserve the pages now. Otherwise a full /dev/shm would kill the broker with SIGBUS at a write.
            os.posix_fallocate(descriptor, 0, size_bytes)
        else:
            os.ftruncate(descriptor, size_bytes)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def map_memory(descriptor: int) -> memoryview:
    """The mapping lasts until its last view is dropped, and needs the descriptor no longer."""
    return memoryview(mmap.mmap(descriptor, os.fstat(descriptor).st_size))


class RingWriter:
    def __init__(self, memory: memoryview) -> None:
        self.capacity = len(memory)
        self._memory = memory
        self._write_cursor = 0
        self._read_cursor = 0

    @property
    def fill(self) -> float:
        return (self._write_cursor - self._read_cursor) / self.capacity

    @property
    def room(self) -> int:
        """The longest write that would succeed now."""
        free = self.capacity - (self._write_cursor - self._read_cursor)
        if free == self.capacity:
            return free
        before_end = -self._write_cursor % self.capacity
        return max(min(free, before_end), free - before_end)

    def write(self, data: bytes | memoryview) -> int:
        """Copy in at most `room` bytes, and return the cursor at which they start."""
        assert len(data) <= self.room
        before_end = -self._write_cursor % self.capacity
        if self._write_cursor == self._read_cursor:
            # An empty ring starts over, so that light traffic touches only its first pages.
            self._write_cursor = self._read_cursor = self._write_cursor + before_end
        elif len(data) > before_end:
            self._write_cursor += before_end
        cursor = self._write_cursor
        position = cursor % self.capacity
        self._memory[position : position + len(data)] = data
        self._write_cursor += len(data)
        return cursor

    def release(self, read_cursor: int) -> None:
        """The reader has finished with everything before this cursor."""
        self._read_cursor = max(self._read_cursor, read_cursor)


class RingReader:
    def __init__(self, memory: memoryview) -> None:
        self.read_cursor = 0
        self._memory = memory

    def read(self, cursor: int, size_bytes: int) -> memoryview:
        """A view of one write, valid until the writer is told the new `read_cursor`."""
        position = cursor % len(self._memory)
        self.read_cursor = cursor + size_bytes
        return self._memory[position : position + size_bytes]
