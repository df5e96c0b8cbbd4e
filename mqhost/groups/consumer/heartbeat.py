"""ConsumerGroupHeartbeat: the one request by which a member joins, stays, rebalances and leaves.

A field that is null has not changed since the member's last heartbeat.
"""

from copy import copy

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer import membership, target
from mqhost.groups.consumer.group import FIRST_EPOCH, ConsumerGroup, find_consumer_group
from mqhost.groups.consumer.member import (
    AWAY_EPOCH,
    JOINING_EPOCH,
    LEAVING_EPOCH,
    Member,
    Profile,
    by_topic,
    flatten,
)
from mqhost.groups.consumer.migration import check_upgrade, upgrade
from mqhost.groups.consumer.patterns import MayDescribe, compile_pattern
from mqhost.groups.consumer.reconcile import Owned
from mqhost.groups.group import Client
from mqhost.groups.turn import Turn
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    ResponseTopicPartitions,
)

UNCHANGED_TIMEOUT = -1


def heartbeat(
    turn: Turn, request: ConsumerGroupHeartbeatRequest, client: Client, may_describe: MayDescribe
) -> ConsumerGroupHeartbeatResponse:
    if request.member_epoch in (LEAVING_EPOCH, AWAY_EPOCH):
        _leave(turn, request)
        return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=request.member_epoch)
    if request.subscribed_topic_regex:
        compile_pattern(request.subscribed_topic_regex)
    owned = None if request.topic_partitions is None else flatten(request.topic_partitions)
    if request.member_epoch == JOINING_EPOCH:
        group = _group_to_join(turn, request)
        member = _admit(turn, group, request)
    else:
        group = find_consumer_group(turn.groups, request.group_id)
        membership.check_room(turn, group, request.member_id, request.instance_id)
        member = group.find_member(request.member_id, request.instance_id)
        _check_epoch(member, request.member_epoch, owned)

    profile, assigned = member.profile, member.progress.assigned
    member = membership.update_profile(turn, group, member, _updated(profile, request, client), may_describe)
    target.update_target(turn, group)
    if member.profile is not profile or not member.progress.has_reached(group.assignment_epoch):
        membership.reconcile(turn, group, member, owned)
    membership.extend_session(turn, group, member)

    response = ConsumerGroupHeartbeatResponse(
        member_id=member.id,
        member_epoch=member.progress.epoch,
        heartbeat_interval_ms=target.settings_of(turn, group).consumer_heartbeat_interval_ms,
    )
    if _is_full(request) or member.progress.assigned != assigned:
        topics = by_topic(member.progress.assigned).items()
        response.assignment = Assignment(
            topic_partitions=[ResponseTopicPartitions(topic_id=t, partitions=p) for t, p in topics]
        )
    return response


def _is_full(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A client sends every field when it joins, and when it may have missed a reply."""
    subscribes = request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None
    has_timeout = request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
    return subscribes and has_timeout and request.topic_partitions is not None


def _group_to_join(turn: Turn, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroup:
    group = turn.groups.get(request.group_id)
    if isinstance(group, ConsumerGroup):
        membership.check_room(turn, group, request.member_id, request.instance_id)
        return group
    if isinstance(group, ClassicGroup) and not group.is_empty:
        check_upgrade(turn, group)
        membership.check_room(turn, group, request.member_id, request.instance_id)
        upgraded = upgrade(turn, group)
        membership.resume(turn, upgraded)
        return upgraded
    if group:
        turn.erase(group)
    key = stored.ConsumerGroupMetadataKey(group_id=request.group_id)
    turn.write(key, stored.ConsumerGroupMetadataValue(epoch=FIRST_EPOCH))
    return find_consumer_group(turn.groups, request.group_id)


def _admit(turn: Turn, group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest) -> Member:
    member_id = request.member_id or membership.new_member_id(turn)
    predecessor = group.static_member(request.instance_id)
    if predecessor is None:
        return group.members.get(member_id) or Member(member_id)
    # A classic member cannot say that it is away, so it is simply replaced.
    if predecessor.progress.epoch != AWAY_EPOCH and not predecessor.is_classic:
        message = f"Member {predecessor.id} still uses the instance id {request.instance_id}."
        raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    return membership.take_over(turn, group, predecessor, member_id)


def _check_epoch(member: Member, epoch: int, owned: Owned) -> None:
    known = member.progress
    # The reply that raised its epoch may have been lost. That is safe while it claims nothing of others.
    missed_reply = known.previous_epoch == epoch < known.epoch
    if epoch != known.epoch and not (missed_reply and owned is not None and owned <= known.assigned.keys()):
        message = f"The member's epoch is {known.epoch}, not {epoch}. It must drop its partitions and rejoin."
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _updated(before: Profile, request: ConsumerGroupHeartbeatRequest, client: Client) -> Profile:
    profile = copy(before)
    profile.client_id, profile.client_host, profile.classic_member_metadata = client.id, client.host, None
    for name in ("instance_id", "rack_id", "subscribed_topic_regex", "server_assignor"):
        if (value := getattr(request, name)) is not None:
            setattr(profile, name, value)
    if request.subscribed_topic_names is not None:
        profile.subscribed_topic_names = sorted(set(request.subscribed_topic_names))
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT:
        profile.rebalance_timeout_ms = request.rebalance_timeout_ms
    return profile


def _leave(turn: Turn, request: ConsumerGroupHeartbeatRequest) -> None:
    group = find_consumer_group(turn.groups, request.group_id)
    member = group.find_member(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING_EPOCH:
        membership.remove(turn, group, [member], f"a member left (client {member.profile.client_id!r})")
        return
    # Its successor starts from the joining epoch, and may commit for all of these.
    assigned = dict.fromkeys(member.progress.assigned, JOINING_EPOCH)
    away = member.progress._replace(epoch=AWAY_EPOCH, assigned=assigned, revoking={})
    membership.advance(turn, group, member, away)
