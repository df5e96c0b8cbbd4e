"""Calls and replies between processes, over any transport that carries whole messages.

A send never blocks and may be lost, as on a network, so every call has a time limit.
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import orjson

from mqhost.bus.calls import Call, NoReplyError, dump, dump_failure, load_reply, loader
from mqhost.clock import Clock
from mqhost.errors import MqhostError
from mqhost.protocol.api_error import ApiError
from mqhost.tasks import Tasks

R = TypeVar("R")
C = TypeVar("C", bound=Call[Any])
Respond = Callable[[bytes], None]

CONTROLLER = "controller"
_NO_REPLY_WANTED = 0


class Transport(Protocol):
    def open(self, on_call: Callable[[bytes, Respond], None], on_reply: Callable[[bytes], None]) -> None: ...
    def send(self, address: str, payload: bytes) -> None: ...
    def disconnect(self, address: str) -> None: ...


class Bus:
    def __init__(self, transport: Transport, clock: Clock, tasks: Tasks) -> None:
        self.isolated = False
        self._transport = transport
        self._handlers: dict[str, tuple[type[Call[Any]], Callable[[Any], Any]]] = {}
        self._pending: dict[int, tuple[str, Call[Any], asyncio.Future[Any]]] = {}
        self._last_number = _NO_REPLY_WANTED
        self._clock = clock
        self._tasks = tasks
        transport.open(self._on_call, self._on_reply)

    def serve(self, kind: type[C], handler: Callable[[C], Any]) -> None:
        """Answer calls of one kind with what `handler` returns, awaiting it first if it is awaitable."""
        self._handlers[kind.__name__] = kind, handler

    def send(self, address: str, call: Call[Any], number: int = _NO_REPLY_WANTED) -> None:
        if self._passes(call):
            self._transport.send(address, dump([type(call).__name__, number, call]))

    async def call(self, address: str, call: Call[R], timeout_ms: int) -> R:
        number = self._last_number = self._last_number + 1
        reply: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._pending[number] = address, call, reply
        timer = self._clock.liveness.call_later(timeout_ms, self._give_up, number)
        try:
            self.send(address, call, number)
            return await reply
        finally:
            timer.cancel()
            del self._pending[number]

    def forget(self, address: str) -> None:
        """The process at this address is gone for good: stop waiting for it."""
        self._transport.disconnect(address)
        for number, (callee, _, _) in self._pending.items():
            if callee == address:
                self._give_up(number)

    def _passes(self, call: Call[Any]) -> bool:
        return call.PASSES_ISOLATION or not self.isolated

    def _give_up(self, number: int) -> None:
        address, call, reply = self._pending[number]
        if not reply.done():
            reply.set_exception(NoReplyError(f"{address} did not answer {type(call).__name__}"))

    def _on_reply(self, payload: bytes) -> None:
        number, failure, value = orjson.loads(payload)
        if number in self._pending:
            _, call, reply = self._pending[number]
            if self._passes(call) and not reply.done():
                try:
                    reply.set_result(load_reply(call, failure, value))
                except (ApiError, MqhostError) as error:
                    reply.set_exception(error)

    def _on_call(self, payload: bytes, respond: Respond) -> None:
        name, number, fields = orjson.loads(payload)
        if name not in self._handlers:
            unknown = MqhostError(
                f"The cluster does not know {name}. Restart it with this version of mqhost."
            )
            return respond(dump([number, dump_failure(unknown), None]))
        kind, handler = self._handlers[name]
        call = loader(kind)(fields)  # type: ignore[arg-type]
        if self._passes(call):
            self._tasks.spawn(self._answer(handler, call, number, respond))

    async def _answer(
        self, handler: Callable[[Any], Awaitable[Any] | Any], call: Call[Any], number: int, respond: Respond
    ) -> None:
        failure = value = None
        try:
            value = handler(call)
            if inspect.isawaitable(value):
                value = await value
        except Exception as error:
            if not isinstance(error, ApiError | MqhostError):
                logging.exception("%s failed", type(call).__name__)
            failure, value = dump_failure(error), None
        if number != _NO_REPLY_WANTED and self._passes(call):
            respond(dump([number, failure, value]))
