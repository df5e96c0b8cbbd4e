"""One client's socket: bytes in, frames through the dispatcher one at a time, replies out in order.

Its memory is bounded whatever the client does. A frame's buffer grows only as its bytes arrive,
reading stops while too many frames wait, and no request starts while a reply is still unsent.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import cast

from mqhost.broker.broker import Broker
from mqhost.broker.late_requests import LateRequests
from mqhost.clock import Timer
from mqhost.config.broker import BrokerConfig
from mqhost.config.listeners import LOOPBACKS, OWNER_LISTENER
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.codec import Buffer
from mqhost.protocol.framing import FrameParser, FrameSizeError
from mqhost.protocol.wire import MalformedMessageError
from mqhost.security.login import Login, Stage
from mqhost.server.context import Context
from mqhost.server.dispatcher import Dispatcher
from mqhost.server.frame_buffers import FrameBuffers
from mqhost.server.registry import CloseConnection
from mqhost.tasks import let_others_run

MAX_WAITING_BYTES = 2 * 1024 * 1024
_FRAME_OVERHEAD_BYTES = 256  # What a waiting frame costs besides its bytes.
_TLS_HELLO = 0x1603  # The first two bytes that a TLS client sends.


class Connections:
    """One broker's connections, and what they share."""

    def __init__(self, broker: Broker, dispatcher: Dispatcher, late_requests: LateRequests) -> None:
        self._late_requests = late_requests
        self.broker = broker
        self.dispatcher = dispatcher
        self.buffers = FrameBuffers(broker.environment.clock)
        self.open: set[Connection] = set()
        self.serving: set[asyncio.Task[None]] = set()  # A task outlives its socket while requests remain.

    async def drop_all(self) -> None:
        """Once this returns, no request that has arrived will have any further effect on this broker."""
        for connection in list(self.open):
            connection.abort()
        for task in self.serving:
            task.cancel()
        await asyncio.gather(*self.serving, return_exceptions=True)
        await self._late_requests.drop_all()  # Last, since a connection's task could still add one.

    def end_long_polls(self) -> None:
        for connection in self.open:
            connection.end_long_poll()


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self, connections: Connections, listener: str, new_login: Callable[[asyncio.BaseTransport], Login]
    ) -> None:
        self._connections = connections
        self._environment = connections.broker.environment
        self._now_ms = self._environment.clock.liveness.now_ms
        self._listener = listener
        self._new_login = new_login
        self._loop = asyncio.get_running_loop()
        self._parser = FrameParser(connections.buffers.scratch, connections.buffers.allocate)
        self._frames: deque[memoryview] = deque()
        self._waiting_bytes = 0
        self._wake_up: asyncio.Future[None] | None = None
        self._is_reading = self._may_write = True
        self._idle_since_ms: int | None = self._now_ms()  # None while a request is being handled.
        self._idle_timer: Timer | None = None
        self._unmute_timer: Timer | None = None  # Set while a quota mutes this connection.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        host, port, *_ = transport.get_extra_info("peername") or ["", 0]
        connections = self._connections
        self._context = Context(connections.broker, self._listener, host, self._new_login(transport))
        self._context.client_port = port
        self._context.is_uncounted = connections.broker.quotas is not None
        connections.open.add(self)
        connections.serving.add(task := self._environment.tasks.spawn(self._serve()))
        task.add_done_callback(connections.serving.discard)
        self._close_if_idle()
        if self._listener != OWNER_LISTENER:
            self._close_if_one_too_many(host)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.open.discard(self)
        if self._idle_timer:
            self._idle_timer.cancel()
        self._may_write = True
        self._hang_up()

    def eof_received(self) -> bool:
        self._hang_up()
        return self._transport.can_write_eof()  # Stay open to send the remaining replies. TLS cannot.

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._wake()

    def abort(self) -> None:
        self._frames.clear()
        self._transport.abort()

    def end_long_poll(self) -> None:
        if self._context.fetch_session:
            self._context.fetch_session.end_wait()
        if self._context.end_share_wait:
            self._context.end_share_wait()

    # Bytes to frames

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._parser.free_space()

    def buffer_updated(self, size_bytes: int) -> None:
        if self._context.has_hung_up:
            return
        config = self._environment.config
        setting, max_bytes = "socket.request.max.bytes", config.socket_request_max_bytes
        if self._context.login.stage is not Stage.LOGGED_IN:
            setting, max_bytes = "sasl.server.max.receive.size", config.sasl_server_max_receive_size
        try:
            for frame in self._parser.take(size_bytes, max_bytes):
                self._frames.append(frame)
                self._waiting_bytes += len(frame) + _FRAME_OVERHEAD_BYTES
        except FrameSizeError as error:
            if error.size_bytes >> 16 == _TLS_HELLO:
                self._report("it spoke TLS to a listener without it; check its security.protocol")
            else:
                self._report(f"it announced a request outside 0 to {setting} ({max_bytes})")
            self._hang_up()  # The requests before this one are still answered.
        if self._is_reading and (self._waiting_bytes > MAX_WAITING_BYTES or self._context.has_hung_up):
            self._is_reading = False
            self._transport.pause_reading()
        if self._frames:
            self._wake()

    # Frames to replies

    async def _serve(self) -> None:
        context, dispatch, send = self._context, self._connections.dispatcher.dispatch, self._send
        try:
            while (frame := await self._next_frame()) is not None:
                self._idle_since_ms = None
                await dispatch(context, frame, send)
                self._idle_since_ms = self._now_ms()
                del frame  # An idle connection holds no buffers.
                if context.throttle_ms:
                    self._mute()
                if context.login.must_close:
                    break
        except MalformedMessageError as error:
            self._report(f"its request was malformed: {error}")
        except CloseConnection:
            pass
        except Exception:
            logging.exception("Closing the connection of client %r", context.client_id)
        finally:
            if self._unmute_timer:
                self._unmute_timer.cancel()
            self._frames.clear()
            self._hang_up()
            context.close()
            self._transport.close()

    def _mute(self) -> None:
        throttle_ms, self._context.throttle_ms = self._context.throttle_ms, 0
        self._unmute_timer = self._environment.clock.kafka.call_lazily(throttle_ms, self._unmute)

    def _unmute(self) -> None:
        self._unmute_timer = None
        self._wake()

    def _send(self, reply: list[Buffer]) -> None:
        if self._transport.is_closing():
            raise CloseConnection("the client has gone")
        self._transport.writelines(reply)

    async def _next_frame(self) -> memoryview | None:
        if self._frames:
            await let_others_run()  # A client that pipelines gets no more turns than the others.
        while not (self._frames and self._may_write) or self._unmute_timer:
            if self._context.has_hung_up and not self._frames:
                return None
            self._wake_up = self._loop.create_future()
            await self._wake_up
        frame = self._frames.popleft()
        self._waiting_bytes -= len(frame) + _FRAME_OVERHEAD_BYTES
        if (
            not self._is_reading
            and self._waiting_bytes <= MAX_WAITING_BYTES
            and not self._context.has_hung_up
        ):
            self._is_reading = True
            self._transport.resume_reading()
        return frame

    def _wake(self) -> None:
        if self._wake_up is not None and not self._wake_up.done():
            self._wake_up.set_result(None)

    def _hang_up(self) -> None:
        """No more requests will come. Those that have arrived are still carried out, as acks=0 needs."""
        self._parser.discard_partial_frame()
        self._context.hang_up()
        self._wake()

    def _close_if_one_too_many(self, host: str) -> None:
        allowed, connections = _max_connections_from(host, self._environment.config), self._connections.open
        if len(connections) <= allowed:
            return
        counted = (each for each in connections if each._listener != OWNER_LISTENER)
        if sum(each._context.client_host == host for each in counted) > allowed:
            cause = f"max.connections.per.ip allows {allowed} from {host}"
            event = Event(EventKind.CONNECTION_REFUSED, "A new connection was closed", cause)
            self._connections.broker.refusals.report(event)
            connections.discard(self)
            self.abort()

    def _close_if_idle(self) -> None:
        if (limit_ms := self._environment.config.connections_max_idle_ms) > 0:
            idle_ms = 0 if self._idle_since_ms is None else self._now_ms() - self._idle_since_ms
            if idle_ms > limit_ms:
                self.abort()
            else:
                liveness = self._environment.clock.liveness
                self._idle_timer = liveness.call_later(limit_ms - idle_ms + 1, self._close_if_idle)

    def _report(self, cause: str) -> None:
        text = f"The connection of a client at {self._context.client_host} was closed"
        self._connections.broker.refusals.report(Event(EventKind.CONNECTION_CLOSED, text, cause))


def _max_connections_from(address: str, config: BrokerConfig) -> int:
    """An override names the client's address, or localhost. Other names are not looked up."""
    for override in filter(None, config.max_connections_per_ip_overrides.split(",")):
        host, _, count = override.strip().rpartition(":")
        if host.strip("[]") == address or (host == "localhost" and address in LOOPBACKS):
            return int(count)
    return config.max_connections_per_ip
