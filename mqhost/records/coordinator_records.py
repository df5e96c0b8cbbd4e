"""The records of the internal topics as plain data, for people to read."""

import base64
from functools import cache
from types import ModuleType

from mqhost.protocol.codec import decode
from mqhost.protocol.schema import Message, Struct

_PREFIX_BYTES = 2  # A key starts with its type, and a value with its version.


def describe(layouts: ModuleType, key: bytes, value: bytes | None) -> dict[str, object] | None:
    """A record's type, key and value, or None if `layouts` has no such type. Bytes become base64."""
    key_layout = _key_layouts(layouts).get(int.from_bytes(key[:_PREFIX_BYTES]))
    if key_layout is None:
        return None
    name = key_layout.__name__.removesuffix("Key")
    described = {"type": name, "key": _plain(decode(key_layout, 0, key, _PREFIX_BYTES)), "value": None}
    if value is not None:
        layout, version = getattr(layouts, f"{name}Value"), int.from_bytes(value[:_PREFIX_BYTES])
        if version not in layout.VERSIONS:
            return None
        described["value"] = _plain(decode(layout, version, value, _PREFIX_BYTES))
    return described


@cache
def _key_layouts(layouts: ModuleType) -> dict[int, type[Message]]:
    return {layout.API_KEY: layout for name, layout in vars(layouts).items() if name.endswith("Key")}


def _plain(value: object) -> object:
    match value:
        case Struct():
            return {name: _plain(field) for name, field in vars(value).items()}
        case list():
            return [_plain(item) for item in value]
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
    return value
