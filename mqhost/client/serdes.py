"""Keys and values to and from the bytes that Confluent's serializers write: a schema's id, then the data."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from mqhost.client.records import Header, Record
from mqhost.client.registry import NO_SCHEMA, Link, Registry, RegistryError, SchemaText
from mqhost.real_time import real_seconds
from mqhost.schema_registry.formats import (
    Framed,
    InvalidSchemaError,
    InvalidValueError,
    Reference,
    Schema,
    SchemaError,
    frame,
    parse,
    unframe,
)

_UNKNOWN_FOR_SECONDS = (
    1.0  # An unknown id may be registered later, but is not worth a request for each record.
)
_MAX_REFERENCE_DEPTH = 100


@dataclass(frozen=True, slots=True)
class DecodedRecord:
    """A `Record` whose key and value are Python values. One that no schema wrote stays bytes, with no id.

    A schema's id is its GUID, as text, if the producer put that in a header.
    """

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: Any
    value: Any
    headers: list[Header]
    key_schema_id: int | str | None = None
    value_schema_id: int | str | None = None


class _Fraction(float):
    """Keeps its digits for an Avro decimal, which may have more of them than a float holds."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class Encoder(NamedTuple):
    schema_id: int
    schema: Schema
    message: str | None = None  # Of a Protobuf file. None means the first.

    @classmethod
    def for_subject(cls, registry: Registry, subject: str, message: str | None = None) -> Self:
        """With the subject's latest version."""
        entry = registry.entry(subject)
        if message is not None and entry.schema.schema_type != "PROTOBUF":
            raise InvalidValueError(f"Only Protobuf has messages, and '{subject}' is not Protobuf.")
        return cls(entry.id, Schemas(registry).parsed(entry.schema), message)

    def encode(self, value: object) -> bytes:
        return frame(self.schema_id, self.schema.encode(value, message=self.message))

    def encode_text(self, data: bytes, is_string: bool) -> bytes:
        """From JSON, or from the bare text of a string, such as the key `alice`. Raises ValueError.

        Where the schema takes both readings, as with `42`, `is_string` chooses the bare text.
        """
        text = data.decode()
        try:
            readings = [json.loads(text, parse_float=_Fraction), text]
        except (ValueError, RecursionError) as error:
            if not is_string and text.lstrip().startswith(("{", "[")):
                raise ValueError(f"It is not JSON ({getattr(error, 'msg', error)})") from None
            readings = [text]
        failures = []
        for reading in reversed(readings) if is_string else readings:
            try:
                return self.encode(reading)
            except InvalidValueError as failure:
                failures.append(failure)
        raise ValueError(str(failures[-1 if is_string else 0]).removesuffix("."))


class Schemas:
    """A registry's schemas, each fetched and parsed once. An id never comes to mean another schema."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._by_id: dict[tuple[int | str, str], Schema] = {}
        self._by_version: dict[tuple[str, int], Schema] = {}
        self._unknown_until: dict[tuple[int | str, str], float] = {}

    def find(self, id_or_guid: int | str, subject: str) -> Schema | None:
        key = id_or_guid, subject
        if key not in self._by_id and real_seconds() >= self._unknown_until.get(key, 0):
            try:
                self._by_id[key] = self.parsed(self._registry.schema(id_or_guid, subject))
            except RegistryError as error:
                if error.code != NO_SCHEMA:
                    raise
                self._unknown_until[key] = real_seconds() + _UNKNOWN_FOR_SECONDS
        return self._by_id.get(key)

    def parsed(self, schema: SchemaText, depth: int = 0) -> Schema:
        if depth > _MAX_REFERENCE_DEPTH:
            raise InvalidSchemaError(f"The schema's references go more than {_MAX_REFERENCE_DEPTH} deep.")
        references = [Reference(link.name, self._referenced(link, depth)) for link in schema.references]
        return parse(schema.schema_type, schema.text, references)

    def _referenced(self, link: Link, depth: int) -> Schema:
        key = link.subject, link.version
        if key not in self._by_version:
            self._by_version[key] = self.parsed(self._registry.entry(*key, deleted=True).schema, depth + 1)
        return self._by_version[key]


def framing(record: Record, part: str) -> tuple[int | str, Framed] | None:
    """The id or GUID that the record's "key" or "value" names. None if no registry's serializer wrote it."""
    data: bytes | None = getattr(record, part)
    header = dict(record.headers).get(f"__{part}_schema_id")
    if data is None or not (header or data.startswith(b"\0")):
        return None
    try:
        framed = unframe(data, header)
    except InvalidValueError:
        return None
    # Ids count from 1, and a small number from Kafka's LongSerializer also starts with five zeros.
    id_or_guid = framed.guid or framed.schema_id
    return (id_or_guid, framed) if id_or_guid else None


class Decoder:
    def __init__(self, registry: Registry, *, as_json: bool = False) -> None:
        """With `as_json`, bytes, dates and decimals come as text."""
        self._schemas = Schemas(registry)
        self._as_json = as_json

    def decode(self, record: Record) -> DecodedRecord:
        """Raises SchemaError for a value that names a schema and cannot be read with it."""
        try:
            value, value_id = self._part(record, "value")
        except SchemaError as error:
            place = f"offset {record.offset} of {record.topic}-{record.partition}"
            raise InvalidValueError(f"Cannot decode the value at {place}. {error}") from None
        key, key_id = record.key, None
        with suppress(InvalidValueError):  # A binary key, such as a UUID's bytes, may only look as if framed.
            key, key_id = self._part(record, "key")
        return DecodedRecord(
            record.topic,
            record.partition,
            record.offset,
            record.timestamp,
            key,
            value,
            record.headers,
            key_id,
            value_id,
        )

    def _part(self, record: Record, part: str) -> tuple[Any, int | str | None]:
        if (found := framing(record, part)) is None:
            return getattr(record, part), None
        id_or_guid, framed = found
        schema = self._schemas.find(id_or_guid, f"{record.topic}-{part}")
        if schema is None:
            raise InvalidValueError(f"The registry has no schema with the id {id_or_guid}.")
        return schema.decode(framed.payload, as_json=self._as_json), id_or_guid


def as_json_text(decoded: DecodedRecord) -> Record:
    """The record with JSON text in place of what was decoded. The `Decoder` must have had `as_json`."""
    key = decoded.key if decoded.key_schema_id is None else _json(decoded.key)
    value = decoded.value if decoded.value_schema_id is None else _json(decoded.value)
    return Record(
        decoded.topic, decoded.partition, decoded.offset, decoded.timestamp, key, value, decoded.headers
    )


def as_json_line(decoded: DecodedRecord) -> bytes:
    """As `consume --json` prints a record, with kcat's names for the ids."""
    from mqhost.client.record_files import content_fields

    ids: Mapping[str, int | str | None] = {"key": decoded.key_schema_id, "value": decoded.value_schema_id}
    parts = [part for part, schema_id in ids.items() if schema_id is not None]
    # These headers belong to the old bytes. Produced again beside new ones, they would mislead consumers.
    spent = [f"__{part}_schema_id" for part in parts]
    fields = {name: getattr(decoded, name) for name in ("topic", "partition", "offset", "timestamp")}
    fields |= content_fields(
        None if "key" in parts else decoded.key,
        None if "value" in parts else decoded.value,
        [header for header in decoded.headers if header[0] not in spent],
    )
    for part in parts:
        fields |= {part: getattr(decoded, part), f"{part}_schema_id": ids[part]}
    return _json(fields)


def _json(value: object) -> bytes:
    """Not orjson, which refuses the integers past 64 bits that JSON Schema allows."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
