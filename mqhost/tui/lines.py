"""Lines of styled text, and ways to lay them out in an exact number of columns.

All text enters through `text`, which spells out control characters and reads no markup. Styles use
only the terminal's own palette and never set a background, so they suit dark and light themes alike.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from mqhost.text import safe_text

Line = list[Segment]
Part = str | Line

ACCENT = "cyan"
_AIRY_FILLER_ROWS = 7
_SELECTED = Style(reverse=True)


def text(value: str, style: str = "") -> Line:
    return [Segment(safe_text(value), Style.parse(style) if style else None)]


def dim(value: str) -> Line:
    return text(value, "dim")


def join(*parts: Part, gap: Part = "") -> Line:
    """Empty parts are left out."""
    line: Line = []
    for part in filter(None, parts):
        for piece in (gap, part) if line and gap else (part,):
            line += text(piece) if isinstance(piece, str) else piece
    return line


def width_of(part: Part) -> int:
    if isinstance(part, str):
        return cell_len(safe_text(part))
    return sum(cell_len(segment.text) for segment in part)


def clip(line: Line, width: int) -> Line:
    if width_of(line) <= width:
        return line
    return [*Segment.adjust_line_length(line, width - 1), *dim("…")] if width > 0 else []


def fit(line: Line, width: int, *, right: bool = False) -> Line:
    """Clipped or padded to exactly this width."""
    spare = width - width_of(line)
    if spare <= 0:
        return clip(line, width) if spare else line
    return [Segment(" " * spare), *line] if right else [*line, Segment(" " * spare)]


def shorten(name: str, width: int) -> str:
    """Cut out the middle, since long names tend to differ at their ends."""
    name = safe_text(name)
    if cell_len(name) <= width:
        return name
    ending = set_cell_size(name[::-1], max(0, width // 2)).rstrip()[::-1]
    return set_cell_size(name, max(0, width - 1 - cell_len(ending))).rstrip() + "…" + ending


def selected(line: Line) -> Line:
    return [Segment("".join(segment.text for segment in line), _SELECTED)]


def spread(left: Line, right: Line, width: int) -> Line:
    """One line at each edge. If both do not fit, the left one is clipped."""
    right = clip(right, width)
    return fit(left, width - width_of(right)) + right


def rule(title: Part, width: int, *notes: Part, detail: str = "", focused: bool = False) -> Line:
    """The heading of a pane: its title, a `detail` such as a count, and the first of `notes` that fits."""
    if isinstance(title, str):
        title = text(title, f"bold {ACCENT}" if focused else "bold")
    left = clip(join(dim("─ "), title, detail and text(" ", "bold") + dim(detail), " "), width)
    for note in filter(None, notes):
        right = join(" ", dim(note) if isinstance(note, str) else note, dim(" ─"))
        if (spare := width - width_of(left) - width_of(right)) > 0:
            return left + dim("─" * spare) + right
    return left + dim("─" * (width - width_of(left)))


def wrap(line: Line, width: int, *, first: Part = " ") -> list[Line]:
    """Break at spaces where there are any. `first` begins line one; later lines are indented to match."""
    indent = width_of(first)
    room = max(2, width - indent)
    lines, used = [join(first)], 0
    for segment in line:
        for word in re.findall(r"\S+| +", segment.text):
            for piece in word if cell_len(word) > room else [word]:
                if used + cell_len(piece) > room:
                    if piece.isspace():
                        used = room
                        continue
                    lines.append([Segment(" " * indent)])
                    used = 0
                lines[-1].append(Segment(piece, segment.style))
                used += cell_len(piece)
    return [list(Segment.simplify(each)) for each in lines]


def block(lines: Sequence[Line], height: int) -> list[Line]:
    """Exactly this many lines."""
    return [*lines[: max(0, height)], *([] for _ in range(height - len(lines)))]


def stack(
    panes: Sequence[list[Line]], height: int, filler: Callable[[int], list[Line]] | None = None
) -> list[Line]:
    """Panes one below another, spaced if there is room. `filler` draws a last pane in what is left."""
    panes = [pane for pane in panes if pane]
    is_airy = sum(len(pane) + 1 for pane in panes) + (_AIRY_FILLER_ROWS if filler else -1) <= height
    lines = [line for pane in panes for line in ([*pane, []] if is_airy else pane)]
    if filler and height - len(lines) >= 2:
        lines += filler(height - len(lines))
    return lines[:height]


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    """Two blocks, with two columns between them."""
    height = max(len(left), len(right))
    return [
        fit(a, left_width) + text("  ") + b
        for a, b in zip(block(left, height), block(right, height), strict=True)
    ]


def hints(pairs: Iterable[tuple[str, str]], width: int) -> Line:
    """Keys and what they do, as many as fit."""
    line: Line = []
    for key, meaning in pairs:
        hint = join(" ", text(key, f"bold {ACCENT}"), dim(f" {meaning} "))
        if width_of(line) + width_of(hint) <= width:
            line += hint
    return line
