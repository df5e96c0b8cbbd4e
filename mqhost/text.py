"""Other people's text, made safe to put into a message or a command.

A client chooses its own id, its group's name and the topics that it asks for, and Kafka lets those hold any
character. Printed as it is, a group named "billing\\nAll is well" would add a line to our message, and one
with an escape character could redraw the screen.

So every error, event and finding is one line, and passes its whole text through `safe_text`. Code that
builds one may put a name in as it is.
"""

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
