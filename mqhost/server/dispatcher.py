"""The one way through for every request: authenticate, decode, faults, handle, reply, observe."""

import logging
from collections.abc import Callable
from time import perf_counter_ns

from mqhost.broker.faults import ArmedFaults
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer, decode, decode_in_steps
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.framing import (
    RequestHeader,
    body_position,
    frame_in_steps,
    frame_response,
    read_request_header,
)
from mqhost.protocol.messages.api_versions import ApiVersion, ApiVersionsRequest, ApiVersionsResponse
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.named_resources import named_resources
from mqhost.protocol.schema import Message, Request
from mqhost.protocol.wire import MalformedMessageError
from mqhost.server.authentication import screen
from mqhost.server.context import Context
from mqhost.server.monitoring.monitor import Monitor
from mqhost.server.registry import Api, CloseConnection, served_apis
from mqhost.server.request_faults import handle_under_faults
from mqhost.tasks import let_others_run

MAX_REPLY_BYTES = 64 * 1024 * 1024  # Twice what the settings of 10,000 topics take, with their synonyms.
_MAX_SMALL_FRAME_BYTES = 8 * 1024  # It cannot have enough entries to be worth decoding in steps.
_MAX_OBSERVED_REPLY_BYTES = 1024 * 1024  # Statistics and traces read a reply in one turn of the loop.


class Dispatcher:
    def __init__(self, faults: ArmedFaults, monitor: Monitor) -> None:
        self._faults = faults
        self._monitor = monitor

    async def dispatch(
        self, context: Context, frame: memoryview, send: Callable[[list[Buffer]], None]
    ) -> None:
        """Send a frame's reply, if it takes one. Whatever this raises ends the connection."""
        started_ns = perf_counter_ns()
        if not context.login.is_open and (refusal := await screen(context, frame)) is not None:
            return send(refusal)
        header, position = read_request_header(frame)
        api_key, version, correlation_id, context.client_id = header
        api = served_apis().get(api_key)
        if api is None or version not in api.versions:
            return send(_refuse_version(header, api))
        context.version = version
        position = body_position(frame, position, api.request, version)
        if len(frame) <= _MAX_SMALL_FRAME_BYTES:
            request = decode(api.request, version, frame, position)
        else:
            request = await _decode_in_turns(api, version, frame, position)
        response = None
        reply: list[Buffer] = []
        encoded_bytes = 0
        try:
            if self._faults.on_requests:
                response = await handle_under_faults(self._faults, context, api, request, _handle)
            else:
                response = await _handle(context, api, request)
            if response is not None:
                for size_bytes in frame_in_steps(response, version, correlation_id, reply):
                    # The bulk of a Fetch reply is records, which fetch.max.bytes limits and nobody observes.
                    encoded_bytes = 0 if api.request is FetchRequest else size_bytes
                    if encoded_bytes > MAX_REPLY_BYTES:
                        raise MalformedMessageError(
                            f"the reply to its {request.API_NAME} would pass {MAX_REPLY_BYTES >> 20} MiB; "
                            "ask for less at a time"
                        )
                    await let_others_run()
                send(reply)  # The client need not wait for what follows.
        finally:
            self._monitor.observe(
                header,
                context.client_host,
                request,
                response if encoded_bytes <= _MAX_OBSERVED_REPLY_BYTES else None,
                lambda: named_resources(request, context.image.topics_by_id),
                perf_counter_ns() - started_ns,
                len(frame),
                sum(map(len, reply)),
            )


async def _decode_in_turns(api: Api, version: int, frame: memoryview, position: int) -> Request:
    steps = decode_in_steps(api.request, version, frame, position)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            request: Request = end.value
            return request
        await let_others_run()


async def _handle(context: Context, api: Api, request: Request) -> Message | None:
    try:
        return await api.handler(context, request)
    except ApiError as error:
        response = api.error_reply(request, error.code)
        if error.message and "error_message" in response.FIELDS:
            vars(response)["error_message"] = error.message
        return response
    except CloseConnection:
        raise
    except Exception:
        logging.exception("%s v%d of client %r failed", request.API_NAME, context.version, context.client_id)
        return api.error_reply(request, ErrorCode.UNKNOWN_SERVER_ERROR)


def _refuse_version(header: RequestHeader, api: Api | None) -> list[Buffer]:
    if api is None:
        raise MalformedMessageError(f"API {header.api_key} is not served")
    if api.request is not ApiVersionsRequest:
        raise MalformedMessageError(f"{api.request.API_NAME} v{header.version} is not served")
    # The client cannot know better yet. It is told in the one layout that it is sure to read.
    known = ApiVersion(api_key=header.api_key, min_version=api.versions[0], max_version=api.versions[-1])
    response = ApiVersionsResponse(error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[known])
    return frame_response(response, 0, header.correlation_id)
