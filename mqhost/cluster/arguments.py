"""From the arguments that people pass to `Cluster` to the plain data that the rest takes."""

import os
import time
from collections.abc import Iterable, Mapping

from mqhost.client.records import NewRecord
from mqhost.config.cluster import TopicSpec, parse_user
from mqhost.config.setting import setting_text
from mqhost.errors import ConfigError

Data = str | bytes | None
Headers = Mapping[str, Data] | Iterable[tuple[str, Data]]
Users = Mapping[str, str] | Iterable[str]


def settings(config: Mapping[str, object] | None) -> dict[str, str]:
    return {name: setting_text(value) for name, value in (config or {}).items()}


def topics(given: Iterable[str]) -> tuple[TopicSpec, ...]:
    if isinstance(given, Mapping):
        raise ConfigError('Write topics as a list, such as ["orders:6:3"].')
    return tuple(map(TopicSpec.parse, [given] if isinstance(given, str) else given))


def users(given: Users | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return dict(given)
    return dict(parse_user(text, os.environ) for text in ([given] if isinstance(given, str) else given or ()))


def record(value: Data, key: Data, headers: Headers | None, partition: int | None) -> NewRecord:
    pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
    encoded = [(name, _bytes(data, "header")) for name, data in pairs]
    return NewRecord(_bytes(value, "value"), _bytes(key, "key"), encoded, partition, int(time.time() * 1000))


def _bytes(data: object, what: str) -> bytes | None:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if data is not None:
        raise ConfigError(
            f"A record's {what} is bytes, str or None, not {type(data).__name__}. Encode it first."
        )
    return None
