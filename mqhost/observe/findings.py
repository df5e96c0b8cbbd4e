"""Likely mistakes in how clients use a cluster, each with its evidence and its fix.

A false alarm costs trust, so every rule is written to stay silent on what healthy clients do:
committing every five seconds, scaling out, looking up end offsets, batching into one partition.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mqhost.config.topic import check_topic_name
from mqhost.observe.events import EventKind
from mqhost.observe.reports import OWN_CLIENT_PREFIX, Evidence, Join, Refusal, Start
from mqhost.observe.snapshot import Finding, GroupInfo, Snapshot, TopicInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import counted, nearest_name, shell_command

_REMEMBERED_MS = 10 * 60_000  # How long a finding outlasts the request that it is about.
_RESET_FOLLOWS_WITHIN_MS = 5000
_COMMIT_EXPECTED_WITHIN_MS = 8000  # Clients commit by themselves every 5 s.
_LAG_WINDOW_MS = 10_000
_STREAMS_COMMIT_WITHIN_MS = 35_000  # Kafka Streams commits every 30 s.
_CHURN_WINDOW_MS = 60_000
_LONG_TRANSACTION_MS = 5000
_HOT_SHARE = 0.8
_HOT_RECORDS = 500
# Records without keys stick to one partition for a while, so they need more proof.
_HOT_UNKEYED_BATCHES, _HOT_UNKEYED_BYTES = 20, 64 * 1024


class LagSample(NamedTuple):
    time_ms: int
    committed: int  # Both are sums over the partitions that the group has committed in.
    end: int

    @property
    def lag(self) -> int:
        return self.end - self.committed


class Case(NamedTuple):
    """Everything that a rule may look at."""

    snapshot: Snapshot
    evidence: Evidence
    topics: dict[str, TopicInfo]
    groups: dict[str, GroupInfo]  # Without those of mqhost's own clients.
    lag_samples: dict[str, deque[LagSample]]
    max_message_bytes: Callable[[str], int]

    def age_ms(self, time_ms: int) -> int:
        return self.snapshot.time_ms - time_ms

    def refusals(self, *codes: ErrorCode) -> Iterable[Refusal]:
        """One for each client and topic, over all brokers."""
        merged: dict[tuple[str, str], Refusal] = {}
        for refusal in sorted(self.evidence.refusals):
            if refusal.error_code in codes and self.age_ms(refusal.time_ms) < _REMEMBERED_MS:
                earlier = merged.get(key := (refusal.client_id, refusal.topic))
                merged[key] = refusal._replace(times=refusal.times + (earlier.times if earlier else 0))
        return merged.values()


class Doctor:
    def __init__(self) -> None:
        self._lag_samples: dict[str, deque[LagSample]] = {}

    def sample_lag(self, time_ms: int, groups: Iterable[GroupInfo]) -> None:
        """Call about once a second while records flow."""
        earlier, self._lag_samples = self._lag_samples, {}
        for group in groups:
            if group.members and not group.stale and (sample := _lag_sample(time_ms, group)):
                samples = self._lag_samples[group.name] = earlier.get(group.name) or deque(maxlen=60)
                samples.append(sample)

    def examine(
        self, snapshot: Snapshot, evidence: Iterable[Evidence], max_message_bytes: Callable[[str], int]
    ) -> tuple[Finding, ...]:
        merged = Evidence()
        for part in evidence:
            for name, entries in vars(part).items():
                getattr(merged, name).extend(entries)
        topics = {topic.name: topic for topic in snapshot.topics if not topic.internal}
        groups = {group.name: group for group in snapshot.groups if not _is_our_own(group)}
        case = Case(snapshot, merged, topics, groups, self._lag_samples, max_message_bytes)
        return tuple(finding for rule in RULES for finding in rule(case))


def _is_our_own(group: GroupInfo) -> bool:
    return bool(group.members) and all(m.client_id.startswith(OWN_CLIENT_PREFIX) for m in group.members)


def _patience_ms(group: GroupInfo, usual_ms: int) -> int:
    is_streams = any("-StreamThread-" in member.client_id for member in group.members)
    return _STREAMS_COMMIT_WITHIN_MS if is_streams else usual_ms


def _lag_sample(time_ms: int, group: GroupInfo) -> LagSample | None:
    subscribed = {topic for member in group.members for topic in member.subscription}
    known = [o for o in group.offsets if o.topic in subscribed and o.committed_offset is not None]
    end = sum(offset.end_offset or 0 for offset in known)
    return LagSample(time_ms, end - sum(offset.lag or 0 for offset in known), end) if known else None


def _skips(case: Case) -> dict[tuple[str, str | None, str], int]:
    """How many records were skipped, by client, group and topic."""
    starts: dict[tuple[str, str, int], list[Start]] = {}
    for start in sorted(case.evidence.starts):
        if case.age_ms(start.time_ms) < _REMEMBERED_MS and start.topic in case.topics:
            starts.setdefault((start.client_id, start.topic, start.partition), []).append(start)
    skipped: dict[tuple[str, str | None, str], dict[int, int]] = {}
    joined = {(join.client_id, join.group) for join in case.evidence.joins}
    for asked in case.evidence.resumptions:
        for partition in asked.uncommitted_partitions:
            # What a client does first on hearing that there is no offset is its auto.offset.reset.
            later = starts.get((asked.client_id, asked.topic, partition), ())
            first = next(
                (s for s in later if 0 <= s.time_ms - asked.time_ms < _RESET_FOLLOWS_WITHIN_MS), None
            )
            # One that only looks at a group's offsets, as a monitor does, has neither joined nor yet read.
            if first and first.skipped and ((asked.client_id, asked.group) in joined or not first.had_read):
                skipped.setdefault((asked.client_id, asked.group, asked.topic), {})[partition] = first.skipped
    in_groups = {(asked.client_id, asked.topic) for asked in case.evidence.resumptions}
    for (client_id, topic, partition), (first, *_) in starts.items():
        if first.skipped and not first.had_read and (client_id, topic) not in in_groups:
            skipped.setdefault((client_id, None, topic), {})[partition] = first.skipped
    return {key: sum(by_partition.values()) for key, by_partition in skipped.items()}


def skipped_records(case: Case) -> Iterator[Finding]:
    for (client_id, group, topic), count in _skips(case).items():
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


def _fix_for_missing(topic: str) -> str:
    try:
        check_topic_name(topic)
    except ApiError as invalid:
        return f"Correct the name. {invalid}"
    return f"Correct the name, or run `{shell_command('mqhost topic create', topic)}`."


def missing_topic(case: Case) -> Iterator[Finding]:
    askers: dict[str, tuple[str | None, str]] = {}
    # To ask after a topic that one has just deleted is no mistake.
    deleted = {event.topic for event in case.snapshot.events if event.kind == EventKind.TOPIC_DELETED}
    for refusal in case.refusals(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        if refusal.topic not in deleted:
            askers[refusal.topic] = None, refusal.client_id
    subscribed = {
        topic: (group.name, member.client_id)
        for group in case.groups.values()
        for member in group.members
        for topic in member.subscription
    }
    unread = [name for name, topic in case.topics.items() if name not in subscribed and _is_written(topic)]
    for name, (group, client_id) in sorted((askers | subscribed).items()):
        who = f"Group {group!r} subscribes to" if group else f"Client {client_id!r} asks for"
        if case.snapshot.topic(name) is None:
            meant = nearest_name(name, case.topics, 0.75)
            yield Finding(
                "missing_topic",
                f"{who} the topic {name!r}, which does not exist.",
                f"There is one named {meant!r}." if meant else "No topic has a name like it.",
                _fix_for_missing(name),
                name,
                group,
                client_id,
            )
        elif group and name in case.topics and not _is_written(case.topics[name]):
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


def _is_written(topic: TopicInfo) -> bool:
    return any(partition.end_offset for partition in topic.partitions)


def _letters(name: str) -> str:
    """Names that differ only in their numbers are a family, not typos."""
    return "".join(character for character in name if not character.isdigit())


def idle_members(case: Case) -> Iterator[Finding]:
    for group in case.groups.values():
        names = sorted(
            {topic for member in group.members for topic in member.subscription} & case.topics.keys()
        )
        partitions = sum(len(case.topics[name].partitions) for name in names)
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


def frequent_rebalances(case: Case) -> Iterator[Finding]:
    recent: dict[str, list[Join]] = {}
    for join in case.evidence.joins:
        if case.age_ms(join.time_ms) < _CHURN_WINDOW_MS:
            recent.setdefault(join.group, []).append(join)
    for group, joins in sorted(recent.items()):
        size = max(1, *(join.members for join in joins))
        # Starting takes one join for each member, and a rolling restart one more.
        if len(joins) >= 2 * size + 3:
            rebalances = (e for e in case.snapshot.events if e.kind == EventKind.GROUP_REBALANCED)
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


def no_commits(case: Case) -> Iterator[Finding]:
    joined = {(join.client_id, join.group) for join in case.evidence.joins}
    excused = set(case.evidence.committing_groups) | {group for _, group, _ in _skips(case)}
    for asked in sorted(case.evidence.resumptions):
        group = case.groups.get(asked.group)
        if group is None or group.name in excused or (asked.client_id, group.name) not in joined:
            continue
        if any(offset.committed_offset is not None for offset in group.offsets):
            continue
        reads = [
            max(read.first_ms, asked.time_ms)
            for read in case.evidence.reads
            if (read.client_id, read.topic) == (asked.client_id, asked.topic)
            and read.last_ms >= asked.time_ms
        ]
        if reads and (age_ms := case.age_ms(min(reads))) >= _patience_ms(group, _COMMIT_EXPECTED_WITHIN_MS):
            excused.add(group.name)
            yield Finding(
                "no_commits",
                f"Group {group.name!r} consumes {asked.topic} and never commits.",
                f"It was first sent records {age_ms // 1000} s ago and has no committed offset, "
                "so after a restart it will repeat or skip them.",
                "Call commit after processing, or set enable.auto.commit=true.",
                asked.topic,
                group.name,
                asked.client_id,
            )


def growing_lag(case: Case) -> Iterator[Finding]:
    for name, samples in case.lag_samples.items():
        if (group := case.groups.get(name)) is None:
            continue
        now, window_ms = _lag_sample(case.snapshot.time_ms, group), _patience_ms(group, _LAG_WINDOW_MS)
        old = [sample for sample in samples if case.age_ms(sample.time_ms) >= window_ms]
        half = [sample for sample in samples if case.age_ms(sample.time_ms) >= window_ms // 2]
        # Lag rises between any two commits. This group has not even reached what was there a window ago.
        if now and old and now.committed < old[-1].end and old[-1].lag < half[-1].lag < now.lag:
            then = old[-1]
            yield Finding(
                "growing_lag",
                f"Group {name!r} falls further and further behind.",
                f"In {case.age_ms(then.time_ms) // 1000} s its lag grew from {then.lag:,} to {now.lag:,}: "
                f"{counted(now.end - then.end, 'record')} arrived, "
                f"and it committed {max(0, now.committed - then.committed):,}.",
                "See whether a member is stuck on one record. If not, process faster or add members.",
                group=name,
            )


def open_transaction(case: Case) -> Iterator[Finding]:
    for transaction in case.snapshot.transactions:
        age_ms = case.age_ms(transaction.started_ms)
        partitions = [
            case.snapshot.partition(*key) for key in transaction.partitions if key[0] in case.topics
        ]
        held = [p for p in partitions if p and p.last_stable_offset < p.high_watermark]
        if held and age_ms >= _LONG_TRANSACTION_MS:
            count = sum(p.high_watermark - p.last_stable_offset for p in held)
            yield Finding(
                "open_transaction",
                f"Transaction {transaction.transactional_id!r} holds back read_committed consumers "
                f"of {held[0].topic}.",
                f"It has been open for {age_ms // 1000} s. They stop at offset "
                f"{held[0].last_stable_offset:,} of {held[0].name}, "
                f"and cannot see {counted(count, 'record')} in all.",
                "Commit or abort it. Failing that, it is aborted when transaction.timeout.ms "
                f"({transaction.timeout_ms / 1000:g} s) runs out.",
                held[0].topic,
            )


def not_enough_replicas(case: Case) -> Iterator[Finding]:
    away = [f"broker {b.id} is {b.state}" for b in case.snapshot.brokers if b.state != "up"]
    for refusal in case.refusals(ErrorCode.NOT_ENOUGH_REPLICAS):
        topic = case.topics.get(refusal.topic)
        # With enough in sync, the refusal was an injected fault.
        if topic and refusal.in_sync < min(topic.min_insync_replicas, len(topic.partitions[0].replicas)):
            yield Finding(
                "not_enough_replicas",
                f"Writes to {topic.name} were refused for too few in-sync replicas.",
                f"Client {refusal.client_id!r} was refused {counted(refusal.times, 'time')}, "
                f"last {case.age_ms(refusal.time_ms) // 1000} s ago: {topic.name}-{refusal.partition} had "
                f"{refusal.in_sync} in sync, and min.insync.replicas is {topic.min_insync_replicas}.",
                f"Bring the brokers back ({', '.join(away)}), or lower min.insync.replicas."
                if away
                else "To survive losing a broker, keep min.insync.replicas below the replication factor.",
                topic.name,
                client_id=refusal.client_id,
            )


def record_too_large(case: Case) -> Iterator[Finding]:
    for refusal in case.refusals(ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE):
        if refusal.topic in case.topics and refusal.batch_bytes > (
            limit := case.max_message_bytes(refusal.topic)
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


def hot_partition(case: Case) -> Iterator[Finding]:
    for writes in case.evidence.writes:
        topic = case.topics.get(writes.topic)
        if topic is None or len(topic.partitions) < 2:
            continue
        hottest = max(topic.partitions, key=lambda partition: partition.end_offset)
        total = sum(partition.end_offset for partition in topic.partitions)
        batches = writes.batches.get(hottest.partition, 0)
        size_bytes = max(log.size_bytes or 0 for log in hottest.logs)
        is_lasting = batches >= _HOT_UNKEYED_BATCHES and size_bytes >= _HOT_UNKEYED_BYTES
        is_skewed = hottest.end_offset >= max(_HOT_RECORDS, _HOT_SHARE * total)
        if batches and is_skewed and (writes.keyed or is_lasting):
            yield Finding(
                "hot_partition",
                f"{hottest.name} takes {hottest.end_offset / total:.0%} of the records of {topic.name}.",
                f"It has had {hottest.end_offset:,} of {total:,}, over {len(topic.partitions)} partitions, "
                "so one broker and one consumer do most of the work.",
                "Choose a key with many distinct values, and do not name a partition when producing.",
                topic.name,
            )


RULES = (
    skipped_records,
    missing_topic,
    not_enough_replicas,
    record_too_large,
    open_transaction,
    growing_lag,
    frequent_rebalances,
    no_commits,
    idle_members,
    hot_partition,
)
