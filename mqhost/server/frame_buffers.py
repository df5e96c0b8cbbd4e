"""Memory for requests as they arrive, shared by one broker's connections.

A new megabyte must be mapped and cleared, which costs about as much as filling it from a socket. So a few
large buffers are used again, for as long as a stream of large requests lasts.
"""

from mqhost.clock import Clock

_SCRATCH_BYTES = 64 * 1024
_SMALLEST_KEPT_BYTES = 128 * 1024
_KEPT_BYTES = 1024 * 1024 + 4096  # A request with one batch of the largest size that is allowed by default.
_MOST_KEPT = 4
_KEPT_FOR_MS = 1000


class FrameBuffers:
    def __init__(self, clock: Clock) -> None:
        self.scratch = memoryview(bytearray(_SCRATCH_BYTES))
        self._clock = clock
        self._kept: list[bytearray] = []

    def allocate(self, size_bytes: int) -> memoryview:
        """The buffer may hold an earlier request's bytes, so read only what was written to it."""
        if _SMALLEST_KEPT_BYTES <= size_bytes <= _KEPT_BYTES:
            for buffer in self._kept:
                if not _is_in_use(buffer):
                    return memoryview(buffer)[:size_bytes]
            if not self._kept:
                self._clock.liveness.call_later(_KEPT_FOR_MS, self._drop_unused)
            if len(self._kept) < _MOST_KEPT:
                self._kept.append(bytearray(_KEPT_BYTES))
                return memoryview(self._kept[-1])[:size_bytes]
        return memoryview(bytearray(size_bytes))

    def _drop_unused(self) -> None:
        """Buffers in use stay counted. Otherwise every client that stalls mid-request could hold one."""
        self._kept[:] = filter(_is_in_use, self._kept)
        if self._kept:
            self._clock.liveness.call_later(_KEPT_FOR_MS, self._drop_unused)


def _is_in_use(buffer: bytearray) -> bool:
    """A bytearray refuses to change its size while any view of any part of it exists."""
    try:
        buffer.append(buffer.pop())
    except BufferError:
        return True
    return False
