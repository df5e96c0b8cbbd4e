"""SaslHandshake and SaslAuthenticate. The conversation itself is in `security/login.py`."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(SaslHandshakeRequest, versions=(0, 1))
async def sasl_handshake(context: Context, request: SaslHandshakeRequest) -> SaslHandshakeResponse:
    """After v0 the tokens follow as bare frames; after v1, inside SaslAuthenticate requests."""
    mechanisms = list(context.login.mechanisms)
    try:
        await context.login.choose_mechanism(request.mechanism, raw_tokens=context.version == 0)
    except ApiError as error:
        if error.code is not ErrorCode.UNSUPPORTED_SASL_MECHANISM:
            raise
        return SaslHandshakeResponse(error_code=error.code, mechanisms=mechanisms)
    return SaslHandshakeResponse(mechanisms=mechanisms)


@handles(SaslAuthenticateRequest, versions=(0, 2))
async def sasl_authenticate(context: Context, request: SaslAuthenticateRequest) -> SaslAuthenticateResponse:
    """v1 says how long the session lasts (KIP-368)."""
    try:
        token = context.login.answer(bytes(request.auth_bytes))
    except ApiError as error:
        if context.login.must_close:
            delay_ms = context.config.connection_failed_authentication_delay_ms  # Slows down guessing.
            await context.broker.environment.clock.liveness.sleep(delay_ms)
        return SaslAuthenticateResponse(error_code=error.code, error_message=error.message)
    return SaslAuthenticateResponse(auth_bytes=token, session_lifetime_ms=context.login.session_lifetime_ms)
