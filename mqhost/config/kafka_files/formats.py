"""YAML, Java properties and .env lines, each read by its library and within the same limits."""

from __future__ import annotations

import codecs
import io
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mqhost.config.kafka_files.variables import interpolate
from mqhost.config.setting import MIB, quoted
from mqhost.errors import ConfigError

MAX_FILE_BYTES = MIB
MAX_YAML_DEPTH = 50
MAX_YAML_VALUES = 200_000  # With aliases written out: ten lines of aliases can stand for a billion values.

_COLON_FORM = re.compile(r"^([ \t]*[A-Z][A-Z0-9_]*):", re.MULTILINE)  # Compose takes NAME: value too.
_YAML_SLIPS = {  # What an editor or a web page brings, which the parser's own message does not name.
    "\n```": "Remove Markdown's ``` lines",
    "\n\t": "Indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "Retype its no-break spaces as plain ones",
}
_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_YAML_TAGS = (
    *(None, "!", "!override", "!reset"),
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq", "merge")),
)


def read_bytes(path: Path) -> bytes:
    """A text file's bytes, without a byte-order mark."""
    try:
        if path.exists() and not path.is_file():  # Opening a pipe or a device could wait for ever.
            raise ConfigError(f"Cannot read {path}: it is not a file. Check the path.")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ConfigError(f"Cannot read {path}: {cause}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path.name} is larger than 1 MiB, which is the limit: keep only Kafka's part.")
    if b"\0" in data:
        raise ConfigError(f"{path.name} is UTF-16, or is not text: save it as UTF-8.")
    return data.removeprefix(codecs.BOM_UTF8)


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8").read()
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name} is not UTF-8 text: save it as UTF-8.") from None


def parse_properties(data: bytes) -> dict[str, str]:
    """Settings as Kafka reads them: in Latin-1, by Java's rules, and with each value trimmed."""
    import javaproperties

    try:
        return {name: text.strip() for name, text in javaproperties.loads(data).items()}
    except javaproperties.InvalidUEscapeError as error:
        raise ConfigError(f"{quoted(error.escape)} is not a Java escape: double the backslash.") from None


def read_env_file(path: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """NAME=value lines. As in Compose, a value may use `variables` and the lines above it."""
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}
    known = ChainMap(dict(variables), values)
    size = 0
    for line in parse_stream(io.StringIO(_COLON_FORM.sub(r"\1=", read_text(path)))):
        written = line.original.string
        if line.error:  # The line is not quoted, as it may hold a password.
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise ConfigError(f"Line {number} of {path.name} is not NAME=value: correct it.")
        if line.key and line.value is not None:
            is_literal = written.partition("=")[2].lstrip().startswith("'")
            values[line.key] = line.value if is_literal else interpolate(line.value, known)
            size += len(values[line.key])
            if size > 2 * MAX_FILE_BYTES:
                raise ConfigError(f"The variables of {path.name} expand to more than 2 MiB: shorten them.")
        elif line.key and line.key in variables:
            values[line.key] = variables[line.key]
    return values


def read_yaml(path: Path, notices: list[str]) -> list[Any]:
    """Each document, as dicts, lists, text and None.

    Every scalar stays text. YAML 1.1 would make the ports 22:22 a number in base 60, and `no` a boolean.
    """
    import yaml

    text = read_text(path)
    events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    try:
        return _YamlBuilder(events, path.name, notices).documents()
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, [error.problem, error.context]))
        slips = (advice for slip, advice in _YAML_SLIPS.items() if slip in f"\n{text}")
        advice = next(slips, "Check its quotes and indentation")
        raise ConfigError(f"{path.name} is not valid YAML{line}: {cause}. {advice}.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path.name} holds a control character, which YAML forbids: remove it.") from None


class _YamlBuilder:
    """Builds values from the parser's events, so that a limit stops the reading as soon as it is passed."""

    def __init__(self, events: Iterator[Any], file_name: str, notices: list[str]) -> None:
        self._events = events
        self._file_name = file_name
        self._notices = notices
        self._anchors: dict[str, tuple[Any, int]] = {}  # The value, and how many values it holds.
        self._count = 0

    def documents(self) -> list[Any]:
        import yaml

        return [
            self._value(next(self._events), depth=0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]

    def _value(self, event: Any, depth: int) -> Any:
        import yaml

        count_before = self._count
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(event, f"*{event.anchor} has no anchor above it")
            value, count = self._anchors[event.anchor]
            self._add(count, event)
            return value
        if event.tag not in _YAML_TAGS:
            raise self._refuse(event, f"the tag {quoted(event.tag)} is not plain data")
        if depth > MAX_YAML_DEPTH:
            raise self._refuse(event, f"it nests more than {MAX_YAML_DEPTH} deep, which is the limit")
        if isinstance(event, yaml.ScalarEvent):
            self._add(1 + len(event.value) // 100, event)
            value = None if not event.style and event.value in _YAML_NULLS else event.value
        else:
            self._add(1, event)
            value = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                value.append(self._value(inner, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                value = self._mapping(value, event)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count_before)
        return None if event.tag == "!reset" else value

    def _mapping(self, keys_and_values: list[Any], event: Any) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
            if not isinstance(key, str):
                raise self._refuse(event, "a key is not text, as in a {{ template }} that is not filled in")
            if key == "<<":
                for other in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._refuse(event, "<< merges something that is not a mapping")
                    merged.update(other)
                continue
            if key in own and own[key] != value:
                self._notices.append(f"{self._file_name} gives {quoted(key)} twice: the last one counts.")
            own[key] = value
        return merged | own

    def _add(self, count: int, event: Any) -> None:
        self._count += count
        if self._count > MAX_YAML_VALUES:
            raise self._refuse(event, f"it holds more than {MAX_YAML_VALUES:,} values, which is the limit")

    def _refuse(self, event: Any, cause: str) -> ConfigError:
        return ConfigError(f"Cannot read {self._file_name} at line {event.start_mark.line + 1}: {cause}.")
