"""Slow storage work, written as generators so that it never holds the event loop for long.

A job changes a log only between its yields. It yields None to let others run, or a blocking call (an fsync, a
cold read) that touches no shared state, and is sent that call's result. Parsing stays on the loop, in slices:
in a thread it would hold the GIL for 5 ms after each of the loop's system calls. A job may also yield a count
of the work that it has done, and so can use the steps of `pacing.py`.
"""

import asyncio
import contextlib
from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from mqhost.pacing import Pacer
from mqhost.tasks import let_others_run

Job: TypeAlias = Generator[int | Callable[[], Any] | None, Any, None]


async def run_beside(job: Job, is_stale: Callable[[], bool]) -> bool:
    """Run a job beside the loop's other work. Abandon it, and return False, as soon as it is stale."""
    loop = asyncio.get_running_loop()
    result, pacer = None, Pacer()
    with contextlib.closing(job):
        while not is_stale():
            try:
                call = job.send(result)
            except StopIteration:
                return True
            if isinstance(call, int):
                if not pacer.is_due_after(call):
                    continue
                call = None
            try:
                result = await (loop.run_in_executor(None, call) if call else let_others_run())
            except OSError:
                if not is_stale():
                    raise
    return False
