"""The steps that every HTTP request goes through, as an ASGI application.

Every failure is answered as `{"error_code": N, "message": "..."}`. Clients retry a status of 500, so only a
failing store, or a bug of ours, may give one.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qs

import orjson

from mqhost.errors import MqhostError
from mqhost.schema_registry.errors import Code, Refusal
from mqhost.schema_registry.rest.guard import Guard
from mqhost.schema_registry.rest.request import Registry, Request
from mqhost.schema_registry.rest.routes import find_route

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]

MAX_BODY_BYTES = 8 * 1024 * 1024  # Room for the largest schema, even with every character escaped.
_REPLY_TYPES = (
    "application/vnd.schemaregistry.v1+json",
    "application/vnd.schemaregistry+json",
    "application/json",
)
_BODY_TYPES = (*_REPLY_TYPES, "application/octet-stream", "")


class App:
    def __init__(self, registry: Registry, guard: Guard | None) -> None:
        """Only the socket that nobody but the cluster's owner can open goes without a guard."""
        self._registry = registry
        self._guard = guard

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        reply_type = _reply_type(headers.get("accept") or "*/*")
        status = 200
        try:
            reply = await self._answer(scope, headers, receive, is_acceptable=reply_type is not None)
        except Exception as error:
            refusal = _as_refusal(error)
            status, reply = refusal.code.status, {"error_code": refusal.code, "message": refusal.message}
        body = reply if isinstance(reply, bytes) else orjson.dumps(reply)
        fields = [
            (b"content-type", (reply_type or _REPLY_TYPES[0]).encode()),
            (b"content-length", b"%d" % len(body)),
            (b"x-content-type-options", b"nosniff"),  # So that no page can load a schema as a script.
        ]
        if status == Code.UNAUTHORIZED:
            fields.append((b"www-authenticate", b'Basic realm="mqhost"'))
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    async def _answer(
        self, scope: Message, headers: Mapping[str, str], receive: Receive, *, is_acceptable: bool
    ) -> object:
        if self._guard:
            await self._guard.admit(headers)
        handler, context, parts = find_route(scope["method"], scope["raw_path"])
        has_body = scope["method"] in ("POST", "PUT")
        if has_body and _media_type(headers.get("content-type", "")) not in _BODY_TYPES:
            raise Refusal(Code.UNSUPPORTED_MEDIA_TYPE, f"Unsupported Content-Type: use {_REPLY_TYPES[0]}.")
        if not is_acceptable:
            raise Refusal(Code.NOT_ACCEPTABLE, f"HTTP 406 Not Acceptable: accept {_REPLY_TYPES[0]}.")
        body = await _read_body(receive) if has_body else b""
        query = parse_qs(scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        await self._registry.store.loaded()
        return await handler(Request(self._registry, context, parts, query, body))


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MqhostError):  # The controller did not answer.
        return Refusal(Code.STORE_FAILED, str(error))
    logging.error("A request failed", exc_info=error)
    return Refusal(Code.INTERNAL_ERROR, "Internal Server Error. The registry's output has the cause.")


def _media_type(text: str) -> str:
    return text.partition(";")[0].strip().lower()


def _reply_type(accept: str) -> str | None:
    accepted = set(map(_media_type, accept.split(",")))
    fallback = _REPLY_TYPES[0] if accepted & {"*/*", "application/*", "*"} else None
    return next((each for each in _REPLY_TYPES if each in accepted), fallback)


async def _read_body(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(Code.BAD_REQUEST, "The body was cut short.")
        body += message["body"]
        if len(body) > MAX_BODY_BYTES:
            raise Refusal(Code.TOO_LARGE, f"The body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB.")
        if not message.get("more_body"):
            return bytes(body)
