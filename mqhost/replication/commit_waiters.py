"""The writes that wait for one partition's high watermark.

They share one timer, which a commit leaves running. Nearly every write commits long before its deadline,
and so neither sets nor cancels a timer.
"""

import asyncio
import heapq
import math
from itertools import count

from mqhost.protocol.error_codes import ErrorCode

_numbers = count()


class CommitWaiters:
    __slots__ = ("_timer", "_timer_due_s", "_waiters")

    def __init__(self) -> None:
        # A heap of end offset, order of arrival, deadline in seconds, and outcome.
        self._waiters: list[tuple[int, int, float, asyncio.Future[ErrorCode]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due_s = math.inf  # No waiter's deadline is earlier.

    def add(self, end_offset: int, timeout_ms: int) -> asyncio.Future[ErrorCode]:
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[ErrorCode] = loop.create_future()
        deadline_s = loop.time() + max(timeout_ms, 0) / 1000
        heapq.heappush(self._waiters, (end_offset, next(_numbers), deadline_s, outcome))
        if deadline_s < self._timer_due_s:
            self._set_timer(deadline_s)
        return outcome

    def on_high_watermark(self, offset: int) -> None:
        while self._waiters and self._waiters[0][0] <= offset:
            _settle(heapq.heappop(self._waiters)[3], ErrorCode.NONE)

    def fail_all(self, reason: ErrorCode) -> None:
        while self._waiters:
            _settle(heapq.heappop(self._waiters)[3], reason)
        self._set_timer(math.inf)

    def _set_timer(self, due_s: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due_s = due_s
        self._timer = asyncio.get_running_loop().call_at(due_s, self._expire) if due_s < math.inf else None

    def _expire(self) -> None:
        now_s = max(self._timer_due_s, asyncio.get_running_loop().time())
        for _, _, deadline_s, outcome in self._waiters:
            if deadline_s <= now_s:
                _settle(outcome, ErrorCode.REQUEST_TIMED_OUT)
        self._waiters = sorted(waiter for waiter in self._waiters if not waiter[3].done())
        self._set_timer(min((deadline_s for _, _, deadline_s, _ in self._waiters), default=math.inf))


def _settle(outcome: asyncio.Future[ErrorCode], code: ErrorCode) -> None:
    if not outcome.done():
        outcome.set_result(code)
