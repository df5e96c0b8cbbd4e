"""Tables that fit any width, and a cursor that scrolls them. Only the visible rows are ever built."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from mqhost.tui.figures import figure
from mqhost.tui.lines import Line, Part, dim, fit, selected, shorten, text, width_of

T = TypeVar("T")
# A cell that fills its column, such as a chart, is a function of the column's width.
Cell = Part | Callable[[int], Part]

REST = 1000  # As a column's `most`: whatever the other columns leave.
_GAP = 2


class _Column(NamedTuple, Generic[T]):
    title: Part
    width: int
    cell: Callable[[T], Cell]
    right: bool
    most: int
    spare: int


class Table(Generic[T]):
    """One row for each item. Each column is added with the function that makes its cell from an item."""

    def __init__(self, items: Sequence[T], is_stale: Callable[[T], bool] = lambda item: False) -> None:
        self._items = items
        self._is_stale = is_stale
        self._columns: list[_Column[T]] = []

    def add(
        self,
        title: Part,
        width: int,
        cell: Callable[[T], Cell],
        *,
        right: bool = False,
        most: int = 0,
        spare: int = 0,
    ) -> None:
        """The column grows from `width` to `most` if there is room.

        If the columns do not all fit, the one with the highest `spare` is dropped first. 0 is never dropped.
        """
        self._columns.append(_Column(title, width, cell, right, most, spare))

    def names(self, title: str, width: int, name: Callable[[T], str], *, most: int) -> None:
        """A column that grows no wider than its longest name."""
        self.add(title, width, name, most=min(most, max(map(width_of, map(name, self._items)), default=0)))

    def figures(
        self, title: str, width: int, value: Callable[[T], str | int | None], style: str = "", spare: int = 0
    ) -> None:
        """A right-aligned column of figures, which are marked where the item is stale."""
        self.add(
            title,
            width,
            lambda item: figure(value(item), self._is_stale(item), style),
            right=True,
            spare=spare,
        )

    def draw(self, width: int, shown: Iterable[int] | None = None, chosen: int | None = None) -> list[Line]:
        """The heading and the rows. `shown` and `chosen` are indexes of items; by default all are shown."""
        columns = self._fitted(width)
        titles = [dim(c.title) if isinstance(c.title, str) else c.title for c in columns]
        lines = [_row(columns, titles, False)]
        for index in range(len(self._items)) if shown is None else shown:
            lines.append(_row(columns, [c.cell(self._items[index]) for c in columns], index == chosen))
        return [fit(line, width) for line in lines]

    def _fitted(self, width: int) -> list[_Column[T]]:
        """The columns that fit, each with its final width."""
        columns = self._columns
        widths = {index: column.width for index, column in enumerate(columns)}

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
        return [columns[index]._replace(width=final) for index, final in widths.items()]


def _row(columns: Sequence[_Column[T]], cells: Sequence[Cell], is_chosen: bool) -> Line:
    """A chosen row has only its first cell highlighted, so that the other cells keep their colours."""
    line = text(" ")
    for column, cell in zip(columns, cells, strict=True):
        part = cell(column.width) if callable(cell) else cell
        part = text(shorten(part, column.width)) if isinstance(part, str) else part
        line += fit(part, column.width, right=column.right)
        if is_chosen and column is columns[0]:
            line = selected(line + text(" ")) + text(" ")
        else:
            line += text(" " * _GAP)
    return line[:-1]


class Cursor:
    """A chosen row. It stays on its item as rows come and go. With `follows`, it stays on the last row."""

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
