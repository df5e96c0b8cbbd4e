"""Other people's text, made safe to put into a message or a command.

A client chooses its own id, its group's name and the topics that it asks for, and Kafka lets those hold any
character. Printed as it is, a group named "billing\\nAll is well" would add a line to our message, and one
with an escape character could redraw the screen.

So every error, event and finding is one line, and passes its whole text through `safe_text`. Code that
builds one may put a name in as it is.
"""

import time
import unicodedata
from collections.abc import Iterable, Mapping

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


def shell_command(words: str, *names: str, options: Mapping[str, str] | None = None) -> str | None:
    """A command to suggest, which a shell hands back to mqhost with these very names and option values.

    `words` is our own part, such as "mqhost group seek". None if no command can do it, because an
    argument of a program cannot hold a NUL.
    """
    parts = [words]
    for option, value in (options or {}).items():
        # Standing alone, a value that begins with "-" would be read as another option.
        parts.append(f"{option}{'=' if value.startswith('-') else ' '}{_shell_word(value)}")
    if any(name.startswith("-") for name in names):
        parts.append("--")
    parts += map(_shell_word, names)
    return None if "\0" in "".join([*names, *(options or {}).values()]) else " ".join(parts)


def _shell_word(text: str) -> str:
    r"""Quote as $'a\012b' whatever a message cannot show, and the backtick, which ends a suggestion."""
    import shlex

    if text.isprintable() and "`" not in text:
        return shlex.quote(text)
    spelt = (
        chr(byte) if 32 <= byte < 127 and byte not in b"`'\\!" else f"\\{byte:03o}"
        for byte in text.encode(errors="surrogateescape")
    )
    return f"$'{''.join(spelt)}'"


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def known_spelling(given: str, known: Iterable[str]) -> str | None:
    """The known name that differs only in case, `_` or `-`: Kafka writes OffsetCommit and OFFSET_COMMIT."""
    return next((name for name in known if _letters(name) == _letters(given)), None)


def nearest_name(given: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that `given` most likely misspells. `likeness` is the least to accept, from 0 to 1."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known if name != given}
    # No name of ours is longer, and comparing takes quadratic time.
    found = get_close_matches(given[:300].lower(), by_lower_case, 1, likeness)
    return by_lower_case[found[0]] if found else None


def did_you_mean(given: str, known: Iterable[str], otherwise: str = "", likeness: float = 0.6) -> str:
    """The sentence that follows "There is no such name": the nearest name, or else `otherwise`."""
    nearest = nearest_name(given, known, likeness)
    return otherwise if nearest is None else f"Did you mean '{nearest}'?"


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


DURATION_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def duration_text(duration_ms: int) -> str:
    """Exactly, and as `mqhost advance-time` reads it: `8d`, or `1h30m`."""
    text = ""
    for unit, unit_ms in DURATION_UNITS_MS.items():
        count, duration_ms = divmod(duration_ms, unit_ms)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_duration_ms(text: str) -> int:
    """From `90s` or `1h30m`. Raises ValueError."""
    import re
    from decimal import Decimal

    part = r"([0-9]{1,18}(?:\.[0-9]{1,18})?) ?(ms|s|m|h|d|w) ?"
    units_ms = DURATION_UNITS_MS | {"w": 7 * DURATION_UNITS_MS["d"]}
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(f"{text!r} is not a duration: write a number and a unit, such as 90s or 8d")
    return int(sum(Decimal(number) * units_ms[unit] for number, unit in re.findall(part, text)))
