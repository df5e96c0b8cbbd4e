"""Writes a Python or JSON value as Avro data, or says which field does not fit.

A union's value may be plain (`"x"`), or name its branch as Avro's own JSON does (`{"string": "x"}`). Bytes
may be text with one character, up to U+00FF, for each byte, which is also how Avro's JSON writes them.
"""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mqhost.schema_registry.formats.avro.logical_types import logical_type, to_stored
from mqhost.schema_registry.formats.avro.types import INTEGER_RANGES, NO_DEFAULT, Type
from mqhost.schema_registry.formats.errors import InvalidValueError
from mqhost.schema_registry.formats.json_text import shown
from mqhost.schema_registry.formats.varints import varint
from mqhost.text import did_you_mean


class Encoder:
    """For one value."""

    def __init__(self) -> None:
        # Without this, unions of similar records inside one another would take exponential time.
        self._unions_tried: dict[tuple[Type, int, str], bytes | InvalidValueError] = {}

    def encode(self, value: Any, of: Type, path: str = "", *, is_default: bool = False) -> bytes:
        """A schema's own defaults are written as Avro stores them, whatever their logical type."""
        if of.kind == "union":
            key = (of, id(value), path)
            if key not in self._unions_tried:
                try:
                    self._unions_tried[key] = self._union(value, of, path, is_default)
                except InvalidValueError as error:
                    self._unions_tried[key] = error
            result = self._unions_tried[key]
            if isinstance(result, InvalidValueError):
                raise result
            return result
        if of.kind == "record" and isinstance(value, Mapping):
            return self._record(value, of, path, is_default)
        if of.kind == "array" and isinstance(value, list | tuple):
            return _block(
                [
                    self.encode(item, of.inner[0], f"{path}[{index}]", is_default=is_default)
                    for index, item in enumerate(value)
                ]
            )
        try:
            if of.kind == "map" and isinstance(value, Mapping) and all(isinstance(k, str) for k in value):
                return _block(
                    [
                        _sized(key.encode())
                        + self.encode(v, of.inner[0], f"{path}.{key}", is_default=is_default)
                        for key, v in value.items()
                    ]
                )
            logical = None if is_default else logical_type(of)
            data = _simple(to_stored(value, of, logical) if logical else value, of)
        except (ValueError, ArithmeticError) as error:
            raise _misfit(value, of, path, f": {error}") from None
        if data is None:
            raise _misfit(value, of, path)
        return data

    def _record(self, value: Mapping[Any, Any], of: Type, path: str, is_default: bool) -> bytes:
        names = {field.name for field in of.fields}
        for key in () if is_default else value:
            if key not in names:
                advice = did_you_mean(str(key), names)
                raise InvalidValueError(
                    f"{_place(path)} has {shown(key)}, not a field of {of.name}. {advice}".strip()
                )
        pieces = []
        for field in of.fields:
            inner = f"{path}.{field.name}"
            if field.name in value:
                pieces.append(self.encode(value[field.name], field.type, inner, is_default=is_default))
            elif field.default is not NO_DEFAULT:
                pieces.append(self.encode(field.default, field.type, inner, is_default=True))
            elif any(branch.kind == "null" for branch in field.type.inner) and field.type.kind == "union":
                pieces.append(self.encode(None, field.type, inner))
            else:
                raise InvalidValueError(f"{_place(inner)} is missing, and has no default.")
        return b"".join(pieces)

    def _union(self, value: Any, of: Type, path: str, is_default: bool) -> bytes:
        branches = list(enumerate(of.inner))
        if isinstance(value, Mapping) and len(value) == 1 and not is_default:
            for index, branch in branches:
                if branch.full_name in value:
                    with suppress(InvalidValueError):
                        return varint(index) + self.encode(value[branch.full_name], branch, path)
        if not is_default:
            branches.sort(key=lambda branch: _looseness(value, branch[1]))
        errors = []
        for index, branch in branches:
            try:
                return varint(index) + self.encode(value, branch, path, is_default=is_default)
            except InvalidValueError as error:
                if branch.kind != "null":
                    errors.append(error)
        raise errors[0] if len(errors) == 1 else _misfit(value, of, path)


def _looseness(value: object, branch: Type) -> int:
    """A union tries last the branches that would take a value which another branch keeps more exactly."""
    if branch.kind == "record" and isinstance(value, Mapping):
        return int(len(value) != len(branch.fields))
    if logical_type(branch) and isinstance(value, str | int):
        return 1
    return {"map": 1, "bytes": 2, "fixed": 2, "double": 2, "float": 3}.get(branch.kind, 0)


def _simple(value: Any, of: Type) -> bytes | None:
    """None if the value is of another type."""
    match of.kind, value:
        case "null", None:
            return b""
        case "boolean", bool():
            return bytes([value])
        case _, bool():
            return None
        case "int" | "long", int() if int(value) in INTEGER_RANGES[of.kind]:
            return varint(value)
        case "float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity":
            return struct.pack("<f" if of.kind == "float" else "<d", float(value))
        case "string", str():
            return _sized(value.encode())
        case "enum", str() if value in of.symbols:
            return varint(of.symbols.index(value))
        case "bytes" | "fixed", str() | bytes() | bytearray():
            data = value.encode("latin-1") if isinstance(value, str) else bytes(value)
            return _sized(data) if of.kind == "bytes" else data if len(data) == of.size else None
    return None


def _sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def _block(items: list[bytes]) -> bytes:
    return varint(len(items)) + b"".join(items) + b"\0" if items else b"\0"


def _place(path: str) -> str:
    return f"The field '{path.removeprefix('.')}'" if path else "The value"


def _misfit(value: object, of: Type, path: str, reason: str = "") -> InvalidValueError:
    expected = {
        "union": " or ".join(branch.full_name for branch in of.inner),
        "enum": f"one of {shown(of.symbols)}",
        "fixed": f"{of.size} bytes",
        "record": f"the record {of.name}",
    }.get(of.kind, of.kind)
    return InvalidValueError(
        f"{_place(path)} must be {logical_type(of) or expected}, not {shown(value)}{reason}."
    )
