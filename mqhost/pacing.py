"""Long work, cut into slices so that one client or one job does not hold up the others.

A broker serves everyone from one event loop. A 1 MiB batch can inflate to ten million records, one request
can name thousands of partitions, and compaction reads whole segments. Done in one go, any of these would stop
every other client and the broker's heartbeats for seconds, and the controller would fence a healthy broker.

So long work is a coroutine that carries a `Pacer`, and uses it in two ways:

- `await pacer.spend(work)` says roughly how many microseconds of work it has just done. After each
  `WORK_PER_TURN`, the event loop gets a turn. Work is counted rather than timed, so a simulation repeats
  exactly. A hot loop saves the coroutine with `if pacer.is_due_after(work): await pacer.give_way()`.
- `await pacer.in_thread(call)` runs something that releases the GIL: a codec, an fsync, a cold read.
  Python code stays on the loop, because in a thread it would take the GIL for 5 ms at a time.

A handler that does a little work for each entry of a request just takes the entries from `paced`.

An ordinary request does less than one turn's work, and so never waits. Anything may change while other work
waits: check afterwards that the broker still leads the partition, or give the pacer an `is_stale` to check.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from typing import TypeVar

from mqhost.tasks import let_others_run

T = TypeVar("T")
R = TypeVar("R")

WORK_PER_TURN = 4000
ENTRIES_PER_TURN = 32
ENTRY_WORK = WORK_PER_TURN // ENTRIES_PER_TURN


class StaleWorkError(Exception):
    """The work lost its purpose while it waited: for example, its log was truncated or deleted."""


class Pacer:
    """Counts the work of one request or job. After each wait, raises `StaleWorkError` if `is_stale()`."""

    __slots__ = ("_is_stale", "_work")

    def __init__(self, is_stale: Callable[[], bool] = lambda: False) -> None:
        self._is_stale = is_stale
        self._work = 0

    def is_due_after(self, work: int) -> bool:
        """Count some work. After True, the caller must `await give_way()`."""
        self._work += work
        if self._work < WORK_PER_TURN:
            return False
        self._work = 0
        return True

    async def spend(self, work: int) -> None:
        if self.is_due_after(work):
            await self.give_way()

    async def give_way(self) -> None:
        await let_others_run()
        self.raise_if_stale()

    async def in_thread(self, call: Callable[..., R], *arguments: object) -> R:
        """The call must touch no state that the event loop uses."""
        try:
            result = await asyncio.get_running_loop().run_in_executor(None, call, *arguments)
        except OSError:
            self.raise_if_stale()  # Stale work may find its files gone, which is no failure of the disk.
            raise
        self.raise_if_stale()
        return result

    def raise_if_stale(self) -> None:
        if self._is_stale():
            raise StaleWorkError


async def paced(entries: Iterable[T], per_turn: int = ENTRIES_PER_TURN) -> AsyncIterator[T]:
    """The entries, with a turn of the event loop after every few. Pass a copy of anything that may change."""
    for number, entry in enumerate(entries):
        if number and not number % per_turn:
            await let_others_run()
        yield entry


async def answer_each(
    entries: Iterable[T],
    answer: Callable[[T], Awaitable[R]],
    key: Callable[[T], Hashable] = lambda entry: entry,
) -> list[R]:
    """An answer for each entry, paced. Entries with equal keys share one object.

    One name can bring a group's 10,000 offsets, so a request that repeats a name must not multiply memory.
    """
    known: dict[Hashable, R] = {}
    answers = []
    for number, entry in enumerate(entries):
        if number and not number % ENTRIES_PER_TURN:  # As in `paced`, without the cost of a generator.
            await let_others_run()
        if (identity := key(entry)) not in known:
            known[identity] = await answer(entry)
        answers.append(known[identity])
    return answers
