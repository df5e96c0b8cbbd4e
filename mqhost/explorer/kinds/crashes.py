"""The app's process is killed, and started again. Only for an app that mqhost runs."""

from collections.abc import Mapping, Sequence

from mqhost.errors import MqhostError
from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, HeldStep, Story
from mqhost.explorer.kinds.groups import REPEATS, OfConsumer
from mqhost.explorer.stage import Held
from mqhost.explorer.supervision import START_SECONDS, Supervised
from mqhost.explorer.trace import ACKNOWLEDGEMENT, COMMITS, DELIVERIES, Step, Trace
from mqhost.real_time import real_seconds


class Crash(OfConsumer):
    """The process dies while one request of its own is at the gate. Its other requests die with it."""

    LANDS: bool  # Whether that request is then carried out.
    NAMES_A_GROUP = True
    _killed = False

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request(*COMMITS, ACKNOWLEDGEMENT) and step.app_id is not None else {}

    async def watch(self, held: Held) -> None:
        step = held.step
        if not self._killed and step.app_id == self.step.app_id and not step.summary.is_reply:
            await self.stage.until(lambda: self._killed, 30)
            held.release(drop=True)

    async def strike(self, held: Held) -> None:
        app = Supervised(self.stage, self.step.app_id)
        try:
            await app.begin()
            await app.kill()
        finally:
            self._killed = True
        if not await app.has_died():
            raise MqhostError("The app had ended before it could be killed.")
        held.release(drop=not self.LANDS)
        if self.LANDS:
            await self.stage.until(self.is_answered, 5)
        await app.revive()
        self._started_seconds = real_seconds()

    def is_answered(self) -> bool:
        """The reply to an acknowledgement is a delivery, if it came in a ShareFetch that gets records."""
        sent = self.step.summary
        apis = (sent.api, "ShareFetch") if sent.api == ACKNOWLEDGEMENT else (sent.api,)
        return any(
            step.is_reply(*apis) and step.summary.client_port == sent.client_port for step in self.later
        )

    def groups(self) -> set[str]:
        return {group for group, _ in self.stage.trace.assignments}

    def told_seconds(self) -> float | None:
        return self._started_seconds + START_SECONDS

    def cost_seconds(self) -> float:
        if not self.stage.trace.acquired:
            return super().cost_seconds()
        delivered = (step for step in self.later if step.is_reply("ShareFetch"))
        again = next((step for step in delivered if step.at_seconds > self._started_seconds), None)
        return self.seconds_until(again, self.told_seconds())

    def mere_delay(self, seconds: float, clean: Trace) -> Disturbance | None:
        # A share group's records are locked before their reply is at the gate, so none can be kept back.
        return HeldStep(self, seconds) if clean.acquired else super().mere_delay(seconds, clean)

    @property
    def moment(self) -> str:
        verb = "acknowledged" if self.step.summary.api == ACKNOWLEDGEMENT else "committed"
        return f"group '{self.name}' {verb} record {self.point.number}"

    def story_of_restart(self, headline: str, clean: Trace | None, advice: str) -> Story:
        trace = self.stage.trace
        again, output = evidence.read_again(trace, self.step), evidence.changed_output(trace, clean)
        if not any(step.summary.is_assignment or step.is_reply(*DELIVERIES) for step in self.later):
            return Story(headline, ["It was started again, and read nothing more.", *output])
        return Story(
            headline,
            [f"{self.step.client} was started again.", *again, *output],
            advice if again else "",
        )


class KillAfterCommit(Crash):
    """The process is killed just after it has sent a commit, which lands."""

    NAME = "kill-after-commit"
    FAMILY = "early commits"
    LANDS = True

    def story(self, clean: Trace | None) -> Story:
        trace = self.stage.trace
        headline = f"The app was killed just after {self.moment}."
        wrote_less = evidence.wrote_less(trace, clean)
        seen = [f"{self.step.client} was started again, and does not get committed records a second time."]
        advice = "It commits before the work is done: commit afterwards." if wrote_less else ""
        return Story(headline, seen + evidence.changed_output(trace, clean), advice)


class KillBeforeCommit(Crash):
    """The process is killed just before a commit, which never arrives."""

    NAME = "kill-before-commit"
    PLACES = (MIDDLE, FIRST, LAST)
    LANDS = False

    def story(self, clean: Trace | None) -> Story:
        headline = f"The app was killed just before {self.moment}."
        steps, advice = self.stage.trace.apps_steps(), REPEATS
        if self.step.summary.api == "OffsetCommit" and any(s.summary.commits_transaction for s in steps):
            advice = "The offsets are committed outside the transaction: use send_offsets_to_transaction."
        return self.story_of_restart(headline, clean, advice)


class KillBeforeWrite(Crash):
    """The process is killed just before a write, whose input a timer may have committed."""

    NAME = "kill-before-write"
    FAMILY = "early commits"
    NAMES_A_GROUP = False
    PLACES = (MIDDLE, LAST)
    LANDS = False

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request("Produce") and step.app_id is not None else {}

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        # Only an app that reads from Kafka can be expected to do again what it was killed in.
        return super().offers(trace, is_named=is_named) if trace.assignments or trace.groups else {}

    @classmethod
    def cause(cls, name: str, trace: Trace) -> tuple[str, str]:
        return cls.FAMILY, next(iter(trace.groups), name)

    def story(self, clean: Trace | None) -> Story:
        headline = f"The app was killed just before it wrote record {self.point.number} of '{self.name}'."
        return self.story_of_restart(headline, clean, REPEATS)
