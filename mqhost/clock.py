"""The one source of time, and of timers, in brokers and the controller.

Every reading and every timer belongs to one of two kinds of time:

- **Kafka time** (`clock.kafka`) decides what happens to data: retention, compaction, the expiry of offsets
  and producers, and transaction timeouts. It counts from the Unix epoch, as it is stored with records.
- **Liveness time** (`clock.liveness`) decides who is alive and how long to wait: heartbeats, replica lag,
  request timeouts and retries. It is never stored, and it skips the time that this process was paused.

To choose, imagine that a week passes in an instant. Whatever should then have happened is Kafka time.
Whatever should not, such as fencing a healthy broker, is liveness time.

`advance_time` does just that, so a broker's Kafka time can be ahead of its clients' clocks. Never compare
it with a client's timestamp directly: `disk/aging.py` converts a record's.

`make lint` bans all other clocks and timers, so a simulation replaces time by subclassing `Clock`.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

# For durations that are only shown to people, such as a request's latency. Nothing may be decided by it.
stopwatch_ns = time.perf_counter_ns

_TICK_MS = 500
_TURNS_TO_WAKE = 3  # Of the event loop, from a timer to the coroutine whose sleep or timeout it ends.


class Timer(Protocol):
    def cancel(self) -> None: ...


class Step(NamedTuple):
    """One stop on the way through a jump of Kafka time: see `supervisor/time_advance.py`."""

    ahead_ms: int  # How far Kafka time is ahead of real time at this stop.
    checks_within_ms: int  # A recurring check that would come within this long is not waited for.
    is_last: bool


class Progress(NamedTuple):
    """What a part of a broker says after a step."""

    due_ms: int | None = None  # The next Kafka time at which it does something that may set off more.
    has_written: bool = False  # Whether it wrote records that other parts may have to act on.

    @classmethod
    def of(cls, parts: Iterable["Progress"]) -> "Progress":
        parts = list(parts)
        due_ms = min((part.due_ms for part in parts if part.due_ms is not None), default=None)
        return cls(due_ms, any(part.has_written for part in parts))


class Clock:
    def __init__(self) -> None:
        self.kafka = KafkaTimeline(self)
        self.liveness = Timeline(self, self._running_ms)
        # The owner reads liveness time at least this often, so a longer gap means that it was not running.
        self.longest_gap_ms = 1000
        self._last_read_ms = self._read_ms()
        self._has_run_ms = 0

    def wall_ms(self) -> int:
        """The time of day, since the Unix epoch, as people and clients have it."""
        return time.time_ns() // 1_000_000

    def timestamp_ms(self) -> int:
        """For a batch that a broker writes. Midway through a jump it is earlier by the rest of the jump."""
        return self.kafka.now_ms() - self.kafka.target_ahead_ms

    def processor_ns(self) -> int:
        """How long this thread has been working, for the quota on request time."""
        return time.thread_time_ns()

    def until_tick_ms(self, interval_ms: int) -> int:
        """An interval, rounded so that it ends on a tick that all processes share."""
        if interval_ms < _TICK_MS:
            return interval_ms
        read_ms = self._read_ms()
        return round((read_ms + interval_ms) / _TICK_MS) * _TICK_MS - read_ms

    def _running_ms(self) -> int:
        """Leave out this process's own stalls. Else it would wake from a pause to find every peer late."""
        read_ms = self._read_ms()
        if read_ms != self._last_read_ms:
            self._has_run_ms += min(read_ms - self._last_read_ms, self.longest_gap_ms)
            self._last_read_ms = read_ms
        return self._has_run_ms

    def _read_ms(self) -> int:
        return time.monotonic_ns() // 1_000_000


class Timeline:
    """One kind of time: its reading, and its timers."""

    def __init__(self, clock: Clock, now_ms: Callable[[], int]) -> None:
        self.now_ms = now_ms
        self._clock = clock

    def call_later(self, delay_ms: float, callback: Callable[..., object], *arguments: Any) -> Timer:
        return asyncio.get_running_loop().call_later(delay_ms / 1000, callback, *arguments)

    async def sleep(self, delay_ms: float) -> None:
        await asyncio.sleep(delay_ms / 1000)

    async def sleep_until_tick(self, interval_ms: int) -> None:
        """Recurring work wakes together, because waking is most of what an idle cluster costs."""
        await self.sleep(self._clock.until_tick_ms(interval_ms))

    def timeout(self, limit_ms: float | None) -> AbstractAsyncContextManager[asyncio.Timeout]:
        """For `async with`: raises TimeoutError once the limit, if there is one, has passed."""
        return asyncio.timeout(None if limit_ms is None else limit_ms / 1000)


