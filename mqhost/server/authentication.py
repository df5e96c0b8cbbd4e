"""The step before dispatch for a connection that has not logged in, or whose session can expire."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer, decode
from mqhost.protocol.framing import SIZE_PREFIX, body_position, frame_response, read_request_header
from mqhost.security.login import NotLoggedIn
from mqhost.server.context import Context
from mqhost.server.registry import CloseConnection, served_apis


async def screen(context: Context, frame: memoryview) -> list[Buffer] | None:
    """Return the reply to a frame, or None if it may go on to its handler."""
    login = context.login
    if login.wants_raw_token:
        try:
            token = login.answer(bytes(frame))
        except ApiError:
            raise CloseConnection("its login failed") from None  # Bare tokens cannot carry an error.
        return [SIZE_PREFIX.pack(len(token)) + token]
    header, position = read_request_header(frame)
    api = served_apis().get(header.api_key)
    if api is None or header.version not in api.versions:
        return None  # The dispatcher refuses these, and runs no handler.
    try:
        login.admit(header.api_key, len(frame))
    except NotLoggedIn:
        raise CloseConnection("it is not logged in") from None
    except ApiError as error:
        position = body_position(frame, position, api.request, header.version)
        reply = api.error_reply(decode(api.request, header.version, frame, position), error.code)
        return frame_response(reply, header.version, header.correlation_id)
    return None
