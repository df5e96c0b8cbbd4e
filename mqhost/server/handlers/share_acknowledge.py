"""ShareAcknowledge: a member of a share group says how its records fared, and fetches nothing."""

from contextlib import suppress

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.messages.share_acknowledge import (
    PartitionData,
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
)
from mqhost.server import share_requests
from mqhost.server.context import Context
from mqhost.server.registry import SessionHooks, handles
from mqhost.server.share_requests import Acknowledgements, acknowledgements_of, assemble_reply, identify
from mqhost.share.sessions import CLOSING_EPOCH


def _refuse(request: ShareAcknowledgeRequest, code: int) -> ShareAcknowledgeResponse:
    if code in share_requests.WHOLE_REQUEST_ERRORS or not (named := acknowledgements_of(request)):
        return ShareAcknowledgeResponse(error_code=code)
    response = ShareAcknowledgeResponse()
    assemble_reply(response, {key: PartitionData(partition_index=key[1], error_code=code) for key in named})
    return response


def _skip(context: Context, request: ShareAcknowledgeRequest) -> None:
    with suppress(ApiError):
        session = context.broker.share.sessions.resume(
            *identify(context, request), request.share_session_epoch
        )
        if request.share_session_epoch == CLOSING_EPOCH:
            context.broker.share.close_session(session)


@handles(
    ShareAcknowledgeRequest,
    versions=(1, 2),
    error_reply=_refuse,
    session=SessionHooks(in_full=lambda context, request: request, skip=_skip),
)
async def share_acknowledge(context: Context, request: ShareAcknowledgeRequest) -> ShareAcknowledgeResponse:
    """v2 adds renewals (KIP-1222)."""
    session = context.broker.share.sessions.resume(*identify(context, request), request.share_session_epoch)
    acknowledgements = Acknowledgements(context, request, session)
    await acknowledgements.start()
    entries = {}
    for key, error in (await acknowledgements.finish()).items():
        entry = entries[key] = PartitionData(partition_index=key[1])
        if error:
            entry.error_code, entry.error_message = error.code, error.message
    settings = context.broker.environment.group_config(session.group_id)
    response = ShareAcknowledgeResponse(acquisition_lock_timeout_ms=settings.share_record_lock_duration_ms)
    assemble_reply(response, entries, context)
    return response
