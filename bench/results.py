"""Samples by row and column, and the tables and chart that show them."""

import math
import sys
from html import escape
from statistics import median


class Table:
    def __init__(self, title):
        self.title = title
        self.rows = {}

    def add(self, row, column, value):
        self.rows.setdefault(row, {}).setdefault(column, []).append(value)
        print(f"  {row} | {column}: {_number(value)}", file=sys.stderr, flush=True)

    def markdown(self):
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        lines = [[row, *(_cell(cells.get(column)) for column in columns)] for row, cells in self.rows.items()]
        return TextTable([self.title, *columns], lines).markdown()


class TextTable:
    """A table whose cells are finished, such as "11 of 12"."""

    def __init__(self, head, lines):
        self._lines = [head, ["---", *["--:"] * (len(head) - 1)], *lines]
        self.rows = {}  # It has no samples for the chart.

    def markdown(self):
        return "\n".join(f"| {' | '.join(map(str, line))} |" for line in self._lines)


def _cell(samples):
    if not samples:
        return ""
    spread = f" ({_number(min(samples))} to {_number(max(samples))})" if len(samples) > 1 else ""
    return _number(median(samples)) + spread


def _number(value):
    """Three significant digits."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def chart(tables):
    """An SVG of how many times better than Kafka each median is, on a logarithmic scale."""
    ratios = {}
    for table in tables:
        for row, cells in table.rows.items():
            if "Kafka" in cells and "mqhost" in cells:
                ratio = median(cells["Kafka"]) / median(cells["mqhost"])
                ratios[row] = 1 / ratio if row.endswith(("/s", "a second")) else ratio
    axis, decade, step = 470, 120, 22
    height = step * len(ratios) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" font-family="sans-serif" '
        f'font-size="13"><rect width="860" height="{height}" fill="#fff"/>',
        f'<text x="{axis}" y="20" text-anchor="middle" font-weight="bold">'
        "How many times better mqhost is than Apache Kafka (logarithmic scale)</text>",
    ]
    for index, (row, ratio) in enumerate(ratios.items()):
        y, length = 36 + index * step, math.log10(ratio) * decade
        parts += [
            f'<text x="{axis - 40}" y="{y + 12}" text-anchor="end">{escape(row.replace("`", ""))}</text>',
            f'<rect x="{axis + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="16" '
            f'fill="{"#2a7f62" if ratio >= 1 else "#c0492f"}"/>',
            f'<text x="{axis + max(length, 0) + 6:.0f}" y="{y + 12}">{_number(ratio)}&#215;</text>',
        ]
    parts.append(f'<path d="M{axis} 30V{height - 8}" stroke="#555"/></svg>')
    return "\n".join(parts) + "\n"
