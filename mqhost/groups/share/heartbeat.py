"""ShareGroupHeartbeat: the one request by which a member joins a share group, stays in it, and leaves.

It is a consumer group's heartbeat without the hard part. Members may share a partition, so nothing has to be
given up first, and a member jumps straight to its target. But a partition is assigned only once it has a
state. So the first member of a new group sees:

    heartbeat 1    epoch 2, no partitions. The coordinator has their state initialized.
    heartbeat 2    epoch 3, with the partitions.
"""

from collections.abc import Callable
from copy import copy

from mqhost.groups.group import Client, GroupStore
from mqhost.groups.modern.partitions import by_topic
from mqhost.groups.share.group import ShareGroup
from mqhost.groups.share.membership import Member
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_group_heartbeat import (
    Assignment,
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
    TopicPartitions,
)

JOINING_EPOCH = 0
LEAVING_EPOCH = -1


def heartbeat(
    store: GroupStore, request: ShareGroupHeartbeatRequest, client: Client, initialize: Callable[[], None]
) -> ShareGroupHeartbeatResponse:
    """`initialize` is called after the commit if some subscribed partitions have no state."""
    if request.member_epoch == LEAVING_EPOCH:
        group = store.group_of_type(request.group_id, ShareGroup)
        member = group.find_member(request.member_id)
        group.remove_members([member.id], f"a member left (client {member.metadata.client_id!r})")
        return ShareGroupHeartbeatResponse(member_id=member.id, member_epoch=LEAVING_EPOCH)
    group, member = _admit(store, request)
    assigned = member.assigned
    member, cause = _update_metadata(group, member, request, client)
    if cause or group.must_review_topics:
        if cause := cause or _change_of_topics(group):
            group.raise_epoch(cause)
        group.must_review_topics = bool(group.uninitialized())
        if group.must_review_topics:
            store.decision.after_commit.append(initialize)
    group.update_target()
    if cause or not group.has_reached_target(member):
        _reconcile(group, member)
    group.extend_session(member.id)

    response = ShareGroupHeartbeatResponse(
        member_id=member.id,
        member_epoch=member.epoch,
        heartbeat_interval_ms=group.settings.share_heartbeat_interval_ms,
    )
    if request.subscribed_topic_names is not None or member.assigned != assigned:
        topics = [TopicPartitions(topic_id=t, partitions=p) for t, p in by_topic(member.assigned).items()]
        response.assignment = Assignment(topic_partitions=topics)
    return response


def _admit(store: GroupStore, request: ShareGroupHeartbeatRequest) -> tuple[ShareGroup, Member]:
    is_joining = request.member_epoch == JOINING_EPOCH
    if is_joining:
        group = ShareGroup.find_or_create(store, request.group_id)
    else:
        group = store.group_of_type(request.group_id, ShareGroup)
    limit = store.config.group_share_max_size
    if len(group.members) >= limit and request.member_id not in group.members:
        raise ApiError(
            ErrorCode.GROUP_MAX_SIZE_REACHED, f"The group is full: group.share.max.size is {limit}."
        )
    if is_joining:
        return group, group.members.get(request.member_id) or Member(request.member_id)
    member = group.find_member(request.member_id)
    if request.member_epoch not in (
        member.epoch,
        member.previous_epoch,
    ):  # The last reply may have been lost.
        message = f"The member's epoch is {member.epoch}, not {request.member_epoch}. It must rejoin."
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)
    return group, member


def _update_metadata(
    group: ShareGroup, member: Member, request: ShareGroupHeartbeatRequest, client: Client
) -> tuple[Member, str | None]:
    """Return the member as it is stored, and the cause of a rebalance if it needs one."""
    before, is_new = member.metadata, member.id not in group.members
    metadata = copy(before)
    metadata.client_id, metadata.client_host = client.id, client.host
    if request.rack_id is not None:
        metadata.rack_id = request.rack_id
    if request.subscribed_topic_names is not None:
        metadata.subscribed_topic_names = sorted(set(request.subscribed_topic_names))
    if metadata != before:
        group.write_metadata(member.id, metadata)
    if metadata.subscribed_topic_names == before.subscribed_topic_names:
        return member, None
    what = "joined" if is_new else "changed its subscription"
    return group.members[member.id], f"a member {what} (client {client.id!r})"


def _change_of_topics(group: ShareGroup) -> str | None:
    if group.hash_topics() != group.topics_hash:
        return "its topics changed"
    if group.assignment_epoch >= group.epoch:  # Otherwise the assignment that is due will see to it.
        topic_ids, in_targets = group.partition_counts(), frozenset().union(*group.targets.values())
        if any(partition[0] in topic_ids for partition in group.initialized - in_targets):
            return "the state of its partitions is ready"
    return None


def _reconcile(group: ShareGroup, member: Member) -> None:
    topic_ids = group.topic_ids_of(member)
    target = member.assigned if group.has_reached_target(member) else group.target_of(member.id)
    assigned = frozenset(partition for partition in target if partition[0] in topic_ids)
    if (group.assignment_epoch, assigned) != (member.epoch, member.assigned):
        group.write_current(member, group.assignment_epoch, assigned)
