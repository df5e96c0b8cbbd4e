"""What every kind of disturbance has. To add a kind, subclass `Disturbance` and list it in `KINDS`.

Invariant: a kind brings about a state that Apache Kafka can be in, and ends it as soon as it has served.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from mqhost.explorer.points import Point
from mqhost.explorer.stage import Held, Stage
from mqhost.explorer.trace import Step, Trace
from mqhost.real_time import real_seconds

FIRST, MIDDLE, LAST = 0.0, 0.5, 1.0
# What a sound client needs to recover from an error that it has been told of. One that had longer, and never
# recovered, has stalled: the test did not merely lack the patience.
RECOVERY_SECONDS = 1.5


class Story(NamedTuple):
    headline: str  # What the explorer did.
    seen: list[str]  # What the brokers saw then.
    advice: str = ""  # Only where what they saw supports it.


class Disturbance:
    """An instance serves one run."""

    NAME: ClassVar[str]
    # Kinds of one family show the same bugs, so that their failures on one subject have one story.
    FAMILY: ClassVar[str]
    PLACES: ClassVar[tuple[float, ...]] = (FIRST, MIDDLE, LAST)  # The most telling first.
    NAMES_A_GROUP: ClassVar[bool] = False  # And otherwise a topic.
    ONLY_WHEN_NAMED: ClassVar[bool] = False
    COMES_BETWEEN_RECORDS = False  # Which it cannot do within one batch.

    stage: Stage

    def __init__(self, point: Point) -> None:
        self.point = point
        self.struck: Step | None = None  # The step that reached the point.
        self.ended_seconds: float | None = None
        self.obstacle = ""  # Why the cluster could not be disturbed there.

    # Where

    @classmethod
    def counts(cls, step: Step) -> Mapping[str, int]:
        """If this kind can strike at the step: the count that it brings each of its topics or groups to."""
        raise NotImplementedError

    @classmethod
    def offers(cls, trace: Trace, *, is_named: bool) -> dict[str, Sequence[int]]:
        """The numbers of the points that a recorded run has, for each topic or group."""
        return {name: range(1, total + 1) for step in trace.steps for name, total in cls.counts(step).items()}

    @classmethod
    def places(cls, name: str, trace: Trace) -> Sequence[float]:
        """Which of a topic's or group's points to try, from 0 for the first to 1 for the last."""
        return cls.PLACES

    def is_due(self, step: Step) -> bool:
        return self.counts(step).get(self.name, -1) >= self.point.number

    @property
    def name(self) -> str:
        """Of the topic or group. Empty while a random name has yet to appear."""
        trace = self.stage.trace
        return self.point.subject.among(trace.groups if self.NAMES_A_GROUP else trace.topics) or ""

    @classmethod
    def cause(cls, name: str, trace: Trace) -> tuple[str, str]:
        """Failures with the same cause are merged."""
        return cls.FAMILY, name

    # What

    def limit(self, held: Held) -> None:
        """Take records out of a Fetch reply to the app, before they are counted."""

    async def strike(self, held: Held) -> None:
        """Disturb the cluster, and return once it has healed. The step is released then at the latest."""
        raise NotImplementedError

    async def watch(self, held: Held) -> None:
        """See each later step, which waits until this returns."""

    @property
    def is_under_way(self) -> bool:
        return self.struck is not None and self.ended_seconds is None

    # Afterwards

    def story(self, clean: Trace | None) -> Story:
        """`clean` is the same epoch of an undisturbed run."""
        raise NotImplementedError

    def cost_seconds(self) -> float:
        """For how long the disturbance kept a sound app from its work."""
        return (
            min(self.ended_seconds or self.run_ended_seconds, self.run_ended_seconds) - self.step.at_seconds
        )

    def mere_delay(self, seconds: float, clean: Trace) -> "Disturbance | None":
        """A delay at the same place, with nothing going wrong. A test that fails under it lacks patience."""
        return HeldStep(self, seconds)

    @property
    def step(self) -> Step:
        assert self.struck is not None
        return self.struck

    @property
    def later(self) -> list[Step]:
        """The app's steps since the point."""
        return [step for step in self.stage.trace.apps_steps() if step.at_seconds > self.step.at_seconds]

    @property
    def run_ended_seconds(self) -> float:
        return self.stage.ended_seconds or real_seconds()

    def seconds_until(self, recovered: Step | None, told_seconds: float | None) -> float:
        """The cost, given when the app went on and when it was told of the trouble, if it ever was."""
        if recovered:
            end = recovered.at_seconds
        else:
            end = self.run_ended_seconds if told_seconds is None else told_seconds + RECOVERY_SECONDS
        return min(end, self.run_ended_seconds) - self.step.at_seconds


class HeldStep(Disturbance):
    """Only holds the step at which another disturbance would strike."""

    def __init__(self, other: Disturbance, seconds: float) -> None:
        super().__init__(other.point)
        self._other = type(other)(other.point)
        self.COMES_BETWEEN_RECORDS = other.COMES_BETWEEN_RECORDS  # Sending records singly is slower too.
        self._seconds = seconds

    def is_due(self, step: Step) -> bool:
        self._other.stage = self.stage
        return self._other.is_due(step)

    async def strike(self, held: Held) -> None:
        await self.stage.pause(self._seconds)


class SlowDelivery(Disturbance):
    """Only keeps the app waiting for its next record, once it has had a number of them."""

    def __init__(self, other: Disturbance, seconds: float, after_records: int, clean: Trace) -> None:
        super().__init__(other.point)
        self._seconds = seconds
        self._after_records = max(min(after_records, clean.delivered.total() - 1), 0)
        self._has_withheld = False

    def limit(self, held: Held) -> None:
        if self.ended_seconds is None:
            left = max(self._after_records - self.stage.trace.delivered.total(), 0)
            self._has_withheld |= held.keep(held.step.summary.entries, left)

    def is_due(self, step: Step) -> bool:
        return self._has_withheld

    async def strike(self, held: Held) -> None:
        held.release()
        await self.stage.pause(self._seconds)
