"""Long work on records, cut into slices so that one client does not hold up the others.

A broker serves everyone from one event loop. A 1 MiB batch can inflate to ten million records, and one
request can name thousands of partitions. Done in one go, that would stop every other client and the
broker's heartbeats for seconds, and the controller would fence a healthy broker.

So such work is written as a generator of *steps*. Each step yields one of these:

- A number: roughly how many microseconds of work it has just done. The `Pacer` adds them up, and gives the
  loop a turn after each `WORK_PER_TURN`. Work is counted rather than timed, so a simulation repeats exactly.
- A function that releases the GIL, such as a codec. It runs in a thread, and the step gets its result or its
  exception. Python code stays on the loop: in a thread it would take the GIL for 5 ms at a time.
- `NEEDS_MEMORY`, before it inflates a large batch. Only a few such batches are in memory at once.

An ordinary request does less than one turn's work, and so never waits. Anything may change while steps wait,
so whoever runs them checks afterwards that the broker still leads the partition.
"""

import asyncio
from collections.abc import Callable, Generator
from typing import Any, Final, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from mqhost.tasks import let_others_run

T = TypeVar("T")

WORK_PER_TURN = 4000
LARGE_BATCHES_AT_ONCE = 4  # Each may take 100 MiB. Further ones wait, and ordinary batches pass them.
NEEDS_MEMORY: Final = None

Steps: TypeAlias = Generator[int | Callable[[], Any] | None, Any, T]

_memory_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class Pacer:
    """The work that one request has done since the event loop last had a turn."""

    __slots__ = ("_work",)

    def __init__(self) -> None:
        self._work = 0

    def is_due_after(self, work: int) -> bool:
        """Count some work. After True, the caller must `await let_others_run()`."""
        self._work += work
        if self._work < WORK_PER_TURN:
            return False
        self._work = 0
        return True

    async def run(self, steps: Steps[T]) -> T:
        memory: asyncio.Semaphore | None = None
        try:
            step = next(steps)
            while True:
                result = None
                if isinstance(step, int):
                    if self.is_due_after(step):
                        await let_others_run()
                elif step is NEEDS_MEMORY:
                    memory = memory or await _reserve_memory()
                else:
                    try:
                        result = await asyncio.get_running_loop().run_in_executor(None, step)
                    except Exception as error:
                        step = steps.throw(error)
                        continue
                step = steps.send(result)
        except StopIteration as end:
            value: T = end.value
            return value
        finally:
            if memory:
                memory.release()


async def _reserve_memory() -> asyncio.Semaphore:
    loop = asyncio.get_running_loop()
    memory = _memory_by_loop.setdefault(loop, asyncio.Semaphore(LARGE_BATCHES_AT_ONCE))
    await memory.acquire()
    return memory
