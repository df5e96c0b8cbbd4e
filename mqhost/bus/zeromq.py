"""The bus's transport: a ROUTER socket that takes calls, and a DEALER for each process called."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import zmq

from mqhost.bus.bus import Respond

# Past this many unsent messages to one process, more are dropped: the receiver is paused or dead.
_MAX_QUEUED_MESSAGES = 1000


def socket_url(runtime_dir: str, address: str) -> str:
    return f"ipc://{runtime_dir}/{address}"


class _Socket:
    """A ZeroMQ socket on the event loop.

    ZeroMQ's descriptor is edge-triggered, and a send can consume the signal of an arrival. So each wake-up
    reads until nothing is left, and each send checks for arrivals afterwards.
    """

    def __init__(self, context: zmq.SyncContext, kind: int, deliver: Callable[[list[bytes]], None]) -> None:
        self.socket = context.socket(kind)
        self.socket.linger = 0
        self.socket.sndhwm = _MAX_QUEUED_MESSAGES
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.socket.fileno(), self._drain)
        self._loop.call_soon(self._drain)

    def send(self, *frames: bytes) -> None:
        if not self.socket.closed:
            with suppress(zmq.Again):
                self.socket.send_multipart(frames, zmq.NOBLOCK)
            if self._is_readable():
                self._loop.call_soon(self._drain)

    def close(self) -> None:
        self._loop.remove_reader(self.socket.fileno())
        self.socket.close()

    def _is_readable(self) -> bool:
        return not self.socket.closed and bool(int(self.socket.get(zmq.EVENTS)) & int(zmq.POLLIN))

    def _drain(self) -> None:
        while self._is_readable():
            self._deliver(self.socket.recv_multipart(zmq.NOBLOCK))


class ZeroMqTransport:
    def __init__(self, runtime_dir: str, address: str) -> None:
        self._runtime_dir = runtime_dir
        self._address = address
        self._context = zmq.Context()
        self._dealers: dict[str, _Socket] = {}

    def open(self, on_call: Callable[[bytes, Respond], None], on_reply: Callable[[bytes], None]) -> None:
        def deliver(frames: list[bytes]) -> None:
            caller, payload = frames
            on_call(payload, partial(self._router.send, caller))

        self._on_reply = on_reply
        self._router: _Socket = _Socket(self._context, zmq.ROUTER, deliver)
        self._router.socket.bind(socket_url(self._runtime_dir, self._address))

    def send(self, address: str, payload: bytes) -> None:
        dealer = self._dealers.get(address)
        if dealer is None:
            dealer = _Socket(self._context, zmq.DEALER, lambda frames: self._on_reply(frames[0]))
            dealer.socket.connect(socket_url(self._runtime_dir, address))
            self._dealers[address] = dealer
        dealer.send(payload)

    def disconnect(self, address: str) -> None:
        if dealer := self._dealers.pop(address, None):
            dealer.close()

    def close(self) -> None:
        """For a bus that ends before its process does."""
        for socket in (self._router, *self._dealers.values()):
            socket.close()
        self._context.term()
