"""The classic protocol, spoken to a consumer group by the members that have yet to migrate.

Nobody waits for anybody, and nobody leads: the coordinator assigns. A heartbeat tells a member to
rejoin when it has a step to take, its JoinGroup takes that step, and SyncGroup fetches the result.
Its generation is its member epoch.
"""

from collections.abc import Sequence
from copy import copy

from mqhost.groups.classic.join import MEMBER_ID_REQUIRED_VERSION
from mqhost.groups.classic.membership import protocols_of
from mqhost.groups.consumer import joining
from mqhost.groups.consumer.member import Member, MemberState
from mqhost.groups.consumer.membership import ConsumerMembership, check_room
from mqhost.groups.consumer.migration import downgrade, may_downgrade, set_classic_metadata
from mqhost.groups.consumer.reconcile import is_blocked, reconcile
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_subscription, write_assignment
from mqhost.groups.group import Client
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.member_timers import Timeout
from mqhost.groups.modern.partitions import by_name, with_ids
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def join(group: ConsumerMembership, request: JoinGroupRequest, client: Client) -> JoinGroupResponse:
    if group.store.config.group_consumer_migration_policy == "disabled":
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    member_id, instance_id = request.member_id or joining.new_member_id(group), request.group_instance_id
    check_room(group, member_id, instance_id)
    protocols = protocols_of(request.protocols)
    # The classic members must be able to agree on an assignor, in case the group becomes classic again.
    is_shared = any(group.classic_protocols[name] == group.classic_member_count for name in protocols)
    if request.protocol_type != CONSUMER_PROTOCOL_TYPE or not is_shared:
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if not request.member_id and instance_id is None and client.version >= MEMBER_ID_REQUIRED_VERSION:
        return JoinGroupResponse(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    if request.member_id and instance_id is not None:
        group.find_member(member_id, instance_id)
    subscription = read_subscription(request.protocols[0].metadata)
    if subscription is None:
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    member = group.static_member(instance_id) or group.members.get(member_id) or Member(member_id)
    was_of_new_protocol = member.id in group.members and not member.is_classic
    if member.id != member_id:
        member = joining.take_over(group, member, member_id)
    metadata = copy(member.metadata)
    metadata.client_id, metadata.client_host = client.id, client.host
    metadata.rebalance_timeout_ms = request.rebalance_timeout_ms
    if instance_id is not None:
        metadata.instance_id = instance_id
    set_classic_metadata(metadata, subscription, request.session_timeout_ms, protocols)
    epoch = group.epoch
    member = joining.update_metadata(group, member, metadata, client)

    # A static member of the new protocol may restart as a classic one, and have been the last of its kind.
    will_downgrade = was_of_new_protocol and may_downgrade(group)
    if not will_downgrade:
        group.update_target()
    is_outdated = group.assignment_epoch < group.epoch
    if not (will_downgrade and is_outdated):
        reconcile(group, member, with_ids(group.store.image, subscription.owned_partitions))
    response = JoinGroupResponse(
        member_id=member.id,
        generation_id=member.current.epoch,
        protocol_type=CONSUMER_PROTOCOL_TYPE,
        protocol_name=request.protocols[0].name,
    )
    member_timers.cancel(group, member.id, Timeout.REJOIN, Timeout.SYNC)
    if will_downgrade:
        downgrade(group, epoch, group.rebalance_cause if is_outdated else "")
    else:
        group.extend_session(member)
        group.start_timeout(member, Timeout.SYNC)
    return response


def sync(group: ConsumerMembership, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse:
    """The assignment is already known, so the request is never parked."""
    member = _find(group, request)
    protocol, subscription = next(iter(member.protocols.items()))
    is_consumer = request.protocol_type in (None, CONSUMER_PROTOCOL_TYPE)
    if not is_consumer or request.protocol_name not in (None, protocol):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    # A member that is revoking learns from this reply what to give up.
    if member.current.epoch < group.assignment_epoch and not member.current.is_revoking:
        group.start_timeout(member, Timeout.REJOIN)
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
    member_timers.cancel(group, member.id, Timeout.SYNC)
    group.extend_session(member)
    return SyncGroupResponse(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=write_assignment(by_name(group.store.image, member.current.assigned), subscription),
    )


def heartbeat(group: ConsumerMembership, request: HeartbeatRequest) -> ErrorCode:
    member = _find(group, request)
    group.extend_session(member)
    if group.classic_member_count == len(group.members):  # Then no other request updates the target.
        group.update_target()
    current = member.current
    is_waiting = current.state is MemberState.UNRELEASED_PARTITIONS and is_blocked(group, member)
    if current.epoch >= group.assignment_epoch and (current.state is MemberState.STABLE or is_waiting):
        return ErrorCode.NONE
    group.start_timeout(member, Timeout.REJOIN)
    return ErrorCode.REBALANCE_IN_PROGRESS


def leave(group: ConsumerMembership, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    """Admin tools remove members of either protocol this way, and static ones by instance id alone."""
    outcomes, members, cause = [], {}, ""
    for leaver in leavers:
        member_id = leaver.member_id or group.static_members.get(leaver.group_instance_id or "", "")
        try:
            member = members[member_id] = group.find_member(member_id, leaver.group_instance_id)
            cause = f"a member left ({leaver.reason or f'client {member.metadata.client_id!r}'})"
            outcomes.append(ErrorCode.NONE)
        except ApiError as error:
            outcomes.append(error.code)
    if members:
        group.remove_members(members, cause)
    return outcomes


def _find(group: ConsumerMembership, request: SyncGroupRequest | HeartbeatRequest) -> Member:
    member = group.find_member(request.member_id, request.group_instance_id)
    if not member.is_classic:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
    if request.generation_id != member.current.epoch:
        raise ApiError(ErrorCode.ILLEGAL_GENERATION)
    return member
