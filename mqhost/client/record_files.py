"""Records in files: as JSON, which loses nothing, or as the lines of text that Kafka's console tools use.

In JSON, bytes that are UTF-8 stand as a string under `key` or `value`, and others under `key_base64` or
`value_base64`. So no string is ever ambiguous, and hand-written files may give any JSON as a value.
"""

import base64
import codecs
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from mqhost.client.console_lines import record_from_line
from mqhost.client.json_objects import BadLineError, Number, json_values
from mqhost.client.records import Header, NewRecord, Record
from mqhost.client.saved_records import in_our_names, is_saved_record
from mqhost.config.line_format import LineFormat
from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

_CONTENT_FIELDS = ("key", "key_base64", "value", "value_base64", "headers")
_FIELDS = (*_CONTENT_FIELDS, "partition", "timestamp", "topic", "offset")
_EXAMPLE = '{"key": "a", "value": "b"}'

Check = Callable[[NewRecord], None]  # Raises ValueError to refuse a record.
# For "key" and "value", if a schema is to write them. Each is given the text, and whether that was a string
# in JSON. It raises ValueError if the text does not fit.
Encoders = Mapping[str, Callable[[bytes, bool], bytes]]
_NO_ENCODERS: Encoders = {}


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
    path: Path,
    partition_count: int | None = None,
    check: Check | None = None,
    reader_properties: Mapping[str, str] | None = None,
    encoders: Encoders = _NO_ENCODERS,
) -> list[NewRecord]:
    """All of a file, or a ConfigError that names the first bad line. Without properties, it is JSON."""

    def check_all(record: NewRecord) -> None:
        if partition_count is not None and (record.partition or 0) >= partition_count:
            raise ValueError(
                f"the topic has no partition {record.partition}. Give it more than {partition_count}, "
                'or leave "partition" out'
            )
        if check is not None:
            check(record)

    try:
        with path.open("rb") as file:
            lines = lines_of(file)
            if reader_properties:
                form = LineFormat.from_properties(reader_properties)
                return list(parse_plain_lines(lines, str(path), form, check=check_all, encoders=encoders))
            advice = (
                "For lines of the console tools, give the topic reader_properties, such as "
                '{ parse.headers = true, parse.key = true, null.marker = "NULL" }'
            )
            return list(
                parse_json_lines(lines, str(path), check_all, not_json_advice=advice, encoders=encoders)
            )
    except OSError as error:
        raise ConfigError(f"Cannot read the records in {path}: {error.strerror}.") from None


def parse_json_lines(
    lines: Iterable[bytes],
    source: str,
    check: Check | None = None,
    *,
    omitted_is_empty: bool = False,
    not_json_advice: str = "For lines of text, leave --json out",
    encoders: Encoders = _NO_ENCODERS,
) -> Iterator[NewRecord]:
    """`omitted_is_empty` is for a saved record with no value, as rpk prints a tombstone or an empty one."""
    is_json = False

    def texts() -> Iterator[tuple[int, str]]:
        nonlocal is_json
        for number, line in _numbered(lines, source):
            try:
                text = line.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise _bad_line(source, number, error) from None
            is_json = is_json or text.lstrip().startswith(("{", "["))
            yield number, text

    try:
        for number, fields in json_values(texts()):
            try:
                record = _record_from_json(fields, omitted_is_empty, encoders)
                if check is not None:
                    check(record)
            except ValueError as error:
                raise _bad_line(source, number, error) from None
            yield record
    except BadLineError as error:
        cause = f"{error.cause}. Write each record as {_EXAMPLE}"
        raise _bad_line(
            source, error.line_number, cause if is_json else f"{cause}. {not_json_advice}"
        ) from None


def parse_plain_lines(
    lines: Iterable[bytes],
    source: str,
    form: LineFormat,
    *,
    keep_empty: bool = False,
    check: Check | None = None,
    encoders: Encoders = _NO_ENCODERS,
) -> Iterator[NewRecord]:
    for number, line in _numbered(lines, source):
        if line.strip() or keep_empty:
            try:
                record = record_from_line(line, form)
                if encoders:
                    record = _encoded(record, encoders, {})
                if check is not None:
                    check(record)
            except ValueError as error:
                raise _bad_line(source, number, error) from None
            yield record


def looks_like_json_records(lines: Iterable[bytes]) -> bool:
    """Whether the first JSON value in these lines is a record that a tool saved."""
    texts = (line.decode("utf-8-sig", errors="replace") for line in lines)
    try:
        return is_saved_record(next(json_values(enumerate(texts, 1)), (0, None))[1])
    except BadLineError:
        return False


def _numbered(lines: Iterable[bytes], source: str) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, 1):
        if number == 1:
            if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ConfigError(f"{source} is UTF-16. Save it as UTF-8.")
            line = line.removeprefix(codecs.BOM_UTF8)
        yield number, line


def _bad_line(source: str, number: int, cause: ValueError | str) -> ConfigError:
    text = "this is not UTF-8. Save it as UTF-8" if isinstance(cause, UnicodeDecodeError) else str(cause)
    return ConfigError(f"{source}, line {number}: {text}{'' if text.endswith('?') else '.'}")


def _encoded(record: NewRecord, encoders: Encoders, fields: Mapping[str, Any]) -> NewRecord:
    """Null stays null, and bytes given in base64 stay as they are."""
    parts = {"key": record.key, "value": record.value}
    for name, encode in encoders.items():
        if (data := parts[name]) is not None and f"{name}_base64" not in fields:
            try:
                parts[name] = encode(data, type(fields.get(name)) is str)
            except UnicodeDecodeError:
                raise
            except ValueError as error:
                raise ValueError(f"the {name} does not fit its schema. {error}") from None
    return record._replace(key=parts["key"], value=parts["value"])


def _record_from_json(fields: Any, omitted_is_empty: bool, encoders: Encoders) -> NewRecord:
    if not isinstance(fields, dict):
        raise ValueError(f"this is not a JSON object. Write each record as {_EXAMPLE}")
    for name in encoders:
        fields.pop(f"{name}_schema_id", None)  # It tells which schema decoded what is now encoded anew.
    if is_saved := is_saved_record(fields):
        fields = in_our_names(fields)
    for name in fields:
        if name not in _FIELDS:
            advice = did_you_mean(name, _FIELDS, 'Put your own data under "value"', likeness=0.75)
            raise ValueError(f'a record has no field "{name}". {advice}')
    if "value" not in fields and "value_base64" not in fields:
        if not is_saved:
            raise ValueError('there is no "value". For a tombstone, write "value": null')
        if not omitted_is_empty:
            raise ValueError(
                'there is no "value", which may mean a tombstone or an empty one. '
                'Write "value": null or "", or give `produce` -Z or --keep-empty'
            )
        fields["value"] = ""
    record = NewRecord(
        value=_field_to_bytes(fields, "value"),
        key=_field_to_bytes(fields, "key"),
        headers=_headers(fields.get("headers")),
        partition=_whole_number(fields, "partition", range(2**31), "a partition's number"),
        timestamp=_whole_number(fields, "timestamp", range(-1, 2**63), "whole milliseconds since 1970"),
    )
    return _encoded(record, encoders, fields) if encoders else record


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


def _verbatim(number: Number) -> orjson.Fragment:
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
    if not isinstance(given, Number) or not given.lstrip("-").isdigit() or int(given) not in allowed:
        raise ValueError(f'"{name}" must be {meaning}, without quotes or a point')
    return int(given)
