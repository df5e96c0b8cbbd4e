"""From the arguments that people pass to `Cluster` to the plain data that the rest takes."""

import os
import time
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from types import UnionType
from typing import TypeVar

from mqhost.bus.messages.time import MAX_AHEAD_MS
from mqhost.client.records import Header, NewRecord
from mqhost.config.cluster import TopicSpec, parse_user
from mqhost.config.paths import absolute_path, data_dir_path
from mqhost.config.setting import setting_text
from mqhost.config.topic_list import parse_topic_list
from mqhost.errors import ConfigError

T = TypeVar("T")

Data = str | bytes | None
Headers = Mapping[str, Data] | Iterable[tuple[str, Data]]
Users = Mapping[str, str] | Iterable[str]


def expect(what: str, value: T, kind: type | UnionType, meaning: str) -> T:
    """Refuse a wrong type here. Deeper in, it would raise an obscure error or be silently misread."""
    if not isinstance(value, kind):
        raise ConfigError(f"{what} must be {meaning}, not {type(value).__name__}.")
    return value


def topic_name(name: str) -> str:
    return expect("A topic's name", name, str, "text")


def group_name(name: str) -> str:
    if not expect("A group's name", name, str, "text"):
        raise ConfigError("A group's name cannot be empty.")
    return name


def path(what: str, given: str | os.PathLike[str], start: str | os.PathLike[str] = "") -> Path:
    return Path(absolute_path(what, expect(what, given, str | os.PathLike, "a path"), start))


def data_dir(given: str | os.PathLike[str]) -> str:
    return data_dir_path("data_dir", path("data_dir", given))


def duration_ms(duration: timedelta | None, parts: Mapping[str, float]) -> int:
    """The sum of a timedelta and timedelta's keywords, as a time to advance by."""
    expect("The time to advance by", duration, timedelta | None, "a timedelta, or keywords such as days=8")
    for name, number in parts.items():
        if isinstance(number, bool) or not isinstance(number, int | float) or number != number:
            raise ConfigError(f"{name} must be a number, not {number!r}.")
    try:
        total_ms = ((duration or timedelta()) + timedelta(**parts)) // timedelta(milliseconds=1)
    except OverflowError:
        total_ms = 0
    if not 0 < total_ms <= MAX_AHEAD_MS:
        raise ConfigError("Time advances by at least 1 ms and at most 100 years, as in advance_time(days=8).")
    return total_ms


def settings(config: Mapping[str, object] | None) -> dict[str, str]:
    expect("config", config, Mapping | None, 'a dict, such as {"min.insync.replicas": 2}')
    return {str(name): setting_text(value) for name, value in (config or {}).items()}


def topics(given: Iterable[str]) -> tuple[TopicSpec, ...]:
    return parse_topic_list(*_texts(given, 'Write topics as a list, such as ["orders:6:3"].'))


def users(given: Users | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return dict(given)
    texts = _texts(given, 'Write users as a dict, such as {"ada": "secret"}.')
    return dict(parse_user(text, os.environ) for text in texts)


def record(
    value: object,
    key: object,
    headers: Headers | None,
    partition: int | None,
    timestamp: int | datetime | None = None,
) -> NewRecord:
    expect("A partition", partition, int | None, "a whole number")
    expect("headers", headers, Iterable | None, "a dict or a list of pairs")
    encoded = list(map(_header, headers.items() if isinstance(headers, Mapping) else headers or ()))
    return NewRecord(
        record_bytes(value, "value"), record_bytes(key, "key"), encoded, partition, _timestamp_ms(timestamp)
    )


def _timestamp_ms(given: int | datetime | None) -> int:
    expect("A timestamp", given, int | datetime | None, "whole milliseconds since 1970, or a datetime")
    if given is None:
        return int(time.time() * 1000)
    milliseconds = given if isinstance(given, int) else round(given.timestamp() * 1000)
    if not 0 <= milliseconds < 2**63:
        raise ConfigError(f"A timestamp counts milliseconds from 1970 on, so it cannot be {milliseconds}.")
    return milliseconds


def _texts(given: object, advice: str) -> list[str]:
    if isinstance(given, Iterable | None) and not isinstance(given, Mapping):
        texts = [given] if isinstance(given, str) else list(given or ())
        if all(isinstance(text, str) for text in texts):
            return texts
    raise ConfigError(advice)


def _header(pair: object) -> Header:
    match pair:
        case (str(name), data) if "\0" not in name:  # librdkafka would cut the name there.
            return name, record_bytes(data, "header")
    raise ConfigError('Write headers as {"name": "text"}, or as a list of such pairs.')


def record_bytes(data: object, what: str) -> bytes | None:
    if isinstance(data, str):
        try:
            return data.encode()
        except UnicodeEncodeError as error:
            raise ConfigError(f"A record's {what} cannot be UTF-8: {error.reason}. Give bytes.") from None
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if data is None:
        return None
    import json  # Not orjson, which writes NaN as null and refuses integers past 64 bits.

    try:
        return json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"A record's {what} is bytes, text, None or JSON data. {error}. Encode it first."
        ) from None


def racks(given: list[str] | tuple[str, ...] | None) -> list[str] | None:
    return None if given is None else list(expect("racks", given, list | tuple, 'a list, such as ["a", "b"]'))