class KafkaTimeline(Timeline):
    """Real time plus `ahead_ms`. It keeps a list of its timers, so that a jump can fire them."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock, lambda: clock.wall_ms() + self.ahead_ms)
        self.ahead_ms = 0
        self.target_ahead_ms = 0  # More than `ahead_ms` only during a jump.
        self._timers: dict[_KafkaTimer, None] = {}
        self._step_handlers: list[Callable[[Step], Awaitable[Progress]]] = []

    def call_later(self, delay_ms: float, callback: Callable[..., object], *arguments: Any) -> Timer:
        """A jump stops for this timer. If the callback returns a task, the jump waits for that too."""
        return _KafkaTimer(self._timers, self.now_ms(), delay_ms, partial(callback, *arguments), True)

    def call_lazily(self, delay_ms: float, callback: Callable[..., object], *arguments: Any) -> Timer:
        """For what sets off nothing else. A jump fires it at the first stop after its time."""
        return _KafkaTimer(self._timers, self.now_ms(), delay_ms, partial(callback, *arguments), False)

    async def sleep(self, delay_ms: float) -> None:
        await _wait_for_timer(self.call_later, delay_ms)

    async def sleep_until_tick(self, interval_ms: int) -> None:
        await _wait_for_timer(self.call_lazily, self._clock.until_tick_ms(interval_ms))

    @asynccontextmanager
    async def timeout(self, limit_ms: float | None) -> AsyncIterator[asyncio.Timeout]:
        async with asyncio.timeout(None) as timeout:
            timer = None if limit_ms is None else self.call_later(limit_ms, timeout.reschedule, 0)
            try:
                yield timeout
            finally:
                if timer:
                    timer.cancel()

    def on_step(self, handler: Callable[[Step], Awaitable[Progress]]) -> None:
        """Each step of a jump waits for the handler, which does all of its work that is due."""
        self._step_handlers.append(handler)

    def move_to(self, ahead_ms: int) -> list[object]:
        """Fire the timers that are now due, in order, and return what their callbacks returned."""
        moved_ms, self.ahead_ms = ahead_ms - self.ahead_ms, ahead_ms
        results, now_ms = [], self.now_ms()
        for timer in sorted(self._timers, key=lambda timer: timer.due_ms) if moved_ms else ():
            if moved_ms < 0:  # A reset. Each timer keeps the time that it had left.
                timer.due_ms += moved_ms
            elif timer in self._timers:  # An earlier callback may have cancelled it.
                if timer.due_ms <= now_ms:
                    results.append(timer.fire())
                else:
                    timer.wait(timer.due_ms - now_ms)
        return results

    async def take_step(self, step: Step) -> Progress:
        results = self.move_to(max(self.ahead_ms, min(step.ahead_ms, self.target_ahead_ms)))
        if tasks := [result for result in results if isinstance(result, asyncio.Future)]:
            await asyncio.wait(tasks)
        for _ in range(_TURNS_TO_WAKE if results else 0):
            await asyncio.sleep(0)
        parts = [await handler(step) for handler in self._step_handlers]
        return Progress.of(parts + [Progress(timer.due_ms) for timer in self._timers if timer.stops_a_jump])


class _KafkaTimer:
    def __init__(
        self,
        pending: dict["_KafkaTimer", None],
        now_ms: int,
        delay_ms: float,
        callback: Callable[[], object],
        stops_a_jump: bool,
    ) -> None:
        self.due_ms = now_ms + int(delay_ms)
        self.stops_a_jump = stops_a_jump
        self._pending = pending
        self._callback = callback
        self._handle = asyncio.get_running_loop().call_later(delay_ms / 1000, self.fire)
        pending[self] = None

    def wait(self, delay_ms: int) -> None:
        self._handle.cancel()
        self._handle = asyncio.get_running_loop().call_later(delay_ms / 1000, self.fire)

    def fire(self) -> object:
        self.cancel()
        return self._callback()

    def cancel(self) -> None:
        self._handle.cancel()
        self._pending.pop(self, None)


async def _wait_for_timer(set_timer: Callable[[float, Callable[[], None]], Timer], delay_ms: float) -> None:
    rung = asyncio.Event()
    timer = set_timer(delay_ms, rung.set)
    try:
        await rung.wait()
    finally:
        timer.cancel()
