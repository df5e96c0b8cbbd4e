"""One record from a line of text, as Kafka's console producer reads it or its console consumer prints it."""

import re

from mqhost.client.records import Header, NewRecord
from mqhost.config.line_format import LineFormat

_TIMESTAMP = re.compile(rb"(?:CreateTime|LogAppendTime):(-1|\d{1,18})|NO_TIMESTAMP")
_PARTITION = re.compile(rb"Partition:(\d{1,9})")
_OFFSET = re.compile(rb"Offset:(\d{1,18})")
# A whole field in quotes, with each quote inside it doubled. No JSON string has this form.
_SPREADSHEET_CELL = re.compile(rb'"[^"]*+(?:""[^"]*+)++"(?:\t|$)')
# With the tools' default separators: headers and two more fields, or a field that only the consumer prints.
_TELLTALE = re.compile(
    rb"[A-Za-z_][\w.-]*:(?! )[^\t]*\t[^\t]*\t"
    rb"|(?:(?:CreateTime|LogAppendTime|Partition|Offset):\d+|NO_HEADERS)\t"
)


def looks_like_console_line(line: bytes) -> bool:
    return _TELLTALE.match(line) is not None


def record_from_line(line: bytes, form: LineFormat) -> NewRecord:
    """Raises ValueError if a field is missing."""
    timestamp = partition = key = None
    headers: list[Header] = []
    if form.has_timestamp:
        timestamp, line = _take_number(line, form, _TIMESTAMP, "timestamp", "CreateTime:1700000000000")
    if form.has_partition:
        partition, line = _take_number(line, form, _PARTITION, "partition", "Partition:0")
    if form.has_offset:
        _, line = _take_number(line, form, _OFFSET, "offset", "Offset:0")
    if form.has_headers:
        field, line = _take(line, form.headers_delimiter, "the headers")
        if field not in (b"", b"NO_HEADERS", form.null_marker):
            headers = [_header(each, form) for each in field.split(form.headers_separator)]
    if form.has_key:
        field, line = _take(line, form.key_separator, "the key")
        key = _or_null(field, form)
    if form.has_headers and _SPREADSHEET_CELL.match(line):
        raise ValueError("the value is quoted as a spreadsheet saves it. Take those quotes out, or use JSON")
    return NewRecord(_or_null(line, form), key, headers or (), partition, timestamp)


def _take(text: bytes, separator: bytes, what: str) -> tuple[bytes, bytes]:
    field, found, rest = text.partition(separator)
    if not found:
        shown = "tab" if separator == b"\t" else f"'{separator.decode(errors='replace')}'"
        raise ValueError(f"there is no {shown} to end {what}")
    return field, rest


def _take_number(
    line: bytes, form: LineFormat, pattern: re.Pattern[bytes], name: str, example: str
) -> tuple[int | None, bytes]:
    found = pattern.match(line)
    if found is None or not line.startswith(form.key_separator, found.end()):
        raise ValueError(f"there is no {name}, such as {example}, where print.{name} puts it")
    return int(found[1]) if found[1] else None, line[found.end() + len(form.key_separator) :]


def _header(text: bytes, form: LineFormat) -> Header:
    name, value = _take(text, form.headers_key_separator, "a header's name")
    if name == form.null_marker or b"\0" in name:  # librdkafka would cut the name at a NUL.
        raise ValueError("a header's name cannot be null, or hold a NUL")
    return name.decode(), _or_null(value, form)


def _or_null(field: bytes, form: LineFormat) -> bytes | None:
    if field == form.null_marker:
        return None
    if form.null_marker and field.strip() == form.null_marker:
        raise ValueError("the null marker has spaces around it. Take them out, or use JSON if it is text")
    return field
