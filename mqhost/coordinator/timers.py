"""A state machine's deadlines, by name. Postponing one, as every heartbeat does, takes constant time."""

import heapq
from collections.abc import Callable, Collection
from typing import NamedTuple

Action = Callable[[], None]


class Timer(NamedTuple):
    purpose: str
    group_id: str = ""
    member_id: str = ""


class Timers:
    def __init__(self) -> None:
        self._pending: dict[Timer, tuple[int, Action]] = {}
        # Each pending timer has an entry in this heap, at or before its deadline. Postponing or
        # cancelling leaves the entry alone, and `pop_due` corrects it when it comes up.
        self._queue: list[tuple[int, Timer]] = []
        self._queued_ms: dict[Timer, int] = {}

    def __contains__(self, timer: Timer) -> bool:
        return timer in self._pending

    def schedule(self, timer: Timer, due_ms: int, action: Action) -> None:
        """Replaces any pending timer of the same name."""
        self._pending[timer] = (due_ms, action)
        if timer not in self._queued_ms or due_ms < self._queued_ms[timer]:
            self._queued_ms[timer] = due_ms
            heapq.heappush(self._queue, (due_ms, timer))

    def cancel(self, timer: Timer) -> None:
        self._pending.pop(timer, None)

    def cancel_all(self) -> None:
        self._pending.clear()

    def next_deadline_ms(self) -> int | None:
        return self._queue[0][0] if self._queue else None

    def earliest_ms(self, ignored: Collection[Timer] = ()) -> int | None:
        """Exact, unlike `next_deadline_ms`, but it looks at every timer."""
        return min(
            (due_ms for timer, (due_ms, _) in self._pending.items() if timer not in ignored), default=None
        )

    def bring_forward(self, timer: Timer, now_ms: int, within_ms: int) -> None:
        if timer in self._pending and self._pending[timer][0] <= now_ms + within_ms:
            self.schedule(timer, now_ms, self._pending[timer][1])

    def pop_due(self, now_ms: int) -> Action | None:
        while self._queue and self._queue[0][0] <= now_ms:
            queued_ms, timer = heapq.heappop(self._queue)
            if self._queued_ms.get(timer) != queued_ms:
                continue
            del self._queued_ms[timer]
            if timer in self._pending:
                due_ms, action = self._pending.pop(timer)
                if due_ms <= queued_ms:
                    return action
                self.schedule(timer, due_ms, action)
        return None
