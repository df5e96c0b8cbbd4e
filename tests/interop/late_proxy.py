"""A slow network in front of one broker on loopback, which does for real what `LateRequest` stands for."""

import socket
import struct
import threading
from contextlib import suppress

from mqhost.protocol.messages.produce import ProduceRequest
from tools.wire import frame


class LateProxy:
    """It keeps the first Produce back and closes the client's connection. `release` sends that Produce on."""

    def __init__(self, broker_port):
        self._broker_port = broker_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"
        self._kept = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def release(self):
        """Returns once the broker has answered."""
        with socket.create_connection(("127.0.0.1", self._broker_port), 30) as broker:
            broker.sendall(frame(self._kept))
            assert next(_frames(broker))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                broker = socket.create_connection(("127.0.0.1", self._broker_port))
                for ends in [(client, broker, self._request), (broker, client, self._reply)]:
                    threading.Thread(target=_forward, args=ends, daemon=True).start()

    def _request(self, request):
        if self._kept is None and int.from_bytes(request[:2]) == ProduceRequest.API_KEY:
            self._kept = request
            raise ConnectionAbortedError
        return request

    def _reply(self, reply):
        """Advertise the proxy in place of the broker."""
        theirs, ours = (b"127.0.0.1" + struct.pack(">i", port) for port in (self._broker_port, self._port))
        return reply.replace(theirs, ours)


def _frames(source):
    with source.makefile("rb") as stream:
        while size := stream.read(4):
            yield stream.read(int.from_bytes(size))


def _forward(source, target, change):
    with source:
        with suppress(OSError):
            for each in _frames(source):
                target.sendall(frame(change(each)))
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
