"""From the arguments of `Cluster.produce` and `produce_many` to written records."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from mqhost.client.records import Record
from mqhost.cluster import arguments, kept_producer
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError


def produce(
    session: Session,
    topic: str,
    values: Iterable[object],
    keys: Iterable[object] | None,
    headers: arguments.Headers | None,
    partition: int | None,
    timestamp: int | datetime | None,
    schema: str | None,
    key_schema: str | None,
    message: str | None,
) -> list[Record]:
    """Every record is encoded before the first is written, so a bad one writes nothing."""
    if not 0 < len(arguments.topic_name(topic)) < 250 or not topic.isascii():
        raise ConfigError("A topic's name has 1 to 249 letters, digits, '.', '_' and '-'.")
    values = _listed("values", values)
    keys = [None] * len(values) if keys is None else _listed("keys", keys)
    if len(keys) != len(values):
        raise ConfigError(f"Give one key for each value: there are {len(keys)} for {len(values)}.")
    if (schema, key_schema, message) != (None, None, None):
        from mqhost.cluster.schemas import encoder_for

        values = list(map(encoder_for(session, schema, message), values))
        keys = list(map(encoder_for(session, key_schema), keys))
    shared = arguments.record(None, None, headers, partition, timestamp)  # `headers` may be an iterator.
    records = [
        shared._replace(value=arguments.record_bytes(value, "value"), key=arguments.record_bytes(key, "key"))
        for value, key in zip(values, keys, strict=True)
    ]
    return kept_producer.write(session, topic, records)


def _listed(what: str, given: Iterable[object]) -> list[object]:
    if isinstance(given, str | bytes | bytearray | Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"{what} must be a list, with one for each record, not {type(given).__name__}.")
    return list(given)
