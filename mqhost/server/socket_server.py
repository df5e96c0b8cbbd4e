"""A broker's listening sockets: TLS, the limit on connections, and a login for each new one."""

import asyncio
import resource
from collections.abc import Sequence
from functools import partial

from mqhost.config.listeners import OWNER_LISTENER, Listener
from mqhost.listening import BACKLOG, bind_all
from mqhost.observe.events import Event, EventKind
from mqhost.security.directory import SecurityDirectory
from mqhost.security.login import Login, LoginRules
from mqhost.server.connection import Connection, Connections


class SocketServer:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._servers: list[asyncio.Server] = []

    async def listen(self, listeners: Sequence[Listener]) -> int:
        """Replace whatever sockets there were, and return how many connections that closed.

        The broker must have its metadata by now, since the settings for TLS and logins are read here.
        """
        while self._servers:
            self._servers.pop().close()
        closed = len(self._connections.open)
        await self._connections.drop_all()
        loop = asyncio.get_running_loop()
        for listener in listeners:
            acceptor = _Acceptor(listener, self._connections)
            tls = acceptor.tls.context if acceptor.tls else None
            for bound in bind_all(listener.bind_hosts, listener.port):
                self._servers.append(
                    await loop.create_server(acceptor.accept, sock=bound, backlog=BACKLOG, ssl=tls)
                )
        return closed


class _Acceptor:
    """Turns one listener's new sockets into connections."""

    def __init__(self, listener: Listener, connections: Connections) -> None:
        self._broker = broker = connections.broker
        self._listener = listener
        self._connections = connections
        self._refusals = broker.refusals
        # The other half of the limit on open files is for segments, links and the bus.
        self._files_for_connections = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        directory = SecurityDirectory(broker.storage_dir)
        self._owner_secret = directory.owner_secret.read_bytes() if listener.name == OWNER_LISTENER else None
        self._oauth = None
        environment = broker.environment
        if "OAUTHBEARER" in environment.config.sasl_enabled_mechanisms:
            from mqhost.security.oauth.checker import TokenChecker

            self._oauth = TokenChecker(environment.image, environment.clock)
        self.tls = None
        if listener.uses_tls:
            from mqhost.security.certificates import BrokerTls

            self.tls = BrokerTls(directory, broker.environment.config)
            self.tls.on_failed_handshake(self._report_failed_handshake)

    def accept(self) -> asyncio.BaseProtocol:
        count, allowed = len(self._connections.open), self._broker.environment.config.max_connections
        if count >= self._files_for_connections:
            cause = f"{count} are open, half the limit on open files; raise `ulimit -n`"
        elif count >= allowed and self._listener.name != OWNER_LISTENER:
            cause = f"max.connections is {allowed}"
        else:
            return Connection(self._connections, self._listener.name, self._new_login)
        self._refusals.report(Event(EventKind.CONNECTION_REFUSED, "A new connection was closed", cause))
        return _HangUp()

    def _new_login(self, transport: asyncio.BaseTransport) -> Login:
        environment = self._broker.environment
        report_failure = partial(self._report_failure, transport)
        if self._listener.needs_login:
            return Login(
                LoginRules(
                    environment.config,
                    environment.image,
                    environment.clock,
                    report_failure,
                    self._owner_secret,
                    self._oauth,
                )
            )
        if self.tls is None:
            return Login()
        return self.tls.login_of(transport.get_extra_info("ssl_object"), report_failure)

    def _report_failure(self, transport: asyncio.BaseTransport, cause: str) -> None:
        host, *_ = transport.get_extra_info("peername") or ["an unknown address"]
        text = f"A client at {host} failed to log in on listener {self._listener.name}"
        self._refusals.report(Event(EventKind.LOGIN_FAILED, text, cause))

    def _report_failed_handshake(self, cause: str) -> None:
        text = f"A client failed the TLS handshake on listener {self._listener.name}"
        self._refusals.report(Event(EventKind.LOGIN_FAILED, text, cause))


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
