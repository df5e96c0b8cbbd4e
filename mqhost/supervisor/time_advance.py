"""Advancing Kafka time across the cluster, as if that long had passed with nobody writing.

1. The brokers hold clients' writes back, and each leader says where its logs end.
2. One decision stores the jump (`metadata/time_jumps.py`). From here on it survives any crash.
3. The brokers go through the skipped time together, in steps. After each, they name the next time at which
   something falls due that may set off something else, and the earliest of those is the next step.
4. The brokers take writes again.

Steps are needed because one thing leads to another, often on another broker. Suppose that a transaction is
open when 8 days pass. The first step, a minute in, aborts it and writes its markers. The last step finds that
its id has been idle for over 7 days. In a single step, the id would have been idle for no time at all.

Invariant: nothing happens before its time, and all that is due at the end has happened on every broker that
could be reached.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.bus.messages.time import MAX_AHEAD_MS, AdvanceTime, BeginJump, EndJump, TakeStep
from mqhost.clock import Clock, Progress, Step
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.errors import ConfigError, MqhostError
from mqhost.metadata import time_jumps
from mqhost.metadata.time_jumps import UNKNOWN_END, TimeJump
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.brokers import Brokers, SupervisedBroker
from mqhost.supervisor.earlier_runs import EarlierRuns, leaders_end_offsets
from mqhost.supervisor.lifecycle import Lifecycle
from mqhost.supervisor.observer import Observer
from mqhost.tasks import Tasks
from mqhost.text import duration_text

_STEP_TIMEOUT_MS = 600_000  # A step may compact large logs.
_LONGEST_SLACK_MS = 1000  # A step comes up to this late, so that it serves all that falls due at about then.
_EXACT_STEPS = 32  # After these, each step takes at least a hundredth of the jump, so any jump ends soon.
_MOST_REPEATS = 8  # Of one step. It is repeated while a broker writes something that others must act on.
# mqhost's own recurring checks come at least this often. Even the shortest jump runs them all.
_LONGEST_SHORT_TIMER_MS = 5000


@dataclass
class TimeAdvancer:
    _controller: Controller
    _brokers: Brokers
    _lifecycle: Lifecycle
    _observer: Observer
    _earlier_runs: EarlierRuns
    _clock: Clock
    _tasks: Tasks

    async def advance(self, call: AdvanceTime) -> int:
        self._controller.require_running()
        if not call.force and self._earlier_runs.remaining_topics():
            self._refuse_to_age(self._earlier_runs.describe(await self._observer.get_snapshot(GetSnapshot())))
        async with self._lifecycle.reshaping:
            start_ms = time_jumps.ahead_ms(self._controller.image.nodes)
            if not 0 < call.by_ms <= MAX_AHEAD_MS - start_ms:
                raise ConfigError("Time advances by at least 1 ms, and by at most 100 years until a reset.")
            brokers = [broker for broker in self._brokers if broker.is_serving]
            try:
                await asyncio.gather(*(broker.tell(BeginJump()) for broker in brokers))
                jump = await self._describe_jump(start_ms + call.by_ms, brokers)
                self._controller.require_running()
                await self._controller.decide(_store_jump, jump, call.by_ms)
                await self._pass_time(brokers, start_ms, jump.ahead_ms)
            finally:
                await asyncio.gather(*(broker.tell(EndJump()) for broker in brokers if broker.child))
        return jump.ahead_ms

    @staticmethod
    def _refuse_to_age(earlier: str) -> None:
        if earlier:
            raise MqhostError(
                f"Advancing time may expire what earlier runs stored: {earlier}. Nothing was changed. "
                "To advance it anyway, use `mqhost advance-time --yes`, or advance_time(force=True)."
            )

    async def _describe_jump(self, ahead_ms: int, brokers: list[SupervisedBroker]) -> TimeJump:
        topics = self._controller.image.topics
        ends = await leaders_end_offsets(self._controller, list(topics), [broker.id for broker in brokers])
        log_ends = {
            topic.id.hex(): [
                (state.leader_epoch, ends.get((topic.name, index), UNKNOWN_END))
                for index, state in topic.partitions.items()
            ]
            for topic in topics.values()
        }
        return TimeJump(ahead_ms, self._clock.wall_ms(), log_ends)

    async def _pass_time(self, brokers: list[SupervisedBroker], start_ms: int, end_ms: int) -> None:
        """The times here are how far Kafka time is ahead. The first step goes nowhere: it only asks."""
        slack_ms = min(_LONGEST_SLACK_MS, (end_ms - start_ms) // 100 + 1)
        checks_within_ms = max(end_ms - start_ms, _LONGEST_SHORT_TIMER_MS)
        ahead_ms, steps = start_ms, 0
        while True:
            step = Step(ahead_ms, checks_within_ms, is_last=ahead_ms == end_ms)
            for _ in range(_MOST_REPEATS):
                progress = await self._take_step(brokers, step)
                if not progress.has_written:
                    break
            if step.is_last:
                return
            steps += 1
            shortest_ms = 0 if steps <= _EXACT_STEPS else (end_ms - start_ms) // 100
            wait_ms = (
                end_ms if progress.due_ms is None else progress.due_ms - self._clock.wall_ms() - ahead_ms
            )
            ahead_ms = min(ahead_ms + max(wait_ms, shortest_ms) + slack_ms, end_ms)

    async def _take_step(self, brokers: list[SupervisedBroker], step: Step) -> Progress:
        call = TakeStep(self._controller.image.version, step)
        return Progress.of(await asyncio.gather(*(self._ask(broker, call) for broker in brokers)))

    async def _ask(self, broker: SupervisedBroker, call: TakeStep) -> Progress:
        """A broker that dies or hangs meanwhile is left behind. It catches up from the metadata."""
        if not broker.is_serving:
            return Progress()

        async def ask() -> Progress:
            with suppress(MqhostError):
                return await broker.ask(call, _STEP_TIMEOUT_MS)
            return Progress()

        answer = self._tasks.spawn(ask())
        answer.add_done_callback(lambda _: self._controller.wake_waiters())
        await self._controller.wait_until(lambda: answer.done() or not broker.is_serving)
        return Progress() if answer.cancel() else answer.result()


def _store_jump(decision: Decision, jump: TimeJump, by_ms: int) -> None:
    number = len(time_jumps.read_jumps(decision.image.nodes))
    log_ends = {topic: list(map(list, ends)) for topic, ends in jump.log_ends.items()}  # As JSON has them.
    decision.changes[time_jumps.jump_path(number)] = jump._asdict() | {"log_ends": log_ends}
    text = f"Time advanced by {duration_text(by_ms)}"
    if number:
        text += f", and is {duration_text(jump.ahead_ms)} ahead"
    decision.events.append(Event(EventKind.TIME_ADVANCED, text))
