"""The file that describes a cluster: mqhost.toml, or one that `kafka_files` reads.

Every mistake in mqhost.toml is reported with the file, the key or line, and the nearest valid name.
"""

from __future__ import annotations

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from mqhost.config.cluster import OPTIONS, PATH_SETTINGS, ClusterSpec, TopicSpec, parse_user
from mqhost.config.file_contents import FileContents, TopicInFile
from mqhost.config.file_kind import FileKind
from mqhost.config.paths import absolute_path, require_utf8
from mqhost.config.setting import quoted, setting_text
from mqhost.config.topic_list import parse_topic_list
from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

T = TypeVar("T")

CLUSTER_KEYS = (*OPTIONS, "config", "topics", "users")
TOPIC_KEYS = (
    "partitions",
    "replication_factor",
    "config",
    "records_file",
    "reader_properties",
    "key_schema",
    "value_schema",
)
TYPE_NAMES = {
    int: "a whole number",
    str: "text in quotes",
    bool: "true or false",
    dict: "a table",
    list: 'a list, as in ["a", "b"]',
}


def read_config_file(path: str | os.PathLike[str], given: ClusterSpec | None = None) -> ClusterSpec:
    """Read and check a file. Paths in it are relative to it, and come back absolute.

    `given` is what the caller will lay over the result. Its port 0 frees every port of the file.
    """
    absolute = Path(absolute_path("the configuration file", path))
    try:
        if FileKind.of(absolute) is FileKind.TOML:
            text = absolute.read_text(encoding="utf-8-sig")
            spec = _cluster(tomllib.loads(text), absolute.resolve().parent)
        else:
            from mqhost.config.kafka_files.reader import read_kafka_file

            spec = read_kafka_file(absolute, given)
        if given and given.port == 0:
            spec = replace(spec.on_free_ports(), port=spec.port)
        spec.check_each_part()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return replace(spec, file=_contents(spec, os.fsencode(absolute).decode(errors="replace")))


def _contents(spec: ClusterSpec, path: str) -> FileContents:
    options = {key: getattr(spec, key) for key in OPTIONS if getattr(spec, key) is not None}
    topics = {t.name: TopicInFile(t.partitions, t.replication_factor, t.config) for t in spec.topics}
    return FileContents(path, options, spec.config, topics, list(spec.users))


