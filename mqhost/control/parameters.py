"""From a request's parameters to a function's arguments, by the function's own signature."""

import base64
import inspect
import re
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from mqhost.errors import ConfigError
from mqhost.text import did_you_mean, parse_duration_ms

Parameters = Mapping[str, inspect.Parameter]

# For each name in an annotation: the JSON values that can stand for it, and how to ask for them.
_JSON_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "None": ((type(None),), "null"),
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "datetime": ((str,), 'a time such as "2026-01-31T09:30:00Z"'),
    "timedelta": ((str,), 'a duration such as "8d"'),
    **dict.fromkeys(("str", "PathLike"), ((str,), "text")),
    **dict.fromkeys(("dict", "Mapping"), ((dict,), "an object")),
    **dict.fromkeys(("list", "Iterable", "Sequence", "Collection"), ((list,), "a list")),
}
_MAY_BE_BYTES = ("value", "key", "values", "keys")


def type_names(parameter: inspect.Parameter) -> list[str]:
    """`Mapping[str, str] | None` gives Mapping and None. As text, as `Cluster` imports types lazily."""
    text = parameter.annotation
    text = text if isinstance(text, str) else inspect.formatannotation(text)
    while (shorter := re.sub(r"\[[^\[\]]*\]", "", text)) != text:
        text = shorter
    return [name.strip().rpartition(".")[2] for name in text.split("|")]


def to_arguments(method: str, parameters: Parameters, given: dict[str, Any]) -> dict[str, Any]:
    given = _with_bytes(given, [name for name in _MAY_BE_BYTES if name in parameters])
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    named = {name: each for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD}
    if not takes_any:
        check_names(method, given, named)
    if missing := [name for name, each in named.items() if each.default is each.empty and name not in given]:
        raise ConfigError(f"{method} needs {' and '.join(map(repr, missing))}.")
    return {name: _converted(named[name], value) if name in named else value for name, value in given.items()}


def check_names(owner: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            advice = did_you_mean(name, known, f"It takes {', '.join(known) or 'none'}.")
            raise ConfigError(f"{owner} has no parameter {name[:100]!r}. {advice}")


def _converted(parameter: inspect.Parameter, value: Any) -> Any:
    names = type_names(parameter)
    if value is None and parameter.default is not parameter.empty:
        return parameter.default  # So that a kit can send what its caller left out as null.
    if parameter.name == "headers" and isinstance(value, list):
        return list(map(_header, value))
    if not set(names) <= _JSON_TYPES.keys():
        return value  # The function checks it.
    if type(value) is float and value.is_integer() and "int" in names:
        value = int(value)  # Many languages have only one kind of number.
    if not any(type(value) in _JSON_TYPES[name][0] for name in names):
        wanted = " or ".join(dict.fromkeys(_JSON_TYPES[name][1] for name in names))
        raise ConfigError(f"'{parameter.name}' must be {wanted}, not {repr(value)[:100]}.")
    if isinstance(value, str) and "str" not in names:
        try:
            if "timedelta" in names:
                return timedelta(milliseconds=parse_duration_ms(value))
            if "datetime" in names:
                return datetime.fromisoformat(value)
        except (ValueError, OverflowError) as error:
            raise ConfigError(f"'{parameter.name}' is wrong: {error}.") from None
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ConfigError(f"'{parameter.name}' holds half of a surrogate pair, which UTF-8 cannot write.")
    return value


def _with_bytes(given: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """`value_base64` stands for a `value` of bytes, and so on."""
    given = dict(given)
    for name in names:
        if (encoded := given.pop(f"{name}_base64", None)) is None:
            continue
        if given.get(name) is not None:
            raise ConfigError(f"Give '{name}' or '{name}_base64', not both.")
        try:
            if name.endswith("s") and isinstance(encoded, list):
                given[name] = [
                    each if each is None else base64.b64decode(each, validate=True) for each in encoded
                ]
            else:
                given[name] = base64.b64decode(encoded, validate=True)
        except (TypeError, ValueError):
            raise ConfigError(f"'{name}_base64' is not base64.") from None
    return given


def _header(given: object) -> object:
    """As `consume --json` has it. A pair passes as it is."""
    if not isinstance(given, dict):
        return given
    header = _with_bytes(given, ["value"])
    check_names("A header", header, ["key", "value"])
    return header.get("key"), header.get("value")
