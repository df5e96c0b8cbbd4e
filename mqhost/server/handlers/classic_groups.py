"""The classic group protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

from functools import partial

from mqhost.groups import classic_requests
from mqhost.groups.group import Client
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberIdentity,
    MemberResponse,
)
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import group_of, handles


def _check_group(context: Context, group_id: str) -> None:
    context.require(Operation.READ, ResourceType.GROUP, group_id)
    if not group_id:
        raise ApiError(ErrorCode.INVALID_GROUP_ID)


@handles(JoinGroupRequest, versions=(0, 9), resources=group_of)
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
    config = context.broker.environment.config
    if not request.group_id:
        return JoinGroupResponse(error_code=ErrorCode.INVALID_GROUP_ID, member_id=request.member_id)
    if (
        not config.group_min_session_timeout_ms
        <= request.session_timeout_ms
        <= config.group_max_session_timeout_ms
    ):
        return JoinGroupResponse(error_code=ErrorCode.INVALID_SESSION_TIMEOUT, member_id=request.member_id)
    client = Client(
        context.client_id, f"/{context.client_host}", context.version, context.client_software_name
    )
    may_describe = partial(context.allows, Operation.DESCRIBE, ResourceType.TOPIC, quietly=True)
    return await context.broker.groups.run_or_park(
        request.group_id,
        lambda turn, ticket: classic_requests.join(turn, request, client, may_describe, ticket),
    )


@handles(SyncGroupRequest, versions=(0, 5), resources=group_of)
async def sync_group(context: Context, request: SyncGroupRequest) -> SyncGroupResponse:
    """v5 must name the protocol, so that a proxy can read the assignments (KIP-559)."""
    if context.version >= 5 and None in (request.protocol_type, request.protocol_name):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    _check_group(context, request.group_id)
    try:
        return await context.broker.groups.run_or_park(
            request.group_id, lambda turn, ticket: classic_requests.sync(turn, request, ticket)
        )
    except ApiError as error:
        if error.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS:  # The rebalance was lost with the last one.
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS) from None
        raise


@handles(HeartbeatRequest, versions=(0, 4), resources=group_of)
async def heartbeat(context: Context, request: HeartbeatRequest) -> HeartbeatResponse:
    _check_group(context, request.group_id)
    try:
        code = await context.broker.groups.run(
            request.group_id, lambda turn: classic_requests.heartbeat(turn, request)
        )
    except ApiError as error:  # No session runs out while its group is loading.
        code = ErrorCode.NONE if error.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS else error.code
    return HeartbeatResponse(error_code=code)


@handles(LeaveGroupRequest, versions=(0, 5), resources=group_of)
async def leave_group(context: Context, request: LeaveGroupRequest) -> LeaveGroupResponse:
    """v3 removes many members at once, static ones by their instance id."""
    _check_group(context, request.group_id)
    is_batched = context.version >= 3
    leavers = request.members if is_batched else [MemberIdentity(member_id=request.member_id)]
    codes = await context.broker.groups.run(
        request.group_id, lambda turn: classic_requests.leave(turn, request.group_id, leavers)
    )
    if not is_batched:
        return LeaveGroupResponse(error_code=codes[0])
    return LeaveGroupResponse(
        members=[
            MemberResponse(
                member_id=leaver.member_id, group_instance_id=leaver.group_instance_id, error_code=code
            )
            for leaver, code in zip(leavers, codes, strict=True)
        ]
    )