def _advice(text: str, error: str) -> str:
    """Text from a web page brings characters that look right, such as curly quotes and no-break spaces."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"Retype the {unicodedata.name(found, 'character').lower()} there as plain ASCII."
    return "Correct that line."


def _cluster(document: dict[str, Any], directory: Path) -> ClusterSpec:
    _check_keys(document, CLUSTER_KEYS, "")
    config = _settings(document, "")
    for name in PATH_SETTINGS:
        if config.get(name):
            config[name] = _path(name, directory, config[name])
    options: dict[str, Any] = {key: _value(document, key, wanted) for key, wanted in OPTIONS.items()}
    topics = tuple(_topics(document, directory))
    if options["schema_registry"] is None and any(topic.schema_files for topic in topics):
        options["schema_registry"] = True
    return ClusterSpec(**options, topics=topics, config=config, users=_users(document))


def _topics(document: dict[str, Any], directory: Path) -> Iterator[TopicSpec]:
    topics = document.get("topics", {})
    if isinstance(topics, list) and all(isinstance(entry, str) for entry in topics):
        yield from parse_topic_list(*topics)
    elif isinstance(topics, dict):
        for name, table in topics.items():
            yield from _topics_under(name, table, directory)
    else:
        raise ConfigError('Write each topic as a [topics.NAME] table, or all as topics = ["orders:6:3"].')


def _topics_under(name: str, table: object, directory: Path) -> Iterator[TopicSpec]:
    """TOML nests [topics.orders.v1] inside orders, but people mean the topic orders.v1."""
    if not isinstance(table, dict):
        raise ConfigError(f"{quoted('topics.' + name)} must be a table: write [topics.NAME] above its keys.")
    longer_names = {
        key: value
        for key, value in table.items()
        if key not in ("config", "reader_properties")
        and isinstance(value, dict)
        and not _looks_like_settings(value)
    }
    own = {key: value for key, value in table.items() if key not in longer_names}
    if own or not longer_names:
        prefix = f"topics.{name}."
        _check_keys(own, TOPIC_KEYS, prefix)
        yield TopicSpec(
            name,
            _value(own, "partitions", int, prefix),
            _value(own, "replication_factor", int, prefix),
            _settings(own, prefix),
            _file(own, "records_file", directory, prefix),
            _reader_properties(own, prefix),
            _file(own, "key_schema", directory, prefix),
            _file(own, "value_schema", directory, prefix),
        )
    for key, value in longer_names.items():
        yield from _topics_under(f"{name}.{key}", value, directory)


def _file(table: dict[str, Any], key: str, directory: Path, prefix: str) -> str | None:
    if (given := _value(table, key, str, prefix)) is None:
        return None
    path = _path(key, directory, given)
    if not os.path.isfile(path):
        raise ConfigError(
            f"{quoted(prefix + key)} names {path!r}, which is not a file. Give a path relative to this file."
        )
    return path


def _looks_like_settings(table: dict[str, Any]) -> bool:
    """Whether a nested table holds misplaced settings, such as `retention.ms = 1`, and is not a topic."""
    return any("." in key or key in ("ms", "bytes", "policy", "type", "insync") for key in table)


def _users(document: dict[str, Any]) -> dict[str, str]:
    users = document.get("users", [])
    if isinstance(users, list) and all(isinstance(entry, str) for entry in users):
        return dict(parse_user(entry, os.environ) for entry in users)
    if isinstance(users, dict) and all(isinstance(password, str) for password in users.values()):
        return users
    raise ConfigError('Write users = ["NAME:PASSWORD"], or a [users] table of NAME = "PASSWORD".')


def _settings(table: dict[str, Any], prefix: str) -> dict[str, str]:
    settings = {}
    for name, value in _flatten(_value(table, "config", dict, prefix) or {}):
        key = quoted(f"{prefix}config.{name}")
        if name in settings:
            raise ConfigError(f"{key} is set twice, with and without quotes: keep one.")
        if name in CLUSTER_KEYS + TOPIC_KEYS:
            raise ConfigError(f"{key} is not a Kafka setting: move {name} above the config table.")
        try:
            settings[name] = setting_text(value)
        except ConfigError as error:
            raise ConfigError(f"{key}: {error}") from None
    return settings


def _reader_properties(table: dict[str, Any], prefix: str) -> dict[str, str]:
    if not (given := _value(table, "reader_properties", dict, prefix)):
        return {}
    from mqhost.config.line_format import LineFormat

    key = quoted(f"{prefix}reader_properties")
    if "records_file" not in table:
        raise ConfigError(f"{key} describes a records_file, and the topic has none. Add one.")
    try:
        properties = {name: setting_text(value) for name, value in _flatten(given)}
        LineFormat.from_properties(properties)
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None
    return properties


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Undo the nesting that TOML makes of a dotted name without quotes."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _check_keys(table: dict[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for key, value in table.items():
        if key not in known:
            advice = did_you_mean(key, known, f"Use {', '.join(known)}; Kafka's settings go under config.")
            dotted_key, _ = next(_flatten({key: value}))
            raise ConfigError(f"Unknown key {quoted(prefix + dotted_key)}. {advice}")


def _value(table: dict[str, Any], key: str, wanted: type[T], prefix: str = "") -> T | None:
    value = table.get(key)
    if value is None or type(value) is wanted:
        return value
    raise ConfigError(f"{quoted(prefix + key)} is {quoted(str(value))}, but must be {TYPE_NAMES[wanted]}.")


def _path(key: str, directory: Path, text: str) -> str:
    return require_utf8(key, os.path.normpath(absolute_path(key, text, start=directory)))
