"""The acks=all writes that wait for one partition's high watermark. Kafka calls this the produce purgatory.

A write of offsets 5 to 7 waits here with the end offset 8. It leaves in one of three ways:

    NONE                     the high watermark reached 8, so the write is committed
    REQUEST_TIMED_OUT        the producer's timeout passed first
    NOT_LEADER_OR_FOLLOWER   this broker stopped leading (or UNKNOWN_TOPIC_OR_PARTITION, for a deleted topic)

An error does not undo the write. The records stay in the log and may still be committed, which is why a
producer that retries needs idempotence.

Nearly every write commits long before its deadline. So all the waiters share one timer, which a commit
leaves running, and the usual write neither sets nor cancels a timer.
"""

import asyncio
import heapq
import math
from itertools import count

from mqhost.clock import Timeline, Timer
from mqhost.protocol.error_codes import ErrorCode

_arrival_numbers = count()


class CommitWaiters:
    __slots__ = ("_time", "_timer", "_timer_due_ms", "_waiters")

    def __init__(self, time: Timeline) -> None:
        self._time = time
        # A heap of (end offset, arrival number, deadline, outcome).
        self._waiters: list[tuple[int, int, int, asyncio.Future[ErrorCode]]] = []
        self._timer: Timer | None = None
        self._timer_due_ms = math.inf  # No waiter's deadline is earlier.

    def add(self, end_offset: int, timeout_ms: int) -> asyncio.Future[ErrorCode]:
        outcome: asyncio.Future[ErrorCode] = asyncio.Future()
        deadline_ms = self._time.now_ms() + timeout_ms
        heapq.heappush(self._waiters, (end_offset, next(_arrival_numbers), deadline_ms, outcome))
        if deadline_ms < self._timer_due_ms:
            self._set_timer(deadline_ms)
        return outcome

    def on_high_watermark(self, high_watermark: int) -> None:
        while self._waiters and self._waiters[0][0] <= high_watermark:
            _, _, _, outcome = heapq.heappop(self._waiters)
            _complete(outcome, ErrorCode.NONE)

    def fail_all(self, reason: ErrorCode) -> None:
        while self._waiters:
            _, _, _, outcome = heapq.heappop(self._waiters)
            _complete(outcome, reason)
        self._set_timer(math.inf)

    def _set_timer(self, due_ms: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due_ms, delay_ms = due_ms, max(due_ms - self._time.now_ms(), 0)
        self._timer = self._time.call_later(delay_ms, self._expire) if due_ms < math.inf else None

    def _expire(self) -> None:
        now_ms = max(self._timer_due_ms, self._time.now_ms())  # A timer can fire a moment early.
        for _, _, deadline_ms, outcome in self._waiters:
            if deadline_ms <= now_ms:
                _complete(outcome, ErrorCode.REQUEST_TIMED_OUT)
        self._waiters = sorted(waiter for waiter in self._waiters if not waiter[3].done())
        self._set_timer(min((deadline_ms for _, _, deadline_ms, _ in self._waiters), default=math.inf))


def _complete(outcome: asyncio.Future[ErrorCode], code: ErrorCode) -> None:
    if not outcome.done():  # The request that waited may have been cancelled.
        outcome.set_result(code)
