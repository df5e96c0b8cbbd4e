"""ConsumerGroupHeartbeat: the one request by which a member joins, stays, rebalances and leaves.

A field that is null has not changed since the member's last heartbeat.
"""

from copy import copy

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer import joining
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import (
    JOINING_EPOCH,
    LEAVING_EPOCH,
    STATIC_LEAVING_EPOCH,
    Member,
    MemberMetadata,
)
from mqhost.groups.consumer.membership import check_room
from mqhost.groups.consumer.migration import upgrade
from mqhost.groups.consumer.patterns import compile_pattern
from mqhost.groups.consumer.reconcile import Owned, reconcile
from mqhost.groups.group import Client, GroupStore
from mqhost.groups.modern.group import FIRST_EPOCH
from mqhost.groups.modern.partitions import by_topic, flatten
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    ResponseTopicPartitions,
)

UNCHANGED_TIMEOUT = -1


def heartbeat(
    store: GroupStore, request: ConsumerGroupHeartbeatRequest, client: Client
) -> ConsumerGroupHeartbeatResponse:
    if request.member_epoch in (LEAVING_EPOCH, STATIC_LEAVING_EPOCH):
        _leave(store, request)
        return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=request.member_epoch)
    if request.subscribed_topic_regex:
        compile_pattern(request.subscribed_topic_regex)
    owned = None if request.topic_partitions is None else flatten(request.topic_partitions)
    if request.member_epoch == JOINING_EPOCH:
        group = _group_to_join(store, request)
        member = _admit(group, request)
    else:
        group = store.group_of_type(request.group_id, ConsumerGroup)
        check_room(group, request.member_id, request.instance_id)
        member = group.find_member(request.member_id, request.instance_id)
        _check_epoch(member, request.member_epoch, owned)

    metadata, assigned = member.metadata, member.current.assigned
    member = joining.update_metadata(group, member, _updated(metadata, request, client), client)
    group.update_target()
    if member.metadata is not metadata or not group.has_reached_target(member):
        reconcile(group, member, owned)
    group.extend_session(member)

    response = ConsumerGroupHeartbeatResponse(
        member_id=member.id,
        member_epoch=member.current.epoch,
        heartbeat_interval_ms=group.settings.consumer_heartbeat_interval_ms,
    )
    if _is_full(request) or member.current.assigned != assigned:
        topics = by_topic(member.current.assigned).items()
        response.assignment = Assignment(
            topic_partitions=[ResponseTopicPartitions(topic_id=t, partitions=p) for t, p in topics]
        )
    return response


def _is_full(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A client sends every field when it joins, and when it may have missed a reply."""
    subscribes = request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None
    has_timeout = request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
    return subscribes and has_timeout and request.topic_partitions is not None


def _group_to_join(store: GroupStore, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroup:
    """The first member makes the group. An empty classic group is replaced, and a live one upgraded."""
    existing = store.groups.get(request.group_id)
    if isinstance(existing, ConsumerGroup):
        check_room(existing, request.member_id, request.instance_id)
        return existing
    group = ConsumerGroup(store, request.group_id)
    if existing and not existing.is_empty:
        upgrade(store.group_of_type(group.id, ClassicGroup), group, request.member_id, request.instance_id)
        return group
    if existing:
        store.group_of_type(group.id, ClassicGroup).delete()
    store.groups[group.id] = group
    group.write_epoch(FIRST_EPOCH)
    return group


def _admit(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest) -> Member:
    member_id = request.member_id or joining.new_member_id(group)
    predecessor = group.static_member(request.instance_id)
    if predecessor is None:
        return group.members.get(member_id) or Member(member_id)
    # A static member must have left before another takes its instance id. The classic protocol has no way to
    # leave and keep one's partitions, so a classic member is simply replaced.
    if predecessor.current.epoch != STATIC_LEAVING_EPOCH and not predecessor.is_classic:
        message = f"Member {predecessor.id} still uses the instance id {request.instance_id}."
        raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    return joining.take_over(group, predecessor, member_id)


def _check_epoch(member: Member, epoch: int, owned: Owned) -> None:
    known = member.current
    # The reply that raised its epoch may have been lost. That is safe if it claims only its own partitions.
    missed_reply = known.previous_epoch == epoch < known.epoch
    if epoch != known.epoch and not (missed_reply and owned is not None and owned <= known.assigned.keys()):
        message = f"The member's epoch is {known.epoch}, not {epoch}. It must drop its partitions and rejoin."
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _updated(
    before: MemberMetadata, request: ConsumerGroupHeartbeatRequest, client: Client
) -> MemberMetadata:
    metadata = copy(before)
    metadata.client_id, metadata.client_host, metadata.classic_member_metadata = client.id, client.host, None
    for name in ("instance_id", "rack_id", "subscribed_topic_regex", "server_assignor"):
        if (value := getattr(request, name)) is not None:
            setattr(metadata, name, value)
    if request.subscribed_topic_names is not None:
        metadata.subscribed_topic_names = sorted(set(request.subscribed_topic_names))
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT:
        metadata.rebalance_timeout_ms = request.rebalance_timeout_ms
    return metadata


def _leave(store: GroupStore, request: ConsumerGroupHeartbeatRequest) -> None:
    group = store.group_of_type(request.group_id, ConsumerGroup)
    member = group.find_member(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING_EPOCH:
        group.remove_members([member.id], f"a member left (client {member.metadata.client_id!r})")
        return
    # Its successor starts from the joining epoch, and may commit for all of these partitions.
    assigned = dict.fromkeys(member.current.assigned, JOINING_EPOCH)
    away = member.current._replace(epoch=STATIC_LEAVING_EPOCH, assigned=assigned, revoking={})
    group.write_current(member, away)
