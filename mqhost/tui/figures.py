"""Numbers, made readable: short forms, stale marks, sparklines and bars."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import ceil

from mqhost.tui.lines import ACCENT, Line, dim, text

_LEVELS = " ▁▂▃▄▅▆▇█"
_TREND_SECONDS = 240


def count(value: float) -> str:
    """At most five characters: `0`, `2.5`, `999`, `12.3k`."""
    for unit in ("", "k", "M", "G", "T", "P"):
        if value < 999.5:
            return f"{value:.3g}{unit}" if unit else f"{value:.{int(value < 9.95)}f}".removesuffix(".0")
        value /= 1000
    return f"{value:.3g}E"


def size(size_bytes: float) -> str:
    """At most eight characters."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.{int(unit != 'B' and size_bytes < 99.95)}f} {unit}"
        size_bytes /= 1024
    return f"{size_bytes:.1f} PiB"


def duration(milliseconds: float) -> str:
    seconds = max(0, int(milliseconds / 1000))
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 7200 else f"{seconds // 3600} h"


def figure(value: str | int | None, stale: bool = False, style: str = "") -> Line:
    """`~` marks a stale figure: the last known value from a process that no longer answers."""
    if value is None:
        return dim("-")
    shown = f"{value:,}" if isinstance(value, int) else value
    return dim(f"~{shown}") if stale else text(shown, "dim" if shown in ("0", "0 B") else style)


def offset_width(largest: int, title: str) -> int:
    """A column width with room for the stale mark, and for offsets to grow before columns shift."""
    return max(8, len(title), len(f"~{largest:,}"))


def chart(values: Sequence[float], width: int, height: int = 1, style: str = ACCENT) -> list[Line]:
    """One column for each value, the latest at the right, scaled to the highest in sight."""
    values = values[max(0, len(values) - width) :]
    peak = max(values, default=0) or 1
    top = height * 8 - 3  # Leave a gap, or a peak would touch a chart on the line above.
    levels = [0] * (width - len(values)) + [ceil(value / peak * top) for value in values]
    lines = [
        text("".join(_LEVELS[max(0, min(8, level - 8 * row))] for level in levels), style)
        for row in reversed(range(height))
    ]
    floor = lines[-1][0].text
    quiet = len(floor) - len(floor.lstrip())
    lines[-1] = dim("┈" * quiet) + text(floor[quiet:], style)
    return lines


def lag_chart(lags: Sequence[float], width: int, height: int = 1) -> list[Line]:
    """Scaled from just under the lowest lag in sight, or a large one would look flat however it moved."""
    lags = lags[max(0, len(lags) - width) :]
    floor = max(0, min(lags, default=0) - 1)
    return chart([lag - floor for lag in lags], width, height, "yellow")


def bar(fraction: float, width: int, style: str = ACCENT) -> Line:
    filled = min(width, ceil(fraction * width))
    return text("━" * filled, style) + dim("┈" * (width - filled))


class Trends:
    """The last few minutes of any figure, one value a second. A series of only zeros is dropped."""

    def __init__(self) -> None:
        self._series: dict[Hashable, list[float]] = {}

    def add(self, values: Mapping[Hashable, float]) -> None:
        for key in self._series.keys() | {key for key, value in values.items() if value}:
            series = self._series.setdefault(key, [])
            series.append(values.get(key, 0))
            del series[:-_TREND_SECONDS]
            if not any(series):
                del self._series[key]

    def of(self, *key: Hashable) -> Sequence[float]:
        return self._series.get(key, ())

    def sparkline(self, *key: Hashable) -> Callable[[int], Line]:
        """A table cell with this figure's chart."""
        return lambda width: chart(self.of(*key), width)[0]
