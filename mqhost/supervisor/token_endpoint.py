"""`--oauth`: a stand-in for an identity provider, in the controller's process.

It has OAuth's grant for client credentials (RFC 6749, section 4.4). A declared user's name and password are
a client's id and secret. Brokers find its public key in the metadata, so they never call it.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

import orjson

from mqhost.clock import Clock
from mqhost.config.listeners import CONTAINER_LISTENER, EVERY_INTERFACE, LOOPBACKS, Listener, join_address
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.http_server import HttpServer
from mqhost.observe.events import Event, EventKind
from mqhost.security.credentials import USERS, has_password
from mqhost.security.directory import SecurityDirectory
from mqhost.security.oauth import TOKEN_ENDPOINT
from mqhost.security.oauth.issuer import TOKEN_LIFETIME_SECONDS, Issuer
from mqhost.security.refusals import Refusals
from mqhost.supervisor.ports import Reservation

MAX_REQUEST_BYTES = 64 * 1024

Json = dict[str, Any]


class TokenEndpoint:
    def __init__(self, controller: Controller, clock: Clock, storage_dir: str) -> None:
        self._controller = controller
        self._clock = clock
        self._issuer = Issuer(SecurityDirectory(storage_dir))
        self._refusals = Refusals(controller.image, controller.history.record)
        self._server = HttpServer(self._serve)

    async def start(self, port: int, brokers_listeners: tuple[Listener, ...]) -> None:
        """With port 0 it takes the port of the last run, or a free one."""
        # Secrets reach it unencrypted, so it follows the listener for containers only within this machine.
        containers = [
            each
            for each in brokers_listeners
            if each.name == CONTAINER_LISTENER and set(each.bind_hosts).isdisjoint(EVERY_INTERFACE)
        ]
        hosts = tuple(dict.fromkeys([*LOOPBACKS, *(host for each in containers for host in each.bind_hosts)]))
        remembered = self._controller.image.nodes.get(TOKEN_ENDPOINT, {}).get("port", 0)
        wanted = Listener("OAUTH", "PLAINTEXT", hosts, port, LOOPBACKS[0], port)
        reservation = Reservation(wanted, remembered, option="--oauth-port")
        try:
            reservation.share(True)
            await self._server.listen(reservation.listener)
        finally:
            reservation.release()
        port = reservation.listener.port
        advertised = [LOOPBACKS[0], *(each.advertised_host for each in containers)]
        urls = [f"http://{join_address(host, port)}/token" for host in advertised]
        node = {"port": port, "url": urls[0], "container_url": urls[-1], "key": self._issuer.public_key}
        await self._controller.decide(_store, node)

    async def _serve(
        self, scope: Json, receive: Callable[[], Awaitable[Json]], send: Callable[[Json], Awaitable[None]]
    ) -> None:
        body, has_more = bytearray(), True
        while has_more and len(body) <= MAX_REQUEST_BYTES:
            message = await receive()
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
        if len(body) > MAX_REQUEST_BYTES:
            status, reply = 413, _error("invalid_request", f"Send at most {MAX_REQUEST_BYTES} bytes.")
        elif (scope["method"], scope["path"]) == ("POST", "/token"):
            form = dict(parse_qsl(body.decode(errors="replace")))
            status, reply = await self._grant(dict(scope["headers"]).get(b"authorization", b""), form)
        elif (scope["method"], scope["path"]) == ("GET", "/jwks"):
            status, reply = 200, {"keys": [self._issuer.public_key]}
        else:
            status, reply = 404, _error("invalid_request", "There are only POST /token and GET /jwks.")
        content = orjson.dumps(reply)
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
            (b"cache-control", b"no-store"),
            *([(b"www-authenticate", b'Basic realm="mqhost"')] if status == 401 else []),
        ]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    async def _grant(self, authorization: bytes, form: dict[str, str]) -> tuple[int, Json]:
        image, config = self._controller.image, self._controller.config
        if form.get("grant_type") != "client_credentials":
            self._report("it asked for another grant than client_credentials")
            return 400, _error("unsupported_grant_type", "Send a form with grant_type=client_credentials.")
        cause = "it sent no client id and secret"
        for user, secret in _logins(authorization, form):
            if await asyncio.get_running_loop().run_in_executor(None, has_password, image, user, secret):
                scope = form.get("scope", "").strip()
                token = self._issuer.issue(user, scope, config, self._clock.wall_ms())
                reply = {"access_token": token, "token_type": "Bearer", "expires_in": TOKEN_LIFETIME_SECONDS}
                return 200, reply | ({"scope": scope} if scope else {})
            is_known = USERS + user in image.nodes
            cause = f"the secret of client {user!r} is wrong" if is_known else f"there is no user {user!r}"
        self._report(cause)
        await self._clock.liveness.sleep(config.connection_failed_authentication_delay_ms)  # Slows guessing.
        return 401, _error("invalid_client", "The client id and secret must be a user's name and password.")

    def _report(self, cause: str) -> None:
        self._refusals.report(Event(EventKind.LOGIN_FAILED, "The token endpoint refused a client", cause))


def _logins(authorization: bytes, form: dict[str, str]) -> Iterator[tuple[str, str]]:
    """OAuth has clients URL-encode what they put in the header. Java and librdkafka do not, so try both."""
    scheme, _, encoded = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            user, secret = base64.b64decode(encoded).decode().split(":", 1)
            yield from dict.fromkeys([(user, secret), (unquote_plus(user), unquote_plus(secret))])
    elif "client_id" in form and "client_secret" in form:
        yield form["client_id"], form["client_secret"]


def _error(code: str, description: str) -> Json:
    return {"error": code, "error_description": description}


def _store(decision: Decision, node: Json) -> None:
    if decision.image.nodes.get(TOKEN_ENDPOINT) != node:
        decision.changes[TOKEN_ENDPOINT] = node
