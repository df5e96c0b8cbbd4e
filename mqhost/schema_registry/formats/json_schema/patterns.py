"""A schema's regular expressions. RE2 runs them, as its time is linear whatever the pattern."""

import re
from typing import Any

import re2

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_text import shown

# What Java refuses too. RE2's other complaints are about syntax that it lacks, such as look-ahead.
_MISTAKES = ("missing ]", "missing )", "unexpected )", "no argument for repetition", "trailing \\")


def check(pattern: str) -> None:
    """Refuse unbalanced brackets and the like, in time that grows only with the pattern's length."""
    if "\\Q" in pattern:  # Java's quoting, inside which a bracket is plain text.
        return
    try:
        # Escapes go, since a class such as \pL is slow to build. With so little memory, nothing is compiled.
        _compile(re.sub(r"\\.", "a", pattern), max_bytes=100)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        if reason.startswith(_MISTAKES):
            mistake = reason.partition(":")[0]
            raise InvalidSchemaError(f"The pattern {shown(pattern)} is not valid: {mistake}.") from None


def compiled(pattern: str) -> Any:
    """None for a pattern that may be valid, but that RE2 cannot run."""
    try:
        return _compile(pattern, max_bytes=1024 * 1024)
    except re2.error:
        return None


def _compile(pattern: str, max_bytes: int) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = max_bytes
    return re2.compile(pattern, options)
