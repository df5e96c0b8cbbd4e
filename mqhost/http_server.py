"""The listening sockets of the Schema Registry or the token endpoint. uvicorn speaks HTTP on them."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from mqhost.config.listeners import Listener
from mqhost.listening import BACKLOG, bind_all

# A client that reuses a connection just as we close it sees an error, so outlast the clients' own pools.
_KEEP_ALIVE_SECONDS = 3600


class HttpServer:
    """uvicorn's own `Server` would take over the signals, wake ten times a second, and keep its ports."""

    def __init__(self, app: Callable[..., Awaitable[None]], tls: ssl.SSLContext | None = None) -> None:
        self._tls = tls
        self._state = ServerState()
        self._servers: list[asyncio.Server] = []
        config = Config(
            app,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        config.load()
        self._accept: Callable[[], H11Protocol] = lambda: H11Protocol(config, self._state, {})

    async def listen(self, listener: Listener) -> int:
        """Replace whatever sockets there were, and return how many connections that closed."""
        while self._servers:
            self._servers.pop().close()
        connections = list(self._state.connections)
        for connection in connections:
            connection.transport.abort()
        loop = asyncio.get_running_loop()
        for bound in bind_all(listener.bind_hosts, listener.port):
            self._servers.append(
                await loop.create_server(self._accept, sock=bound, backlog=BACKLOG, ssl=self._tls)
            )
        return len(connections)

    async def listen_at_path(self, path: str) -> None:
        self._servers.append(await asyncio.get_running_loop().create_unix_server(self._accept, path))
