"""The finding `unknown_schema`: records that name a schema which the registry does not have.

Brokers never look inside records, so unlike the other findings this one is made by reading them.
"""

from collections import defaultdict

from mqhost.client.connection import Settings
from mqhost.client.reader import Reader
from mqhost.client.records import Record
from mqhost.client.registry import NO_SCHEMA, Registry, RegistryError
from mqhost.client.serdes import framing
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.observe.snapshot import Finding, Snapshot
from mqhost.text import counted

FINDING_NAME = "unknown_schema"

_LATEST_OFFSETS = 1000  # Of each partition.
_MOST_IDS = 100  # Of each topic's keys, and of its values. More than that is binary data, and no schemas.
_LONG_BYTES = 8
_TIMEOUT_SECONDS = 5


def find_unknown_schemas(settings: Settings, registry: Registry, snapshot: Snapshot) -> list[Finding]:
    starts = {
        (each.topic, each.partition): max(each.start_offset, each.last_stable_offset - _LATEST_OFFSETS)
        for topic in snapshot.topics
        if not topic.internal and topic.name != SCHEMAS_TOPIC
        for each in topic.partitions
        if each.leader is not None and not each.stale and each.last_stable_offset > each.start_offset
    }
    if not starts:
        return []
    uses: defaultdict[tuple[str, str], _Uses] = defaultdict(_Uses)
    topics = [topic for topic, _ in starts]
    with Reader(settings, topics, start=starts, until_end=True, timeout_seconds=_TIMEOUT_SECONDS) as reader:
        for record in reader:
            for part in ("key", "value"):
                uses[record.topic, part].add(record, part)
    subjects = set(registry.subjects())
    findings = []
    for (topic, part), use in sorted(uses.items()):
        subject = f"{topic}-{part}"
        if subject not in subjects and use.may_be_other_data(part):
            continue
        unknown = [each for each in list(use.counts)[:_MOST_IDS] if not _is_known(registry, each, subject)]
        if unknown:
            findings.append(use.finding(topic, part, unknown))
    return findings


class _Uses:
    """Which schemas one topic's keys, or its values, name."""

    def __init__(self) -> None:
        self.counts: dict[int | str, int] = {}
        self._first_places: dict[int | str, str] = {}
        self._sizes: set[int] = set()

    def add(self, record: Record, part: str) -> None:
        if (data := getattr(record, part)) is None:
            return
        self._sizes.add(len(data))
        if (found := framing(record, part)) is None:
            return
        self.counts[found[0]] = self.counts.get(found[0], 0) + 1
        self._first_places.setdefault(found[0], f"offset {record.offset} of partition {record.partition}")

    def may_be_other_data(self, part: str) -> bool:
        """A long starts with a zero byte too, and so does one in 256 random values, whose "id" is huge."""
        are_longs = self._sizes == {_LONG_BYTES}
        huge_id = 2**16 if are_longs else 2**24
        are_ids_huge = all(isinstance(each, int) and not 0 < each < huge_id for each in self.counts)
        return are_ids_huge or (are_longs and part == "key") or len(self.counts) > _MOST_IDS

    def finding(self, topic: str, part: str, unknown: list[int | str]) -> Finding:
        ids = ", ".join(map(str, unknown[:5])) + (" and others" if len(unknown) > 5 else "")
        records = counted(sum(self.counts[each] for each in unknown), "record")
        return Finding(
            FINDING_NAME,
            f"Consumers cannot decode some {part}s of '{topic}', as the Schema Registry lacks their schema.",
            f"The unknown id{'s are' if len(unknown) > 1 else ' is'} {ids}, in {records}, "
            f"first at {self._first_places[unknown[0]]}.",
            "Point the producer at this registry, and give it a new registry client after a reset, since a "
            "client remembers ids. If the schema was deleted for good, trim the records that name it.",
            topic=topic,
        )


def _is_known(registry: Registry, id_or_guid: int | str, subject: str) -> bool:
    try:
        registry.schema(id_or_guid, subject)
    except RegistryError as error:
        if error.code != NO_SCHEMA:
            raise
        return False
    return True
