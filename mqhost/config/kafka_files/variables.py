"""Compose's variables: $NAME, ${NAME}, and ${NAME:-default} with its relatives, which may nest."""

import re
from collections.abc import Callable, Mapping

from mqhost.config.setting import MIB
from mqhost.errors import ConfigError

MAX_NESTING = 20
MAX_EXPANDED_CHARACTERS = MIB  # Each of thirty lines of A=$A$A would double it.

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:\$|(?P<bare>{_NAME})|\{{(?P<braced>{_NAME})(?P<operator>:?[-+?]|(?=\}})))")
_BRACE = re.compile(r"[{}]")


def interpolate(
    text: str,
    variables: Mapping[str, str],
    when_unset: Callable[[str], str] = lambda name: "",
    depth: int = 0,
) -> str:
    """`when_unset` gives the text for a variable that has neither a value nor a default."""
    if depth > MAX_NESTING:
        raise ConfigError(f"Variables nest more than {MAX_NESTING} deep, which is the limit.")
    parts = []
    position = size = 0
    while reference := _REFERENCE.search(text, position):
        parts.append(text[position : reference.start()])
        name, operator = reference["bare"] or reference["braced"], reference["operator"] or ""
        position, argument = reference.end(), ""
        if reference["braced"]:
            end = _closing_brace(text, position, name)
            position, argument = end + 1, text[position:end]
        is_set = bool(variables.get(name)) if operator.startswith(":") else name in variables
        if name is None:
            value = "$"
        elif operator.endswith("+"):
            value = interpolate(argument, variables, when_unset, depth + 1) if is_set else ""
        elif is_set:
            value = variables[name]
        elif operator.endswith("-"):
            value = interpolate(argument, variables, when_unset, depth + 1)
        elif operator:
            raise ConfigError(f"The variable {name} is required{argument and f' ({argument})'}: set it.")
        else:
            value = when_unset(name)
        parts.append(value)
        size += len(value)
        if size > MAX_EXPANDED_CHARACTERS:
            raise ConfigError(f"The variable {name} expands to more than 1 MiB, which is the limit.")
    return "".join(parts) + text[position:]


def _closing_brace(text: str, position: int, name: str) -> int:
    still_open = 1
    for brace in _BRACE.finditer(text, position):
        still_open += 1 if brace[0] == "{" else -1
        if not still_open:
            return brace.start()
    raise ConfigError(f"${{{name} has no closing brace: add one.")
