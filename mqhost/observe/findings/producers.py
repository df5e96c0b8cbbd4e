"""Findings about writes that succeed, and still do harm."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.facts import Facts
from mqhost.observe.snapshot import Finding
from mqhost.text import counted

_LONG_TRANSACTION_MS = 5000
_HOT_SHARE = 0.8
_HOT_RECORDS = 500
# Records without keys stick to one partition for a while, so they need more proof.
_HOT_UNKEYED_BATCHES, _HOT_UNKEYED_BYTES = 20, 64 * 1024


class Writes(NamedTuple):
    topic: str
    keyed: bool
    batches: dict[int, int]  # By partition.


@dataclass(kw_only=True)
class ProducerEvidence:
    writes: list[Writes] = field(default_factory=list)


def open_transaction(facts: Facts, evidence: ProducerEvidence) -> Iterator[Finding]:
    for transaction in facts.snapshot.transactions:
        age_ms = facts.age_ms(transaction.started_ms)
        partitions = [
            facts.snapshot.partition(*key) for key in transaction.partitions if key[0] in facts.topics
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


def hot_partition(facts: Facts, evidence: ProducerEvidence) -> Iterator[Finding]:
    for writes in evidence.writes:
        topic = facts.topics.get(writes.topic)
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


RULES = (open_transaction, hot_partition)
