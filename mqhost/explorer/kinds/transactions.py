"""Disturbances of the commit of the transaction that holds a chosen record."""

from collections.abc import Mapping

from mqhost import faults
from mqhost.bus.messages.disturbances import AbortTransaction, MoveCoordinator
from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, Story
from mqhost.explorer.stage import CAUSE, Held
from mqhost.explorer.supervision import START_SECONDS, Supervised
from mqhost.explorer.trace import Step, Trace
from mqhost.real_time import real_seconds

_LATE_SECONDS = 0.5
_EXIT_SECONDS = 15.0
_STREAMS_CLIENT = "-StreamThread-"  # Kafka Streams puts this in the id of each thread's clients.


class AtTransactionCommit(Disturbance):
    FAMILY = "transactions"

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request("EndTxn") and step.summary.commits_transaction else {}

    @classmethod
    def cause(cls, name: str, trace: Trace) -> tuple[str, str]:
        return cls.FAMILY, ""  # One transaction writes to several topics.

    @property
    def transaction(self) -> str:
        return f"the transaction with record {self.point.number} of '{self.name}'"

    def next_commit(self) -> Step | None:
        commits = (
            step for step in self.later if step.is_reply("EndTxn") and step.summary.commits_transaction
        )
        return next((step for step in commits if not step.summary.error and not step.summary.is_lost), None)

    def cost_seconds(self) -> float:
        replies = (step for step in self.later if step.is_reply("EndTxn", self.step.summary.api))
        told = next((step.at_seconds for step in replies), None)
        return self.seconds_until(self.next_commit(), told)

    def story_of_commit(self, headline: str) -> Story:
        refused = evidence.refusals(self.later)
        if self.next_commit() is None:
            return Story(
                headline, [*refused, f"{'It' if refused else self.step.client} committed nothing more."]
            )
        if any(step.is_request("Produce") and self._repeats(step) for step in self.later):
            advice = "The transaction may still commit: call the commit again, and do not repeat the work."
            return Story(headline, [*refused, f"{self.step.client} wrote the same records again."], advice)
        return Story(headline, [*refused, f"{'It' if refused else self.step.client} went on to commit."])

    def _repeats(self, step: Step) -> bool:
        """Whether a write holds a record that the chosen transaction had."""
        digests: set[int] = set()
        for earlier in self.stage.trace.apps_steps():
            if earlier is self.step:
                break
            if earlier.is_request("EndTxn"):
                digests.clear()
            elif earlier.is_request("Produce"):
                digests |= {entry.digest for entry in earlier.summary.entries}
        return any(entry.digest in digests for entry in step.summary.entries)


class TransactionTimeout(AtTransactionCommit):
    """The transaction times out just before its commit arrives."""

    NAME = "transaction-timeout"
    _revived_seconds: float | None = None

    def is_due(self, step: Step) -> bool:
        """For Kafka Streams it comes a moment earlier, as the offsets are added, where slow work puts it.

        Streams recovers from that by itself. But a refused EndTxn shuts any Streams app down, sound or not.
        """
        if _STREAMS_CLIENT not in step.summary.client_id:
            return super().is_due(step)
        return step.is_request("TxnOffsetCommit") and self.stage.trace.written[self.name] >= self.point.number

    async def strike(self, held: Held) -> None:
        await self.stage.call(AbortTransaction(self.step.summary.transactional_id, CAUSE))
        if self.step.app_id is None:
            return
        # Many clients take this for being fenced, and then it is right for a process to exit.
        app, deadline = Supervised(self.stage, self.step.app_id), real_seconds() + _EXIT_SECONDS
        await app.begin()
        held.release()
        while not (self.next_commit() or self.stage.ended_seconds or real_seconds() > deadline):
            if await app.has_died():
                self._revived_seconds = real_seconds()
                break
            await self.stage.pause(0.05)
        await app.revive()

    def cost_seconds(self) -> float:
        if self._revived_seconds is None:
            return super().cost_seconds()
        return self.seconds_until(self.next_commit(), self._revived_seconds + START_SECONDS)

    def story(self, clean: Trace | None) -> Story:
        headline = f"The coordinator timed out {self.transaction}, just before its commit."
        seen = evidence.refusals(self.later)
        seen += ["Its process ended, and was started again."] if self._revived_seconds else []
        advice = (
            "After an abort, go back to the committed offsets, with a new producer if the error is fatal."
        )
        if self.next_commit() is None:
            return Story(headline, [*seen, "The app committed no transaction after that."], advice)
        if not any(step.is_request("Produce") and self._repeats(step) for step in self.later):
            return Story(
                headline, [*seen, "The app went on, and did not write the aborted records again."], advice
            )
        return Story(headline, [*seen, "The app wrote the aborted records again."])


class LateCommit(AtTransactionCommit):
    """The commit arrives late and takes effect, but its connection has closed by then."""

    NAME = "late-commit"
    PLACES = (MIDDLE, FIRST, LAST)

    async def strike(self, held: Held) -> None:
        # It must not outlast its own retry: before KIP-890 it would then end the next transaction half-way,
        # which no app can prevent.
        await self.stage.pause(_LATE_SECONDS)
        held.release(faults.LostReply())

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_commit(f"The commit of {self.transaction} landed late, and its reply was lost.")


class CoordinatorMoves(AtTransactionCommit):
    """Another broker becomes the transaction's coordinator just before the commit."""

    NAME = "coordinator-moves"
    PLACES = (LAST, FIRST, MIDDLE)

    async def strike(self, held: Held) -> None:
        await self.stage.call(MoveCoordinator("transaction", self.step.summary.transactional_id, CAUSE))

    def story(self, clean: Trace | None) -> Story:
        return self.story_of_commit(f"The coordinator moved just before the commit of {self.transaction}.")
