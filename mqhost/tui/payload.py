"""A record's bytes, made readable: JSON laid out, text as it is, and anything else as hex."""

import re
from collections.abc import Iterator

import orjson
from rich.cells import chop_cells

from mqhost.text import safe_text
from mqhost.tui.lines import Line, dim, join, text, wrap

_MAX_SHOWN_BYTES = 64 * 1024
_MAX_INDENT = 20
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?)(?P<colon>\s*:)?|(?P<mark>\{\s*\}|\[\s*\]|[][{},])|[^][{},"\s]+'
)


def preview(data: bytes | None, width: int) -> Line:
    """As much as one line can show."""
    if not data:
        return dim("null" if data is None else "empty")
    start = data[: 4 * width]
    decoded = start.decode(errors="replace")
    unreadable = sum(
        character == "\ufffd" or (character < " " and character not in "\t\n\r") for character in decoded
    )
    if unreadable * 4 > len(decoded):
        return text(start[: width // 3 + 2].hex(" "), "magenta")
    if decoded[0] in "{[" and _is_json(data[: _MAX_SHOWN_BYTES + 1]):
        return [segment for token in _TOKEN.finditer(decoded) for segment in _coloured(token)]
    return text(safe_text(start))


def lay_out(data: bytes | None, width: int) -> list[Line]:
    if not data:
        return [join(" ", preview(data, width))]
    shown = data[:_MAX_SHOWN_BYTES]
    if _is_json(data):
        lines = [
            part
            for line in _json_lines(shown.decode(errors="ignore"))
            for part in wrap(line[1:], width, first=line[:1])
        ]
    elif _is_text(data):
        rows = safe_text(shown.decode(errors="ignore").replace("\r\n", "\n"), keep="\n").split("\n")
        lines = [text(f" {piece}") for row in rows for piece in chop_cells(row, max(2, width - 1)) or [""]]
    else:
        lines = list(_hex_lines(shown, width))
    if len(data) > len(shown):
        lines.append(dim(f" … and {len(data) - len(shown):,} more bytes, which `mqhost consume` prints"))
    return lines


def _is_json(data: bytes) -> bool:
    try:
        return isinstance(orjson.loads(data), dict | list)
    except orjson.JSONDecodeError:
        return False


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _coloured(token: re.Match[str]) -> Line:
    if token["colon"]:
        return text(token["string"], "cyan") + dim(": ")
    if token["mark"]:
        return dim(", " if token[0] == "," else "".join(token[0].split()))
    return text(token[0], "green" if token["string"] else "magenta")


def _json_lines(document: str) -> Iterator[Line]:
    """Lines whose first segment is the indent. Only white space changes, so numbers stay as sent."""
    depth = 0
    line: Line = []
    for token in _TOKEN.finditer(document):
        if token[0] in ("}", "]"):
            if line:
                yield line
            line, depth = [], depth - 1
        line = (line or text(" " * min(_MAX_INDENT, 1 + 2 * depth))) + _coloured(token)
        if token[0] in ("{", "[", ","):
            yield line
            line, depth = [], depth + (token[0] != ",")
    if line:
        yield line


def _hex_lines(data: bytes, width: int) -> Iterator[Line]:
    step = 16 if width >= 73 else 8
    for position in range(0, len(data), step):
        row = data[position : position + step]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        yield join(dim(f" {position:04x}  "), text(row.hex(" ").ljust(3 * step + 1), "magenta"), letters)
