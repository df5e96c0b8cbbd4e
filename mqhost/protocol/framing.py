"""What surrounds a message on a connection: a size, then a request or response header."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from mqhost.protocol.codec import Buffer, encode_in_steps
from mqhost.protocol.messages.api_versions import ApiVersionsResponse
from mqhost.protocol.schema import Message
from mqhost.protocol.wire import MalformedMessageError, read_tagged_fields

SIZE_PREFIX = struct.Struct(">i")
# The client id keeps its int16 length even in flexible versions, so that any broker can read it.
_REQUEST_HEADER = struct.Struct(">hhih")
_RESPONSE_HEAD = struct.Struct(">ii")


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
    return RequestHeader(api_key, version, correlation_id, client_id), end


def body_position(frame: memoryview, position: int, layout: type[Message], version: int) -> int:
    """Step over the tagged fields that end a header in flexible versions."""
    if version not in layout.FLEXIBLE_VERSIONS:
        return position
    try:
        return read_tagged_fields(frame, position)[1] if frame[position] else position + 1
    except IndexError:
        raise MalformedMessageError("the header's tagged fields are cut short") from None


def frame_response(response: Message, version: int, correlation_id: int) -> list[Buffer]:
    chunks: list[Buffer] = []
    for _ in frame_in_steps(response, version, correlation_id, chunks):
        pass
    return chunks


def frame_in_steps(
    response: Message, version: int, correlation_id: int, chunks: list[Buffer]
) -> Iterator[int]:
    """Add a response's frame to `chunks`. A large one takes several steps, as in `encode_in_steps`."""
    # ApiVersions keeps the old header: the client reads it before it knows what the broker speaks.
    flexible = version in response.FLEXIBLE_VERSIONS and type(response) is not ApiVersionsResponse
    head = bytearray(_RESPONSE_HEAD.size + flexible)
    yield from encode_in_steps(response, version, head, chunks)
    _RESPONSE_HEAD.pack_into(head, 0, sum(map(len, chunks)) - SIZE_PREFIX.size, correlation_id)
