"""Reads Avro data with the schema that wrote it."""

import json
import math
import struct
from datetime import date, time
from decimal import Decimal
from uuid import UUID

from mqhost.schema_registry.formats.avro.logical_types import from_stored, logical_type
from mqhost.schema_registry.formats.avro.types import Type
from mqhost.schema_registry.formats.errors import InvalidValueError
from mqhost.schema_registry.formats.varints import Cursor

# Nulls and empty records take no bytes, so a few bytes can claim an array of billions of them.
_FREE_VALUES = 100_000
_VALUES_PER_BYTE = 10


def decode(data: bytes, of: Type, *, as_json: bool) -> object:
    cursor = Cursor(data)
    value = _Decoder(cursor, as_json).read(of)
    if cursor.bytes_left:
        raise InvalidValueError("The data goes on past its schema's end, so another schema wrote it.")
    return value


class _Decoder:
    def __init__(self, cursor: Cursor, as_json: bool) -> None:
        self._cursor = cursor
        self._as_json = as_json
        self._values_left = _FREE_VALUES + _VALUES_PER_BYTE * cursor.bytes_left

    def read(self, of: Type) -> object:
        self._values_left -= 1
        if self._values_left < 0:
            raise InvalidValueError("The data claims far more values than it has bytes.")
        match of.kind:
            case "record":
                return {field.name: self.read(field.type) for field in of.fields}
            case "union":
                return self.read(of.inner[self._index(len(of.inner))])
            case "array":
                items: list[object] = []
                while count := self._block_count():
                    items += [self.read(of.inner[0]) for _ in range(count)]
                return items
            case "map":
                entries: dict[str, object] = {}
                while count := self._block_count():
                    entries |= {self._string(): self.read(of.inner[0]) for _ in range(count)}
                return entries
        value = self._simple(of)
        if logical := logical_type(of):
            value = from_stored(value, of, logical)
        return _json_value(value) if self._as_json else value

    def _simple(self, of: Type) -> object:
        match of.kind:
            case "boolean":
                return self._cursor.take(1) != b"\0"
            case "int" | "long":
                return self._cursor.varint()
            case "float":
                return struct.unpack("<f", self._cursor.take(4))[0]
            case "double":
                return struct.unpack("<d", self._cursor.take(8))[0]
            case "string":
                return self._string()
            case "bytes":
                return self._cursor.take(self._cursor.varint())
            case "fixed":
                return self._cursor.take(of.size)
            case "enum":
                return of.symbols[self._index(len(of.symbols))]
        return None

    def _string(self) -> str:
        try:
            return self._cursor.take(self._cursor.varint()).decode()
        except UnicodeDecodeError:
            raise InvalidValueError("The data holds a string that is not UTF-8.") from None

    def _index(self, count: int) -> int:
        index = self._cursor.varint()
        if not 0 <= index < count:
            raise InvalidValueError(f"The data picks number {index} of a union or enum that has {count}.")
        return index

    def _block_count(self) -> int:
        count = self._cursor.varint()
        if count < 0:
            self._cursor.varint()  # A negative count is followed by the block's size, for readers that skip.
        return abs(count)


def _json_value(value: object) -> object:
    match value:
        case bytes():
            return value.decode("latin-1")
        case date() | time():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
        case UUID():
            return str(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value
