"""What a disturbance works with: the step that it holds at the gate, the trace so far, and the cluster."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from mqhost.bus.calls import Call
from mqhost.bus.messages.faults import PlainFault
from mqhost.bus.messages.gate import Entry, Verdict
from mqhost.cluster.session import Session
from mqhost.explorer.trace import Step, Trace
from mqhost.faults import Fault
from mqhost.real_time import real_seconds

R = TypeVar("R")

CAUSE = "the explorer reached its point"
# Assignors deal partitions out in the order of member ids, which start with the client's. So it comes first.
SECOND_MEMBER_ID = "0-mqhost-explorer"
_POLL_SECONDS = 0.01


class Held:
    """A step that its broker holds until `release`."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.verdict: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._cuts: dict[tuple[str, int], int] = {}

    def release(
        self, fault: Fault | None = None, *, drop: bool = False, expires_locks_because: str = ""
    ) -> None:
        if not self.verdict.done():
            cuts = [(*key, end) for key, end in self._cuts.items()]
            plain_fault = PlainFault.of(fault) if fault else None
            self.verdict.set_result(Verdict(drop, plain_fault, cuts, expires_locks_because))

    def keep(self, entries: list[Entry], count: int = 0) -> bool:
        """Leave the first `count` of these entries' records in a Fetch reply. True if it had more."""
        has_cut = False
        for entry in entries:
            for index, (start, end) in enumerate(entry.spans):
                if end - start > count:
                    entry.spans[index:] = [(start, start + count)] if count else []
                    self._cuts[entry.topic, entry.partition] = start + count if entry.spans else 0
                    count, has_cut = 0, True
                    break
                count -= end - start
        return has_cut


class Stage:
    """One epoch of one run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.trace = Trace()
        self.ended_seconds: float | None = None

    async def call(self, call: Call[R]) -> R:
        return await asyncio.to_thread(self.session.call, call)

    async def until(self, condition: Callable[[], object], limit_seconds: float) -> None:
        """Wait for a condition, but no longer than the limit or the test."""
        deadline = real_seconds() + limit_seconds
        while not condition() and self.ended_seconds is None and real_seconds() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def pause(self, seconds: float) -> None:
        await self.until(lambda: False, seconds)
