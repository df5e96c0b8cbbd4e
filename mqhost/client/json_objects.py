"""The JSON values in a file, each with its line: one a line, indented, or as the items of an array.

A value is given as soon as its last line has arrived, so a pipe that stays open is served as it goes.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_SPACE = re.compile(r"[ \t\n]*")


class Number(str):
    """A JSON number as it was written, since a float would turn 19.90 into 19.9 and round long ids."""


class BadLineError(Exception):
    def __init__(self, line_number: int, cause: str) -> None:
        self.line_number = line_number
        self.cause = cause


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
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_unique_fields
)


def json_values(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    """From numbered lines, each value and the line on which it starts. An array gives its items instead."""
    pending: list[str] = []
    first_number = depth = 0
    for number, line in lines:
        if not pending:
            if not line.strip():
                continue
            first_number, depth = number, 0
            try:
                value = _DECODER.decode(line)
            except (ValueError, RecursionError):
                value = None
            if isinstance(value, dict):  # The usual case, which needs no counting of brackets.
                yield number, value
                continue
        pending.append(line)
        bare = _STRING.sub("", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        if depth <= 0:
            yield from _values("\n".join(pending), first_number)
            pending.clear()
        elif len(pending).bit_count() == 1 and len(pending) > 1:
            # A line that lost its closing bracket would swallow all the rest, so look for a mistake now
            # and then. Looking only when the count of lines has doubled keeps the work linear.
            for _ in _values("\n".join(pending), first_number, more_follows=True):
                pass
    if pending:
        yield from _values("\n".join(pending), first_number)


def _values(text: str, line_number: int, *, more_follows: bool = False) -> Iterator[tuple[int, Any]]:
    first_number = line_number
    start = position = 0  # Of the latest value, and of the first character that is not yet read.

    def peek() -> str:
        nonlocal position
        if space := _SPACE.match(text, position):
            position = space.end()
        return text[position : position + 1]

    def take(character: str) -> bool:
        nonlocal position
        found = peek() == character
        position += found
        return found

    def value() -> tuple[int, Any]:
        nonlocal line_number, start, position
        peek()
        line_number += text.count("\n", start, position)
        start = position
        found, position = _DECODER.raw_decode(text, position)
        return line_number, found

    try:
        while peek():
            if not take("["):
                yield value()
            elif not take("]"):
                yield value()
                while take(","):
                    yield value()
                if not take("]"):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
    except json.JSONDecodeError as error:
        if more_follows and not text[error.pos :].strip():
            return
        error_line = first_number + error.lineno - 1
        place = f"column {error.colno}" if error_line == line_number else f"line {error_line}"
        raise BadLineError(line_number, f"this is not JSON ({place}: {error.msg})") from None
    except RecursionError:
        raise BadLineError(line_number, "the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadLineError(line_number, str(error)) from None
