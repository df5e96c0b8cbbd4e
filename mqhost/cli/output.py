"""Printing. Results go to stdout and all else to stderr; text is made safe on its way out.

Rich costs more to import than a quick command takes to run, so only `progress` uses it.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import NamedTuple, TextIO

from mqhost.text import cell_width, safe_text

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class Styled(NamedTuple):
    """A table cell or part of a line, in one of `_STYLES`."""

    text: str
    style: str


def _plain(value: object) -> str:
    match value:
        case Styled(text, _):
            return safe_text(text)
        case None | [] | "":
            return "-"
        case bool():
            return "yes" if value else "no"
        case list() | tuple():
            return ",".join(map(_plain, value))
        case bytes():
            return safe_text(value)
    return safe_text(str(value))


def _painted(value: object, stream: TextIO) -> str:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if coloured and isinstance(value, Styled):
        return f"\x1b[{_STYLES[value.style]}m{_plain(value)}\x1b[0m"
    return _plain(value)


def print_line(*parts: object) -> None:
    """One line of results, flushed, with spaces between its parts."""
    print(*(_painted(part, sys.stdout) for part in parts), flush=True)


def note(message: str) -> None:
    """Tell the person what happened, in one line, without disturbing a pipe."""
    print(safe_text(message), file=sys.stderr, flush=True)


def print_json(value: object, *, one_line: bool = False) -> None:
    """Print plain data or dataclasses. Use `one_line` for a stream of JSON lines."""
    import orjson

    options = orjson.OPT_NON_STR_KEYS | (0 if one_line else orjson.OPT_INDENT_2)
    print(json_for_stdout(orjson.dumps(value, option=options).decode()), flush=True)


def fields_of(value: object, *names: str) -> dict[str, object]:
    """For `--json`, whose keys are public, and so must not follow every change of a dataclass."""
    return {name: getattr(value, name) for name in names}


def json_for_stdout(text: str) -> str:
    """JSON leaves some controls unescaped. On a terminal, spell them in a way that means the same."""
    if not sys.stdout.isatty():
        return text
    import json

    return "".join(c if safe_text(c, keep="\n") == c else json.dumps(c)[1:-1] for c in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never wrapped or cut, so that grep and awk work. An empty cell shows `-`."""
    _print_columns([[Styled(heading.upper(), "bold") for heading in headings], *rows])


def print_rows(columns: str, rows: Iterable[Sequence[object]], *, json: bool) -> None:
    """Print rows as a table, or as a JSON list of objects.

    `columns` has a word for each cell: its key in JSON, which is also its heading. `start_offset:start`
    gives the table another heading, and `internal:` leaves the column out of the table.
    """
    keys = [word.partition(":")[0] for word in columns.split()]
    if json:
        plain = ([cell.text if isinstance(cell, Styled) else cell for cell in row] for row in rows)
        return print_json([dict(zip(keys, row, strict=True)) for row in plain])
    headings = [word.rpartition(":")[2] for word in columns.split()]
    print_table(list(filter(None, headings)), [list(compress(row, headings)) for row in rows])


def print_fields(fields: Mapping[str, object]) -> None:
    """Names on the left, values on the right."""
    _print_columns([[Styled(name, "bold"), value] for name, value in fields.items()])


def _print_columns(rows: Sequence[Sequence[object]]) -> None:
    widths = [[cell_width(_plain(cell)) for cell in row] for row in rows]
    widest = [max(column) for column in zip(*widths, strict=True)]
    for row, row_widths in zip(rows, widths, strict=True):
        cells = zip(row, row_widths, widest, strict=True)
        print(
            "  ".join(_painted(cell, sys.stdout) + " " * (most - own) for cell, own, most in cells).rstrip()
        )


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield `report(done, total)`, which draws a bar if stderr is a terminal and else does nothing."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(safe_text(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
