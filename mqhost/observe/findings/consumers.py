"""Findings about consumers and their groups."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.events import EventKind
from mqhost.observe.findings.facts import REMEMBERED_MS, Facts, lag_sample
from mqhost.observe.snapshot import Finding, GroupInfo
from mqhost.text import counted, shell_command

_RESET_FOLLOWS_WITHIN_MS = 5000
_COMMIT_EXPECTED_WITHIN_MS = 8000  # Clients commit by themselves every 5 s.
_PROMPT_COMMIT_WITHIN_MS = 2000  # For an app that commits as it goes.
_LAG_WINDOW_MS = 10_000
_STREAMS_COMMIT_WITHIN_MS = 35_000  # Kafka Streams commits every 30 s.
_CHURN_WINDOW_MS = 60_000
_HEARTBEAT_MS = 5000


class Start(NamedTuple):
    """A client asked for a partition's earliest offset, or asked for its latest and then fetched there."""

    time_ms: int
    client_id: str
    topic: str
    partition: int
    skipped: int  # 0 if it asked for the beginning.
    had_read: bool  # A client with this id had been sent records of the topic before.
    offset: int = 0


class OffsetLookup(NamedTuple):
    """A client asked for its group's committed offsets in a topic (OffsetFetch)."""

    time_ms: int
    client_id: str
    group: str
    topic: str
    uncommitted_partitions: list[int]
    committed: dict[int, int]  # By partition.


class Read(NamedTuple):
    client_id: str
    topic: str
    first_ms: int
    last_ms: int


class Join(NamedTuple):
    time_ms: int
    client_id: str
    group: str
    members: int  # The group's size just after this join.


class Commits(NamedTuple):
    last_ms: int
    group: str
    gap_ms: int  # Since the commit before, or since the group began to read.

    @property
    def patience_ms(self) -> int:
        """How long after reading a record this group can be expected to have committed it."""
        if self.gap_ms < _PROMPT_COMMIT_WITHIN_MS // 2:
            return _PROMPT_COMMIT_WITHIN_MS
        return min(max(_COMMIT_EXPECTED_WITHIN_MS, self.gap_ms + 3000), _STREAMS_COMMIT_WITHIN_MS)


@dataclass(kw_only=True)
class ConsumerEvidence:
    starts: list[Start] = field(default_factory=list)
    offset_lookups: list[OffsetLookup] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    commits: list[Commits] = field(default_factory=list)


def _patience_ms(group: GroupInfo, usual_ms: int) -> int:
    is_streams = any("-StreamThread-" in member.client_id for member in group.members)
    return _STREAMS_COMMIT_WITHIN_MS if is_streams else usual_ms


def _skips(facts: Facts, evidence: ConsumerEvidence) -> dict[tuple[str, str | None, str], int]:
    """How many records were skipped, by client, group and topic."""
    starts: dict[tuple[str, str, int], list[Start]] = {}
    for start in sorted(evidence.starts):
        if facts.age_ms(start.time_ms) < REMEMBERED_MS and start.topic in facts.topics:
            starts.setdefault((start.client_id, start.topic, start.partition), []).append(start)
    skipped: dict[tuple[str, str | None, str], dict[int, int]] = {}
    joined = {(join.client_id, join.group) for join in evidence.joins}
    for asked in evidence.offset_lookups:
        for partition in asked.uncommitted_partitions:
            # What a client does first on hearing that there is no offset is its auto.offset.reset.
            later = starts.get((asked.client_id, asked.topic, partition), ())
            first = next(
                (s for s in later if 0 <= s.time_ms - asked.time_ms < _RESET_FOLLOWS_WITHIN_MS), None
            )
            # Skip monitors: they look up a group's offsets without joining, and may have read before.
            if first and first.skipped and ((asked.client_id, asked.group) in joined or not first.had_read):
                skipped.setdefault((asked.client_id, asked.group, asked.topic), {})[partition] = first.skipped
    in_groups = {(asked.client_id, asked.topic) for asked in evidence.offset_lookups}
    for (client_id, topic, partition), (first, *_) in starts.items():
        if first.skipped and not first.had_read and (client_id, topic) not in in_groups:
            skipped.setdefault((client_id, None, topic), {})[partition] = first.skipped
    return {key: sum(by_partition.values()) for key, by_partition in skipped.items()}


def skipped_records(facts: Facts, evidence: ConsumerEvidence) -> Iterator[Finding]:
    for (client_id, group, topic), count in _skips(facts, evidence).items():
        who = f"Group {group!r}" if group else f"Client {client_id!r}"
        seek = group and shell_command(
            "mqhost group seek", group, options={"--topic": topic, "--to": "start"}
        )
        rewind = f" To read them now, stop it and run `{seek}`." if seek else ""
        yield Finding(
            "skipped_records",
            f"{who} started at the end of {topic} and skipped {counted(count, 'record')}.",
            f"With no committed offset to go by, client {client_id!r} asked for the latest one "
            "and fetched there.",
            f"Set auto.offset.reset=earliest.{rewind}",
            topic,
            group,
            client_id,
        )


