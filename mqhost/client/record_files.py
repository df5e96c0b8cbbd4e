"""Records as lines: JSON lines, which lose nothing, and plain lines, which hold a value and maybe a key.

In JSON, bytes that are UTF-8 stand as a string under `key` or `value`, and others under `key_base64` or
`value_base64`. So no string is ever ambiguous, and hand-written files may give any JSON as a value.
"""

import base64
import codecs
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from mqhost.client.records import Header, NewRecord, Record
from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

_CONTENT_FIELDS = ("key", "key_base64", "value", "value_base64", "headers")
_FIELDS = (*_CONTENT_FIELDS, "partition", "timestamp", "topic", "offset")
_EXAMPLE = '{"key": "a", "value": "b"}'

Check = Callable[[NewRecord], None]  # Raises ValueError to refuse a record.


def record_to_json(record: Record) -> bytes:
    place = {name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")}
    return orjson.dumps(place | content_fields(record.key, record.value, record.headers))


def content_fields(key: bytes | None, value: bytes | None, headers: Iterable[Header]) -> dict[str, Any]:
    return {
        **_bytes_to_field("key", key),
        **_bytes_to_field("value", value),
        "headers": [{"key": name, **_bytes_to_field("value", data)} for name, data in headers],
    }


def _bytes_to_field(name: str, data: bytes | None) -> dict[str, str | None]:
    if data is None:
        return {name: None}
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data).decode()}


def lines_of(file: BinaryIO) -> Iterator[bytes]:
    """Each line as it arrives, without its end: LF, CRLF or a lone CR, as for Kafka's console producer."""
    # Latin-1 gives each byte a character of its own, so a line that is not text comes back unchanged.
    text = io.TextIOWrapper(file, encoding="latin-1", newline=None)
    try:
        for line in text:
            yield line.removesuffix("\n").encode("latin-1")
    finally:
        if not file.closed:
            text.detach()  # Else the wrapper would close the caller's file.


def read_records_file(
    path: Path, partition_count: int | None = None, check: Check | None = None
) -> list[NewRecord]:
    """All of a JSON lines file, or a ConfigError that names the first bad line."""
    try:
        with path.open("rb") as file:
            return list(parse_json_lines(lines_of(file), str(path), partition_count, check))
    except OSError as error:
        raise ConfigError(f"Cannot read the records in {path}: {error.strerror}.") from None


def parse_json_lines(
    lines: Iterable[bytes], source: str, partition_count: int | None = None, check: Check | None = None
) -> Iterator[NewRecord]:
    def parse(line: bytes) -> NewRecord | None:
        text = line.decode("utf-8-sig")
        if not text.strip():
            return None
        record = _record_from_json(text)
        if partition_count is not None and (record.partition or 0) >= partition_count:
            raise ValueError(
                f"the topic has no partition {record.partition}. Give it more than {partition_count}, "
                'or leave "partition" out'
            )
        if check is not None:
            check(record)
        return record

    return _parse_lines(lines, source, parse)


def parse_plain_lines(
    lines: Iterable[bytes], source: str, key_separator: bytes | None = None, *, keep_empty: bool = False
) -> Iterator[NewRecord]:
    def parse(line: bytes) -> NewRecord | None:
        if not line.strip() and not keep_empty:
            return None
        if key_separator is None:
            return NewRecord(line)
        key, found, value = line.partition(key_separator)
        if not found:
            raise ValueError(f"there is no '{key_separator.decode(errors='replace')}' to end the key")
        return NewRecord(value, key)

    return _parse_lines(lines, source, parse)


def _parse_lines(
    lines: Iterable[bytes], source: str, parse: Callable[[bytes], NewRecord | None]
) -> Iterator[NewRecord]:
    for number, line in enumerate(lines, 1):
        if number == 1:
            if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ConfigError(f"{source} is UTF-16. Save it as UTF-8.")
            line = line.removeprefix(codecs.BOM_UTF8)
        try:
            record = parse(line)
        except UnicodeDecodeError:
            raise ConfigError(f"{source}, line {number}: this is not UTF-8. Save it as UTF-8.") from None
        except ValueError as error:
            full_stop = "" if str(error).endswith("?") else "."
            raise ConfigError(f"{source}, line {number}: {error}{full_stop}") from None
        if record is not None:
            yield record


class _Number(str):
    """A JSON number as it was written, since a float would turn 19.90 into 19.9 and round long ids."""


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f'"{name}" appears twice in one object')
            seen.add(name)
    return fields


_DECODER = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_unique_fields
)


def _record_from_json(text: str) -> NewRecord:
    if text.lstrip().startswith("["):
        raise ValueError("this is a JSON array. Write one record a line, as `jq -c '.[]'` does")
    try:
        fields = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not JSON (column {error.colno}: {error.msg}). Write one record a line, as {_EXAMPLE}"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError(f"this is not a JSON object. Write one record a line, as {_EXAMPLE}")
    for name in fields:
        if name not in _FIELDS:
            advice = did_you_mean(name, _FIELDS, 'Put your own data under "value"', likeness=0.75)
            raise ValueError(f'a record has no field "{name}". {advice}')
    if "value" not in fields and "value_base64" not in fields:
        raise ValueError('there is no "value". For a tombstone, write "value": null')
    return NewRecord(
        value=_field_to_bytes(fields, "value"),
        key=_field_to_bytes(fields, "key"),
        headers=_headers(fields.get("headers")),
        partition=_whole_number(fields, "partition", range(2**31), "a partition's number"),
        timestamp=_whole_number(fields, "timestamp", range(-1, 2**63), "whole milliseconds since 1970"),
    )


def _field_to_bytes(fields: dict[str, Any], name: str) -> bytes | None:
    if f"{name}_base64" not in fields:
        return _to_bytes(fields.get(name))
    if name in fields:
        raise ValueError(f'give "{name}" or "{name}_base64", not both')
    try:
        return base64.b64decode(fields[f"{name}_base64"], validate=True)
    except (TypeError, ValueError):
        raise ValueError(f'"{name}_base64" is not base64') from None


def _to_bytes(value: object) -> bytes | None:
    if value is None:
        return None
    try:
        if isinstance(value, str):
            return value.encode()
        return orjson.dumps(value, default=_verbatim, option=orjson.OPT_PASSTHROUGH_SUBCLASS)
    except (UnicodeEncodeError, orjson.JSONEncodeError) as error:
        raise ValueError(f"this cannot be written as UTF-8 JSON ({error})") from None


def _verbatim(number: _Number) -> orjson.Fragment:
    return orjson.Fragment(number.encode())


def _headers(given: object) -> list[Header]:
    if given is None:
        return []
    if isinstance(given, dict):
        given = [{"key": name, "value": value} for name, value in given.items()]
    if not isinstance(given, list) or not all(map(_is_header, given)):
        raise ValueError(f'write "headers" as {{"name": "text"}} or as [{_EXAMPLE}]')
    return [(header["key"], _field_to_bytes(header, "value")) for header in given]


def _is_header(given: object) -> bool:
    return (
        isinstance(given, dict)
        and given.keys() <= {"key", "value", "value_base64"}
        and type(given.get("key")) is str
        and b"\0" not in (_to_bytes(given["key"]) or b"")  # librdkafka would cut the name there.
    )


def _whole_number(fields: dict[str, Any], name: str, allowed: range, meaning: str) -> int | None:
    given = fields.get(name)
    if given is None:
        return None
    if not isinstance(given, _Number) or not given.lstrip("-").isdigit() or int(given) not in allowed:
        raise ValueError(f'"{name}" must be {meaning}, without quotes or a point')
    return int(given)
