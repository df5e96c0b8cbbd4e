"""`Cluster`'s calls that change a topic or move a group's offsets, as an admin client would."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from mqhost.client.admin import Admin
from mqhost.client.groups import Groups
from mqhost.client.positions import Position, parse_position
from mqhost.cluster import arguments, waits
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError


class Place(NamedTuple):
    topic: str
    partition: int
    offset: int


def _connect(session: Session, topic: str | None = None) -> Admin:
    waits.leaders(session, topic).block()
    return Admin(session.owner_settings())


def alter_topic(session: Session, name: str, config: Mapping[str, object]) -> None:
    arguments.expect("config", config, Mapping, 'a dict, such as {"retention.ms": 1000}')
    with _connect(session, arguments.topic_name(name)) as admin:
        admin.topic(name)
        if config:
            admin.alter_topic(name, {str(key): value for key, value in config.items()})


def alter_group(session: Session, name: str, config: Mapping[str, object]) -> None:
    arguments.group_name(name)
    arguments.expect("config", config, Mapping, 'a dict, such as {"share.auto.offset.reset": "earliest"}')
    if config:
        with _connect(session) as admin:
            Groups(admin).alter(name, {str(key): value for key, value in config.items()})


def add_partitions(session: Session, name: str, count: int | None, total: int | None) -> int:
    arguments.expect("count", count, int | None, "a whole number")
    arguments.expect("total", total, int | None, "a whole number")
    if (count is None) == (total is None):
        raise ConfigError("Give either the new total of partitions, or the count= to add.")
    with _connect(session, arguments.topic_name(name)) as admin:
        present = len(admin.topic(name).partitions)
        if total is None:
            total = present + (count or 0)
        if total <= present:
            raise ConfigError(f"Topic '{name}' can only grow, so it cannot go from {present} to {total}.")
        admin.add_partitions(name, total)
    return total


def trim(session: Session, topic: str, before: int | str | datetime, partition: int | None) -> list[Place]:
    position, partitions = _position(before), _partitions(partition)
    with _connect(session, arguments.topic_name(topic)) as admin:
        return [Place(*key, offset) for key, offset in admin.trim(topic, position, partitions).items()]


def seek(
    session: Session, group: str, to: int | str | datetime, topic: str | None, partition: int | None
) -> list[Place]:
    arguments.group_name(group)
    position, partitions = _position(to), _partitions(partition)
    with _connect(session) as admin:
        groups = Groups(admin)
        if topic is not None:
            topics = [arguments.topic_name(topic)]
        elif not (topics := sorted({name for name, _ in groups.committed(group)})):
            raise ConfigError(f"Group '{group}' has no offsets yet. Name a topic with topic=.")
        keys = [key for each in admin.named_topics(topics) for key in each.select(partitions)]
        offsets = admin.locate(keys, position)
        groups.seek(group, offsets)
    return [Place(*key, offset) for key, offset in offsets.items()]


def _position(given: int | str | datetime) -> Position:
    arguments.expect("A position", given, int | str | datetime, '"start", "end", an offset or a datetime')
    return parse_position(f"@{given.isoformat()}" if isinstance(given, datetime) else str(given))


def _partitions(given: int | None) -> list[int]:
    return [] if given is None else [arguments.expect("A partition", given, int, "a whole number")]