def growing_lag(facts: Facts, evidence: ConsumerEvidence) -> Iterator[Finding]:
    for name, samples in facts.lag_samples.items():
        if (group := facts.groups.get(name)) is None:
            continue
        now, window_ms = lag_sample(facts.snapshot.time_ms, group), _patience_ms(group, _LAG_WINDOW_MS)
        old = [sample for sample in samples if facts.age_ms(sample.time_ms) >= window_ms]
        half = [sample for sample in samples if facts.age_ms(sample.time_ms) >= window_ms // 2]
        # Lag rises between any two commits. This group has not even reached what was there a window ago.
        if now and old and now.committed < old[-1].end and old[-1].lag < half[-1].lag < now.lag:
            then = old[-1]
            if facts.troubles.between(then.time_ms, now.time_ms, group=name):
                continue
            yield Finding(
                "growing_lag",
                f"Group {name!r} falls further and further behind.",
                f"In {facts.age_ms(then.time_ms) // 1000} s its lag grew from {then.lag:,} to {now.lag:,}: "
                f"{counted(now.end - then.end, 'record')} arrived, "
                f"and it committed {max(0, now.committed - then.committed):,}.",
                "See whether a member is stuck on one record. If not, process faster or add members.",
                group=name,
            )


def frequent_rebalances(facts: Facts, evidence: ConsumerEvidence) -> Iterator[Finding]:
    recent: dict[str, list[Join]] = {}
    for join in evidence.joins:
        # After an eviction, a member finds out and joins again only at its next heartbeat.
        troubles = facts.troubles.between(join.time_ms - _HEARTBEAT_MS, join.time_ms, group=join.group)
        if facts.age_ms(join.time_ms) < _CHURN_WINDOW_MS and not troubles:
            recent.setdefault(join.group, []).append(join)
    for group, joins in sorted(recent.items()):
        size = max(1, *(join.members for join in joins))
        # Starting takes one join for each member, and a rolling restart one more.
        if len(joins) >= 2 * size + 3:
            rebalances = (e for e in facts.snapshot.events if e.kind == EventKind.GROUP_REBALANCED)
            causes = [e.cause for e in rebalances if e.group == group and e.cause]
            latest = f" The latest: {causes[-1]}." if causes else ""
            yield Finding(
                "frequent_rebalances",
                f"Group {group!r} keeps rebalancing.",
                f"It was joined {len(joins)} times in the last minute, "
                f"yet never had more than {counted(size, 'member')}.{latest}",
                "Keep one consumer open instead of making one for each task. "
                "Call poll more often than max.poll.interval.ms, or raise it.",
                group=group,
                client_id=joins[-1].client_id,
            )


def no_commits(facts: Facts, evidence: ConsumerEvidence) -> Iterator[Finding]:
    joined = {(join.client_id, join.group) for join in evidence.joins}
    excused = {each.group for each in evidence.commits} | {group for _, group, _ in _skips(facts, evidence)}
    for asked in sorted(evidence.offset_lookups, key=lambda each: each[:4]):
        group = facts.groups.get(asked.group)
        if group is None or group.name in excused or (asked.client_id, group.name) not in joined:
            continue
        if any(offset.committed_offset is not None for offset in group.offsets):
            continue
        reads = [
            max(read.first_ms, asked.time_ms)
            for read in evidence.reads
            if (read.client_id, read.topic) == (asked.client_id, asked.topic)
            and read.last_ms >= asked.time_ms
        ]
        if reads and facts.troubles.between(min(reads), facts.snapshot.time_ms, asked.topic, group.name):
            reads = [facts.troubles.last_ms(asked.topic, group.name)]  # Its commits may have been refused.
        if reads and (age_ms := facts.age_ms(min(reads))) >= _patience_ms(group, _COMMIT_EXPECTED_WITHIN_MS):
            excused.add(group.name)
            yield Finding(
                "no_commits",
                f"Group {group.name!r} consumes {asked.topic} and never commits.",
                f"It has had records for {age_ms // 1000} s and has no committed offset, "
                "so after a restart it will repeat or skip them.",
                "Call commit after processing, or set enable.auto.commit=true.",
                asked.topic,
                group.name,
                asked.client_id,
            )


def idle_members(facts: Facts, evidence: ConsumerEvidence) -> Iterator[Finding]:
    for group in facts.groups.values():
        names = sorted(
            {topic for member in group.members for topic in member.subscription} & facts.topics.keys()
        )
        partitions = sum(len(facts.topics[name].partitions) for name in names)
        if group.state == "Stable" and 0 < partitions < len(group.members):
            idle = sum(not member.assignment for member in group.members)
            yield Finding(
                "idle_members",
                f"Group {group.name!r} has more members than partitions, so {idle} will get nothing.",
                f"{len(group.members)} members share {counted(partitions, 'partition')} "
                f"of {', '.join(names)}, and a partition goes to one member only.",
                "Add partitions with `mqhost topic add-partitions`, or run fewer members. "
                "If each should see every record, give each its own group.id.",
                names[0],
                group.name,
            )


RULES = (skipped_records, growing_lag, frequent_rebalances, no_commits, idle_members)
