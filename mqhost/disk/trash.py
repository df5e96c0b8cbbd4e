"""Files that have left a log and wait to be removed, which is slow. A start removes any that are left."""

import asyncio
import contextlib

from mqhost.disk.files import Files


class Trash:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._waiting: dict[str, asyncio.TimerHandle] = {}
        self._due: list[str] = []
        self._emptying: asyncio.Task[None] | None = None

    def add(self, path: str, delay_ms: int) -> None:
        if earlier := self._waiting.pop(path, None):  # Compaction discards the same name again and again.
            earlier.cancel()
        if delay_ms:
            self._waiting[path] = asyncio.get_running_loop().call_later(delay_ms / 1000, self.add, path, 0)
            return
        self._due.append(path)
        if self._emptying is None:
            self._emptying = asyncio.ensure_future(self._empty())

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
