"""Links between broker processes: a Unix socket that carries messages, each with its size before it.

The leader passes the file descriptor of the ring's memory over the same socket, once.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Callable

from mqhost import shm_ring
from mqhost.replication.links.protocol import Channel

_SIZE = struct.Struct("=I")
_READ_BYTES = 64 * 1024


class UnixChannel:
    def __init__(self, connection: socket.socket) -> None:
        self._on_close: Callable[[], None] = lambda: None
        self._socket = connection
        self._loop = asyncio.get_running_loop()
        self._received = b""
        self._unsent = bytearray()
        self._memory: memoryview | None = None
        self._unsent_descriptors: list[int] = []
        self._is_closed = False
        connection.setblocking(False)

    def open(self, on_message: Callable[[bytes], None], on_close: Callable[[], None]) -> None:
        self._on_message, self._on_close = on_message, on_close
        self._loop.add_reader(self._socket.fileno(), self._read)

    def create_memory(self, size_bytes: int) -> memoryview:
        descriptor = shm_ring.create_memory(size_bytes)
        try:
            self._memory = shm_ring.map_memory(descriptor)
        except OSError:
            os.close(descriptor)
            raise
        self._unsent_descriptors.append(descriptor)
        return self._memory

    def received_memory(self) -> memoryview:
        assert self._memory is not None
        return self._memory

    def send(self, payload: bytes) -> None:
        if self._is_closed:
            return
        was_blocked = bool(self._unsent)
        self._unsent += _SIZE.pack(len(payload)) + payload
        if not was_blocked:
            self._write()
            if self._unsent:
                self._loop.add_writer(self._socket.fileno(), self._on_writable)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self._close_descriptors()
            self._memory = None
            self._on_close()

    def _close_descriptors(self) -> None:
        while self._unsent_descriptors:
            os.close(self._unsent_descriptors.pop())

    def _on_writable(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket.fileno())

    def _write(self) -> None:
        try:
            if self._unsent_descriptors:
                sent_bytes = socket.send_fds(self._socket, [self._unsent], self._unsent_descriptors)
                self._close_descriptors()
            else:
                sent_bytes = self._socket.send(self._unsent)
        except BlockingIOError:
            return
        except OSError:
            sent_bytes = len(self._unsent)
            self._loop.call_soon(self.close)  # Not now: `on_close` would run inside the caller of `send`.
        del self._unsent[:sent_bytes]

    def _read(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES) if self._memory is not None else self._read_with_memory()
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            return self.close()
        data, position = self._received + data, 0
        while position + _SIZE.size <= len(data) and not self._is_closed:
            end = position + _SIZE.size + _SIZE.unpack_from(data, position)[0]
            if end > len(data):
                break
            try:
                self._on_message(data[position + _SIZE.size : end])
            except Exception:
                self.close()  # A message is half handled. A new link starts cleanly, from the logs.
                raise
            position = end
        self._received = data[position:]

    def _read_with_memory(self) -> bytes:
        data, descriptors, _, _ = socket.recv_fds(self._socket, _READ_BYTES, 1)
        for descriptor in descriptors:
            try:
                self._memory = shm_ring.map_memory(descriptor)
            finally:
                os.close(descriptor)
        return data


class UnixLinkTransport:
    def __init__(self, runtime_dir: str) -> None:
        self._runtime_dir = runtime_dir

    def listen(self, address: str, accept: Callable[[Channel], None]) -> None:
        self._listener = listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._path(address))
        listener.listen()
        asyncio.get_running_loop().add_reader(
            listener.fileno(), lambda: accept(UnixChannel(listener.accept()[0]))
        )

    def connect(self, address: str) -> Channel:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)  # A Unix socket connects at once, or not at all.
        try:
            connection.connect(self._path(address))
        except OSError:
            connection.close()
            raise
        return UnixChannel(connection)

    def _path(self, address: str) -> str:
        return f"{self._runtime_dir}/{address}.link"
