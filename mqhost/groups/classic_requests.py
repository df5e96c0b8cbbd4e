"""Sends each request of the classic protocol to the kind of group that it names."""

from collections.abc import Sequence

from mqhost.groups.classic import join as classic_join
from mqhost.groups.classic import membership
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.classic.rebalance import store
from mqhost.groups.consumer import classic_members
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.patterns import MayDescribe
from mqhost.groups.group import Client
from mqhost.groups.turn import Turn
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def join(
    turn: Turn, request: JoinGroupRequest, client: Client, may_describe: MayDescribe, ticket: int
) -> JoinGroupResponse | None:
    group = turn.groups.get(request.group_id)
    if isinstance(group, ConsumerGroup) and not group.is_empty:
        return classic_members.join(turn, group, request, client, may_describe)
    if not isinstance(group, ClassicGroup):
        if request.member_id:
            return JoinGroupResponse(error_code=ErrorCode.UNKNOWN_MEMBER_ID, member_id=request.member_id)
        if group:
            turn.erase(group)
        store(turn, ClassicGroup(request.group_id))
        return join(turn, request, client, may_describe, ticket)
    return classic_join.join(turn, group, request, client, ticket)


def sync(turn: Turn, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None:
    match turn.groups.get(request.group_id):
        case ClassicGroup() as group:
            return membership.sync(turn, group, request, ticket)
        case ConsumerGroup() as group:
            return classic_members.sync(turn, group, request)
    raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)


def heartbeat(turn: Turn, request: HeartbeatRequest) -> ErrorCode:
    match turn.groups.get(request.group_id):
        case ClassicGroup() as group:
            return membership.heartbeat(turn, group, request)
        case ConsumerGroup() as group:
            return classic_members.heartbeat(turn, group, request)
    raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)


def leave(turn: Turn, group_id: str, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    match turn.groups.get(group_id):
        case ClassicGroup() as group:
            return membership.leave(turn, group, leavers)
        case ConsumerGroup() as group:
            return classic_members.leave(turn, group, leavers)
    return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
