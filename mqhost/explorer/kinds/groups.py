"""Disturbances of a consumer's place in its group."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from mqhost.bus.messages.disturbances import EvictMembers, RebalanceGroup
from mqhost.errors import MqhostError
from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, SlowDelivery, Story
from mqhost.explorer.stage import CAUSE, Held
from mqhost.explorer.trace import COMMITS, Step, Trace

REJOIN_SECONDS = 12.0  # A classic member hears of a rebalance by its next heartbeat: every 3 s by default.
_FIRST_FETCH_SECONDS = 0.5
_GO_ON = "A refused commit is normal in a rebalance: catch the error, and go on polling."
REPEATS = "Kafka delivers again what was not committed, so handling a record must be safe to repeat."


class OfConsumer(Disturbance):
    """After it, the app has to join its group again."""

    FAMILY = "redelivery"

    @classmethod
    def cause(cls, name: str, trace: Trace) -> tuple[str, str]:
        """The group, also for the kinds whose points name a topic."""
        groups = (group for (group, _), step in trace.assignments.items() if step.entries(name))
        return cls.FAMILY, name if cls.NAMES_A_GROUP else next(groups, name)

    def groups(self) -> set[str]:
        return {self.step.summary.group}

    def rejoined(self) -> Step | None:
        groups = self.groups()
        for assigned in self.stage.trace.assignments.values():
            summary = assigned.summary
            if assigned.at_seconds > self.step.at_seconds and summary.entries and summary.group in groups:
                return assigned
        return None

    def told_seconds(self) -> float | None:
        """When the app first heard of the disturbance."""
        told = (step for step in self.later if step.summary.error or step.summary.is_assignment)
        return next((step.at_seconds for step in told), None)

    def cost_seconds(self) -> float:
        later = self.later
        joined = next((step for step in later if step.summary.is_assignment and step.summary.entries), None)
        if joined is None:
            left = next((step for step in later if step.summary.is_leaving), None)
            waited = self.seconds_until(None, self.told_seconds())
            return min(waited, self.seconds_until(left, None))
        fetched = next((step for step in later[later.index(joined) :] if step.is_reply("Fetch")), None)
        return min(self.seconds_until(fetched, None), self.seconds_until(joined, None) + _FIRST_FETCH_SECONDS)

    def mere_delay(self, seconds: float, clean: Trace) -> Disturbance | None:
        earlier = [step for step in self.stage.trace.apps_steps() if step.at_seconds <= self.step.at_seconds]
        delivered = {name: n for step in earlier if step.is_reply("Fetch") for name, n in step.totals.items()}
        count = sum(delivered.values())
        if self.step.is_request(*COMMITS):  # What it had fetched ahead was of no use to it after that.
            count = min(count, *self.step.totals.values())
        # The app had been busy since its last delivery, and will be under the delay too.
        fetched = max((step.at_seconds for step in earlier if step.is_reply("Fetch")), default=0.0)
        return SlowDelivery(self, seconds + (self.step.at_seconds - fetched if fetched else 0), count, clean)

    def _has_left_without_committing(self) -> bool:
        own = [step for step in self.later if step.summary.group in self.groups()]
        has_committed = any(step.is_reply(*COMMITS) and not step.summary.error for step in own)
        return not has_committed and any(step.summary.is_leaving for step in own)

    def story_of_rejoining(self, headline: str, clean: Trace | None, advice: str = REPEATS) -> Story:
        trace, refused = self.stage.trace, evidence.refusals(self.later)
        again, output = evidence.read_again(trace, self.step), evidence.changed_output(trace, clean)
        subject = "It" if refused else self.step.client
        if self.rejoined() is None:
            seen = [*refused, f"{subject} did not join the group again.", *output]
            return Story(headline, seen, _GO_ON if refused else "")
        # A library may join and fetch again in the background, while the refusal is ending its app.
        if (
            refused
            and self._has_left_without_committing()
            and (not again or evidence.wrote_less(trace, clean))
        ):
            return Story(
                headline, [*refused, "It left the group, and committed nothing more.", *output], _GO_ON
            )
        seen = [*refused, f"{subject} joined the group again.", *again, *output]
        return Story(headline, seen, advice if again else "")


class LostCommit(OfConsumer):
    """The member is evicted just before a commit, which is therefore refused."""

    NAME = "lost-commit"
    NAMES_A_GROUP = True
    PLACES = (FIRST, LAST, MIDDLE)

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request(*COMMITS) and step.summary.member else {}

    async def strike(self, held: Held) -> None:
        await self.stage.call(EvictMembers(self.name, [self.step.summary.member], CAUSE))

    def story(self, clean: Trace | None) -> Story:
        headline = (
            f"Group '{self.name}' evicted its member just before the commit of record {self.point.number}."
        )
        summary, steps = self.step.summary, self.stage.trace.apps_steps()
        if summary.api == "OffsetCommit" and any(step.summary.commits_transaction for step in steps):
            advice = "The offsets are committed outside the transaction: use send_offsets_to_transaction."
            return self.story_of_rejoining(headline, clean, advice)
        return self.story_of_rejoining(headline, clean)


class AtDelivery(OfConsumer):
    """It strikes as a chosen record is on its way. Later records wait until the member has joined again.

    Otherwise the app could finish with the records that it has fetched ahead, and never hear of it.
    """

    PLACES: ClassVar[tuple[float, ...]] = (MIDDLE, FIRST, LAST)

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_reply("Fetch") else {}

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        assigned = {e.topic for s in trace.apps_steps() if s.summary.is_assignment for e in s.summary.entries}
        offers = super().offers(trace, is_named=is_named)
        return {topic: numbers for topic, numbers in offers.items() if topic in assigned}

    def limit(self, held: Held) -> None:
        if not self.struck:
            held.keep(held.step.entries(self.name), self.point.number - self.stage.trace.delivered[self.name])
        elif self.is_under_way and not self.rejoined() and held.step.summary.client_id == self._client_id:
            held.keep(held.step.summary.entries)

    @property
    def _client_id(self) -> str:
        return self.step.summary.client_id

    def groups(self) -> set[str]:
        return {group for group, _ in self.stage.trace.readers(self.step, self.name)}

    async def strike(self, held: Held) -> None:
        readers = self.stage.trace.readers(self.step, self.name)
        if not readers:
            raise MqhostError(f"The client that read '{self.name}' is in no group.")
        for group in dict(readers):
            await self.disturb(group, [member for each, member in readers if each == group])
        held.release()
        await self.stage.until(self.rejoined, REJOIN_SECONDS)

    async def disturb(self, group: str, members: list[str]) -> None:
        raise NotImplementedError

    @property
    def moment(self) -> str:
        return f"as record {self.point.number} of '{self.name}' was delivered"


class Evict(AtDelivery):
    """The member is evicted between a fetch and its commit, as after a long pause."""

    NAME = "evict"
    PLACES = (MIDDLE, FIRST)  # At the last record it adds nothing to `lost-commit`.

    async def disturb(self, group: str, members: list[str]) -> None:
        self._group = group
        await self.stage.call(EvictMembers(group, members, CAUSE))

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_rejoining(f"Group '{self._group}' evicted its member {self.moment}.", clean)


class Rebalance(AtDelivery):
    """The member's partitions are revoked and come back, with records in flight."""

    NAME = "rebalance"

    async def disturb(self, group: str, members: list[str]) -> None:
        self._group = group
        await self.stage.call(RebalanceGroup(group, CAUSE))

    def story(self, clean: Trace | None) -> Story:
        advice = "When partitions are revoked, commit the work in hand or drop it: its records come again."
        return self.story_of_rejoining(f"Group '{self._group}' rebalanced {self.moment}.", clean, advice)
