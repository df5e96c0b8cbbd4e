"""Recurring work that visits only the logs that need it, so that idle partitions cost nothing."""

from collections.abc import Awaitable, Callable

from mqhost.clock import Clock
from mqhost.disk.log import Log
from mqhost.tasks import let_others_run

_SHORTEST_INTERVAL_MS = 10


class Chore:
    """Each interval, visit the logs that changed, and those whose last visit asked for one by now."""

    def __init__(
        self, clock: Clock, interval_ms: Callable[[], int], visit: Callable[[Log], Awaitable[int | None]]
    ) -> None:
        self.changed: dict[Log, None] = {}
        self._clock = clock
        self._interval_ms = interval_ms
        self._visit = visit
        self._due_ms: dict[Log, int] = {}
        self._earliest_due_ms: int | None = None

    def forget(self, log: Log) -> None:
        self.changed.pop(log, None)
        self._due_ms.pop(log, None)

    async def run(self) -> None:
        while True:
            interval_ms = max(self._interval_ms(), _SHORTEST_INTERVAL_MS)
            await self._clock.kafka.sleep_until_tick(interval_ms)
            wall_ms = self._clock.kafka.now_ms()
            if self._earliest_due_ms is not None and self._earliest_due_ms <= wall_ms:
                self.changed |= {log: None for log, due_ms in self._due_ms.items() if due_ms <= wall_ms}
                self._earliest_due_ms = min(
                    (ms for ms in self._due_ms.values() if ms > wall_ms), default=None
                )
            for log in list(self.changed):
                self.forget(log)
                if log.is_deleted or not log.is_configured:
                    continue
                due_ms = await self._visit(log)
                if due_ms is not None and not log.is_deleted:
                    self._due_ms[log] = due_ms
                    if self._earliest_due_ms is None or due_ms < self._earliest_due_ms:
                        self._earliest_due_ms = due_ms
                await let_others_run()
