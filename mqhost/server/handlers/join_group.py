"""JoinGroup: a member of a classic group asks to take part in the next rebalance."""

from functools import partial

from mqhost.groups.group import Client
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(JoinGroupRequest, versions=(0, 9))
async def join_group(context: Context, request: JoinGroupRequest) -> JoinGroupResponse:
    """v1 adds the rebalance timeout, v4 a first round for a member id, and v5 static members."""
    if context.version == 0:
        request.rebalance_timeout_ms = request.session_timeout_ms
    try:
        response = await _join(context, request)
    except ApiError as error:
        response = JoinGroupResponse(error_code=error.code)
    response.protocol_name = response.protocol_name or (None if context.version >= 7 else "")
    return response


async def _join(context: Context, request: JoinGroupRequest) -> JoinGroupResponse:
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    config = context.config
    if not request.group_id:
        return JoinGroupResponse(error_code=ErrorCode.INVALID_GROUP_ID, member_id=request.member_id)
    if (
        not config.group_min_session_timeout_ms
        <= request.session_timeout_ms
        <= config.group_max_session_timeout_ms
    ):
        return JoinGroupResponse(error_code=ErrorCode.INVALID_SESSION_TIMEOUT, member_id=request.member_id)
    may_describe = partial(context.allows, Operation.DESCRIBE, ResourceType.TOPIC, quietly=True)
    client = Client(
        context.client_id,
        f"/{context.client_host}",
        context.version,
        may_describe,
        context.client_software_name,
    )
    return await context.broker.groups.run_or_park(
        request.group_id, lambda machine, ticket: machine.join_group(request, client, ticket)
    )
