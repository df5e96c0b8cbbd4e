"""Runs every rule."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from mqhost.observe.events import Event
from mqhost.observe.findings import (
    archived,
    consumers,
    failures,
    instances,
    losses,
    producers,
    refusals,
    streams,
    stuck,
)
from mqhost.observe.findings.facts import Facts, LagSample, Place, RecordAt, Standstills, lag_sample
from mqhost.observe.findings.fault_spans import FaultSpan
from mqhost.observe.findings.standstills import update_standstills
from mqhost.observe.findings.troubles import Troubles
from mqhost.observe.reports import OWN_CLIENT_PREFIX, Evidence
from mqhost.observe.snapshot import Finding, GroupInfo, Snapshot

RULES: tuple[Callable[[Facts, Evidence], Iterator[Finding]], ...] = (
    *refusals.RULES,
    *failures.RULES,
    *streams.RULES,
    *stuck.RULES,
    *losses.RULES,
    *archived.RULES,
    *consumers.RULES,
    *producers.RULES,
    *instances.RULES,
)
_MAX_WANTED_RECORDS = 16  # Each costs a broker a read, and perhaps a decompression.


class Doctor:
    def __init__(self) -> None:
        self._lag_samples: dict[str, deque[LagSample]] = {}
        self._standstills: Standstills = {}
        # A place is looked into again if its partition has changed while it had no record.
        self._records: dict[Place, tuple[RecordAt | None, int]] = {}
        self.wanted_records: dict[Place, int] = {}  # With the high watermark. Filled by `examine`.

    def take_record(self, place: Place, high_watermark: int, record: RecordAt | None) -> None:
        self._records[place] = record, high_watermark

    def sample_lag(self, time_ms: int, groups: Iterable[GroupInfo]) -> None:
        """Call about once a second while records flow."""
        earlier, self._lag_samples = self._lag_samples, {}
        for group in groups:
            if (
                group.members
                and group.type != "share"
                and not group.stale
                and (sample := lag_sample(time_ms, group))
            ):
                samples = self._lag_samples[group.name] = earlier.get(group.name) or deque(maxlen=60)
                samples.append(sample)

    def examine(
        self,
        snapshot: Snapshot,
        evidence: Iterable[Evidence],
        max_message_bytes: Callable[[str], int],
        history: Iterable[Event] | None = None,
        fault_spans: Iterable[FaultSpan] = (),
    ) -> tuple[Finding, ...]:
        """`history` has more events than a snapshot does."""
        merged = Evidence()
        for part in evidence:
            for name, entries in vars(part).items():
                getattr(merged, name).extend(entries)
        topics = {topic.name: topic for topic in snapshot.topics if not topic.internal}
        # The rules about groups are about commits and owners of partitions, and a share group has neither.
        groups = {g.name: g for g in snapshot.groups if g.type != "share" and not _is_our_own(g)}
        troubles = Troubles(history or snapshot.events, fault_spans, snapshot.time_ms)
        self._standstills = update_standstills(self._standstills, snapshot.time_ms, topics, groups)
        # Only what the rules ask for again is kept, so a topic that is made anew starts with nothing.
        known, self._records, self.wanted_records = self._records, {}, {}

        def record_at(place: Place) -> RecordAt | None:
            high_watermark = topics[place.topic].partitions[place.partition].high_watermark
            record, seen_high_watermark = known.get(place, (None, -1))
            if record or seen_high_watermark == high_watermark:
                self._records[place] = known[place]
            elif len(self.wanted_records) < _MAX_WANTED_RECORDS:
                self.wanted_records[place] = high_watermark
            return record

        facts = Facts(
            snapshot,
            topics,
            groups,
            self._lag_samples,
            max_message_bytes,
            troubles,
            self._standstills,
            record_at,
        )
        return tuple(finding for rule in RULES for finding in rule(facts, merged))


def _is_our_own(group: GroupInfo) -> bool:
    return bool(group.members) and all(m.client_id.startswith(OWN_CLIENT_PREFIX) for m in group.members)
