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
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.codec import Buffer
from mqhost.protocol.framing import SIZE_PREFIX
from mqhost.protocol.wire import MalformedMessageError
from mqhost.security.login import Login, Stage
from mqhost.server.context import Context
from mqhost.server.dispatcher import Dispatcher
from mqhost.server.frame_buffers import frame_buffer
from mqhost.server.registry import CloseConnection
from mqhost.tasks import let_others_run

MAX_WAITING_BYTES = 2 * 1024 * 1024
_FRAME_OVERHEAD_BYTES = 256  # What a waiting frame costs besides its bytes.
_GROWTH = 32  # Beyond the few that are shared, a frame's buffer is at most this many times what has arrived.
_PREFIX_BYTES = SIZE_PREFIX.size
_TLS_HELLO = 0x1603

# Every read that begins a frame lands here, and is copied out before the next.
_scratch = memoryview(bytearray(64 * 1024))


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        broker: Broker,
        dispatcher: Dispatcher,
        listener: str,
        new_login: Callable[[asyncio.BaseTransport], Login],
        connections: set["Connection"],
    ) -> None:
        self._broker = broker
        self._dispatcher = dispatcher
        self._listener = listener
        self._new_login = new_login
        self._connections = connections
        self._loop = asyncio.get_running_loop()
        self._prefix = b""  # The part of a size that has arrived.
        self._partial: memoryview | None = None  # The buffer of a frame that has not arrived whole.
        self._partial_bytes = self._frame_bytes = 0
        self._frames: deque[memoryview] = deque()
        self._waiting_bytes = 0
        self._wake_up: asyncio.Future[None] | None = None
        self._is_reading = self._may_write = True
        self._has_hung_up = False
        self._idle_since: float | None = self._loop.time()  # None while a request is being handled.
        self._idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        host, *_ = transport.get_extra_info("peername") or [""]
        self._context = Context(self._broker, self._listener, host, self._new_login(transport))
        self._connections.add(self)
        self._broker.environment.tasks.spawn(self._serve())
        self._check_idleness()

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        if self._idle_timer:
            self._idle_timer.cancel()
        self._may_write = True
        self._hang_up()

    def eof_received(self) -> bool:
        self._hang_up()
        return self._transport.can_write_eof()  # Except under TLS, what it has asked is still answered.

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._wake()

    def abort(self) -> None:
        self._frames.clear()
        self._transport.abort()

    # Bytes to frames

    def get_buffer(self, size_hint: int) -> memoryview:
        if self._partial is not None:
            return self._partial[self._partial_bytes :]
        if self._prefix:
            _scratch[: len(self._prefix)] = self._prefix
            return _scratch[len(self._prefix) :]
        return _scratch

    def buffer_updated(self, size_bytes: int) -> None:
        if self._partial is None:
            self._split(len(self._prefix) + size_bytes)
            return
        self._partial_bytes += size_bytes
        if self._partial_bytes == self._frame_bytes:
            frame, self._partial = self._partial, None
            self._enqueue(frame)
        elif self._partial_bytes == len(self._partial):
            self._continue_frame(self._partial)

    def _split(self, end: int) -> None:
        position = 0
        while end - position >= _PREFIX_BYTES and not self._has_hung_up:
            (size_bytes,) = SIZE_PREFIX.unpack_from(_scratch, position)
            if not self._admits(size_bytes):
                return
            start, position = position + _PREFIX_BYTES, position + _PREFIX_BYTES + size_bytes
            if position > end:
                self._prefix, self._frame_bytes = b"", size_bytes
                return self._continue_frame(_scratch[start:end])
            self._enqueue(memoryview(bytearray(_scratch[start:position])))
        self._prefix = bytes(_scratch[position:end]) if position < end and not self._has_hung_up else b""

    def _continue_frame(self, arrived: memoryview) -> None:
        self._partial_bytes = len(arrived)
        self._partial = frame_buffer(min(self._frame_bytes, max(4096, _GROWTH * len(arrived))))
        self._partial[: len(arrived)] = arrived

    def _admits(self, size_bytes: int) -> bool:
        config = self._broker.environment.config
        name, limit = "socket.request.max.bytes", config.socket_request_max_bytes
        if self._context.login.stage is not Stage.LOGGED_IN:
            name, limit = "sasl.server.max.receive.size", config.sasl_server_max_receive_size
        if 0 <= size_bytes <= limit:
            return True
        if size_bytes >> 16 == _TLS_HELLO:
            self._report("it spoke TLS to a listener without it; check its security.protocol")
        else:
            self._report(f"it announced a request outside 0 to {name} ({limit})")
        self._transport.pause_reading()
        self._is_reading = False
        self._hang_up()  # The requests before this one are still answered.
        return False

    def _enqueue(self, frame: memoryview) -> None:
        self._frames.append(frame)
        self._waiting_bytes += len(frame) + _FRAME_OVERHEAD_BYTES
        if self._waiting_bytes > MAX_WAITING_BYTES and self._is_reading:
            self._is_reading = False
            self._transport.pause_reading()
        self._wake()

    # Frames to replies

    async def _serve(self) -> None:
        try:
            while (frame := await self._next_frame()) is not None:
                self._idle_since = None
                await self._dispatcher.dispatch(self._context, frame, self._send)
                self._idle_since = self._loop.time()
                del frame  # An idle connection holds no buffers.
                if self._context.login.must_close:
                    break
        except MalformedMessageError as error:
            self._report(f"its request was malformed: {error}")
        except CloseConnection:
            pass
        except Exception:
            logging.exception("Closing the connection of client %r", self._context.client_id)
        finally:
            self._frames.clear()
            self._hang_up()
            self._transport.close()

    def _send(self, reply: list[Buffer]) -> None:
        if self._transport.is_closing():
            raise CloseConnection("the client has gone")
        self._transport.writelines(reply)

    async def _next_frame(self) -> memoryview | None:
        if self._frames:
            await let_others_run()  # A client that pipelines gets no more turns than the others.
        while not (self._frames and self._may_write):
            if self._has_hung_up and not self._frames:
                return None
            self._wake_up = self._loop.create_future()
            await self._wake_up
        frame = self._frames.popleft()
        self._waiting_bytes -= len(frame) + _FRAME_OVERHEAD_BYTES
        if not self._is_reading and self._waiting_bytes <= MAX_WAITING_BYTES and not self._has_hung_up:
            self._is_reading = True
            self._transport.resume_reading()
        return frame

    def _wake(self) -> None:
        if self._wake_up is not None and not self._wake_up.done():
            self._wake_up.set_result(None)

    def _hang_up(self) -> None:
        """No more requests will come. Those that have are still carried out, as acks=0 needs."""
        self._has_hung_up = True
        self._partial, self._prefix = None, b""
        self._context.hang_up()
        self._wake()

    def _check_idleness(self) -> None:
        limit_s = self._broker.environment.config.connections_max_idle_ms / 1000
        if limit_s > 0:
            idle_s = 0 if self._idle_since is None else self._loop.time() - self._idle_since
            if idle_s >= limit_s:
                self.abort()
            else:
                self._idle_timer = self._loop.call_later(limit_s - idle_s + 0.001, self._check_idleness)

    def _report(self, cause: str) -> None:
        text = f"The connection of a client at {self._context.client_host} was closed"
        self._broker.refusals.report(Event(EventKind.CONNECTION_CLOSED, text, cause))
