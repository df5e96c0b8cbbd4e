"""Other people's text (records, client ids, group names), made fit for a terminal."""

import time
import unicodedata

from mqhost.text import safe_text as safe_text


def cell_width(text: str) -> int:
    """The number of terminal columns that safe text takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def counted(number: int, noun: str) -> str:
    """`1 record`, `2,000 records`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock_time(time_ms: int, *, milliseconds: bool = False) -> str:
    """The local time of day, as `14:03:07` or `14:03:07.250`."""
    text = time.strftime("%H:%M:%S", time.localtime(time_ms // 1000))
    return f"{text}.{time_ms % 1000:03}" if milliseconds else text
