"""Memory for requests as they arrive. Large buffers are used again while a stream of large requests lasts.

A new megabyte must be mapped and cleared, which costs about as much as filling it from a socket.
"""

import asyncio

_SMALLEST_KEPT_BYTES = 128 * 1024
_KEPT_BYTES = 1024 * 1024 + 4096  # A request with one batch of the largest size that is allowed by default.
_MOST_KEPT = 4
_KEPT_FOR_S = 1

_kept: list[bytearray] = []


def frame_buffer(size_bytes: int) -> memoryview:
    """It may hold an earlier request's bytes, so only what has been written to it may be read."""
    if _SMALLEST_KEPT_BYTES <= size_bytes <= _KEPT_BYTES:
        for buffer in _kept:
            if not _is_in_use(buffer):
                return memoryview(buffer)[:size_bytes]
        if not _kept:
            asyncio.get_running_loop().call_later(_KEPT_FOR_S, _drop_unused)
        if len(_kept) < _MOST_KEPT:
            _kept.append(bytearray(_KEPT_BYTES))
            return memoryview(_kept[-1])[:size_bytes]
    return memoryview(bytearray(size_bytes))


def _drop_unused() -> None:
    """Those in use stay counted, or clients that stall in a request could each hold one."""
    _kept[:] = filter(_is_in_use, _kept)
    if _kept:
        asyncio.get_running_loop().call_later(_KEPT_FOR_S, _drop_unused)


def _is_in_use(buffer: bytearray) -> bool:
    """A bytearray refuses to change its size while any view of any part of it exists."""
    try:
        buffer.append(buffer.pop())
    except BufferError:
        return True
    return False
