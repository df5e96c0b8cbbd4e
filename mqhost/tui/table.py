"""Tables that fit any width, and a cursor that scrolls them. Only the visible rows are ever built."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from mqhost.tui.lines import Line, Part, dim, fit, selected, shorten, text

REST = 1000  # As a column's `most`: whatever the others leave.
_GAP = 2


class Column(NamedTuple):
    title: Part
    width: int
    right: bool = False
    most: int = 0  # It grows to this width if there is room.
    spare: int = 0  # If not all columns fit, the highest number is dropped first. 0: never. -1: always.


class Table:
    def __init__(self, width: int, *columns: Column) -> None:
        self._width = width
        self._columns = columns
        widths = {index: column.width for index, column in enumerate(columns) if column.spare >= 0}

        def room() -> int:
            return width - 1 - sum(widths.values()) - _GAP * (len(widths) - 1)

        for index in sorted(widths, key=lambda index: -columns[index].spare):
            if room() < 0 and columns[index].spare:
                del widths[index]
        while room() > 0 and (growing := [i for i in widths if widths[i] < columns[i].most]):
            growing = [i for i in growing if columns[i].most != REST] or growing
            share = max(1, room() // len(growing))
            for index in growing:
                widths[index] += min(share, room(), columns[index].most - widths[index])
        self._widths = widths

    def width(self, index: int) -> int:
        return self._widths.get(index, 0)

    def heading(self) -> Line:
        return self.row(*(dim(c.title) if isinstance(c.title, str) else c.title for c in self._columns))

    def row(self, *cells: Part, chosen: bool = False) -> Line:
        """In a chosen row the first cell is marked, so that the others keep their colours."""
        line = text(" ")
        for index, width in self._widths.items():
            cell = cells[index]
            if isinstance(cell, str):
                cell = text(shorten(cell, width))
            line += fit(cell, width, right=self._columns[index].right)
            if chosen and index == 0:
                line = selected(line + text(" ")) + text(" ")
            else:
                line += text(" " * _GAP)
        return fit(line[:-1], self._width)


class Cursor:
    """A chosen row. It stays with its item when rows come and go, or with the end if it `follows`."""

    def __init__(self, *, follows: bool = False) -> None:
        self.index = 0
        self.is_following = self._follows = follows
        self._key: Hashable = None
        self._top = self._count = 0
        self._height = 1

    def press(self, key: str) -> bool:
        steps = {"up": -1, "down": 1, "page_up": -self._height, "page_down": self._height}
        steps |= {"home": -self._count, "end": self._count}
        if key in steps:
            self.index = max(0, min(self.index + steps[key], self._count - 1))
            self.is_following = self._follows and steps[key] > 0 and self.index >= self._count - 1
            self._key = None
        return key in steps

    def choose(self, key: Hashable) -> None:
        self._key = key

    def place(self, keys: Sequence[Hashable], height: int) -> range:
        """Which rows to show."""
        self._count, self._height = len(keys), max(1, height)
        if self.is_following:
            self.index = len(keys) - 1
        elif self._key is not None and self._key in keys:
            self.index = keys.index(self._key)
        self.index = max(0, min(self.index, len(keys) - 1))
        self._key = keys[self.index] if keys else None
        self._top = max(0, self.index - self._height + 1, min(self._top, self.index, len(keys) - height))
        return range(self._top, min(len(keys), self._top + height))

    def rows(self, keys: Sequence[Hashable], height: int, row: Callable[[int, bool], Line]) -> list[Line]:
        return [row(index, index == self.index) for index in self.place(keys, height)]

    def position(self) -> str:
        """`7 of 1,000`, or only the count if all are in sight."""
        return f"{self.index + 1:,} of {self._count:,}" if self._count > self._height else f"{self._count:,}"


class Scroll:
    """A window on more lines than fit."""

    def __init__(self) -> None:
        self._cursor = Cursor()
        self._height = 1

    def press(self, key: str) -> bool:
        if key in ("page_up", "page_down"):
            return all(self._cursor.press(key.removeprefix("page_")) for _ in range(self._height))
        return self._cursor.press(key)

    def window(self, lines: Sequence[Line], height: int) -> tuple[list[Line], str]:
        """The lines in sight, and a note on where they are."""
        self._height = max(1, height)
        (top,) = self._cursor.place(range(max(1, len(lines) - height + 1)), 1)
        note = f"lines {top + 1:,} to {top + height:,} of {len(lines):,}" if len(lines) > height else ""
        return list(lines[top : top + height]), note
