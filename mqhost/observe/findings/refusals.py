"""Findings about requests that brokers refused."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.config.topic import check_topic_name
from mqhost.observe.events import EventKind
from mqhost.observe.findings.facts import REMEMBERED_MS, Facts
from mqhost.observe.snapshot import Finding, TopicInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import counted, nearest_name, shell_command


class Refusal(NamedTuple):
    """The latest time that a client got this error for this topic, and how often it has."""

    time_ms: int
    client_id: str
    topic: str
    error_code: int
    times: int
    partition: int = -1
    batch_bytes: int = 0
    in_sync: int = 0


class DamagedLog(NamedTuple):
    """A replica that its broker refuses to read past a point, and has not yet replaced."""

    broker: int
    topic: str
    partition: int
    damage: str


@dataclass(kw_only=True)
class RefusalEvidence:
    refusals: list[Refusal] = field(default_factory=list)
    damaged_logs: list[DamagedLog] = field(default_factory=list)


def _latest(facts: Facts, evidence: RefusalEvidence, *codes: ErrorCode) -> Iterable[Refusal]:
    """The latest refusal of each client and topic, with the count over all brokers."""
    merged: dict[tuple[str, str], Refusal] = {}
    for refusal in sorted(evidence.refusals):
        if refusal.error_code in codes and facts.age_ms(refusal.time_ms) < REMEMBERED_MS:
            earlier = merged.get(key := (refusal.client_id, refusal.topic))
            merged[key] = refusal._replace(times=refusal.times + (earlier.times if earlier else 0))
    return merged.values()


def missing_topic(facts: Facts, evidence: RefusalEvidence) -> Iterator[Finding]:
    askers: dict[str, tuple[str | None, str]] = {}
    # A client that has just deleted a topic may well ask whether it is gone.
    deleted = {event.topic for event in facts.snapshot.events if event.kind == EventKind.TOPIC_DELETED}
    for refusal in _latest(facts, evidence, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        if refusal.topic not in deleted:
            askers[refusal.topic] = None, refusal.client_id
    subscribed = {
        topic: (group.name, member.client_id)
        for group in facts.groups.values()
        for member in group.members
        for topic in member.subscription
    }
    unread = [name for name, topic in facts.topics.items() if name not in subscribed and _is_written(topic)]
    for name, (group, client_id) in sorted((askers | subscribed).items()):
        who = f"Group {group!r} subscribes to" if group else f"Client {client_id!r} asks for"
        if facts.snapshot.topic(name) is None:
            meant = nearest_name(name, facts.topics, 0.75)
            yield Finding(
                "missing_topic",
                f"{who} the topic {name!r}, which does not exist.",
                f"There is one named {meant!r}." if meant else "No topic has a name like it.",
                _fix_for_missing(name),
                name,
                group,
                client_id,
            )
        elif group and name in facts.topics and not _is_written(facts.topics[name]):
            # Some clients create a topic by asking for it, and so make their own misspelling exist.
            meant = nearest_name(name, (other for other in unread if _letters(other) != _letters(name)), 0.8)
            if meant and abs(len(meant) - len(name)) <= 1:
                yield Finding(
                    "missing_topic",
                    f"{who} the topic {name!r}, which looks like a misspelling of {meant!r}.",
                    f"Nothing was ever written to {name}, while {meant} has records and no subscriber.",
                    f"Subscribe to {meant}. With auto.create.topics.enable=false, a typo creates no topic.",
                    name,
                    group,
                    client_id,
                )


def _fix_for_missing(topic: str) -> str:
    try:
        check_topic_name(topic)
    except ApiError as invalid:
        return f"Correct the name. {invalid}"
    return f"Correct the name, or run `{shell_command('mqhost topic create', topic)}`."


def _is_written(topic: TopicInfo) -> bool:
    return any(partition.end_offset for partition in topic.partitions)


def _letters(name: str) -> str:
    """Names that differ only in their numbers are a family, not typos."""
    return "".join(character for character in name if not character.isdigit())


def not_enough_replicas(facts: Facts, evidence: RefusalEvidence) -> Iterator[Finding]:
    away = [f"broker {b.id} is {b.state}" for b in facts.snapshot.brokers if b.state != "up"]
    for refusal in _latest(facts, evidence, ErrorCode.NOT_ENOUGH_REPLICAS):
        topic = facts.topics.get(refusal.topic)
        # With enough in sync, the refusal was an injected fault.
        if topic and refusal.in_sync < min(topic.min_insync_replicas, len(topic.partitions[0].replicas)):
            yield Finding(
                "not_enough_replicas",
                f"Writes to {topic.name} were refused for too few in-sync replicas.",
                f"Client {refusal.client_id!r} was refused {counted(refusal.times, 'time')}, "
                f"last {facts.age_ms(refusal.time_ms) // 1000} s ago: {topic.name}-{refusal.partition} had "
                f"{refusal.in_sync} in sync, and min.insync.replicas is {topic.min_insync_replicas}.",
                f"Bring the brokers back ({', '.join(away)}), or lower min.insync.replicas."
                if away
                else "To survive losing a broker, keep min.insync.replicas below the replication factor.",
                topic.name,
                client_id=refusal.client_id,
            )


def record_too_large(facts: Facts, evidence: RefusalEvidence) -> Iterator[Finding]:
    for refusal in _latest(facts, evidence, ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE):
        if refusal.topic in facts.topics and refusal.batch_bytes > (
            limit := facts.max_message_bytes(refusal.topic)
        ):
            setting = "max.message" if refusal.error_code == ErrorCode.MESSAGE_TOO_LARGE else "segment"
            yield Finding(
                "record_too_large",
                f"Client {refusal.client_id!r} sent a record too large for {refusal.topic}.",
                f"Its batch had {refusal.batch_bytes:,} bytes, and the topic takes {limit:,}. "
                f"It was refused {counted(refusal.times, 'time')}.",
                f"Send less or compress it, or raise the topic's {setting}.bytes with `mqhost topic alter`.",
                refusal.topic,
                client_id=refusal.client_id,
            )


def damaged_log(facts: Facts, evidence: RefusalEvidence) -> Iterator[Finding]:
    # The file of a broker that is down may have been restored since the broker reported.
    running = {broker.id for broker in facts.snapshot.brokers if broker.state != "down"}
    for log in sorted(evidence.damaged_logs):
        if log.broker in running and (partition := facts.snapshot.partition(log.topic, log.partition)):
            advice = "Start any broker that has a sound replica to copy. If none has, stop"
            yield Finding(
                "damaged_log",
                f"Broker {log.broker}'s replica of {partition.name} is damaged, and has not been mended.",
                f"{log.damage}. Reads there get KAFKA_STORAGE_ERROR.",
                f"{advice if len(partition.replicas) > 1 else 'Stop'} the cluster, "
                "and restore the file from a copy, or cut it as docs/storage.md says.",
                log.topic,
            )


RULES = (damaged_log, missing_topic, not_enough_replicas, record_too_large)
