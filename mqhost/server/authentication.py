"""The first step: until a client has logged in, let through only the requests that log it in."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import decode
from mqhost.protocol.framing import SIZE_PREFIX, body_position, frame_response, read_request_header
from mqhost.security.login import NotLoggedIn
from mqhost.server.exchange import Exchange
from mqhost.server.registry import CloseConnection, find_api


def authenticate(exchange: Exchange) -> bool:
    """Whether the request may go on. If not, it was answered here, or `CloseConnection` is raised."""
    login, frame = exchange.context.login, exchange.frame
    if login.wants_raw_token:
        try:
            token = login.answer(bytes(frame))
        except ApiError:
            raise CloseConnection("its login failed") from None  # Bare tokens cannot carry an error.
        exchange.send([SIZE_PREFIX.pack(len(token)) + token])
        return False
    header, position = read_request_header(frame)
    api = find_api(header.api_key)
    if api is None or header.version not in api.versions:
        return True  # The next step refuses it, so no handler runs.
    try:
        login.admit(header.api_key, len(frame))
    except NotLoggedIn:
        raise CloseConnection("it is not logged in") from None
    except ApiError as error:
        position = body_position(frame, position, api.request, header.version)
        reply = api.error_reply(decode(api.request, header.version, frame, position), error.code)
        exchange.send(frame_response(reply, header.version, header.correlation_id))
        return False
    return True
