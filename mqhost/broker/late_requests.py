"""Requests that a fault keeps back after their connection has closed, as a slow network or proxy can.

Invariant: once `drop_all` returns, none of them has any further effect. A reset relies on that, or one
test's write could land in the next test's topic.
"""

import asyncio
from collections.abc import Awaitable, Callable

from mqhost.tasks import Tasks

# A client may retry without end, and each try is kept. Past this, a request is lost instead of late.
_MAX_KEPT_BYTES = 128 * 1024 * 1024
_OVERHEAD_BYTES = 16 * 1024  # What a kept request costs besides its frame.


class LateRequests:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._sizes_bytes: dict[asyncio.Task[None], int] = {}

    def keep(self, frame_bytes: int, wait_and_carry_out: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            await wait_and_carry_out()

        if sum(self._sizes_bytes.values()) < _MAX_KEPT_BYTES:
            task = self._tasks.spawn(run())
            self._sizes_bytes[task] = frame_bytes + _OVERHEAD_BYTES
            task.add_done_callback(self._sizes_bytes.pop)

    async def drop_all(self) -> None:
        for task in self._sizes_bytes:
            task.cancel()
        await asyncio.gather(*self._sizes_bytes, return_exceptions=True)
