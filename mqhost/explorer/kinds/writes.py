"""Disturbances of the write that holds a chosen record."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import ClassVar

from mqhost import faults
from mqhost.bus.messages.gate import Entry
from mqhost.bus.messages.supervisor import ActOnBroker
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, Story
from mqhost.explorer.stage import Held
from mqhost.explorer.trace import Step, Trace

_IDEMPOTENCE = "The producer is not idempotent: set enable.idempotence=true."
_SECOND_BATCH_SECONDS = 0.4  # For the producer to send its next batch behind the one that is held.
_READ_REPLY_SECONDS = 0.05  # A killed broker resets its sockets, which would discard a reply not yet read.


class AtWrite(Disturbance):
    FAMILY = "retries"
    # An idempotent producer's library handles every retry alike, so fewer places tell as much.
    PLACES_IF_IDEMPOTENT: ClassVar[tuple[float, ...]] = (FIRST, MIDDLE, LAST)

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request("Produce") and cls.suits(step) else {}

    @classmethod
    def places(cls, name: str, trace: Trace) -> Sequence[float]:
        batches = (batch for step in trace.steps if cls.counts(step) for batch in step.entries(name))
        return cls.PLACES_IF_IDEMPOTENT if all(batch.is_idempotent for batch in batches) else cls.PLACES

    @classmethod
    def suits(cls, step: Step) -> bool:
        return step.summary.acks != 0  # With no reply to wait for, a producer never retries.

    @property
    def record(self) -> str:
        return f"record {self.point.number} of '{self.name}'"

    @property
    def batch(self) -> Entry:
        """The batch that holds the record."""
        beyond = self.step.totals[self.name] - self.point.number
        for entry in reversed(self.step.entries(self.name)):
            if (beyond := beyond - entry.count) < 0:
                break
        return entry

    def replies(self) -> list[tuple[Step, Entry]]:
        """To the chosen write, and to each later one to its partition."""
        return [
            (step, entry)
            for step in self.later
            if step.is_reply("Produce")
            for entry in step.entries(self.name)
            if entry.partition == self.batch.partition
        ]

    def attempts(self) -> list[tuple[Step, Entry]]:
        return [(step, entry) for step, entry in self.replies() if entry.digest == self.batch.digest]

    def retry(self) -> tuple[Step, Entry] | None:
        """The reply with which the batch was at last acknowledged."""
        return next((each for each in self.attempts()[1:] if not each[1].error), None)

    def cost_seconds(self) -> float:
        retry, attempts = self.retry(), self.attempts()
        return self.seconds_until(retry and retry[0], attempts[0][0].at_seconds if attempts else None)

    def was_overtaken(self, retry: Entry) -> bool:
        return any(
            0 <= each.offset < retry.offset and each.digest != retry.digest for _, each in self.replies()
        )

    def story_of_retry(self, headline: str) -> Story:
        client, retry = self.step.client, self.retry()
        if retry is None:
            return Story(headline, [f"The record was stored. {client} did not send it again."])
        if retry[1].offset == self.attempts()[0][1].offset:
            return Story(headline, [f"{client} sent it again, and the broker knew it and stored it once."])
        behind = " behind later records" if self.was_overtaken(retry[1]) else ""
        seen = f"{client} sent it again{behind}, and '{self.name}' now holds it twice."
        return Story(headline, [seen], "" if self.batch.is_idempotent else _IDEMPOTENCE)


class LostReply(AtWrite):
    """The write is stored, and its reply is lost."""

    NAME = "lost-reply"
    PLACES_IF_IDEMPOTENT = (FIRST,)

    async def strike(self, held: Held) -> None:
        held.release(faults.LostReply())

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_retry(f"The reply to the write of {self.record} was lost.")


class LateError(AtWrite):
    """The write is stored, and answered with a time-out, as when the followers are slow."""

    NAME = "late-error"
    PLACES = (LAST, FIRST, MIDDLE)
    PLACES_IF_IDEMPOTENT = (LAST,)

    @classmethod
    def suits(cls, step: Step) -> bool:
        return step.summary.acks == -1

    async def strike(self, held: Held) -> None:
        held.release(faults.LateError("REQUEST_TIMED_OUT", api="Produce"))

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_retry(f"The write of {self.record} was answered with REQUEST_TIMED_OUT.")


class RefusedBatch(AtWrite):
    """A write is refused with an error that passes, while the producer's next batch is already on its way."""

    NAME = "refused-batch"
    PLACES_IF_IDEMPOTENT = (FIRST, LAST)  # The last shows an app that does not wait for the retry.

    @property
    def error(self) -> str:
        # Only acks=all depends on the ISR. Any write can reach a broker just before it takes the lead again.
        return "NOT_ENOUGH_REPLICAS" if self.step.summary.acks == -1 else "NOT_LEADER_OR_FOLLOWER"

    async def strike(self, held: Held) -> None:
        await self.stage.pause(_SECOND_BATCH_SECONDS)
        held.release(faults.ErrorReply(self.error))

    def story(self, clean: Trace | None) -> Story:
        headline = f"The write of {self.record} was refused once, with {self.error}."
        client, retry = self.step.client, self.retry()
        if retry is None:
            advice = "The error passes by itself, so let the producer retry, and check each write's result."
            return Story(headline, [f"{client} did not send it again, so '{self.name}' lacks it."], advice)
        if self.was_overtaken(retry[1]):
            seen = f"{client} sent it again, behind later records, so '{self.name}' is out of order."
            return Story(headline, [seen], "" if self.batch.is_idempotent else _IDEMPOTENCE)
        return Story(headline, [f"{client} sent it again, and it was stored."])


