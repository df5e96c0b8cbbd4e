"""A schema's regular expressions. RE2 runs them, as its time is linear whatever the pattern."""

from typing import Any

import re2

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_text import shown

# What Java refuses too. RE2's other complaints are about syntax that it lacks, such as look-ahead.
_MISTAKES = ("missing ]", "missing )", "unexpected )", "no argument for repetition", "trailing \\")


def check(pattern: str) -> None:
    compiled(pattern, max_bytes=1)  # With no memory to compile in, RE2 only reads the pattern.


def compiled(pattern: str, max_bytes: int = 1024 * 1024) -> Any:
    """None for a pattern that may be valid, but that RE2 cannot run."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = max_bytes  # Which also bounds the time to compile.
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        if reason.startswith(_MISTAKES):
            mistake = reason.partition(":")[0]
            raise InvalidSchemaError(f"The pattern {shown(pattern)} is not valid: {mistake}.") from None
        return None
