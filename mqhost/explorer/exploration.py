"""All the runs of one test.

1. Run it twice, undisturbed, and derive the points from what both runs share.
2. Run it once for each point.
3. When a run fails, run that point again. Then run the test with a mere delay in its place, as long as the
   disturbance lasted. If that fails too, the test only lacked patience, which says nothing about the app.
4. Once a cause has its failure, skip the other points that would show the same.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mqhost.explorer.director import Clients, Director
from mqhost.explorer.kinds import KINDS
from mqhost.explorer.kinds.base import Disturbance, Story
from mqhost.explorer.plan import Candidate, Plan, make_plan, second_points
from mqhost.explorer.points import Points, format_points
from mqhost.explorer.trace import Trace
from mqhost.real_time import real_seconds

Outcome = Literal["passed", "failed", "timed_out", "not_reached"]

DEFAULT_BUDGET_SECONDS = 120.0
_LEAST_CLEAN_LIMIT_SECONDS = 30.0
_RECOVERY_LIMIT_SECONDS = 20.0  # A disturbed run may take this much longer than thrice an undisturbed one.
_TRIES = 3
_QUICK_RUN_SECONDS = 8.0  # A failure that takes longer is confirmed by two runs.
_DELAY_MARGIN_SECONDS = 0.1


class Result(NamedTuple):
    """How one run of the test ended."""

    passed: bool
    message: str = ""  # Why it failed, in a line.
    was_ended: bool = False  # It reached its time limit.
    details: Any = None  # For whoever ran it.


# Runs the test once on a clean cluster, between the director's `start` and `stop`, within a limit in seconds.
Runner = Callable[[Director, float | None], Result]


@dataclass(frozen=True)
class Options:
    kinds: Collection[str] = ()
    budget_seconds: float = DEFAULT_BUDGET_SECONDS
    limit_seconds: float | None = None  # For one run.
    clients: Clients = field(default_factory=Clients)


@dataclass
class Run:
    point: str
    kind: str
    outcome: Outcome
    seconds: float
    note: str = ""


@dataclass
class Failure:
    point: str
    kind: str
    story: Story
    reproduced: int
    tries: int
    result: Result


class _Attempt(NamedTuple):
    director: Director
    result: Result
    seconds: float

    @property
    def has_failed(self) -> bool:
        return self.director.has_struck and not self.result.passed


def direct(points: Points, clients: Clients) -> Director:
    return Director([KINDS[point.kind](point) for point in points], clients)


def tell(disturbances: Sequence[Disturbance], clean: Sequence[Trace] = ()) -> Story:
    """The story of a run's last disturbance, after the headlines of any earlier ones."""
    stories = [each.story(next(iter(clean[each.point.epoch - 1 :]), None)) for each in disturbances]
    return stories[-1]._replace(headline=" Then: ".join(story.headline for story in stories))


def why_not_reached(director: Director) -> str:
    return next((each.obstacle for each in director.disturbances if each.obstacle), "")


