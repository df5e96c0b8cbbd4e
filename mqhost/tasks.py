"""Work that runs in the background of a broker or the controller."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

R = TypeVar("R")


class Tasks:
    """One process's background tasks.

    asyncio holds a task only weakly, and mentions its exception only if the task is later collected.
    So keep each task here, and report a failure at once.
    """

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            report = {"message": "A background task failed", "exception": error, "task": task}
            task.get_loop().call_exception_handler(report)


async def let_others_run() -> None:
    """Give the event loop one turn, so that long work holds up no client and no heartbeat."""
    await asyncio.sleep(0)  # noqa: TID251 (this sets no timer)
