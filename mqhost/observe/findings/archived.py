"""Records that a share group gave up, because no member finished them within the limit on deliveries."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.facts import REMEMBERED_MS, Facts, Place
from mqhost.observe.snapshot import Finding


class Archived(NamedTuple):
    time_ms: int
    group: str
    topic: str
    partition: int
    first_offset: int
    last_offset: int
    delivery_count: int


@dataclass(kw_only=True)
class ArchiveEvidence:
    # Not those that a member rejected, which the app chose, nor those that a dead-letter queue takes.
    archived: list[Archived] = field(default_factory=list)


def archived_after_last_attempt(facts: Facts, evidence: ArchiveEvidence) -> Iterator[Finding]:
    by_reader: dict[tuple[str, str], list[Archived]] = {}
    for each in sorted(evidence.archived):
        topic = facts.topics.get(each.topic)
        if topic and each.partition < len(topic.partitions) and facts.age_ms(each.time_ms) < REMEMBERED_MS:
            by_reader.setdefault((each.group, each.topic), []).append(each)
    for (group, name), archived in sorted(by_reader.items()):
        first = archived[0]
        record = facts.record_at(Place(name, first.partition, first.first_offset))
        key = f", {record.key_words}," if record and record.offset == first.first_offset else ""
        others = sum(each.last_offset - each.first_offset + 1 for each in archived) - 1
        yield Finding(
            "archived_after_last_attempt",
            f"Share group {group!r} gave up on a record of {name}, which it will never get again.",
            f"Offset {first.first_offset} of {name}-{first.partition}{key} was delivered "
            f"{first.delivery_count} times, and each time it was released or its lock expired."
            + (f" The same happened to at least {others:,} more." if others else ""),
            "Reject a record that can never be handled, and renew the lock of one that takes longer than "
            "share.record.lock.duration.ms. To keep such records, set errors.deadletterqueue.topic.name.",
            name,
            group,
        )


RULES = (archived_after_last_attempt,)
