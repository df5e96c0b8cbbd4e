"""The one source of time in brokers and the controller, so that a simulation can replace it."""

import time

_TICK_MS = 500


class Clock:
    def __init__(self) -> None:
        # The owner reads the clock at least this often, so a longer gap means that it was not running.
        self.longest_gap_ms = 1000
        self._last_read_ms = self._read_ms()
        self._now_ms = 0

    def now_ms(self) -> int:
        """Monotonic time without this process's own stalls: waking from a pause makes no peer late."""
        read_ms = self._read_ms()
        if read_ms != self._last_read_ms:
            self._now_ms += min(read_ms - self._last_read_ms, self.longest_gap_ms)
            self._last_read_ms = read_ms
        return self._now_ms

    def wall_ms(self) -> int:
        """Time since the Unix epoch, for whatever is stored or shown."""
        return time.time_ns() // 1_000_000

    def seconds_until_next(self, interval_ms: int) -> float:
        """The wait for recurring work: its interval, rounded to a tick that all processes share.

        Waking is most of what an idle cluster costs, and work that is due together wakes once.
        """
        if interval_ms < _TICK_MS:
            return interval_ms / 1000
        read_ms = self._read_ms()
        return (round((read_ms + interval_ms) / _TICK_MS) * _TICK_MS - read_ms) / 1000

    def _read_ms(self) -> int:
        return time.monotonic_ns() // 1_000_000
