"""Disturbances of when, and in what company, records reach a consumer."""

from collections import defaultdict
from collections.abc import Sequence

from mqhost.bus.messages.gate import Entry
from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, SlowDelivery, Story
from mqhost.explorer.stage import Held
from mqhost.explorer.trace import Step, Trace, count_of
from mqhost.real_time import real_seconds
from mqhost.text import counted

_HANDLING_SECONDS = 0.3  # For the app to handle the records that overtook the held ones.
# For any such record to come. A test may sleep between its writes, or be waiting for the held record first.
_OTHERS_SECONDS = 2.5
_LONGEST_HOLD_SECONDS = 4.0
_BETWEEN_FETCHES_SECONDS = 0.15


def _read_together(trace: Trace) -> list[list[tuple[str, int]]]:
    """For each of the app's clients, the partitions from which it got records."""
    partitions: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    for step in trace.apps_steps():
        if step.is_reply("Fetch"):
            partitions[step.summary.client_id] |= {(e.topic, e.partition) for e in step.summary.entries}
    return [sorted(each) for each in partitions.values()]


class Hold(Disturbance):
    """Some records wait until those of other partitions have been delivered, or until none comes."""

    FAMILY = "order"
    _has_withheld = False

    def holds(self, entry: Entry) -> bool:
        raise NotImplementedError

    @classmethod
    def cause(cls, name: str, trace: Trace) -> tuple[str, str]:
        return cls.FAMILY, ""  # A wrong order is a matter between topics, so no one topic names it.

    def limit(self, held: Held) -> None:
        if self.ended_seconds is None:
            self._has_withheld |= held.keep([each for each in held.step.summary.entries if self.holds(each)])

    def is_due(self, step: Step) -> bool:
        return self._has_withheld

    def _overtakers(self) -> list[Step]:
        end = self.ended_seconds or real_seconds()
        return [s for s in self.stage.trace.apps_steps() if s.is_reply("Fetch") and s.at_seconds < end]

    def _quiet_since_seconds(self) -> float:
        return max([self.step.at_seconds, *(step.at_seconds for step in self._overtakers()[-1:])])

    async def strike(self, held: Held) -> None:
        def has_served() -> bool:
            needed = _HANDLING_SECONDS if self._overtakers() else _OTHERS_SECONDS
            return real_seconds() - self._quiet_since_seconds() > needed

        held.release()
        await self.stage.until(has_served, _LONGEST_HOLD_SECONDS)

    def cost_seconds(self) -> float:
        return super().cost_seconds() - (self._quiet_since_seconds() - self.step.at_seconds)

    def mere_delay(self, seconds: float, clean: Trace) -> Disturbance | None:
        # A delay can itself reorder records. It is not needed if the app stayed to get the held ones.
        fetched = (entry for step in self.later if step.is_reply("Fetch") for entry in step.summary.entries)
        if self._overtakers() and any(entry.spans and self.holds(entry) for entry in fetched):
            return None
        count = sum(count_of(entry) for step in self._overtakers() for entry in step.summary.entries)
        return SlowDelivery(self, seconds, count, clean)

    def story_of_hold(self, what: str, clean: Trace | None) -> Story:
        headline = f"The records of {what} were delivered late."
        entries = [entry for step in self._overtakers() for entry in step.summary.entries if entry.spans]
        others = ", ".join(list(dict.fromkeys(f"{each.topic}-{each.partition}" for each in entries))[:4])
        output = evidence.changed_output(self.stage.trace, clean)
        if not entries:
            return Story(headline, output)
        seen = f"{self.step.client} got {counted(sum(map(count_of, entries)), 'record')} of {others} first."
        advice = "Kafka keeps order only within a partition: accept either order, or use one topic and key."
        return Story(headline, [seen, *output], advice)


class HoldTopic(Hold):
    """A topic's records wait until those of the app's other topics have been delivered."""

    NAME = "hold-topic"

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        together = [{topic for topic, _ in each} for each in _read_together(trace)]
        together.append(trace.delivered.keys() - trace.written)  # It may have a consumer for each input.
        return {
            topic: [1] for topic in trace.topics if any(topic in each and len(each) > 1 for each in together)
        }

    def holds(self, entry: Entry) -> bool:
        return entry.topic == self.name

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_hold(f"'{self.name}'", clean)


class HoldPartition(Hold):
    """A partition's records wait until those of the others have been delivered. Its number is the point's."""

    NAME = "hold-partition"

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        offers: dict[str, Sequence[int]] = {}
        for together in _read_together(trace):
            for topic in dict(together):
                if len(partitions := [index for each, index in together if each == topic]) > 1:
                    offers[topic] = partitions
        return offers

    def holds(self, entry: Entry) -> bool:
        return (entry.topic, entry.partition) == (self.name, self.point.number)

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_hold(f"{self.name}-{self.point.number}", clean)


class HoldRecord(Hold):
    """The partition to which a chosen record went waits likewise. This is for records placed by chance."""

    NAME = "hold-record"
    PLACES = (FIRST, MIDDLE)
    _partition: int | None = None

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        return {
            topic: range(1, trace.stored[topic]) for topic in HoldPartition.offers(trace, is_named=is_named)
        }

    def holds(self, entry: Entry) -> bool:
        if self._partition is None:
            left = self.point.number
            writes = (step for step in self.stage.trace.steps if step.is_request("Produce"))
            batches = (batch for step in writes for batch in step.entries(self.name))
            self._partition = next((b.partition for b in batches if (left := left - b.count) <= 0), None)
        return (entry.topic, entry.partition) == (self.name, self._partition)

    def story(self, clean: Trace | None) -> Story:
        what = f"{self.name}-{self._partition}, which has record {self.point.number},"
        return self.story_of_hold(what, clean)


class SmallFetches(Disturbance):
    """A fetch ends at a chosen record though more are stored, and the next ones bring a batch each."""

    NAME = "small-fetches"
    FAMILY = "polls"
    PLACES = (FIRST, LAST)
    _small_ones_left = 20  # With no end to them, a test of many records would run out of time.

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        return {topic: range(1, total) for topic, total in trace.delivered.items()}

    def limit(self, held: Held) -> None:
        entries = held.step.entries(self.name)
        if not self.struck:
            held.keep(entries, self.point.number - self.stage.trace.delivered[self.name])
        elif self.is_under_way:
            held.keep(entries)
        elif entries and self._small_ones_left:
            self._small_ones_left -= 1
            for entry in entries:
                held.keep([entry], entry.spans[0][1] - entry.spans[0][0] if entry.spans else 0)

    def is_due(self, step: Step) -> bool:
        return step.is_reply("Fetch") and step.totals.get(self.name, -1) >= self.point.number

    async def strike(self, held: Held) -> None:
        held.release()
        await self.stage.pause(_BETWEEN_FETCHES_SECONDS)

    def mere_delay(self, seconds: float, clean: Trace) -> Disturbance | None:
        return None  # This short wait is the disturbance itself.

    def story(self, clean: Trace | None) -> Story:
        headline = (
            f"A fetch ended at record {self.point.number} of '{self.name}', and the rest came in later ones."
        )
        advice = "A poll may bring any part of what is stored: read on until the end offsets."
        got, stored = self.stage.trace.delivered[self.name], self.stage.trace.stored[self.name]
        if got < stored:
            return Story(headline, [f"{self.step.client} stopped after {got} of {stored} records."], advice)
        return Story(headline, evidence.changed_output(self.stage.trace, clean))
