"""Other people's text (records, client ids, group names), made fit for a terminal."""

import time
import unicodedata

# Controls, invisible formatting (which can reorder a line), lone surrogates and line separators.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"  # Formatting too, but emoji and Persian are spelt with them.


def safe_text(value: str | bytes, *, keep: str = "") -> str:
    r"""Spell out whatever a terminal would act on, as `\x1b`, `\n` or `\u202e`; invalid UTF-8 as `\xff`.

    The characters in `keep` pass as they are. Square brackets are left alone, so hand the result to
    Rich as `Text(...)`, never as a string that it would read as markup.
    """
    text = value if isinstance(value, str) else value.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    keep += _JOINERS
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in _UNSAFE_CATEGORIES and character not in keep
        else character
        for character in text
    )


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
