"""Holding a process's ports, so that it finds them free however long it is down.

A reserved port is bound but not listening: clients are refused, as by a dead server, and the
kernel gives it to nobody else. The process binds the same port while the reservation is shared.
"""

import errno
import socket
import sys

from mqhost.config.listeners import NO_SUCH_ADDRESS, Listener
from mqhost.errors import ConfigError

_PICKS = 20  # A port that is free for IPv4 can be taken for IPv6.


class Reservation:
    def __init__(self, listener: Listener, remembered_port: int = 0, option: str = "--port") -> None:
        """Reserve the listener's port. If it has none: the remembered one if that is free, else any."""
        self._sockets: list[socket.socket] = []
        for port in [listener.port] if listener.port else [remembered_port] + [0] * _PICKS:
            try:
                self.listener = self._bind_all(listener, port)
                return
            except OSError as error:
                self.release()
                failure = error
        if failure.errno == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {port} is in use by another program or cluster. "
                f"Stop that, or choose other ports with {option} (0 picks free ones)."
            )
        raise ConfigError(
            f"Cannot listen on {listener.bind_hosts[0]}:{port}: {failure.strerror}. Choose another address."
        )

    def _bind_all(self, listener: Listener, port: int) -> Listener:
        hosts: list[str] = []
        for host in listener.bind_hosts:
            try:
                self._sockets.append(
                    held := socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
                )
                if held.family == socket.AF_INET6:
                    held.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
                _set_shared(held, port != 0)  # Connections of an earlier run may linger on a fixed port.
                held.bind((host, port))
            except OSError as error:
                if hosts and error.errno in NO_SUCH_ADDRESS:
                    continue
                raise
            _set_shared(held, False)
            port = held.getsockname()[1]
            hosts.append(host)
        return listener.with_port(port)._replace(bind_hosts=tuple(hosts))

    def share(self, is_shared: bool) -> None:
        for held in self._sockets:
            _set_shared(held, is_shared)

    def release(self) -> None:
        while self._sockets:
            self._sockets.pop().close()


class Ports:
    """One process's reservations, in the order of its listeners."""

    def __init__(self, reservations: list[Reservation]) -> None:
        self.reservations = reservations

    @property
    def listeners(self) -> tuple[Listener, ...]:
        return tuple(reservation.listener for reservation in self.reservations)

    def swap(self, index: int, new: Reservation) -> Reservation:
        old, self.reservations[index] = self.reservations[index], new
        return old

    def share(self, is_shared: bool) -> None:
        for reservation in self.reservations:
            reservation.share(is_shared)

    def release(self) -> None:
        for reservation in self.reservations:
            reservation.release()


def _set_shared(held: socket.socket, is_shared: bool) -> None:
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_shared)
    if sys.platform == "darwin":  # There, two sockets on one address need this too.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, is_shared)
