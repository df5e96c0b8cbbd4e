"""The one way through for every request: authenticate, decode, faults, handle, reply, observe."""

import logging
from collections.abc import Callable
from time import perf_counter_ns

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer, decode
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.framing import RequestHeader, body_position, frame_response, read_request_header
from mqhost.protocol.messages.api_versions import ApiVersion, ApiVersionsRequest, ApiVersionsResponse
from mqhost.protocol.schema import Message, Request
from mqhost.protocol.wire import MalformedMessageError
from mqhost.server.authentication import screen
from mqhost.server.context import Context
from mqhost.server.faults import handle_under_faults
from mqhost.server.registry import Api, CloseConnection, served_apis


async def dispatch(context: Context, frame: memoryview, send: Callable[[list[Buffer]], None]) -> None:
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
    request = decode(api.request, version, frame, body_position(frame, position, api.request, version))
    response = reply = None
    try:
        if context.broker.faults.on_requests:
            response = await handle_under_faults(context, api, request, _handle)
        else:
            response = await _handle(context, api, request)
        if response is not None:
            reply = frame_response(response, version, correlation_id)
            send(reply)  # The client need not wait for what follows.
    finally:
        context.broker.statistics.observe(
            header,
            context.client_host,
            request,
            response,
            lambda: api.resources(request, context.image),
            perf_counter_ns() - started_ns,
            len(frame),
            sum(map(len, reply)) if reply else 0,
        )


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
