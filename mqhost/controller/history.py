"""The latest events of the whole cluster, in the order in which the controller heard of them."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from mqhost.clock import Clock
from mqhost.observe.events import Event

MAX_EVENTS = 10_000


class History:
    def __init__(self, clock: Clock) -> None:
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.last_number = 0
        self.ignored_kinds: tuple[str, ...] = ()
        self._clock = clock
        self._grew = asyncio.Event()

    def record(self, event: Event) -> None:
        if event.kind in self.ignored_kinds:
            return
        self.last_number += 1
        self.events.append(
            replace(event, number=self.last_number, time_ms=event.time_ms or self._clock.wall_ms())
        )
        self._grew.set()
        self._grew.clear()

    async def after(self, number: int, wait_ms: int) -> list[Event]:
        if wait_ms and number >= self.last_number:
            with suppress(TimeoutError):
                # `wait_for` would begin to wait one turn of the loop later, and miss an event in that turn.
                async with asyncio.timeout(wait_ms / 1000):
                    await self._grew.wait()
        return list(islice(reversed(self.events), max(0, self.last_number - number)))[::-1]
