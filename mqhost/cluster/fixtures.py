"""Registering topics' declared schemas, and filling them from their `records_file`: wholly, or not at all."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mqhost.bus.messages.controller import DeleteTopics
from mqhost.client.record_files import Encoders, read_records_file
from mqhost.client.records import NewRecord
from mqhost.cluster.session import Session
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.errors import ConfigError, MqhostError

if TYPE_CHECKING:
    from mqhost.client.admin import Admin
    from mqhost.cluster.declared_schemas import DeclaredSchema

_BATCH_OVERHEAD_BYTES = 68  # The least that a batch of one record takes beside its key, value and headers.


class Fixture(NamedTuple):
    path: Path  # Of the `records_file`, if there are any records.
    reader_properties: Mapping[str, str]
    records: list[NewRecord]
    schemas: list[DeclaredSchema]


def read_fixtures(spec: ClusterSpec) -> dict[str, Fixture]:
    """Every topic's files. They are read first, so that a bad one starts nothing."""
    return {topic.name: _read(topic) for topic in spec.topics if topic.has_files}


def _read(topic: TopicSpec) -> Fixture:
    schemas, records = [], []
    if topic.schema_files:
        from mqhost.cluster.declared_schemas import read_declared_schemas

        schemas = read_declared_schemas(topic)
    path = Path(topic.records_file or "")
    if topic.records_file is not None:
        records = read_records_file(path, topic.partitions, None, topic.reader_properties, _encoders(schemas))
    return Fixture(path, topic.reader_properties, records, schemas)


def _encoders(schemas: list[DeclaredSchema]) -> Encoders:
    return {schema.part: schema.encoder.encode_text for schema in schemas}


def load_fixtures(session: Session, fixtures: Mapping[str, Fixture], created: Iterable[str]) -> list[str]:
    """Register every declared schema, and fill the topics that were just created. Returns warnings."""
    names = [name for name in created if name in fixtures and fixtures[name].records]
    try:
        fixtures = {name: _registered(session, fixture) for name, fixture in fixtures.items()}
        if not names:
            return []
        from mqhost.client.admin import Admin

        with Admin(session.owner_settings()) as admin:
            return [warning for name in names if (warning := _load(admin, name, fixtures[name]))]
    except BaseException:
        # A topic is filled only when it is created, so a half-filled one would stay that way.
        if names:
            topics = session.image().topics
            session.call(DeleteTopics([topics[name].id for name in names], "its records_file did not load"))
        raise


def _registered(session: Session, fixture: Fixture) -> Fixture:
    for schema in fixture.schemas:
        fixture = fixture._replace(records=schema.register(session.registry(), fixture.records))
    return fixture


def _load(admin: Admin, topic: str, fixture: Fixture) -> str | None:
    from mqhost.client.writer import write_records

    try:
        write_records(admin.settings, topic, fixture.records, max_batch_bytes=admin.max_batch_bytes(topic))
    except MqhostError as error:
        _blame_a_line(admin, topic, fixture)
        raise ConfigError(f"{fixture.path} did not load. {error}") from None
    times = [each.timestamp for each in fixture.records if each.timestamp and each.timestamp > 0]
    warning = admin.expiry_warning(topic, min(times)) if times else None
    if warning and admin.topic_config(topic)["retention.ms"].source == "default":
        # The file is loaded only once, so a retention that nobody chose must not delete its old records.
        admin.alter_topic(topic, {"retention.ms": -1})
        return None
    return warning


def _blame_a_line(admin: Admin, topic: str, fixture: Fixture) -> None:
    """A broker refuses a whole batch, so read the file again for the first record that the topic forbids."""
    config = {name: setting.value or "" for name, setting in admin.topic_config(topic).items()}
    latest_ms = time.time() * 1000 + int(config["message.timestamp.after.max.ms"])

    def check(record: NewRecord) -> None:
        parts = [record.key, record.value, *(data for _, data in record.headers)]
        size_bytes = _BATCH_OVERHEAD_BYTES + sum(len(part or b"") for part in parts)
        if size_bytes > int(config["max.message.bytes"]):
            raise ValueError(f"this record is too large for '{topic}'. Raise its max.message.bytes")
        if record.key is None and "compact" in config["cleanup.policy"]:
            raise ValueError(f"'{topic}' is compacted, so each record needs a \"key\"")
        if config["message.timestamp.type"] == "CreateTime" and (record.timestamp or 0) > latest_ms:
            raise ValueError('"timestamp" is in the future. Write milliseconds since 1970')

    partition_count = len(admin.topic(topic).partitions)
    read_records_file(
        fixture.path, partition_count, check, fixture.reader_properties, _encoders(fixture.schemas)
    )
