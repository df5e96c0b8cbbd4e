"""The classic protocol, spoken to a consumer group by the members that have yet to migrate.

Nobody waits for anybody, and nobody leads: the coordinator assigns. A heartbeat tells a member to
rejoin when it has a step to take, its JoinGroup takes that step, and SyncGroup fetches the result.
Its generation is its member epoch.
"""

from collections.abc import Sequence
from copy import copy

from mqhost.groups.classic.group import protocols_of
from mqhost.groups.classic.join import MEMBER_ID_REQUIRED_VERSION
from mqhost.groups.consumer import membership, target
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import Member, Phase, by_name, with_ids
from mqhost.groups.consumer.migration import describe_classic_member, downgrade, may_downgrade
from mqhost.groups.consumer.patterns import MayDescribe
from mqhost.groups.consumer.reconcile import is_blocked
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_subscription, write_assignment
from mqhost.groups.group import Client
from mqhost.groups.turn import Turn
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def join(
    turn: Turn, group: ConsumerGroup, request: JoinGroupRequest, client: Client, may_describe: MayDescribe
) -> JoinGroupResponse:
    if turn.config.group_consumer_migration_policy == "disabled":
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    member_id, instance_id = request.member_id or membership.new_member_id(turn), request.group_instance_id
    membership.check_room(turn, group, member_id, instance_id)
    protocols = protocols_of(request.protocols)
    # The classic members must be able to agree on an assignor, should the group become theirs again.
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
        member = membership.take_over(turn, group, member, member_id)
    profile = copy(member.profile)
    profile.client_id, profile.client_host = client.id, client.host
    profile.rebalance_timeout_ms = request.rebalance_timeout_ms
    if instance_id is not None:
        profile.instance_id = instance_id
    describe_classic_member(profile, subscription, request.session_timeout_ms, protocols)
    epoch = group.epoch
    member = membership.update_profile(turn, group, member, profile, may_describe)

    is_last_step = was_of_new_protocol and may_downgrade(turn, group)
    if not is_last_step:
        target.update_target(turn, group)
    is_outdated = group.assignment_epoch < group.epoch
    if not (is_last_step and is_outdated):
        membership.reconcile(turn, group, member, with_ids(turn.image, subscription.owned_partitions))
    response = JoinGroupResponse(
        member_id=member.id,
        generation_id=member.progress.epoch,
        protocol_type=CONSUMER_PROTOCOL_TYPE,
        protocol_name=request.protocols[0].name,
    )
    membership.discharge(turn, group, member, membership.REJOIN)
    membership.discharge(turn, group, member, membership.SYNC)
    if is_last_step:
        downgrade(turn, group, epoch, group.rebalance_cause if is_outdated else "")
    else:
        membership.extend_session(turn, group, member)
        membership.demand(turn, group, member, membership.SYNC, "ask for its assignment")
    return response


def sync(turn: Turn, group: ConsumerGroup, request: SyncGroupRequest) -> SyncGroupResponse:
    member = _find(group, request)
    protocol, subscription = next(iter(member.protocols.items()))
    is_consumer = request.protocol_type in (None, CONSUMER_PROTOCOL_TYPE)
    if not is_consumer or request.protocol_name not in (None, protocol):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    # One that is revoking learns from this reply what to give up.
    if member.progress.epoch < group.assignment_epoch and member.progress.phase is not Phase.REVOKING:
        membership.demand(turn, group, member, membership.REJOIN, "rejoin")
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
    membership.discharge(turn, group, member, membership.SYNC)
    membership.extend_session(turn, group, member)
    return SyncGroupResponse(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=write_assignment(by_name(turn.image, member.progress.assigned), subscription),
    )


def heartbeat(turn: Turn, group: ConsumerGroup, request: HeartbeatRequest) -> ErrorCode:
    member = _find(group, request)
    membership.extend_session(turn, group, member)
    if group.classic_member_count == len(group.members):  # No other request will come to do it.
        target.update_target(turn, group)
    progress = member.progress
    is_waiting = progress.phase is Phase.WAITING and is_blocked(group, member)
    if progress.epoch >= group.assignment_epoch and (progress.phase is Phase.STABLE or is_waiting):
        return ErrorCode.NONE
    membership.demand(turn, group, member, membership.REJOIN, "rejoin")
    return ErrorCode.REBALANCE_IN_PROGRESS


def leave(turn: Turn, group: ConsumerGroup, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    """Admin tools remove members of either protocol this way, and static ones by instance id alone."""
    outcomes, members, cause = [], {}, ""
    for leaver in leavers:
        member_id = leaver.member_id or group.static_members.get(leaver.group_instance_id or "", "")
        try:
            member = members[member_id] = group.find_member(member_id, leaver.group_instance_id)
            cause = f"a member left ({leaver.reason or f'client {member.profile.client_id!r}'})"
            outcomes.append(ErrorCode.NONE)
        except ApiError as error:
            outcomes.append(error.code)
    if members:
        membership.remove(turn, group, members.values(), cause)
    return outcomes


def _find(group: ConsumerGroup, request: SyncGroupRequest | HeartbeatRequest) -> Member:
    member = group.find_member(request.member_id, request.group_instance_id)
    if not member.is_classic:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
    if request.generation_id != member.progress.epoch:
        raise ApiError(ErrorCode.ILLEGAL_GENERATION)
    return member
