"""Topics: creating, describing, changing, trimming and deleting them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import confluent_kafka
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from mqhost.client.connection import (
    LEADER_UNSETTLED,
    TIMEOUT_SECONDS,
    Settings,
    connect,
    patiently,
    require_release,
)
from mqhost.client.errors import ClientError, explained, no_leader, no_partition, not_found
from mqhost.client.positions import END, Position, Span, TopicPartition, locate
from mqhost.config.setting import setting_text
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.observe.snapshot import PartitionInfo
from mqhost.real_time import real_seconds

T = TypeVar("T")

INTERNAL_TOPICS = ("__consumer_offsets", "__transaction_state", "__share_group_state")

_STRAGGLER_SECONDS = 2.0  # How long a change waits for the last broker, which may be hung or cut off.
_SOURCES = {ConfigSource.DYNAMIC_TOPIC_CONFIG.value: "topic", ConfigSource.DEFAULT_CONFIG.value: "default"}


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: list[PartitionInfo]  # Without their offsets: see `Admin.spans`.

    @property
    def internal(self) -> bool:
        return self.name in INTERNAL_TOPICS

    @property
    def replication_factor(self) -> int:
        return min((len(partition.replicas) for partition in self.partitions), default=0)

    def online(self) -> list[TopicPartition]:
        """The partitions that have a leader."""
        return [(self.name, each.partition) for each in self.partitions if each.leader is not None]

    def select(self, partitions: Collection[int] = ()) -> list[TopicPartition]:
        """These partitions, or all. Each must exist and have a leader."""
        chosen = sorted(set(partitions)) or range(len(self.partitions))
        for partition in chosen:
            if not 0 <= partition < len(self.partitions):
                raise no_partition(self.name, partition, len(self.partitions))
            if self.partitions[partition].leader is None:
                raise no_leader(self.name, partition)
        return [(self.name, partition) for partition in chosen]


@dataclass(frozen=True)
class Setting:
    value: str | None
    source: str  # "topic", "broker" or "default"


class Admin:
    """A connection for managing a cluster. `groups.Groups` builds on it."""

    def __init__(self, settings: Settings, *, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.settings = settings
        self.timeout_seconds = timeout_seconds
        self.reconnect()

    def reconnect(self) -> None:
        """Replace the client. What the old one remembered, and was still waiting for, goes with it."""
        defaults = {
            "socket.timeout.ms": max(10, int(self.timeout_seconds * 1000)),
            "allow.auto.create.topics": False,
        }
        self.client, metadata = connect(
            AdminClient, "admin", {**defaults, **self.settings}, self.timeout_seconds
        )
        self.cluster_id: str | None = metadata.cluster_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        del self.client  # The library has no other way to end it.

    def result(self, future: Future[Any]) -> Any:
        """Wait for an answer. librdkafka's own timeout bounds the wait."""
        while not wait([future], 0.25).done:
            self.client.poll(0)  # Else connection errors would queue up without bound.
        return future.result()

    def ask(self, question: Callable[[float], T], passing: Collection[str] = ()) -> T:
        return patiently(self.client, self.timeout_seconds, question, passing)

    def broker_ids(self) -> list[int]:
        with explained("list the brokers"):
            return sorted(self.ask(lambda seconds: self.client.list_topics(timeout=seconds)).brokers)

    def broker_addresses(self) -> list[tuple[str, int]]:
        with explained("list the brokers"):
            brokers = self.ask(lambda seconds: self.client.list_topics(timeout=seconds)).brokers
        return [(str(each.host), each.port) for each in brokers.values()]

    def topics(self) -> dict[str, Topic]:
        """Every topic, internal ones too, in order of name."""
        self.client.poll(0)
        with explained("list the topics"):
            found = self.ask(lambda seconds: self.client.list_topics(timeout=seconds)).topics
        return {
            name: Topic(
                name,
                [
                    PartitionInfo(name, number, p.leader if p.leader >= 0 else None, p.replicas, p.isrs)
                    for number, p in sorted(found[name].partitions.items())
                ],
            )
            for name in sorted(found)
        }

    def topic(self, name: str) -> Topic:
        return self.named_topics([name])[0]

    def named_topics(self, names: Iterable[str]) -> list[Topic]:
        topics = self.topics()
        try:
            return [topics[name] for name in dict.fromkeys(names)]
        except KeyError as missing:
            raise not_found("topic", missing.args[0], topics) from None

    def topic_id(self, name: str) -> str:
        """What tells this topic from an earlier one of the same name."""
        with explained(f"describe topic '{name}'"):
            describe = partial(self.client.describe_topics, TopicCollection([name]))
            return str(
                self.ask(lambda seconds: self.result(describe(request_timeout=seconds)[name])).topic_id
            )

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        replication_factor: int | None = None,
        config: Mapping[str, object] | None = None,
        *,
        if_not_exists: bool = False,
        validate_only: bool = False,
    ) -> Topic | None:
        """Create a topic, with the cluster's defaults for what is None. Returns it, if this call made it."""
        try:
            with explained(f"create topic '{name}'"):
                new = NewTopic(
                    name,
                    -1 if partitions is None else partitions,
                    -1 if replication_factor is None else replication_factor,
                    config={key: setting_text(value) for key, value in (config or {}).items()},
                )
                self.result(self.client.create_topics([new], validate_only=validate_only)[name])
        except ClientError as error:
            if if_not_exists and error.code == "TOPIC_ALREADY_EXISTS":
                return None
            raise
        return None if validate_only else self._await_partitions(name, 1)

    def add_partitions(self, name: str, total: int) -> None:
        with explained(f"add partitions to '{name}'"):
            self.result(self.client.create_partitions([NewPartitions(name, total)])[name])
        self._await_partitions(name, total)

    def delete_topic(self, name: str) -> None:
        self.topic(name)
        with explained(f"delete topic '{name}'"):
            self.result(self.client.delete_topics([name])[name])
        self._await(lambda: name not in self.topics(), self.timeout_seconds)
        self._await_each_broker(name, lambda known: known == 0)

    def topic_config(self, name: str) -> dict[str, Setting]:
        with explained(f"read the settings of '{name}'"):
            describe = partial(self.client.describe_configs, [ConfigResource(ResourceType.TOPIC, name)])
            entries = self.ask(lambda seconds: self.result(*describe(request_timeout=seconds).values()))
        return {
            key: Setting(entry.value, _SOURCES.get(entry.source, "broker"))
            for key, entry in sorted(entries.items())
        }

    def max_batch_bytes(self, name: str) -> int:
        """The topic's max.message.bytes, to give to a `Writer`."""
        return int(self.topic_config(name)["max.message.bytes"].value or 0)

    def expiry_warning(self, name: str, timestamp: int) -> str | None:
        """What to tell someone who writes a record of this time, if retention will soon delete it."""
        config = {key: setting.value or "" for key, setting in self.topic_config(name).items()}
        expires = "delete" in config["cleanup.policy"] and config["message.timestamp.type"] == "CreateTime"
        if expires and 0 <= int(config["retention.ms"]) < time.time() * 1000 - timestamp:
            day = time.strftime("%Y-%m-%d", time.gmtime(timestamp / 1000))
            return (
                f"Records dated {day} are older than the retention.ms of '{name}', so they will be deleted. "
                "Set it to -1, or leave their timestamps out."
            )
        return None

    def alter_topic(self, name: str, changes: Mapping[str, object]) -> None:
        """Change these settings, all or none, and leave the rest. None brings back the default."""
        wanted = {key: None if value is None else setting_text(value) for key, value in changes.items()}
        entries = [
            ConfigEntry(
                key,
                value,
                incremental_operation=AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET,
            )
            for key, value in wanted.items()
        ]
        with explained(f"change the settings of '{name}'"):
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)
            (future,) = self.client.incremental_alter_configs([resource]).values()
            self.result(future)

        def visible() -> bool:
            own = {key: each.value for key, each in self.topic_config(name).items() if each.source == "topic"}
            return all(own.get(key) == value for key, value in wanted.items())

        self._await(visible, 1)  # Only 1 s: a broker may normalise the value, and then it never matches.

    def spans(
        self, keys: Collection[TopicPartition], *, committed: bool = False
    ) -> dict[TopicPartition, Span]:
        """Each partition's first offset and high watermark, or last stable offset if `committed`."""
        starts = self._list_offsets(keys, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        ends = self._list_offsets(keys, OffsetSpec.latest(), committed)  # type: ignore[no-untyped-call]
        return {key: Span(starts[key], ends[key]) for key in keys}

    def locate(self, keys: Collection[TopicPartition], position: Position) -> dict[TopicPartition, int]:
        by_time = {}
        if position.kind == "time":
            by_time = self._list_offsets(keys, OffsetSpec.for_timestamp(position.amount))
        return locate(position, self.spans(keys), by_time)

    def trim(
        self, name: str, before: Position = END, partitions: Collection[int] = ()
    ) -> dict[TopicPartition, int]:
        """Delete the records before a position. Returns each partition's new first offset."""
        keys = self.topic(name).select(partitions)
        offsets = self.locate(keys, before)
        for key, offset in offsets.items():
            if before.kind == "offset" and offset < before.amount:
                raise ClientError(
                    f"{name}-{key[1]} ends at offset {offset}, before {before.amount}. "
                    "Name partitions, or trim to `end`.",
                    "OFFSET_OUT_OF_RANGE",
                )
        try:
            return self._delete_records(name, offsets)
        except ClientError as error:
            if error.code == "POLICY_VIOLATION":
                advice = "Set its cleanup.policy to compact,delete first."
                raise ClientError(
                    f"Cannot trim '{name}', which is only compacted. {advice}", error.code
                ) from None
            raise

    def clear_records(self, spared: Collection[str] = ()) -> None:
        """Trim every topic but the internal ones and the registry's to its end. Compacted ones too."""
        topics = [topic for topic in self.topics().values() if topic.name not in (SCHEMAS_TOPIC, *spared)]
        spans = self.spans([key for topic in topics if not topic.internal for key in topic.select()])
        ends: dict[str, dict[TopicPartition, int]] = {}
        for key, span in spans.items():
            if span.start < span.end:
                ends.setdefault(key[0], {})[key] = span.end
        for name, offsets in ends.items():
            policy = self.topic_config(name)["cleanup.policy"]
            if "delete" in (policy.value or ""):
                self._clear(name, offsets)
                continue
            self.alter_topic(name, {"cleanup.policy": "compact,delete"})
            try:
                self._clear(name, offsets)
            finally:
                self.alter_topic(name, {"cleanup.policy": policy.value if policy.source == "topic" else None})

    def _clear(self, name: str, ends: Mapping[TopicPartition, int]) -> None:
        from mqhost.observe.reports import CLEARING_CLIENT_ID

        self._delete_records(name, ends, {"client.id": CLEARING_CLIENT_ID})

    def _delete_records(
        self, name: str, offsets: Mapping[TopicPartition, int], overrides: Mapping[str, str] | None = None
    ) -> dict[TopicPartition, int]:
        """The library's call is the last resort, since most of its releases crash in it (see `direct`)."""
        from mqhost.client import direct

        doing = f"trim '{name}'"
        if not direct.follows(self.settings):
            require_release((2, 16), doing)
            with explained(doing):
                wanted = [confluent_kafka.TopicPartition(*key, offset) for key, offset in offsets.items()]
                futures = self.client.delete_records(wanted)
                return {(key.topic, key.partition): self.result(futures[key]).low_watermark for key in wanted}
        with explained(doing):
            metadata = self.ask(lambda seconds: self.client.list_topics(timeout=seconds))
        if name not in metadata.topics:
            raise not_found("topic", name, metadata.topics)
        by_leader: dict[direct.Address, dict[int, int]] = {}
        for (_, partition), offset in offsets.items():
            state = metadata.topics[name].partitions.get(partition)
            if state is None or (leader := metadata.brokers.get(state.leader)) is None:
                raise no_leader(name, partition)
            by_leader.setdefault((str(leader.host), leader.port), {})[partition] = offset
        starts: dict[TopicPartition, int] = {}
        for address, own in by_leader.items():
            settings = {**self.settings, **(overrides or {})}
            starts |= direct.delete_records(settings, address, name, own, self.timeout_seconds)
        return {key: starts[key] for key in offsets}

    def _list_offsets(
        self, keys: Collection[TopicPartition], spec: OffsetSpec, committed: bool = False
    ) -> dict[TopicPartition, int]:
        request = {confluent_kafka.TopicPartition(*key): spec for key in keys}
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

        def look_up(seconds: float) -> dict[TopicPartition, int]:
            futures = self.client.list_offsets(request, isolation_level=isolation, request_timeout=seconds)
            found = {(key.topic, key.partition): self.result(futures[key]).offset for key in request}
            # This is how librdkafka says, with no error, that a leader never answered.
            if confluent_kafka.OFFSET_INVALID in found.values():
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "a leader did not answer"))
            return found

        with explained("look up offsets"):
            return self.ask(look_up, LEADER_UNSETTLED) if request else {}

    def _await_partitions(self, name: str, count: int) -> Topic:
        topic = None

        def led() -> bool:
            nonlocal topic
            topic = self.topics().get(name)
            return topic is not None and len(topic.online()) >= count

        self._await(led, self.timeout_seconds)
        self._await_each_broker(name, lambda known: known >= count)
        return topic or self.topic(name)

    def _await_each_broker(self, name: str, is_news: Callable[[int], bool]) -> None:
        """Wait until every broker knows the new partition count, since the next request may go to any."""
        from mqhost.client import direct  # Slow to load, and most commands change nothing.

        if not direct.follows(self.settings):
            return
        with explained("list the brokers"):
            brokers = self.ask(lambda seconds: self.client.list_topics(timeout=seconds)).brokers
        deadline = real_seconds() + _STRAGGLER_SECONDS

        def has_heard(address: direct.Address) -> bool:
            return is_news(direct.count_partitions(self.settings, address, name, _STRAGGLER_SECONDS))

        for broker in brokers.values():
            if (seconds := deadline - real_seconds()) > 0:
                with suppress(ClientError):
                    self._await(partial(has_heard, (str(broker.host), broker.port)), seconds)

    def _await(self, visible: Callable[[], bool], seconds: float) -> None:
        """Kafka confirms a change before all brokers show it.

        A timeout here is no error: the change was made.
        """
        deadline = real_seconds() + seconds
        while not visible() and real_seconds() < deadline:
            time.sleep(0.02)
