"""The format of records in the internal topics, which is Kafka's.

A key starts with a 16-bit record type, and a value with a 16-bit version. A null value is a
tombstone: it deletes what the key names. The topics are compacted, so a key's last record survives.
"""

import base64
from types import ModuleType
from typing import TypeVar

from mqhost.protocol.codec import decode, encode
from mqhost.protocol.schema import Message, Struct

M = TypeVar("M", bound=Message)
KeyValue = tuple[bytes, bytes | None]

_PREFIX_BYTES = 2


def encode_record(key: Message, value: Message | None, version: int) -> KeyValue:
    key_bytes = key.API_KEY.to_bytes(_PREFIX_BYTES) + encode(key, 0)
    return key_bytes, None if value is None else version.to_bytes(_PREFIX_BYTES) + encode(value, version)


def decode_value(layout: type[M], value: bytes) -> M:
    return decode(layout, _prefix(value), value, _PREFIX_BYTES)


class RecordTypes:
    """The types of record in one topic: every `SomethingKey` of some modules, with its `SomethingValue`."""

    def __init__(self, *modules: ModuleType) -> None:
        named = [
            entry for module in modules for entry in vars(module).items() if hasattr(entry[1], "API_KEY")
        ]
        self._keys: dict[int, type[Message]] = {
            layout.API_KEY: layout for name, layout in named if name.endswith("Key")
        }
        self._values: dict[int, type[Message]] = {
            layout.API_KEY: layout for name, layout in named if name.endswith("Value")
        }

    def decode_key(self, key: bytes) -> Message | None:
        """None for a type that this release does not know. Coordinators skip those, as Kafka's do."""
        layout = self._keys.get(_prefix(key))
        return decode(layout, 0, key, _PREFIX_BYTES) if layout else None

    def decode_value(self, key: Message, value: bytes | None) -> Message | None:
        return None if value is None else decode_value(self._values[key.API_KEY], value)

    def describe(self, key_bytes: bytes, value: bytes | None) -> dict[str, object] | None:
        """A record as plain data for people to read, or None if its type or version is unknown."""
        key = self.decode_key(key_bytes)
        if key is None or (value is not None and _prefix(value) not in self._values[key.API_KEY].VERSIONS):
            return None
        name = type(key).__name__.removesuffix("Key")
        return {"type": name, "key": _plain(key), "value": _plain(self.decode_value(key, value))}


def _prefix(data: bytes) -> int:
    return int.from_bytes(data[:_PREFIX_BYTES])


def _plain(value: object) -> object:
    match value:
        case Struct():
            return {name: _plain(field) for name, field in vars(value).items()}
        case list():
            return [_plain(item) for item in value]
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
    return value
