"""Things that others put into a topic that the app reads."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import ClassVar

from mqhost.bus.messages.gate import Entry
from mqhost.client.aborted_writes import write_and_abort
from mqhost.client.records import NewRecord
from mqhost.client.writer import write_records
from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, Story
from mqhost.explorer.stage import Held
from mqhost.explorer.trace import ACKNOWLEDGEMENT, COMMITS, DELIVERIES, Step, Trace

_GAPS = "Offsets have gaps: count records, and compare the consumer's position with the end offset."


class Insertion(Disturbance):
    """Something is stored just before the write that holds a chosen record, whoever writes that."""

    PLACES: ClassVar[tuple[float, ...]] = (LAST, MIDDLE)
    COMES_BETWEEN_RECORDS = True

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.stored

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        offers = super().offers(trace, is_named=is_named)
        # A test may wait until as many offsets are committed as it wrote records. A gap before the last
        # record does not end that wait early.
        spared = set() if is_named else _committed_topics(trace)
        return {
            topic: numbers[-1:] if topic in spared else numbers
            for topic, numbers in offers.items()
            if trace.delivered[topic] or (is_named and trace.acquired[topic])
        }

    @property
    def batch(self) -> Entry:
        return self.step.entries(self.name)[0]

    @property
    def place(self) -> str:
        return f"before the write of record {self.point.number} of '{self.name}'"

    async def strike(self, held: Held) -> None:
        await asyncio.to_thread(lambda: self.insert(self.stage.session.owner_settings()))

    def insert(self, settings: dict[str, str]) -> None:
        raise NotImplementedError

    def story_of_reading(self, headline: str, clean: Trace | None, advice: str = "") -> Story:
        trace = self.stage.trace
        readers = [s for s in trace.apps_steps() if s.is_reply(*DELIVERIES) and s.entries(self.name)]
        seen = [f"{step.client} read the topic." for step in readers[:1]]
        return Story(headline, seen + evidence.changed_output(trace, clean), advice)


def _committed_topics(trace: Trace) -> set[str]:
    commits = (step for step in trace.steps if step.is_request(*COMMITS, ACKNOWLEDGEMENT))
    return {entry.topic for step in commits for entry in step.summary.entries}


def _should_skip_aborted(trace: Trace, topic: str) -> bool:
    """A read_uncommitted consumer gets aborted records, and is sound if no writer uses transactions."""
    steps = [step for step in trace.steps if step.entries(topic)]
    return any(step.is_request("Produce") and step.summary.transactional_id for step in steps) or all(
        step.summary.reads_committed for step in steps if step.is_reply("Fetch")
    )


class OffsetGap(Insertion):
    """A transaction's marker takes an offset between the records."""

    NAME = "offset-gap"
    FAMILY = "gaps"

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        offers = super().offers(trace, is_named=is_named).items()
        return {
            topic: numbers for topic, numbers in offers if is_named or not _should_skip_aborted(trace, topic)
        }

    def insert(self, settings: dict[str, str]) -> None:
        write_and_abort(settings, self.name, self.batch.partition, [])

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_reading(f"A transaction's marker took the offset {self.place}.", clean, _GAPS)


class TrailingGap(OffsetGap):
    """A marker follows the last record, so that no record has the topic's last offset."""

    NAME = "trailing-gap"
    PLACES = (LAST,)

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        # A group's lag would stay at 1, and a test that waits for none would fail with a sound app.
        committed = _committed_topics(trace)
        offers = super().offers(trace, is_named=True).items()
        return {topic: numbers for topic, numbers in offers if is_named or topic not in committed}

    def is_due(self, step: Step) -> bool:
        has_all = self.stage.trace.stored[self.name] >= self.point.number
        return has_all and step.is_reply("Produce") and bool(step.entries(self.name))

    def story(self, clean: Trace | None) -> Story:
        headline = (
            f"A transaction's marker took the offset after record {self.point.number} of '{self.name}'."
        )
        return self.story_of_reading(headline, clean, _GAPS)


class AbortedRecord(Insertion):
    """A copy of a record is written just before it, in a transaction that aborts."""

    NAME = "aborted-record"
    FAMILY = "gaps"

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        offers = super().offers(trace, is_named=is_named).items()
        return {topic: numbers for topic, numbers in offers if is_named or _should_skip_aborted(trace, topic)}

    def insert(self, settings: dict[str, str]) -> None:
        batch = self.batch
        is_too_large = batch.key is None and batch.value is None
        record = (b"aborted", b"aborted") if is_too_large else (batch.key, batch.value)
        write_and_abort(settings, self.name, batch.partition, [record])

    def story(self, clean: Trace | None) -> Story:
        headline = f"An aborted record and its marker were stored {self.place}."
        for step in self.stage.trace.apps_steps():
            if step.is_reply("Fetch") and step.entries(self.name) and not step.summary.reads_committed:
                seen = f"{step.client} reads uncommitted records, so it got the aborted one."
                return Story(headline, [seen], "Set isolation.level=read_committed.")
        return self.story_of_reading(headline, clean, _GAPS)


class Tombstone(Insertion):
    """A record with the next one's key and no value. A sound app may refuse it."""

    NAME = "tombstone"
    FAMILY = "tombstones"
    PLACES = (MIDDLE, FIRST)
    ONLY_WHEN_NAMED = True
    VALUE: bytes | None = None

    def insert(self, settings: dict[str, str]) -> None:
        record = NewRecord(key=self.batch.key, value=self.VALUE, partition=self.batch.partition)
        write_records(settings, self.name, [record])

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_reading(f"A record with a null value was stored {self.place}.", clean)


class BadRecord(Tombstone):
    """A record whose value is not UTF-8, JSON or a Schema Registry's format. A sound app may refuse it."""

    NAME = "bad-record"
    FAMILY = "bad records"
    VALUE = b"\xff\xfe{"

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_reading(f"A record that cannot be decoded was stored {self.place}.", clean)
