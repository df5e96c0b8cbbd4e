"""Snapshots of any Kafka cluster, from what its protocol tells an ordinary client.

That leaves out causes, followers' offsets, bytes, memory, transactions and requests. Events are the
differences between one snapshot and the next.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from mqhost.client.admin import Admin, Setting, Topic
from mqhost.client.errors import ClientError, explained
from mqhost.client.groups import Groups
from mqhost.client.positions import Span
from mqhost.observe.events import Event, EventKind
from mqhost.observe.findings.doctor import Doctor
from mqhost.observe.snapshot import (
    BrokerInfo,
    ControllerInfo,
    PartitionInfo,
    Rates,
    ReplicaInfo,
    Snapshot,
    TopicInfo,
)
from mqhost.tui.source import MAX_EVENTS, Source

_TIMEOUT_SECONDS = 5.0
_SHORTEST_PAUSE_SECONDS = 1.0
_SETTINGS_PER_LOOK = 10  # Read only this many topics' settings at a time, to spare a large cluster.


class KafkaSource(Source):
    is_mqhost = False
    patience_seconds = 5.0

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__()
        self._settings = settings
        self._admin = Admin(settings, timeout_seconds=_TIMEOUT_SECONDS)
        self._doctor = Doctor()
        self._topic_settings: dict[str, dict[str, Setting]] = {}  # The least recently read comes first.
        self._last = Snapshot("", settings["bootstrap.servers"], "", ControllerInfo(), ())
        self._pause_seconds = 0.0
        self._has_abandoned_request = False

    def client_settings(self) -> Mapping[str, str]:
        return self._settings

    def fetch(self) -> Snapshot:
        self._closing.wait(self._pause_seconds)
        started = time.monotonic()
        if self._has_abandoned_request:  # Only a new client drops it: see `Groups._ask_coordinator`.
            self._admin.reconnect()
            self._has_abandoned_request = False
        self._last = self._look(self._last)
        self._pause_seconds = max(_SHORTEST_PAUSE_SECONDS, min(time.monotonic() - started, 2.0))
        return self._last

    def _look(self, last: Snapshot) -> Snapshot:
        with explained("list the brokers"):
            live = self._admin.client.list_topics(timeout=_TIMEOUT_SECONDS).brokers
        found = self._admin.topics()
        spans = {}
        with suppress(ClientError):  # A leader has just died. The offsets are then marked stale.
            spans = self._admin.spans([key for topic in found.values() for key in topic.online()])
        now_ms = time.time_ns() // 1_000_000
        self._read_some_settings(found)
        topics = tuple(self._topic(topic, spans, last, now_ms) for topic in found.values())
        try:
            groups = tuple(Groups(self._admin).describe_all())
        except ClientError as error:
            groups = tuple(replace(group, stale=True) for group in last.groups)
            self._has_abandoned_request = error.code == "_TIMED_OUT"

        partitions = [partition for topic in topics for partition in topic.partitions]
        brokers = []
        for broker_id in sorted({*live, *(replica for p in partitions for replica in p.replicas)}):
            known = live.get(broker_id) or last.broker(broker_id)
            rates = Rates(sum(p.records_in_per_second for p in partitions if p.leader == broker_id))
            address = (known.host or "", known.port) if known else ("", 0)
            brokers.append(
                BrokerInfo(broker_id, *address, None, "up" if broker_id in live else "down", rates=rates)
            )
        snapshot = replace(last, brokers=tuple(brokers), time_ms=now_ms, topics=topics, groups=groups)
        changes = enumerate(_changes(last, snapshot), last.events[-1].number + 1 if last.events else 1)
        events = tuple(replace(event, time_ms=now_ms, number=number) for number, event in changes)
        self._doctor.sample_lag(now_ms, groups)
        findings = self._doctor.examine(snapshot, [], lambda topic: 0)
        return replace(snapshot, events=(last.events + events)[-MAX_EVENTS:], findings=findings)

    def _read_some_settings(self, topics: Mapping[str, Topic]) -> None:
        known = {name: settings for name, settings in self._topic_settings.items() if name in topics}
        for name in [*(name for name in topics if name not in known), *known][:_SETTINGS_PER_LOOK]:
            known[name] = known.pop(name, {})
            try:
                known[name] = self._admin.topic_config(name)
            except ClientError:  # This user may not read them, or a broker is away.
                break
        self._topic_settings = known

    def _topic(
        self, topic: Topic, spans: Mapping[tuple[str, int], Span], last: Snapshot, now_ms: int
    ) -> TopicInfo:
        earlier = dict(enumerate(before.partitions)) if (before := last.topic(topic.name)) else {}
        seconds = max(1, now_ms - last.time_ms) / 1000
        partitions = tuple(
            _with_offsets(p, spans.get((topic.name, p.partition)), earlier.get(p.partition), seconds)
            for p in topic.partitions
        )
        settings = self._topic_settings.get(topic.name, {})
        min_isr = settings.get("min.insync.replicas")
        return TopicInfo(
            topic.name,
            partitions,
            topic.internal,
            {name: each.value or "" for name, each in settings.items() if each.source == "topic"},
            int(min_isr.value or 1) if min_isr else 1,
            Rates(sum(partition.records_in_per_second for partition in partitions)),
        )


def _with_offsets(
    found: PartitionInfo, span: Span | None, earlier: PartitionInfo | None, seconds: float
) -> PartitionInfo:
    start, end = span or ((earlier.start_offset, earlier.high_watermark) if earlier else (0, 0))
    arrived = max(0, end - earlier.high_watermark) if earlier and not earlier.stale else 0
    return replace(
        found,
        start_offset=start,
        last_stable_offset=end,
        high_watermark=end,
        end_offset=end,
        logs=tuple(map(ReplicaInfo, found.replicas)),
        records_in_per_second=arrived / seconds,
        stale=span is None,
    )


def _partition_changes(old: PartitionInfo, new: PartitionInfo) -> Iterator[tuple[EventKind, str]]:
    if set(old.isr) != set(new.isr):
        was, now = (",".join(map(str, each.isr)) or "none" for each in (old, new))
        kind = EventKind.ISR_EXPANDED if len(new.isr) > len(old.isr) else EventKind.ISR_SHRUNK
        yield kind, f"ISR {was} to {now}"
    if new.leader is None and old.leader is not None:
        yield EventKind.PARTITION_OFFLINE, "no leader"
    elif new.leader != old.leader:
        yield (
            EventKind.LEADER_CHANGED,
            f"leader {'none' if old.leader is None else old.leader} to {new.leader}",
        )


def _changes(before: Snapshot, after: Snapshot) -> Iterator[Event]:
    if not before.brokers:
        return
    for broker in after.brokers:
        if (old_broker := before.broker(broker.id)) is None or old_broker.state != broker.state:
            kind = EventKind.BROKER_READY if broker.state == "up" else EventKind.BROKER_FENCED
            yield Event(kind, f"Broker {broker.id} is {broker.state}", broker=broker.id)
    old_names, new_names = ({topic.name for topic in each.topics} for each in (before, after))
    for name in sorted(old_names ^ new_names):
        what = "created" if name in new_names else "deleted"
        yield Event(EventKind(f"topic_{what}"), f"Topic {name} was {what}", topic=name)
    earlier = {partition.name: partition for partition in before.partitions}
    for new in after.partitions:
        old = earlier.get(new.name, new)
        for kind, what in _partition_changes(old, new):
            yield Event(kind, f"{new.name}: {what}", topic=new.topic, partition=new.partition)
    members = {group.name: {member.member_id for member in group.members} for group in before.groups}
    for group in after.groups:
        if {member.member_id for member in group.members} != members.get(group.name, set()):
            what = "rebalanced" if group.members else "became empty"
            yield Event(EventKind.GROUP_REBALANCED, f"{group.name} {what}", group=group.name)
