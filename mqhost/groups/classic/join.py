"""JoinGroup on a classic group: who is admitted, under which member id, and whether the group must rebalance.

A JoinGroup with no member id is a new member, or a static member that has restarted. `join` returns
the reply, or None once the request is parked until the join phase ends.
"""

import uuid
from dataclasses import replace

from mqhost.groups.classic import rebalance
from mqhost.groups.classic.kafka_python import skipped_delay_ms
from mqhost.groups.classic.membership import ClassicMembership, Member, State, protocols_of
from mqhost.groups.group import Client
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse

# From this version a new client is first sent its id, and joins with it in a second request (KIP-394).
# Otherwise each retry of a first JoinGroup would add one more member.
MEMBER_ID_REQUIRED_VERSION = 4
_SKIP_ASSIGNMENT_VERSION = 9  # KIP-814
_MAX_ID_PREFIX = 8000  # Characters. With its suffix, any id then fits a Kafka string.


def join(
    group: ClassicMembership, request: JoinGroupRequest, client: Client, ticket: int
) -> JoinGroupResponse | None:
    member_id, instance_id = request.member_id, request.group_instance_id
    if not _has_room_for(group, member_id):
        group.pending_ids.discard(member_id)
        if member := group.members.get(member_id):
            rebalance.remove_member(group, member)
        rebalance.end_join_phase_if_ready(group)
        return JoinGroupResponse(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED)
    if not group.supports(request.protocol_type, protocols_of(request.protocols)):
        return JoinGroupResponse(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL, member_id=member_id)
    if not member_id:
        suffix = uuid.UUID(int=group.store.random.getrandbits(128), version=4)
        member_id = f"{(client.id if instance_id is None else instance_id)[:_MAX_ID_PREFIX]}-{suffix}"
        if instance_id in group.static_members:
            return _replace_static_member(group, member_id, request, client, ticket)
        if instance_id is None and client.version >= MEMBER_ID_REQUIRED_VERSION:
            rebalance.expect_member(group, member_id, request.session_timeout_ms)
            return JoinGroupResponse(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    elif member_id not in group.pending_ids:
        return _rejoin(group, request, ticket)
    elif instance_id is not None:  # Pending ids are given only to members that have no instance id.
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR)
    member = Member(
        id=member_id,
        instance_id=request.group_instance_id,
        client_id=client.id,
        client_host=client.host,
        rebalance_timeout_ms=request.rebalance_timeout_ms,
        session_timeout_ms=request.session_timeout_ms,
        protocols=protocols_of(request.protocols),
        is_new=True,
        skipped_delay_ms=skipped_delay_ms(group.store.config, client, request) if group.is_empty else 0,
    )
    group.protocol_type = request.protocol_type
    group.add(member)
    rebalance.extend_session(group, member)
    rebalance.park_join(group, member, ticket, f"a member joined (client {client.id!r})")
    return None


def _has_room_for(group: ClassicMembership, member_id: str) -> bool:
    # While members rejoin, the first to come get the places.
    present = group.parked_joins if group.state is State.PREPARING else group.members
    return member_id in present or len(present) < group.store.config.group_max_size


def _rejoin(group: ClassicMembership, request: JoinGroupRequest, ticket: int) -> JoinGroupResponse | None:
    try:
        member = group.find_member(request.member_id, request.group_instance_id)
    except ApiError as error:
        return JoinGroupResponse(error_code=error.code, member_id=request.member_id)
    has_changed = list(member.protocols.items()) != list(protocols_of(request.protocols).items())
    # A stable group's leader rejoins when it sees a topic change. Anyone else may only have lost the reply.
    leader_asks = group.state is State.STABLE and member.id == group.leader_id
    if not (has_changed or leader_asks or group.state is State.PREPARING):
        return rebalance.join_response(group, member)
    _update(group, member, request)
    what = "a member's subscription or partitions changed" if has_changed else "its leader asked for it"
    rebalance.park_join(group, member, ticket, f"{what} ({request.reason})" if request.reason else what)
    return None


def _replace_static_member(
    group: ClassicMembership, member_id: str, request: JoinGroupRequest, client: Client, ticket: int
) -> JoinGroupResponse | None:
    """A restarted instance takes over its assignment, and fences whoever still uses the old id."""
    predecessor = group.members[group.static_members[request.group_instance_id or ""]]
    old_leader_id = group.leader_id or ""
    rebalance.remove_member(group, predecessor, ErrorCode.FENCED_INSTANCE_ID)
    member = replace(predecessor, id=member_id, is_new=False)
    group.add(member)
    if old_leader_id == predecessor.id:
        group.leader_id = member_id
    _update(group, member, request)
    rebalance.extend_session(group, member)
    if group.state is not State.STABLE or group.elect_protocol() != group.protocol:
        rebalance.park_join(group, member, ticket, f"the static member {member.instance_id!r} restarted")
        return None
    group.save()
    response = rebalance.join_response(group, member)
    if client.version >= _SKIP_ASSIGNMENT_VERSION:
        response.skip_assignment = member_id == group.leader_id
    else:  # An older client must not learn that it leads, or it would assign partitions anew.
        response.leader, response.members = old_leader_id, []
    return response


def _update(group: ClassicMembership, member: Member, request: JoinGroupRequest) -> None:
    group.set_protocols(member, protocols_of(request.protocols))
    member.rebalance_timeout_ms = request.rebalance_timeout_ms
    member.session_timeout_ms = request.session_timeout_ms
