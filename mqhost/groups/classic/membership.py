"""SyncGroup, Heartbeat and LeaveGroup on a classic group."""

from collections.abc import Sequence

from mqhost.groups.classic.group import ClassicGroup, Member, State
from mqhost.groups.classic.kafka_python import FIRST_WAIT_MS, leaves_out_a_topic
from mqhost.groups.classic.rebalance import (
    answer_sync,
    dismiss,
    extend_session,
    rebalance,
    repeat_first_rebalance,
    store,
)
from mqhost.groups.turn import Turn
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(turn: Turn, group: ClassicGroup, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None:
    """Return the member's assignment, or None after parking the reply until the leader has sent it."""
    member = group.find_member(request.member_id, request.group_instance_id, request.generation_id)
    for claimed, actual in [
        (request.protocol_type, group.protocol_type),
        (request.protocol_name, group.protocol),
    ]:
        if claimed is not None and actual is not None and claimed != actual:
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if group.state is State.PREPARING:
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
    group.unsynced_ids.discard(member.id)
    if group.state is State.STABLE:
        return _sync_response(group, member)
    answer_sync(turn, group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    member.sync_ticket = ticket
    if member.id == group.leader_id:
        owed_ms, member.owed_wait_ms = member.owed_wait_ms, 0
        if owed_ms and leaves_out_a_topic(group, request):
            repeat_first_rebalance(turn, group, owed_ms - FIRST_WAIT_MS)
            return None
        assignments = {given.member_id: given.assignment for given in request.assignments}
        for receiver in group.members.values():
            receiver.assignment = bytes(assignments.get(receiver.id, b""))
            answer_sync(turn, group, receiver, _sync_response(group, receiver))
        group.move_to(State.STABLE, turn.now.wall_ms)
        store(turn, group)
        turn.emit(EventKind.GROUP_REBALANCED, group.id, "rebalanced", group.rebalance_cause)
    return None


def heartbeat(turn: Turn, group: ClassicGroup, request: HeartbeatRequest) -> ErrorCode:
    member = group.find_member(request.member_id, request.group_instance_id, request.generation_id)
    extend_session(turn, group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS if group.state is State.PREPARING else ErrorCode.NONE


def leave(turn: Turn, group: ClassicGroup, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    outcomes = []
    cause = ""
    for leaver in leavers:
        try:
            cause = _remove(turn, group, leaver)
            outcomes.append(ErrorCode.NONE)
        except ApiError as error:
            outcomes.append(error.code)
    if cause and not group.is_empty:
        rebalance(turn, group, cause)
    return outcomes


def _remove(turn: Turn, group: ClassicGroup, leaver: MemberIdentity) -> str:
    """Return the cause of the rebalance that follows."""
    member_id, instance_id = leaver.member_id, leaver.group_instance_id
    if member_id in group.pending_ids:
        group.pending_ids.remove(member_id)
        return "a member left before it had joined"
    if not member_id and instance_id is not None:  # Admin tools know only the instance id.
        member_id = group.static_members.get(instance_id, "")
    member = group.find_member(member_id, instance_id)
    dismiss(turn, group, member)
    return f"a member left ({leaver.reason or f'client {member.client_id!r}'})"


def _sync_response(group: ClassicGroup, member: Member) -> SyncGroupResponse:
    return SyncGroupResponse(
        protocol_type=group.protocol_type, protocol_name=group.protocol, assignment=member.assignment
    )
