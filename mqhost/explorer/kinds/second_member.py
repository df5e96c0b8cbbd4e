"""A second member joins the app's group, holds some of its partitions for a while, and leaves."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence

from confluent_kafka import Consumer, KafkaException

from mqhost.errors import MqhostError
from mqhost.explorer.kinds.base import FIRST, Story
from mqhost.explorer.kinds.groups import REJOIN_SECONDS, AtDelivery
from mqhost.explorer.points import Point
from mqhost.explorer.stage import SECOND_MEMBER_ID, Held
from mqhost.explorer.trace import Step, Trace, count_of
from mqhost.real_time import real_seconds

_ASSIGNORS = ("range", "roundrobin", "cooperative-sticky")  # That librdkafka has.
_OTHER_PARTITIONS_SECONDS = 0.2  # For their first records to be delivered too.
_STAY_SECONDS = 0.5
_RETURN_SECONDS = 3.5  # A heartbeat's interval, and the rebalance.


def _settings_to_join(trace: Trace, group: str) -> dict[str, str] | None:
    for summary in (step.summary for step in reversed(trace.apps_steps()) if step.summary.group == group):
        if summary.api == "ConsumerGroupHeartbeat":
            return {"group.protocol": "consumer"}
        if summary.assignor:
            settings = {"partition.assignment.strategy": summary.assignor, "heartbeat.interval.ms": "100"}
            return settings if summary.assignor in _ASSIGNORS else None
    return None


class SecondMember(AtDelivery):
    """Meanwhile the app goes on with the partitions that it keeps. The other member handles no record.

    The assignor chooses which partitions go. So that the app has begun on whichever it loses, and has records
    left in whichever it keeps, the point's number counts the records of each partition.
    """

    NAME = "second-member"
    PLACES = (FIRST,)  # In a classic group it takes two heartbeats.

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        self._group = ""
        self._has_revoked = False
        self._left_seconds: float | None = None
        self._delivered: Counter[int] = Counter()

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        topics: set[str] = set()
        for group, _ in trace.assignments:
            settings = _settings_to_join(trace, group)
            # A sticky assignor leaves a lone partition where it is.
            is_sticky = settings and settings.get("partition.assignment.strategy") not in _ASSIGNORS[:2]
            held = max((len(each.summary.entries) for each in _assignments(trace, group)), default=0)
            if settings and held > bool(is_sticky):
                topics |= {e.topic for each in _assignments(trace, group) for e in each.summary.entries}
        offers = super().offers(trace, is_named=is_named)
        return {topic: numbers for topic, numbers in offers.items() if topic in topics}

    def limit(self, held: Held) -> None:
        if not self._has_revoked and self.ended_seconds is None:
            for entry in held.step.entries(self.name):
                held.keep([entry], self.point.number - self._delivered[entry.partition])
                self._delivered[entry.partition] += count_of(entry)

    def rejoined(self) -> Step | None:
        """With whatever it was left, which may be nothing."""
        assigned = self.stage.trace.assignments.values()
        return next(
            (s for s in assigned if s.at_seconds > self.step.at_seconds and s.summary.group == self._group),
            None,
        )

    async def strike(self, held: Held) -> None:
        trace = self.stage.trace
        key = next(iter(trace.readers(self.step, self.name)), None)
        if key is None or (settings := _settings_to_join(trace, key[0])) is None:
            raise MqhostError(f"The client that read '{self.name}' is in no group that mqhost can join.")
        self._group = key[0]
        topics = sorted({entry.topic for entry in trace.assignments[key].summary.entries})
        held.release()
        await self.stage.pause(_OTHER_PARTITIONS_SECONDS)
        guest = await asyncio.to_thread(self._join, settings, topics)
        try:
            await self._poll_until(guest, lambda: self.rejoined() is not None, REJOIN_SECONDS)
            # With the new protocol, the app is told first and gives its partitions up afterwards.
            await self._poll_until(guest, lambda: bool(guest.assignment()), _STAY_SECONDS)
            self._has_revoked = True
            await self._poll_until(guest, lambda: False, _STAY_SECONDS)
        finally:
            await asyncio.to_thread(guest.close)
            self._left_seconds = real_seconds()

    def _join(self, settings: dict[str, str], topics: list[str]) -> Consumer:
        quiet = {"enable.auto.commit": False, "fetch.wait.max.ms": 10, "log_level": 0}
        own = {"client.id": SECOND_MEMBER_ID, "group.id": self._group, "enable.sparse.connections": False}
        try:
            guest = Consumer({**self.stage.session.owner_settings(), **settings, **quiet, **own})
        except KafkaException as error:
            raise MqhostError(f"This release of confluent-kafka cannot join the group: {error}") from None
        guest.subscribe(topics)
        return guest

    async def _poll_until(self, guest: Consumer, condition: Callable[[], bool], limit_seconds: float) -> None:
        await self.stage.until(lambda: (guest.poll(0), condition())[1], limit_seconds)

    def cost_seconds(self) -> float:
        shrunk = next((step for step in self.later if step.summary.is_assignment), None)
        if shrunk is None or self._left_seconds is None:
            return super().cost_seconds()
        back = next(
            (s for s in self.later if s.summary.is_assignment and s.at_seconds > self._left_seconds), None
        )
        end = min(
            back.at_seconds + _STAY_SECONDS if back else self.run_ended_seconds,
            self._left_seconds + _RETURN_SECONDS,
        )
        return min(end, self.run_ended_seconds) - self.step.at_seconds

    def story(self, clean: Trace | None) -> Story:
        headline = (
            f"A second member joined group '{self._group}' while it was reading '{self.name}', and soon left."
        )
        advice = "When partitions are revoked, commit the work in hand or drop it, and forget their offsets."
        story = self.story_of_rejoining(headline, clean, advice)
        if shrunk := next((step for step in self.later if step.summary.is_assignment), None):
            kept = ", ".join(f"{each.topic}-{each.partition}" for each in shrunk.summary.entries[:6])
            story.seen.insert(1, f"Meanwhile it had {f'only {kept}' if kept else 'no partition'}.")
        return story


def _assignments(trace: Trace, group: str) -> list[Step]:
    return [step for step in trace.apps_steps() if step.summary.is_assignment and step.summary.group == group]
