"""Copying topics, their settings, committed records and group positions to another cluster.

Every topic is checked before anything changes. A run may end at any moment, and the next goes on from
exactly there: `export_journal` says how.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import TypeVar

from mqhost.client.admin import Admin, Setting, Topic
from mqhost.client.connection import COORDINATOR_UNSETTLED, Settings
from mqhost.client.errors import ClientError, explained
from mqhost.client.export_journal import JOURNAL_TOPIC, Copy, OffsetMap, entry, replay, restore_entry, runs_of
from mqhost.client.groups import Groups
from mqhost.client.lookups import committed_offsets, ends_move_on
from mqhost.client.positions import Span, TopicPartition
from mqhost.client.reader import Reader, read_records
from mqhost.client.records import NewRecord, Record
from mqhost.client.writer import Writer
from mqhost.config.setting import setting_text
from mqhost.config.topic import TopicConfig
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.real_time import real_seconds

T = TypeVar("T")

# Kafka confirms a change before all its brokers have heard of it.
_NEW_TOPIC_SECONDS = 15
_NEW_SETTING_SECONDS = 1
_NOT_YET = ("UNKNOWN_TOPIC_OR_PART", *COORDINATOR_UNSETTLED)
# One journal entry's worth. It bounds memory, and what a later run must compare.
_STEP_RECORDS = 10_000
_STEP_BYTES = 16 * 1024 * 1024

# These decide which records a topic keeps, so they are copied even if the source sets them cluster-wide.
_INHERITED = (
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "message.timestamp.after.max.ms",
)
# In force until the records are in, since other values would replace or refuse their timestamps.
_WHILE_COPYING = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.before.max.ms": str(2**63 - 1),
}
# Once a batch has failed, no later batch may be stored. Idempotence alone is not enough, since a broker
# accepts any sequence number from a producer that it has not seen.
_GAPLESS = {
    "acks": "all",
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    "max.in.flight.requests.per.connection": 1,
    "log.queue": True,  # A queue that we never read, or librdkafka would print such failures itself.
}
_contents = attrgetter("key", "value", "headers")
_GAPLESS_FAILURE = re.compile(r"ProduceRequest for (\S+) \[(\d+)\] .*? failed: \w+: (.*?) \(broker ")


@dataclass
class ExportedTopic:
    topic: str
    partitions: int
    copied_records: int = 0
    held_back_offsets: int = 0  # Behind a transaction that is still open.


@dataclass
class ExportedGroup:
    group: str
    moved_partitions: int


@dataclass
class ExportReport:
    topics: list[ExportedTopic] = field(default_factory=list)
    groups: list[ExportedGroup] = field(default_factory=list)


def export(
    source: Settings,
    target: Settings,
    topics: Sequence[str] = (),
    *,
    replication_factor: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> ExportReport:
    """Export these topics, or all.

    `on_progress` hears of source offsets passed, and their total. No write is in flight while it runs.
    """
    try:
        with explained("export"), Admin(source) as source_admin, Admin(target) as target_admin:
            return _Export(source_admin, target_admin, replication_factor, on_progress).run(topics)
    except ClientError as error:
        if found := _GAPLESS_FAILURE.search(str(error)):
            raise ClientError(
                f"Cannot write to {found[1]}-{found[2]} on the target: {found[3]}. "
                "Check its brokers and the topic's settings. The same command then carries on from here."
            ) from None
        raise


class _Export:
    def __init__(
        self,
        source: Admin,
        target: Admin,
        replication_factor: int | None,
        on_progress: Callable[[int, int], None],
    ) -> None:
        if source.cluster_id == target.cluster_id:
            raise ClientError("The target is this same cluster. Give another cluster's address.")
        self._source, self._target = source, target
        self._replication_factor = replication_factor
        self._on_progress = on_progress
        self._target_topics = target.topics()
        self._target_brokers = len(target.broker_ids())
        has_journal = JOURNAL_TOPIC in self._target_topics
        self._journal = replay(read_records(target.settings, JOURNAL_TOPIC) if has_journal else [])
        self._maps: defaultdict[TopicPartition, OffsetMap] = defaultdict(OffsetMap)
        self._offsets_left: dict[str, int] = {}
        self._offsets_total = 0

    def run(self, names: Sequence[str]) -> ExportReport:
        topics = self._choose(names)
        report = ExportReport()
        if not topics:
            return report
        # Read the groups' offsets before copying, so that none points past the records that we copy.
        exported = [key for topic in topics for key in topic.select()]
        groups = filter(None, Groups(self._source).names())  # No client of today can use the group "".
        positions = {name: committed_offsets(self._source.settings, name, exported) for name in groups}
        uncommitted = [name for name, offsets in positions.items() if not offsets]  # As share groups are.
        starts = {name: Groups(self._source).share_starts(name, exported) for name in uncommitted}
        for topic in topics:
            self._find_progress(topic)
        self._offsets_total = sum(self._offsets_left.values())

        forever = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
        replicas = self._replication_factor or min(3, self._target_brokers)
        self._target.create_topic(JOURNAL_TOPIC, 1, replicas, forever, if_not_exists=True)
        with Writer({**self._target.settings, **_GAPLESS}, JOURNAL_TOPIC) as journal:
            report.topics = [self._export_topic(topic, journal) for topic in topics]
        report.groups = [self._export_group(name, offsets) for name, offsets in positions.items() if offsets]
        report.groups += [self._export_share_group(name, each) for name, each in starts.items() if each]
        return report

    def _choose(self, names: Sequence[str]) -> list[Topic]:
        topics = self._source.named_topics(names) if names else self._source.topics().values()
        for topic in topics:
            if names and (topic.internal or topic.name == JOURNAL_TOPIC):
                raise ClientError(
                    f"{topic.name} belongs to the cluster, and cannot be exported. Leave it out."
                )
        chosen = [topic for topic in topics if not topic.internal and topic.name != JOURNAL_TOPIC]
        # Schemas go first, so that no consumer of the target meets a record that it cannot decode yet.
        return sorted(chosen, key=lambda topic: topic.name != SCHEMAS_TOPIC)

    def _copies(self, topic: Topic) -> dict[TopicPartition, Copy]:
        ids = self._source.topic_id(topic.name), _once_known(partial(self._target.topic_id, topic.name))
        return {key: Copy(*ids, *key) for key in topic.select()}

    def _find_progress(self, topic: Topic) -> None:
        """Learn how far earlier runs got, or refuse a target topic that holds anything else."""
        if there := self._target_topics.get(topic.name):
            if len(there.partitions) > len(topic.partitions):
                raise ClientError(
                    f"Topic '{topic.name}' has {len(there.partitions)} partitions on the target and "
                    f"{len(topic.partitions)} here, so keys would move. Delete it there first."
                )
            copies = self._copies(topic)
            self._maps |= {key: self._journal.offsets[copies[key]] for key in there.select()}
            unconfirmed = {}
            for key, span in self._settled_spans(there.select()).items():
                offsets = self._maps[key]
                if max(offsets.target_end, span.start) < span.end and not self._has_only_no_operations(key):
                    raise _other_data(key)
                if offsets.confirmed_end < span.end <= offsets.target_end:
                    unconfirmed[key] = offsets.confirmed_end
                offsets.plan(span.end)
            if unconfirmed:
                self._compare(topic.name, unconfirmed)
        spans = self._source.spans(topic.select(), committed=True)
        self._offsets_left[topic.name] = sum(
            span.end - span.clamp(self._maps[key].source_end) for key, span in spans.items()
        )

    def _has_only_no_operations(self, key: TopicPartition) -> bool:
        """Whether all that others added is NOOP records, which a registry writes whenever it starts."""
        offsets = self._maps[key]
        if key[0] != SCHEMAS_TOPIC or offsets.confirmed_end < offsets.target_end:
            return False
        with Reader(
            self._target.settings, [key[0]], start={key: offsets.target_end}, until_end=True
        ) as reader:
            return all((record.key or b"").startswith(b'{"keytype":"NOOP"') for record in reader)

    def _settled_spans(self, keys: list[TopicPartition]) -> dict[TopicPartition, Span]:
        """The target's offsets, after waiting for a killed export's writes that are still replicating."""
        while True:
            spans = self._target.spans(keys)
            unfilled = {key: span.end for key, span in spans.items() if span.end < self._maps[key].target_end}
            if not (unfilled and ends_move_on(self._target.settings, unfilled)):
                return spans

    def _compare(self, topic: str, starts: Mapping[TopicPartition, int]) -> None:
        """Another producer may have written where a killed export had planned to. Compare the records."""
        with Reader(self._target.settings, [topic], start=starts, until_end=True) as reader:
            found = {
                (record.partition, self._maps[topic, record.partition].to_source(record.offset)): record
                for record in reader
            }
        source_starts = {key: self._maps[key].to_source(offset) for key, offset in starts.items()}
        with Reader(self._source.settings, [topic], start=source_starts, until_end=True) as reader:
            for record in reader:
                copy = found.pop((record.partition, record.offset), None)
                if copy and _contents(copy) != _contents(record):
                    raise _other_data((topic, record.partition))
                if not found:
                    break

    def _export_topic(self, topic: Topic, journal: Writer) -> ExportedTopic:
        self._on_progress(self._offsets_total - sum(self._offsets_left.values()), self._offsets_total)
        result = ExportedTopic(topic.name, len(topic.partitions))
        if topic.name in self._target_topics:
            left_changed = self._journal.settings_to_restore.get(self._target.topic_id(topic.name))
            if left_changed:
                self._restore(topic.name, left_changed, journal)
        config = self._make_alike(topic)
        if self._offsets_left[topic.name]:
            in_force = _once_known(partial(self._target.topic_config, topic.name))
            self._keep_as_much(topic.name, in_force, config)
            with self._keeping_timestamps(topic.name, in_force, config, journal):
                batch_bytes = config.get("max.message.bytes") or in_force["max.message.bytes"].value
                result.copied_records = self._copy(topic, journal, int(batch_bytes or 0))
        self._offsets_left[topic.name] = 0
        stable = self._source.spans(topic.select(), committed=True)
        written = self._source.spans(topic.select())
        result.held_back_offsets = sum(written[key].end - stable[key].end for key in stable)
        return result

    def _make_alike(self, topic: Topic) -> dict[str, str]:
        """Give the target this topic's partitions and settings. Returns those settings."""
        name, count = topic.name, len(topic.partitions)
        there = self._target_topics.get(name)
        replicas = self._replication_factor or min(topic.replication_factor, self._target_brokers)
        config = self._config(name, there.replication_factor if there else replicas)
        if there is None:
            self._target.create_topic(name, count, replicas, config)
        else:
            if config:
                self._target.alter_topic(name, config)
            if len(there.partitions) < count:
                self._target.add_partitions(name, count)
        return config

    def _keep_as_much(self, name: str, in_force: Mapping[str, Setting], just_set: Mapping[str, str]) -> None:
        """Where the target's defaults would delete records that the source keeps, set the source's."""
        here = self._source.topic_config(name)
        longer = {
            key: here[key].value
            for key in ("retention.ms", "retention.bytes")
            if key not in just_set and in_force[key].source != "topic"
            if _limit(in_force[key]) < _limit(here[key])
        }
        if longer:
            _once_known(partial(self._target.alter_topic, name, longer))

    @contextmanager
    def _keeping_timestamps(
        self, name: str, in_force: Mapping[str, Setting], just_set: Mapping[str, str], journal: Writer
    ) -> Iterator[None]:
        own = {key: each.value for key, each in in_force.items() if each.source == "topic"} | dict(just_set)
        lifted = {
            key: value
            for key, value in _WHILE_COPYING.items()
            if key in in_force and own.get(key, in_force[key].value) != value
        }
        if not lifted:
            yield
            return
        earlier = {key: own.get(key) for key in lifted}
        journal.write(restore_entry(_once_known(partial(self._target.topic_id, name)), earlier))
        journal.flush()
        _once_known(partial(self._target.alter_topic, name, lifted))
        try:
            time.sleep(_NEW_SETTING_SECONDS)  # The client cannot ask the leaders whether they have heard.
            yield
        finally:
            self._restore(name, earlier, journal)

    def _restore(self, name: str, settings: Mapping[str, str | None], journal: Writer) -> None:
        self._target.alter_topic(name, settings)
        journal.write(restore_entry(self._target.topic_id(name), {}))
        journal.flush()

    def _config(self, name: str, replicas: int) -> dict[str, str]:
        config = {
            key: setting.value
            for key, setting in self._source.topic_config(name).items()
            if setting.value is not None and _travels(key, setting)
        }
        if int(config.get("min.insync.replicas", 0)) > replicas:
            config["min.insync.replicas"] = str(replicas)
        return config

    def _copy(self, topic: Topic, journal: Writer, max_batch_bytes: int) -> int:
        copies = self._copies(topic)
        starts = {key: self._maps[key].source_end for key in copies}
        ends = {key: self._maps[key].target_end for key in copies}
        for key, span in _once_known(partial(self._target.spans, copies)).items():
            if span.end > ends[key]:  # It was written to while earlier topics were copied.
                raise _other_data(key)
        source = {**self._source.settings, "isolation.level": "read_committed"}
        target = {"compression.type": "lz4", **self._target.settings, **_GAPLESS}
        others_left = sum(self._offsets_left.values()) - self._offsets_left[topic.name]

        def plan(key: TopicPartition, records: list[Record]) -> None:
            runs = runs_of(record.offset for record in records)
            journal.write(entry(copies[key], ends[key], runs))
            self._maps[key].plan(ends[key], runs)

        with (
            Reader(source, [topic.name], start=starts, until_end=True, lossless=True) as reader,
            Writer(target, topic.name, max_batch_bytes=max_batch_bytes) as writer,
        ):
            for step in _steps(reader):
                for key, records in step.items():
                    plan(key, records)
                journal.flush()
                for (_, partition), records in step.items():
                    for each in records:
                        writer.write(NewRecord(each.value, each.key, each.headers, partition, each.timestamp))
                writer.flush()
                for key, records in step.items():
                    ends[key] += len(records)
                    if writer.last_offsets.get(key[1], -1) >= ends[key]:
                        raise _other_data(key)
                done, total = reader.progress
                self._on_progress(
                    max(0, self._offsets_total - others_left - (total - done)), self._offsets_total
                )
        for key in copies:
            plan(key, [])
        journal.flush()
        return writer.acknowledged

    def _export_group(self, name: str, offsets: Mapping[TopicPartition, int]) -> ExportedGroup:
        """Never move a group back: it may have consumed further on the target since an earlier export."""
        there = _once_known(partial(committed_offsets, self._target.settings, name, offsets))
        wanted = {key: self._maps[key].to_target(offset) for key, offset in offsets.items()}
        moves = {key: offset for key, offset in wanted.items() if offset > there.get(key, -1)}
        if moves:
            _once_known(partial(Groups(self._target).seek, name, moves))
        return ExportedGroup(name, len(moves))

    def _export_share_group(self, name: str, starts: Mapping[TopicPartition, int]) -> ExportedGroup:
        """With no start offsets it would begin at the target's end, and skip all that it has not finished."""
        wanted = {key: self._maps[key].to_target(offset) for key, offset in starts.items()}
        moved = _once_known(partial(Groups(self._target).advance_share_group, name, wanted))
        return ExportedGroup(name, moved)


