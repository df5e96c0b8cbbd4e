"""What someone asked a cluster to be, from flags, mqhost.toml or `Cluster(...)`.

None means "not given", so that one description can be laid over another.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from mqhost.config import MAX_BROKERS
from mqhost.config.broker import TIMINGS, BrokerConfig
from mqhost.config.checks import check_broker_config, check_key_set
from mqhost.config.file_contents import FileContents
from mqhost.config.kinds import SortedSettings, no_effect_notice, sort_settings, sort_topic_settings
from mqhost.config.listeners import MAX_PORT, BrokerPorts, check_listeners, on_free_ports, plan_listeners
from mqhost.config.paths import absolute_path, require_utf8
from mqhost.config.setting import quoted
from mqhost.config.topic import check_topic_name, check_topic_settings
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError
from mqhost.text import safe_text

T = TypeVar("T", "TopicSpec", "ClusterSpec")

DEFAULT_BROKERS = 3
MAX_RACK_LENGTH = 255
# The fields of ClusterSpec that hold one value. Each is also a flag, and a key of mqhost.toml.
OPTIONS: dict[str, Any] = {
    "brokers": int,
    "port": int,
    "timings": str,
    "advertise": str,
    "all_interfaces": bool,
    "tls": bool,
    "oauth": bool,
    "oauth_port": int,
    "schema_registry": bool,
    "schema_registry_port": int,
    "schema_compatibility": str,
    "racks": list,
}
DEFAULT_SCHEMA_COMPATIBILITY = "BACKWARD"
_COMPATIBILITY_LEVELS = (
    "NONE",
    *(f"{way}{reach}" for way in ("BACKWARD", "FORWARD", "FULL") for reach in ("", "_TRANSITIVE")),
)
INTERNAL_TOPICS = ("__consumer_offsets", "__transaction_state", "__share_group_state")
PATH_SETTINGS = ("ssl.keystore.location", "ssl.truststore.location")
REPLICA_COUNTS = (
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
)


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int | None = None
    replication_factor: int | None = None
    config: dict[str, str] = field(default_factory=dict)
    records_file: str | None = None
    reader_properties: dict[str, str] = field(default_factory=dict)  # For a file of text lines, not JSON.
    key_schema: str | None = None  # A file, as is `value_schema`.
    value_schema: str | None = None

    @property
    def schema_files(self) -> dict[str, str]:
        """For "key" and "value", where given."""
        files = {"key": self.key_schema, "value": self.value_schema}
        return {part: path for part, path in files.items() if path is not None}

    @property
    def has_files(self) -> bool:
        return self.records_file is not None or bool(self.schema_files)

    @classmethod
    def parse(cls, text: str) -> TopicSpec:
        """Read NAME[:PARTITIONS[:REPLICATION]]."""
        name, *counts = text.split(":")
        if len(counts) > 2 or not all(count.isdecimal() and len(count) < 10 for count in counts if count):
            raise ConfigError(
                f"Cannot read the topic {quoted(text)}: write NAME[:PARTITIONS[:REPLICATION]], as in a:6:3."
            )
        partitions, replication_factor = (int(count) if count else None for count in [*counts, "", ""][:2])
        return cls(name, partitions, replication_factor)

    def check(self) -> None:
        ConfigError.raise_all(list(self.problems()))

    def problems(self) -> Iterator[str]:
        """What is wrong on a cluster of any size."""
        try:
            check_topic_name(self.name)
        except ApiError as error:
            yield str(error.message)
            return
        if self.name in INTERNAL_TOPICS:
            yield f"The cluster makes {self.name} itself: leave it out."
        for what, count in (("partition", self.partitions), ("replica", self.replication_factor)):
            if count is not None and not _is_within(count, 1, 2**31 - 1):
                yield f"Topic {self.name} cannot have {count!r} {what}s: give it at least 1."
        settings = sort_topic_settings(self.config)
        yield from (f"Topic {self.name}: {problem}" for problem in settings.problems.values())
        try:
            check_topic_settings(settings.obeyed)
        except ApiError as error:
            yield f"Topic {self.name}: {error.message}"


@dataclass(frozen=True)
class ClusterSpec:
    brokers: int | None = None
    port: int | None = None
    topics: tuple[TopicSpec, ...] = ()
    config: dict[str, str] = field(default_factory=dict)
    timings: str | None = None
    advertise: str | None = None
    tls: bool | None = None
    users: dict[str, str] = field(default_factory=dict, repr=False)  # Passwords, by name.
    all_interfaces: bool | None = None  # Whether other machines may reach the listener of `advertise`.
    schema_registry: bool | None = None
    schema_registry_port: int | None = None
    schema_compatibility: str | None = None  # The registry's level wherever a client has set none.
    schema_ids_file: str | None = None  # Shared with other clusters. None: its own, in the data directory.
    file: FileContents | None = field(default=None, repr=False, compare=False)  # The part from mqhost.toml.
    force: bool = False  # Undo lines taken out of that file even if the defaults then delete records.
    broker_ports: tuple[BrokerPorts, ...] | None = None  # None: ids count from 1, and ports from `port`.
    # What was given and is left out or done differently, a line each. See `all_notices`.
    notices: tuple[str, ...] = field(default=(), repr=False, compare=False)
    no_effect: tuple[str, ...] = field(default=(), repr=False, compare=False)  # Names no app can observe.
    racks: list[str] | None = None  # Brokers take them in turn. An empty name stands for no rack.
    oauth: bool | None = None
    oauth_port: int | None = None  # The token endpoint's.

    def __post_init__(self) -> None:
        object.__setattr__(self, "config", self._keep(self.config, sort_settings(self.config)))
        topics = [
            replace(topic, config=self._keep(topic.config, sort_topic_settings(topic.config)))
            if topic.config
            else topic
            for topic in self.topics
        ]
        object.__setattr__(self, "topics", tuple(topics))
        # Settings are remembered, and the next start may be from another directory.
        paths = {name: self.config[name] for name in PATH_SETTINGS if self.config.get(name)}
        absolute = {
            name: require_utf8(name, os.path.normpath(absolute_path(name, path)))
            for name, path in paths.items()
        }
        object.__setattr__(self, "config", self.config | absolute)

    def _keep(self, given: dict[str, str], settings: SortedSettings) -> dict[str, str]:
        """The settings that are obeyed, and those that a check will refuse. The rest leave only their names.

        So a password among them is never sent to the cluster or stored.
        """
        object.__setattr__(self, "notices", _joined(self.notices, settings.notices))
        object.__setattr__(self, "no_effect", _joined(self.no_effect, settings.no_effect))
        return settings.obeyed | {name: given[name] for name in settings.problems}

    def all_notices(self) -> list[str]:
        """What to tell whoever starts this cluster."""
        return [safe_text(notice) for notice in (*self.notices, *no_effect_notice(self.no_effect))]

    @property
    def wants_schema_registry(self) -> bool:
        """Giving it a port asks for it too."""
        return self.schema_registry_port is not None if self.schema_registry is None else self.schema_registry

    def overlay(self, other: ClusterSpec) -> ClusterSpec:
        """This description with whatever `other` gives on top. Topics, settings and users merge by name."""
        topics: dict[str, TopicSpec] = {}
        for topic in (*self.topics, *other.topics):
            topics[topic.name] = _overlaid(topics.get(topic.name, topic), topic)
        return replace(
            _overlaid(self, other),
            topics=tuple(topics.values()),
            force=self.force or other.force,
            notices=_joined(self.notices, other.notices),
            no_effect=_joined(self.no_effect, other.no_effect),
        )

    def on_free_ports(self) -> ClusterSpec:
        """The same cluster with no fixed port, so that it can run beside the one that it describes."""
        config = {
            name: on_free_ports(text) if name in ("listeners", "advertised.listeners") else text
            for name, text in self.config.items()
        }
        advertise = self.advertise
        if advertise and (advertise.count(":") == 1 or "]:" in advertise):
            advertise = on_free_ports(advertise)
        broker_ports = self.broker_ports and tuple(
            BrokerPorts(each.id, dict.fromkeys(each.ports, 0)) for each in self.broker_ports
        )
        return replace(
            self,
            port=0,
            config=config,
            advertise=advertise,
            broker_ports=broker_ports,
            schema_registry_port=self.schema_registry_port and 0,
            oauth_port=self.oauth_port and 0,
        )

    def check_each_part(self) -> None:
        """Raise one ConfigError for all that is wrong in itself, whatever `overlay` may add later."""
        ConfigError.raise_all(list(self._problems()))

    def _problems(self) -> Iterator[str]:
        if self.brokers is not None and not _is_within(self.brokers, 1, MAX_BROKERS):
            yield f"A cluster cannot have {self.brokers!r} brokers: use 1 to {MAX_BROKERS}."
        for port in (self.port, self.schema_registry_port, self.oauth_port):
            if port is not None and not _is_within(port, 0, MAX_PORT):
                yield f"{port!r} is not a port: use 1 to {MAX_PORT}, or 0 for free ones."
        if (level := self.schema_compatibility) is not None and level.upper() not in _COMPATIBILITY_LEVELS:
            yield f"{level!r} is not a compatibility level: use one of {', '.join(_COMPATIBILITY_LEVELS)}."
        if self.timings not in (None, *TIMINGS):
            yield f"Unknown timings {self.timings!r}: use {' or '.join(TIMINGS)}."
        for rack in [*(self.racks or ()), self.config.get("broker.rack", "")]:
            if not (isinstance(rack, str) and rack.isprintable() and len(rack) <= MAX_RACK_LENGTH):
                advice = f"use printable text, up to {MAX_RACK_LENGTH} characters"
                yield f"{quoted(str(rack))} cannot name a rack: {advice}."
        yield from sort_settings(self.config).problems.values()
        for topic in self.topics:
            yield from topic.problems()
        for name, password in self.users.items():
            if not (isinstance(name, str) and name and name.isprintable()):
                yield f"{name!r} cannot be a user's name: use printable text."
            elif not (isinstance(password, str) and password and password.isprintable()):
                yield f"User {quoted(name)} needs a password of printable text: give one."

    def check(self) -> None:
        """Raise ConfigError unless this cluster can start. Call it on the final overlay."""
        self.check_each_part()
        brokers = self.brokers or DEFAULT_BROKERS
        config = BrokerConfig.resolve(self.config, brokers=brokers, timings=self.timings or "fast")
        check_broker_config(config)
        if not self.oauth:
            check_key_set(config)
        if self.oauth_port and self.oauth is None:
            raise ConfigError("--oauth-port is the port of the token endpoint: add --oauth.")
        replica_counts = {name: next(config.candidates(name)).value for name in REPLICA_COUNTS}
        replica_counts |= {f"Topic {topic.name}": topic.replication_factor or 1 for topic in self.topics}
        for asker, replicas in replica_counts.items():
            if replicas > brokers:
                raise ConfigError(
                    f"{asker} asks for {replicas} replicas, but the cluster has {brokers} "
                    f"broker{'s' * (brokers > 1)}: ask for fewer replicas, or start {replicas} brokers."
                )
        if self.racks and config.broker_rack:
            raise ConfigError("Both racks and broker.rack are given: keep one, as with `-c broker.rack=`.")
        self._check_topic_names_differ()
        for topic in self.topics:
            if topic.schema_files and not self.wants_schema_registry:
                raise ConfigError(
                    f"Topic {topic.name} has a schema, but the Schema Registry is switched off: "
                    "switch it on, or take the schema out."
                )
        listeners = plan_listeners(
            config, broker_id=1, port=self.port, advertise=self.advertise, tls=bool(self.tls)
        )
        has_own_ports = self.broker_ports and self.broker_ports[0].ports
        check_listeners(listeners, 1 if has_own_ports else brokers)
        if not any(listener.uses_tls for listener in listeners):
            for name, setting in BrokerConfig.DECLARED.items():
                if name.startswith("ssl.") and getattr(config, setting.attribute) != setting.default:
                    raise ConfigError(f"{name} has no effect, as no listener uses TLS: add --tls.")

    def _check_topic_names_differ(self) -> None:
        first_spellings: dict[str, str] = {}
        for topic in self.topics:
            first = first_spellings.setdefault(topic.name.replace(".", "_"), topic.name)
            if first != topic.name:
                raise ConfigError(
                    f"Topics {first} and {topic.name} collide, as Kafka counts '.' and '_' alike: rename one."
                )


def password_variable(user: str) -> str:
    """The environment variable that may hold a user's password."""
    return "MQHOST_PASSWORD_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in user).upper()


def parse_user(text: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """Read NAME:PASSWORD, or NAME alone with the password in the environment."""
    name, colon, password = text.partition(":")
    if not colon:
        password = environment.get(password_variable(name), "")
    if not password:
        # Someone who typed NAME=PASSWORD must not see the password echoed in the error.
        if not colon and not set(name).isdisjoint("= ,/;"):
            raise ConfigError("A user has no password: write NAME:PASSWORD, with a colon.")
        raise ConfigError(
            f"User {quoted(name)} has no password: write NAME:PASSWORD, or set {password_variable(name)}."
        )
    return name, password


def _overlaid(below: T, above: T) -> T:
    """Field by field: tables are merged, and any other value of `above` wins unless it is None."""
    given = {each.name: value for each in fields(above) if (value := getattr(above, each.name)) is not None}
    merged = {name: getattr(below, name) | value for name, value in given.items() if isinstance(value, dict)}
    return replace(below, **given | merged)


def _joined(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _is_within(value: object, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest
