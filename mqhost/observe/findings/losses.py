"""Records that retention or a trim deleted before a group had read them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.consumers import ConsumerEvidence
from mqhost.observe.findings.facts import REMEMBERED_MS, Facts
from mqhost.observe.snapshot import Finding


class Deleted(NamedTuple):
    time_ms: int
    topic: str
    partition: int
    start_offset: int
    end_offset: int  # Just past the last deleted record that a consumer could have read.
    cause: str


class Miss(NamedTuple):
    """A client fetched below the log start offset, and was told OFFSET_OUT_OF_RANGE."""

    time_ms: int
    client_id: str
    topic: str
    partition: int
    offset: int


@dataclass(kw_only=True)
class LossEvidence(ConsumerEvidence):
    deletions: list[Deleted] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)


def lost_unread_records(facts: Facts, evidence: LossEvidence) -> Iterator[Finding]:
    deletions: dict[tuple[str, int], list[Deleted]] = {}
    for each in sorted(evidence.deletions):
        if each.topic in facts.topics and facts.age_ms(each.time_ms) < REMEMBERED_MS:
            deletions.setdefault((each.topic, each.partition), []).append(each)
    if not deletions:
        return
    # By group and topic, then by partition: the first and the last offset lost, and the last deletion.
    losses: dict[tuple[str, str], dict[int, tuple[int, int, Deleted]]] = {}
    positions = (*_committed_positions(facts, evidence, deletions), *_missed_positions(evidence))
    for group, topic, partition, position, until_ms in positions:
        unread = [
            each
            for each in deletions.get((topic, partition), ())
            if each.end_offset > position and each.time_ms <= until_ms
        ]
        if unread:
            first = max(position, min(each.start_offset for each in unread))
            last = max(each.end_offset for each in unread) - 1
            losses.setdefault((group, topic), {})[partition] = first, last, unread[-1]
    for (group, topic), by_partition in sorted(losses.items()):
        partition, (first, last, deleted) = min(by_partition.items())
        offsets = f"Offset {first}" if first == last else f"Offsets {first} to {last}"
        more = f" It lost records in {len(by_partition)} partitions." if len(by_partition) > 1 else ""
        yield Finding(
            "lost_unread_records",
            f"Records of {topic} were deleted before group {group!r} had read them.",
            f"{offsets} of {topic}-{partition} went {facts.age_ms(deleted.time_ms) // 1000} s ago, "
            f"because {deleted.cause}.{more}",
            "Keep records for longer than the group can be down or behind (retention.ms, retention.bytes), "
            "and trim only below its committed offsets. With auto.offset.reset=none, a consumer fails "
            "instead of skipping the gap in silence.",
            topic,
            group,
        )


_Position = tuple[str, str, int, int, int]  # Group, topic, partition, its offset, and when it was there.


def _committed_positions(
    facts: Facts, evidence: LossEvidence, deletions: dict[tuple[str, int], list[Deleted]]
) -> Iterator[_Position]:
    commits = {each.group: each for each in sorted(evidence.commits)}
    first_joins_ms = {join.group: join.time_ms for join in sorted(evidence.joins, reverse=True)}
    for group in facts.groups.values():
        offsets = {(each.topic, each.partition): each for each in group.offsets}
        topics = {each.topic for each in group.offsets if each.committed_offset is not None}
        for (topic, partition), deleted in deletions.items():
            if topic not in topics:
                continue
            own, until_ms = offsets.get((topic, partition)), facts.snapshot.time_ms
            if own and own.member_id:
                # The member may have read the records, and not yet committed. Give it time to.
                if group.name not in commits:
                    continue
                until_ms -= commits[group.name].patience_ms
            if own and own.committed_offset is not None:
                yield group.name, topic, partition, own.committed_offset, until_ms
                continue
            # It subscribed, and never got to this partition. What went before it came is no loss.
            joined_ms = first_joins_ms.get(group.name, facts.snapshot.time_ms)
            if later := [each.start_offset for each in deleted if each.time_ms > joined_ms]:
                yield group.name, topic, partition, min(later), until_ms


def _missed_positions(evidence: LossEvidence) -> Iterator[_Position]:
    """A consumer that comes back skips the gap and commits, after which only its refused fetch tells."""
    for miss in evidence.misses:
        lookups = [
            asked
            for asked in evidence.offset_lookups
            if (asked.client_id, asked.topic) == (miss.client_id, miss.topic)
            and asked.time_ms <= miss.time_ms
        ]
        told = {asked.group for asked in lookups if asked.committed.get(miss.partition) == miss.offset}
        # Otherwise it read on from what it was told. A seek back to deleted records loses nothing unread.
        behind = {asked.group for asked in lookups if asked.committed.get(miss.partition, 0) < miss.offset}
        for group in told or (behind if len(behind) == 1 else ()):
            yield group, miss.topic, miss.partition, miss.offset, miss.time_ms


RULES = (lost_unread_records,)
