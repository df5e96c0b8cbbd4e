"""A cluster's description as the text of an mqhost.toml, with comments and without passwords."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping

from mqhost.config.broker import is_secret
from mqhost.config.cluster import OPTIONS, PATH_SETTINGS, ClusterSpec, TopicSpec, password_variable
from mqhost.text import safe_text

_MAX_LINE_LENGTH = 100
_COMMENTS = {"port": "Broker 1's, which the others follow. 0 picks free ones."}


def file_text(spec: ClusterSpec, sources: list[str]) -> str:
    """For a file in the working directory. `sources` names what the description was read from."""
    return "\n".join(_lines(spec, sources)) + "\n"


def users_without_password(spec: ClusterSpec) -> list[str]:
    """Those whom the file cannot declare yet, as it would not start while their variables are unset."""
    return [name for name in spec.users if not os.environ.get(password_variable(name))]


def _lines(spec: ClusterSpec, sources: list[str]) -> Iterator[str]:
    yield "# The cluster that `mqhost up`, `mqhost run` and the pytest fixtures start in this project."
    if sources:
        yield safe_text(f"# Written by `mqhost init` from {', '.join(sources)}.")
    yield ""
    for key in OPTIONS:
        if (value := getattr(spec, key)) is not None:
            yield f"{key} = {_toml(value)}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")
    if spec.users:
        yield ""
        yield "# With users, every listener asks for a login. Their passwords come from these variables:"
        yield from (f"#   {password_variable(name)}" for name in spec.users)
        line = f"users = [{', '.join(map(_toml, spec.users))}]"
        yield from ("# Set them, then uncomment:", f"# {line}") if users_without_password(spec) else (line,)
    yield ""
    yield "# Broker settings, by Kafka's names."
    yield "[config]"
    paths = {name: os.path.relpath(spec.config[name]) for name in PATH_SETTINGS if spec.config.get(name)}
    secrets = list(filter(is_secret, spec.config))
    yield from (f'# {_toml(name)} = ""  # Left out, as it is secret: give any text.' for name in secrets)
    shown = {name: text for name, text in spec.config.items() if name not in secrets}
    yield from _settings(shown | paths) or ['# "auto.create.topics.enable" = false']
    yield ""
    yield "# Topics to create at the start. `records_file` fills one with records."
    if not spec.topics:
        yield from ("# [topics.orders]", "# partitions = 6", '# config = { "cleanup.policy" = "compact" }')
    for number, topic in enumerate(spec.topics):
        yield from ([""] if number else []) + list(_topic(topic))


def _topic(topic: TopicSpec) -> Iterator[str]:
    table = f"topics.{_toml(topic.name) if '.' in topic.name else topic.name}"
    yield f"[{table}]"
    for key in ("partitions", "replication_factor"):
        if (count := getattr(topic, key)) is not None:
            yield f"{key} = {count}"
    if settings := _settings(topic.config):
        inline = f"config = {{ {', '.join(settings)} }}"
        yield from (inline,) if len(inline) <= _MAX_LINE_LENGTH else (f"[{table}.config]", *settings)


def _settings(settings: Mapping[str, str]) -> list[str]:
    """Numbers and booleans go without quotes, where TOML reads them back as the same text."""
    return [
        f"{_toml(name)} = {text if re.fullmatch('true|false|0|-?[1-9][0-9]*', text) else _toml(text)}"
        for name, text in settings.items()
    ]


def _toml(value: str | int | bool | list[str]) -> str:
    """JSON writes these as TOML does, except that TOML also escapes DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
