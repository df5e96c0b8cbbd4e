"""A schema's regular expressions. RE2 runs them, as its time is linear whatever the pattern."""

from functools import lru_cache
from typing import Any

import re2

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_text import shown

# What Java refuses too. RE2's other complaints are about syntax that it lacks, such as look-ahead.
_MISTAKES = ("missing ]", "missing )", "unexpected )", "no argument for repetition", "trailing \\")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """None for a pattern that may be valid, but that RE2 cannot run."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 256 * 1024  # Which also bounds the time to compile.
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        if reason.startswith(_MISTAKES):
            mistake = reason.partition(":")[0]
            raise InvalidSchemaError(f"The pattern {shown(pattern)} is not valid: {mistake}.") from None
        return None


def matches(pattern: str, text: str) -> bool:
    expression = compiled(pattern)
    return expression is not None and expression.search(text) is not None
