"""How a record says which schema wrote it.

Usually its key or value starts with a 0 byte and the schema's id, in four bytes. A producer may instead put
a 1 byte and the schema's GUID in the header `__key_schema_id` or `__value_schema_id`. With Protobuf, the
path to the message follows the id or GUID in both cases, so it counts as the start of the payload.
"""

from typing import NamedTuple
from uuid import UUID

from mqhost.schema_registry.formats.errors import InvalidValueError


class Framed(NamedTuple):
    """Exactly one of `schema_id` and `guid` is set."""

    schema_id: int | None
    guid: str | None
    payload: bytes  # For `Schema.decode`.


def frame(schema_id: int, payload: bytes) -> bytes:
    """A record's key or value, from the result of `Schema.encode`."""
    return b"\0" + schema_id.to_bytes(4, "big") + payload


def unframe(data: bytes, header: bytes | None = None) -> Framed:
    """Split a record's key or value. `header` is the value of its schema id header, if it has one."""
    start, rest = (header, data) if header else (data, b"")
    if start[:1] == b"\0" and len(start) >= 5:
        return Framed(int.from_bytes(start[1:5], "big", signed=True), None, start[5:] + rest)
    if start[:1] == b"\1" and len(start) >= 17:
        return Framed(None, str(UUID(bytes=start[1:17])), start[17:] + rest)
    raise InvalidValueError("It does not start with a schema's id, so no registry's serializer wrote it.")