def _travels(key: str, setting: Setting) -> bool:
    if setting.source == "topic":
        return True
    # The value counts too: one that comes from log.retention.hours is described as a default.
    return key in _INHERITED and (
        setting.source == "broker" or setting.value != setting_text(TopicConfig.DECLARED[key].default)
    )


def _limit(setting: Setting) -> float:
    """A retention setting as a number to compare. Kafka writes "no limit" as -1."""
    value = int(setting.value or -1)
    return math.inf if value < 0 else value


def _once_known(request: Callable[[], T]) -> T:
    """Ask the target until the broker that answers knows the new topic, or has loaded the group."""
    deadline = real_seconds() + _NEW_TOPIC_SECONDS
    while True:
        try:
            return request()
        except ClientError as error:
            if error.code not in _NOT_YET or real_seconds() > deadline:
                raise
        time.sleep(0.05)


def _steps(reader: Reader) -> Iterator[dict[TopicPartition, list[Record]]]:
    while not reader.finished:
        step: dict[TopicPartition, list[Record]] = defaultdict(list)
        count = size_bytes = 0
        while not reader.finished and count < _STEP_RECORDS and size_bytes < _STEP_BYTES:
            for record in reader.poll(0.1):
                step[record.topic, record.partition].append(record)
                count += 1
                size_bytes += len(record.value or b"")
        yield step


def _other_data(key: TopicPartition) -> ClientError:
    if key[0] == SCHEMAS_TOPIC:
        return ClientError(
            f"The target's Schema Registry has schemas or settings of its own in {SCHEMAS_TOPIC}, so the ids "
            "in these records may mean other schemas there. Export the topics that use no schema with "
            "--topic. For the others, pipe `mqhost consume --decode --json` into "
            "`mqhost produce --json --schema`."
        )
    return ClientError(
        f"Partition {key[1]} of '{key[0]}' on the target holds records that this export did not write. "
        "Delete the topic there, or name the other topics with --topic."
    )
