"""The latest events of the whole cluster, in the order in which the controller heard of them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from mqhost.clock import Clock
from mqhost.observe.events import Event

MAX_EVENTS = 10_000


class History:
    def __init__(self, clock: Clock) -> None:
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.last_number = 0
        self._ignored_kinds: tuple[str, ...] = ()
        self._clock = clock
        self._grew = asyncio.Event()

    @contextmanager
    def ignoring(self, kinds: tuple[str, ...]) -> Iterator[None]:
        self._ignored_kinds = kinds
        try:
            yield
        finally:
            self._ignored_kinds = ()

    def clear(self) -> None:
        self.events.clear()

    def record(self, event: Event) -> None:
        """Give an event its number and time. This changes it in place, so it must not be shared yet."""
        if event.kind in self._ignored_kinds:
            return
        self.last_number += 1
        # In place, as a copy would double the cost of a failover's thousands of events.
        object.__setattr__(event, "number", self.last_number)
        object.__setattr__(event, "time_ms", event.time_ms or self._clock.wall_ms())
        self.events.append(event)
        self._grew.set()
        self._grew.clear()

    async def after(self, number: int, wait_ms: int) -> list[Event]:
        if wait_ms and number >= self.last_number:
            with suppress(TimeoutError):
                # `wait_for` would begin to wait one turn of the loop later, and miss an event in that turn.
                async with self._clock.liveness.timeout(wait_ms):
                    await self._grew.wait()
        return list(islice(reversed(self.events), max(0, self.last_number - number)))[::-1]
