"""The steps that every request goes through. `Dispatcher.dispatch` lists them.

Kafka promises that the requests of one connection are carried out, and answered, in the order in which they
were sent. A producer relies on it: if it sends batches for offsets 0-9 and 10-19 without waiting, they must
not swap places in the log. So a connection dispatches one frame at a time, and a Fetch that waits for records
holds up the requests behind it, as in Kafka. Other connections carry on meanwhile.

A request ends in one of three ways:

- With a reply. A refusal is a reply too: a handler raises `ApiError`, and the API's `error_reply` builds it.
- With no reply, which only a Produce with acks=0 does.
- With an exception, which closes the connection. That is Kafka's answer to bytes that it cannot read.

Nothing here knows of sockets, so the simulation feeds frames to the same steps.
"""

import logging
from collections.abc import Awaitable

from mqhost.broker.faults import ArmedFaults
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import STEP_BYTES, Buffer, decode, decode_in_steps
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.framing import (
    RequestHeader,
    body_position,
    frame_in_steps,
    frame_response,
    read_request_header,
)
from mqhost.protocol.messages.api_versions import ApiVersion, ApiVersionsRequest, ApiVersionsResponse
from mqhost.protocol.schema import Message
from mqhost.protocol.wire import MalformedMessageError
from mqhost.server.authentication import authenticate
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange, Send
from mqhost.server.monitoring.monitor import Monitor
from mqhost.server.registry import Api, CloseConnection, find_api
from mqhost.server.request_faults import inject_faults
from mqhost.tasks import let_others_run

MAX_REPLY_BYTES = 64 * 1024 * 1024  # Twice what the settings of 10,000 topics take, with their synonyms.
_MAX_SMALL_FRAME_BYTES = 8 * 1024  # Such a request has too few entries to be worth decoding in steps.
_MAX_OBSERVED_REPLY_BYTES = 1024 * 1024  # The monitor reads a whole reply in one turn of the event loop.


class Dispatcher:
    def __init__(self, faults: ArmedFaults, monitor: Monitor) -> None:
        self._faults = faults
        self._monitor = monitor

    async def dispatch(self, context: Context, frame: memoryview, send: Send) -> None:
        """Carry out one request. A step that returns False has answered the client itself."""
        exchange = Exchange(context, frame, send)
        if not context.login.is_open and not authenticate(exchange):
            return
        if not await _decode(exchange):
            return
        try:
            if quotas := context.broker.quotas:
                from mqhost.server.throttling import enforce_quotas

                await enforce_quotas(exchange, quotas, around=self._handle_under_faults)
            else:
                await self._handle_under_faults(exchange)
            await _reply(exchange)
        finally:
            self._monitor.observe(exchange)  # Last, so that the client does not wait for it.

    def _handle_under_faults(self, exchange: Exchange) -> Awaitable[None]:
        if self._faults.gate_address:
            return self._pass_gate(exchange)
        return inject_faults(exchange, self._faults, around=_handle)

    async def _pass_gate(self, exchange: Exchange) -> None:
        """The explorer sees the request before the faults do, and the reply after them."""
        from mqhost.server.gate.step import pass_gate

        await pass_gate(
            exchange, self._faults, around=lambda each: inject_faults(each, self._faults, _handle)
        )


async def _decode(exchange: Exchange) -> bool:
    context, frame = exchange.context, exchange.frame
    header, position = read_request_header(frame)
    api_key, version, _, context.client_id = header
    api = find_api(api_key)
    if api is None or version not in api.versions:
        exchange.send(_refuse_version(header, api))
        return False
    exchange.header, exchange.api, context.version = header, api, version
    position = body_position(frame, position, api.request, version)
    if len(frame) <= _MAX_SMALL_FRAME_BYTES:
        exchange.request = decode(api.request, version, frame, position)
        return True
    steps = decode_in_steps(api.request, version, frame, position)
    # A *wide* request has so many entries that decoding takes several steps. One large batch takes only one.
    is_wide = False
    try:
        while True:
            next(steps)
            is_wide = True
            await let_others_run()
    except StopIteration as end:
        if is_wide:
            await let_others_run()  # The handler of a wide request needs a whole turn for its first step.
        exchange.request = end.value
        return True


async def _handle(exchange: Exchange) -> None:
    context, api, request = exchange.context, exchange.api, exchange.request
    try:
        exchange.response = await api.handler(context, request)
    except ApiError as error:
        exchange.response = response = api.error_reply(request, error.code)
        if error.message and "error_message" in response.FIELDS:
            vars(response)["error_message"] = error.message
    except CloseConnection:
        raise
    except Exception:
        logging.exception("%s v%d of client %r failed", request.API_NAME, context.version, context.client_id)
        exchange.response = api.error_reply(request, ErrorCode.UNKNOWN_SERVER_ERROR)


async def _reply(exchange: Exchange) -> None:
    if exchange.response is None:
        return
    _, version, correlation_id, _ = exchange.header
    chunks = frame_response(exchange.response, version, correlation_id, STEP_BYTES)
    chunks = chunks or await _frame_large_reply(exchange, exchange.response)
    exchange.reply_bytes = sum(map(len, chunks))
    exchange.send(chunks)


async def _frame_large_reply(exchange: Exchange, response: Message) -> list[Buffer]:
    _, version, correlation_id, _ = exchange.header
    chunks: list[Buffer] = []
    for size_bytes in frame_in_steps(response, version, correlation_id, chunks):
        # The bulk of a fetch's reply is records, which fetch.max.bytes limits and the monitor does not read.
        if exchange.request.API_NAME not in ("Fetch", "ShareFetch"):
            if size_bytes > _MAX_OBSERVED_REPLY_BYTES:
                exchange.response = None  # Hides it from the monitor.
            if size_bytes > MAX_REPLY_BYTES:
                raise MalformedMessageError(
                    f"the reply to its {exchange.request.API_NAME} would pass {MAX_REPLY_BYTES >> 20} MiB; "
                    "ask for less at a time"
                )
        await let_others_run()
    return chunks


def _refuse_version(header: RequestHeader, api: Api | None) -> list[Buffer]:
    if api is None:
        raise MalformedMessageError(f"API {header.api_key} is not served")
    if api.request is not ApiVersionsRequest:
        raise MalformedMessageError(f"{api.request.API_NAME} v{header.version} is not served")
    # A client asks this before it knows our versions, so answer in v0, which every client can read.
    known = ApiVersion(api_key=header.api_key, min_version=api.versions[0], max_version=api.versions[-1])
    response = ApiVersionsResponse(error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[known])
    return frame_response(response, 0, header.correlation_id)
