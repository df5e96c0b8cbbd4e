"""Files that have left a log and wait to be removed, which is slow. A start removes any that are left."""

import asyncio
import contextlib

from mqhost.clock import Clock, Timer
from mqhost.disk.files import Files
from mqhost.tasks import Tasks


class Trash:
    def __init__(self, files: Files, clock: Clock, tasks: Tasks) -> None:
        self._files = files
        self._clock = clock
        self._tasks = tasks
        self._waiting: dict[str, Timer] = {}
        self._due: list[str] = []
        self._emptying: asyncio.Task[None] | None = None

    def add(self, path: str, delay_ms: int) -> None:
        if earlier := self._waiting.pop(path, None):  # Compaction discards the same name again and again.
            earlier.cancel()
        if delay_ms:
            self._waiting[path] = self._clock.kafka.call_lazily(delay_ms, self.add, path, 0)
            return
        self._due.append(path)
        if self._emptying is None:
            self._emptying = self._tasks.spawn(self._empty())

    async def close(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].cancel()
        if self._emptying:
            await self._emptying

    async def _empty(self) -> None:
        while self._due:
            paths, self._due = self._due, []  # Together, as waking a thread costs more than a small log.
            await asyncio.get_running_loop().run_in_executor(None, self._remove, paths)
        self._emptying = None

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                self._files.remove(path)
