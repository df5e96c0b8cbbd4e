"""A ring of bytes in shared memory, with one writer and one reader in different processes.

Cursors count bytes since the ring was made, and are not in the shared memory: they cross on a
socket, which also orders the memory accesses. So nothing polls, and nothing needs a barrier.

Invariant: read_cursor <= write_cursor <= read_cursor + capacity. A write is never split by the
ring's end, so the reader can use the bytes where they lie.
"""

import mmap
import os

import posix_ipc


def create_memory(size_bytes: int) -> int:
    """A descriptor for new shared memory. It has no name left, so no crash can leak it."""
    memory = posix_ipc.SharedMemory(f"/mqhost-{os.urandom(8).hex()}", posix_ipc.O_CREX, mode=0o600)
    memory.unlink()
    descriptor: int = memory.fd
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, size_bytes)  # Else a full /dev/shm is a SIGBUS, later.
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
