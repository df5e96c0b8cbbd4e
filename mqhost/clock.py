"""The one source of time, and of timers, in brokers and the controller.

Every reading and every timer belongs to one of two kinds of time:

- **Kafka time** (`clock.kafka`) decides what happens to data: retention, compaction, the expiry of offsets
  and producers, and transaction timeouts. It counts from the Unix epoch, as it is stored with records.
- **Liveness time** (`clock.liveness`) decides who is alive and how long to wait: heartbeats, replica lag,
  request timeouts and retries. It is never stored, and it skips the time that this process was paused.

To choose, imagine that a week passes in an instant. Whatever should then have happened is Kafka time.
Whatever should not, such as fencing a healthy broker, is liveness time.

`make lint` bans all other clocks and timers, so a simulation replaces time by subclassing `Clock`.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

Timer = asyncio.TimerHandle
# For durations that are only shown to people, such as a request's latency. Nothing may be decided by it.
stopwatch_ns = time.perf_counter_ns

_TICK_MS = 500


class Clock:
    def __init__(self) -> None:
        self.kafka = Timeline(self, self.wall_ms)
        self.liveness = Timeline(self, self._running_ms)
        # The owner reads liveness time at least this often, so a longer gap means that it was not running.
        self.longest_gap_ms = 1000
        self._last_read_ms = self._read_ms()
        self._has_run_ms = 0

    def wall_ms(self) -> int:
        """The time of day, since the Unix epoch, for what is only shown to people."""
        return time.time_ns() // 1_000_000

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

    def timeout(self, limit_ms: float | None) -> asyncio.Timeout:
        """For `async with`: raises TimeoutError once the limit, if there is one, has passed."""
        return asyncio.timeout(None if limit_ms is None else limit_ms / 1000)