class LeaderDies(AtWrite):
    """The leader acknowledges a write without acks=all, and dies before a follower has it."""

    NAME = "leader-dies"
    FAMILY = "durability"

    @classmethod
    def suits(cls, step: Step) -> bool:
        summary = step.summary
        return summary.acks != -1 and all(entry.in_sync_replicas > 1 for entry in summary.entries)

    async def strike(self, held: Held) -> None:
        broker = self.step.summary.broker
        await self.stage.call(ActOnBroker(broker, "isolate"))
        held.release()
        await self.stage.until(self.attempts, 5)
        await asyncio.sleep(_READ_REPLY_SECONDS)
        await self.stage.call(ActOnBroker(broker, "kill"))
        await self.stage.call(ActOnBroker(broker, "start"))
        await self.stage.call(ActOnBroker(broker, "heal"))

    def cost_seconds(self) -> float:
        return Disturbance.cost_seconds(self)

    def story(self, clean: Trace | None) -> Story:
        summary = self.step.summary
        headline = f"Broker {summary.broker} took {self.record}, and died before a follower had it."
        if self.retry():
            return Story(headline, [f"{self.step.client} sent it again, to the next leader."])
        seen = (
            f"{self.step.client} wrote with acks={summary.acks}, and took the record for stored. It is gone."
        )
        return Story(headline, [seen], "Set acks=all.")


class FailedWrite(AtWrite):
    """A write fails for good, as when an error outlasts the retries. Does the app notice?"""

    NAME = "failed-write"
    FAMILY = "failed writes"
    ONLY_WHEN_NAMED = True
    _ERROR = "INVALID_RECORD"  # No client retries it. A client retries other errors for minutes.

    async def strike(self, held: Held) -> None:
        held.release(faults.ErrorReply(self._ERROR))

    def story(self, clean: Trace | None) -> Story:
        headline = f"The write of {self.record} failed for good, with {self._ERROR}."
        if self.retry():
            return Story(headline, [f"{self.step.client} sent it again, and it was stored."])
        seen = [f"{self.step.client} did not send it again, so '{self.name}' lacks it."]
        if any(step.is_request("OffsetCommit") and step.totals for step in self.later):
            advice = "Check the result of each write before committing the input that caused it."
            return Story(headline, [*seen, "The app went on to commit its input."], advice)
        return Story(headline, seen)
