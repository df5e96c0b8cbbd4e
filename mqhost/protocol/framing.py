"""What surrounds a message on a connection: its size, then a request or response header. There is no IO here.

    request:   size | API key | version | correlation id | client id | [tagged fields] | body
    response:  size | correlation id | [tagged fields] | body

TCP delivers a stream, so one read may hold three frames, or half of a size. `FrameParser` finds the frames.
The client picks the correlation id, and checks that each response repeats that of its oldest open request.
Only an API's "flexible" versions have tagged fields (KIP-482).
"""

import struct
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mqhost.protocol.codec import Buffer, encode_chunks, encode_in_steps
from mqhost.protocol.messages.api_versions import ApiVersionsResponse
from mqhost.protocol.schema import Message
from mqhost.protocol.wire import MalformedMessageError, read_tagged_fields

SIZE_PREFIX = struct.Struct(">i")
# The client id keeps its int16 length even in flexible versions, so that any broker can read it.
_REQUEST_HEADER = struct.Struct(">hhih")
_RESPONSE_HEAD = struct.Struct(">ii")
_PREFIX_BYTES = SIZE_PREFIX.size
# A frame's buffer is at most this many times what has arrived, so announcing a huge frame reserves little.
_GROWTH = 32


class FrameSizeError(Exception):
    def __init__(self, size_bytes: int) -> None:
        self.size_bytes = size_bytes


class FrameParser:
    """Cuts one connection's bytes into frames. Write bytes into `free_space()`, then go through `take()`.

    Parsers may share one `scratch`, since `take` copies everything out of it. An idle connection then holds
    no buffer. The rest of a frame that has not arrived whole is written straight into the frame's own buffer.
    """

    def __init__(self, scratch: memoryview, allocate: Callable[[int], memoryview]) -> None:
        self._scratch = scratch
        self._allocate = allocate
        self._frame_bytes = self._arrived_bytes = 0
        self.discard_partial_frame()

    def discard_partial_frame(self) -> None:
        self._prefix = b""  # The part of a size that has arrived.
        self._partial: memoryview | None = None  # The buffer of a frame that has not arrived whole.

    def free_space(self) -> memoryview:
        if self._partial is not None:
            return self._partial[self._arrived_bytes :]
        if self._prefix:
            self._scratch[: len(self._prefix)] = self._prefix
            return self._scratch[len(self._prefix) :]
        return self._scratch

    def take(self, written_bytes: int, max_frame_bytes: int) -> Iterator[memoryview]:
        """The frames that these bytes complete, without their sizes. Raises at the first that is too long."""
        if (frame := self._partial) is not None:
            self._arrived_bytes += written_bytes
            if self._arrived_bytes == self._frame_bytes:
                self._partial = None
                yield frame
            elif self._arrived_bytes == len(frame):
                self._grow(frame)
            return
        scratch, position, end = self._scratch, 0, len(self._prefix) + written_bytes
        while end - position >= _PREFIX_BYTES:
            (size_bytes,) = SIZE_PREFIX.unpack_from(scratch, position)
            if not 0 <= size_bytes <= max_frame_bytes:
                raise FrameSizeError(size_bytes)
            start, position = position + _PREFIX_BYTES, position + _PREFIX_BYTES + size_bytes
            if position > end:
                self._frame_bytes = size_bytes
                self._grow(scratch[start:end])
            else:
                yield memoryview(bytearray(scratch[start:position]))
        self._prefix = bytes(scratch[position:end]) if position < end else b""

    def _grow(self, arrived: memoryview) -> None:
        self._arrived_bytes = len(arrived)
        self._partial = self._allocate(min(self._frame_bytes, max(4096, _GROWTH * len(arrived))))
        self._partial[: len(arrived)] = arrived


class RequestHeader(NamedTuple):
    api_key: int
    version: int
    correlation_id: int
    client_id: str


def read_request_header(frame: memoryview) -> tuple[RequestHeader, int]:
    """Return the header and the position after the client id."""
    if len(frame) < _REQUEST_HEADER.size:
        raise MalformedMessageError("the request header is cut short")
    api_key, version, correlation_id, size = _REQUEST_HEADER.unpack_from(frame)
    end = _REQUEST_HEADER.size + max(size, 0)
    if end > len(frame):
        raise MalformedMessageError("the client id is cut short")
    client_id = str(frame[_REQUEST_HEADER.size : end], "utf-8", "replace")
    return tuple.__new__(RequestHeader, (api_key, version, correlation_id, client_id)), end


def body_position(frame: memoryview, position: int, layout: type[Message], version: int) -> int:
    """Step over the tagged fields that end a header in flexible versions."""
    if version not in layout.FLEXIBLE_VERSIONS:
        return position
    try:
        return read_tagged_fields(frame, position)[1] if frame[position] else position + 1
    except IndexError:
        raise MalformedMessageError("the header's tagged fields are cut short") from None


def frame_response(
    response: Message, version: int, correlation_id: int, max_bytes: int = sys.maxsize
) -> list[Buffer]:
    """A response's frame, or no chunks if it passes `max_bytes` (see `encode_chunks`)."""
    head = _blank_head(response, version)
    chunks = encode_chunks(response, version, head, max_bytes)
    size_bytes = len(head) if len(chunks) == 1 else sum(map(len, chunks))
    _RESPONSE_HEAD.pack_into(head, 0, size_bytes - SIZE_PREFIX.size, correlation_id)
    return chunks


def frame_in_steps(
    response: Message, version: int, correlation_id: int, chunks: list[Buffer]
) -> Iterator[int]:
    """Add a response's frame to `chunks`. A large one takes several steps, as in `encode_in_steps`."""
    head = _blank_head(response, version)
    yield from encode_in_steps(response, version, head, chunks)
    _RESPONSE_HEAD.pack_into(head, 0, sum(map(len, chunks)) - SIZE_PREFIX.size, correlation_id)


def _blank_head(response: Message, version: int) -> bytearray:
    # ApiVersions keeps the old header: the client reads it before it knows what the broker speaks.
    flexible = version in response.FLEXIBLE_VERSIONS and type(response) is not ApiVersionsResponse
    return bytearray(_RESPONSE_HEAD.size + flexible)
