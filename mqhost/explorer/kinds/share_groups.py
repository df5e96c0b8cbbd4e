"""Disturbances of a share group's acknowledgements. After each, the records are delivered again."""

from collections.abc import Mapping

from mqhost.explorer.kinds import evidence
from mqhost.explorer.kinds.base import FIRST, LAST, MIDDLE, Disturbance, Story
from mqhost.explorer.stage import CAUSE, Held
from mqhost.explorer.trace import ACKNOWLEDGEMENT, Step, Trace

_REPEATS = "A share group delivers again what was not acknowledged in time, so work must be safe to repeat."
_FAILS = "A failed acknowledgement is normal: go on polling, and the records return."


class OfAcknowledgement(Disturbance):
    FAMILY = "redelivery"
    NAMES_A_GROUP = True
    PLACES = (FIRST, LAST, MIDDLE)

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        return step.totals if step.is_request(ACKNOWLEDGEMENT) else {}

    def cost_seconds(self) -> float:
        # Other brokers go on delivering meanwhile, which does not end the wait for these partitions.
        partitions = {(entry.topic, entry.partition) for entry in self.step.summary.entries}
        for step in self.later:
            if step.is_reply("ShareFetch"):
                partitions -= {(entry.topic, entry.partition) for entry in step.summary.entries}
                if not partitions:
                    return self.seconds_until(step, None)
        return self.seconds_until(None, self.step.at_seconds)

    def story_of_redelivery(self, headline: str, clean: Trace | None) -> Story:
        trace, refused = self.stage.trace, evidence.refusals(self.later)
        again, output = evidence.read_again(trace, self.step), evidence.changed_output(trace, clean)
        if again:
            seen = refused or [f"{self.step.client} went on."]
            return Story(headline, [*seen, *again, *output], _REPEATS)
        seen = [*refused, f"{'It' if refused else self.step.client} did not get the records again.", *output]
        return Story(headline, seen, _FAILS)


class LockExpires(OfAcknowledgement):
    """The member's locks expire just before an acknowledgement, as after slow work. So it is refused."""

    NAME = "lock-expires"

    async def strike(self, held: Held) -> None:
        held.release(expires_locks_because=CAUSE)

    def story(self, clean: Trace | None) -> Story:
        moment = f"just before group '{self.name}' acknowledged record {self.point.number}"
        return self.story_of_redelivery(f"The member's locks expired {moment}.", clean)


class LostAcknowledgement(OfAcknowledgement):
    """The connection breaks with an acknowledgement on its way, which releases all that the member held."""

    NAME = "lost-acknowledgement"

    async def strike(self, held: Held) -> None:
        held.release(drop=True)

    def story(self, clean: Trace | None) -> Story:
        what = f"the acknowledgement of record {self.point.number} by group '{self.name}'"
        return self.story_of_redelivery(f"A connection broke, and {what} was lost.", clean)
