"""Binding the sockets of a listener whose port the supervisor has reserved."""

import socket
import sys
from collections.abc import Iterator, Sequence

from mqhost.config.listeners import NO_SUCH_ADDRESS

BACKLOG = 1024


def bind_all(hosts: Sequence[str], port: int) -> Iterator[socket.socket]:
    for host in hosts:  # The supervisor has left out those that it could not reserve.
        try:
            yield _bind(host, port)
        except OSError as error:
            # A container bridge may have gone since, as after `docker compose down`.
            if host == hosts[0] or error.errno not in NO_SUCH_ADDRESS:
                raise


def _bind(host: str, port: int) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "darwin":  # There, sharing the port with its reservation needs this too.
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if bound.family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        bound.bind((host, port))
    except OSError:
        bound.close()
        raise
    return bound
