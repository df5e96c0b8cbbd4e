"""A slow network in front of a cluster on loopback, which does for real what `LateRequest` stands for."""

import socket
import struct
import threading
from contextlib import suppress
from functools import partial

from mqhost.protocol.messages.produce import ProduceRequest
from tools.wire import frame


class LateProxy:
    """It keeps the first Produce back and closes the client's connection. `release` sends that Produce on."""

    def __init__(self, broker_ports):
        """Every broker gets a port here, or a client could learn the real addresses from one with none."""
        self._listeners = {port: socket.create_server(("127.0.0.1", 0)) for port in broker_ports}
        self._ports = {port: listener.getsockname()[1] for port, listener in self._listeners.items()}
        self.address = f"127.0.0.1:{self._ports[broker_ports[0]]}"
        self._kept = None

    def __enter__(self):
        for broker_port in self._listeners:
            threading.Thread(target=self._accept, args=[broker_port], daemon=True).start()
        return self

    def __exit__(self, *exception):
        for listener in self._listeners.values():
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def release(self):
        """Returns once the broker has answered."""
        broker_port, request = self._kept
        with socket.create_connection(("127.0.0.1", broker_port), 30) as broker:
            broker.sendall(frame(request))
            assert next(_frames(broker))

    def _accept(self, broker_port):
        on_request = partial(self._request, broker_port)
        with suppress(OSError):
            while True:
                client, _ = self._listeners[broker_port].accept()
                broker = socket.create_connection(("127.0.0.1", broker_port))
                for ends in [(client, broker, on_request), (broker, client, self._reply)]:
                    threading.Thread(target=_forward, args=ends, daemon=True).start()

    def _request(self, broker_port, request):
        if self._kept is None and int.from_bytes(request[:2]) == ProduceRequest.API_KEY:
            self._kept = broker_port, request
            raise ConnectionAbortedError
        return request

    def _reply(self, reply):
        """Advertise the proxy in place of the brokers."""
        for ports in self._ports.items():
            theirs, ours = (b"127.0.0.1" + struct.pack(">i", port) for port in ports)
            reply = reply.replace(theirs, ours)
        return reply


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
