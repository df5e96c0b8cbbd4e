"""Calls to any broker, this one included. A call fails as soon as its broker is fenced or restarted."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from mqhost.bus.calls import Call, NoReplyError
from mqhost.environment import Environment

R = TypeVar("R")
Handler = Callable[[Any], Awaitable[Any]]


class Peers:
    def __init__(self, environment: Environment, own_handlers: Mapping[type, Handler]) -> None:
        self._environment = environment
        self._own_handlers = own_handlers  # A call to this broker skips the bus.
        self._waits: dict[asyncio.Timeout, tuple[int, str]] = {}

    async def call(self, broker_id: int, call: Call[R], timeout_ms: int) -> R:
        if broker_id == self._environment.broker_id:
            reply: R = await self._own_handlers[type(call)](call)
            return reply
        if (address := self._address_of(broker_id)) is None:
            raise NoReplyError(f"broker {broker_id} is not available")
        try:
            # Only `on_brokers_changed` makes it expire.
            async with self._environment.clock.liveness.timeout(None) as wait:
                self._waits[wait] = broker_id, address
                try:
                    return await self._environment.bus.call(address, call, timeout_ms)
                finally:
                    self._waits.pop(wait, None)
        except TimeoutError:
            raise NoReplyError(f"broker {broker_id} went away") from None

    def on_brokers_changed(self) -> None:
        for wait, (broker_id, address) in list(self._waits.items()):
            if self._address_of(broker_id) != address:
                del self._waits[wait]
                wait.reschedule(0)

    def _address_of(self, broker_id: int) -> str | None:
        broker = self._environment.image.brokers.get(broker_id)
        return broker.address if broker and not broker.fenced else None