class Exploration:
    """Its fields hold what has been found so far, also after an interruption."""

    def __init__(self, runner: Runner, options: Options) -> None:
        self.runs: list[Run] = []  # The first for each point.
        self.failures: list[Failure] = []
        self.run_count = 0  # With the undisturbed and the repeated ones.
        self.merged: list[Candidate] = []  # Skipped, as their cause has a failure.
        self.waiting: deque[Candidate] = deque()
        self.clean_result: Result | None = None
        self.unstable: Result | None = None  # An undisturbed run that failed.
        self.plan = Plan([], [], [], [])
        self.seconds = 0.0
        self.is_complete = False
        self._runner = runner
        self._options = options
        self._limit_seconds = options.limit_seconds or max(options.budget_seconds, _LEAST_CLEAN_LIMIT_SECONDS)
        self._causes: set[tuple[object, ...]] = set()

    def explore(self, on_progress: Callable[[int, int | None], None] = lambda done, total: None) -> None:
        started = real_seconds()
        try:
            if self._record():
                self._try_points(started + self._options.budget_seconds, on_progress)
            self.is_complete = True
        finally:
            self.seconds = real_seconds() - started

    def _record(self) -> bool:
        clean: list[_Attempt] = []
        while len(clean) < 2:
            clean.append(attempt := self._attempt(direct((), self._options.clients)))
            if not attempt.result.passed:
                self.unstable = attempt.result
                return False
            self.clean_result = attempt.result
        options = self._options
        first, second = (attempt.director.traces for attempt in clean)
        self.plan = make_plan(first, second, options.kinds, by_flow=options.clients.only_apps)
        self.waiting += self.plan.candidates
        longest = max(attempt.seconds for attempt in clean)
        self._limit_seconds = options.limit_seconds or 3 * longest + _RECOVERY_LIMIT_SECONDS
        return True

    def _try_points(self, deadline: float, on_progress: Callable[[int, int | None], None]) -> None:
        seconds: dict[tuple[object, ...], list[Candidate]] = {}
        while not self.unstable:
            if not self.waiting and real_seconds() < deadline:
                self.waiting += [each for found in seconds.values() for each in found]
                seconds.clear()
            self.merged += [each for each in self.waiting if each.cause in self._causes]
            self.waiting = deque(each for each in self.waiting if each.cause not in self._causes)
            on_progress(len(self.runs), len(self.runs) + len(self.waiting))
            if not self.waiting or real_seconds() > deadline:
                return
            candidate = self.waiting[0]
            attempt = self._try(candidate)
            self.waiting.popleft()
            if attempt.director.has_struck and attempt.result.passed and len(candidate.points) == 1:
                key = (candidate.points[0].kind, *candidate.cause)
                if not seconds.get(key):
                    passed = attempt.director.disturbances[0]
                    seconds[key] = second_points(candidate, passed, self._options.kinds)

    def _try(self, candidate: Candidate) -> _Attempt:
        attempt = self._attempt(direct(candidate.points, self._options.clients))
        run = Run(
            format_points(candidate.points), candidate.points[-1].kind, "passed", round(attempt.seconds, 3)
        )
        self.runs.append(run)
        if not attempt.director.has_struck:
            run.outcome, run.note = "not_reached", why_not_reached(attempt.director)
        elif not attempt.result.passed:
            run.outcome = "timed_out" if attempt.result.was_ended else "failed"
            run.note = "It failed, and had not been confirmed yet."
            self._confirm(candidate, run, attempt)
        return attempt

    def _confirm(self, candidate: Candidate, run: Run, first: _Attempt) -> None:
        attempts, failed = [first], [first]
        if not self._passes_when_merely_delayed(run, first):
            return
        # Our limit may have ended a test that would have passed. So give it as long as a replay would.
        is_patient = first.result.was_ended and self._options.limit_seconds is None
        while len(attempts) < _TRIES and (len(failed) < 2 or first.seconds < _QUICK_RUN_SECONDS):
            attempts.append(self._attempt(direct(candidate.points, self._options.clients), is_patient))
            failed += [each for each in attempts[-1:] if each.has_failed]
            if is_patient and attempts[-1].result.passed:
                run.note = f"It passes, but takes {attempts[-1].seconds:.0f} s."
                return
        if len(failed) < 2:
            run.note = f"It failed only once in {len(attempts)} tries: {first.result.message}"
            return
        told = failed[-1] if is_patient else first
        story = tell(told.director.disturbances, self.plan.clean)
        run.outcome, run.note = "timed_out" if told.result.was_ended else "failed", ""
        self.failures.append(Failure(run.point, run.kind, story, len(failed), len(attempts), told.result))
        self._causes.add(candidate.cause)

    def _passes_when_merely_delayed(self, run: Run, failed: _Attempt) -> bool:
        disturbances, clients = failed.director.disturbances, self._options.clients
        cost_seconds = max(sum(each.cost_seconds() for each in disturbances), 0) + _DELAY_MARGIN_SECONDS
        delay = disturbances[0].mere_delay(cost_seconds, self.plan.clean[disturbances[0].point.epoch - 1])
        if delay and self._attempt(Director([delay], clients)).result.passed:
            return True
        undisturbed = self._attempt(direct((), clients)).result
        if not undisturbed.passed:
            self.unstable, run.note = undisturbed, "The test then failed undisturbed too."
        elif delay:
            run.outcome = "timed_out"
            run.note = (
                f"It cost {cost_seconds:.1f} s, and the test also fails when it merely waits that long."
            )
        return undisturbed.passed and not delay

    def _attempt(self, director: Director, is_patient: bool = False) -> _Attempt:
        started, director.unreached_limit_seconds = real_seconds(), self._limit_seconds
        try:
            result = self._runner(director, None if is_patient else self._limit_seconds)
        finally:
            director.stop()
        self.run_count += 1
        return _Attempt(director, result, real_seconds() - started)
