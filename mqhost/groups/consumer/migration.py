"""Turning a live classic group into a consumer group, and back.

The first member of the new protocol upgrades the group, and the last one to go downgrades it.
Members keep their ids and partitions, a generation becomes an epoch, and offsets are not touched.
"""

from mqhost.groups.classic import membership as classic
from mqhost.groups.classic import rebalance
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.member import CurrentAssignment, Member, MemberMetadata
from mqhost.groups.consumer.membership import ConsumerMembership, check_room
from mqhost.groups.consumer_protocol import (
    CONSUMER_PROTOCOL_TYPE,
    read_assignment,
    read_subscription,
    write_assignment,
)
from mqhost.groups.group import GroupStore
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.member_timers import Timeout
from mqhost.groups.modern.partitions import Partition, by_name, with_ids
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.messages.consumer_protocol import ConsumerProtocolSubscription


def upgrade(old: ClassicGroup, group: ConsumerMembership, joiner_id: str, instance_id: str | None) -> None:
    """Put `group`, which is new, in the place of `old`. A refusal leaves `old` as it was."""
    if not _policy_allows(old.store, "upgrade"):
        raise _refusal(old, "group.consumer.migration.policy forbids it")
    if old.protocol_type != CONSUMER_PROTOCOL_TYPE:
        raise _refusal(old, "its members are not consumers")
    if len(old.members) > old.store.config.group_consumer_max_size:
        raise _refusal(old, "it has more members than group.consumer.max.size allows")
    check_room(old, joiner_id, instance_id)
    translated = {member.id: _translate(old, member) for member in old.members.values()}
    for member in list(old.members.values()):
        rebalance.remove_member(old, member, ErrorCode.REBALANCE_IN_PROGRESS)
    old.delete()
    group.store.groups[group.id] = group
    for member_id, (metadata, partitions) in translated.items():
        current = CurrentAssignment(old.epoch, old.epoch, assigned=dict.fromkeys(partitions, old.epoch))
        group.write_member(member_id, metadata, partitions, current)
    group.write_epoch(old.epoch)
    group.write_assignment_epoch()
    group.resume()
    group.emit(EventKind.GROUP_MIGRATED, "moved to the consumer protocol", "a member joined with it")


def may_downgrade(group: ConsumerMembership) -> bool:
    fits = len(group.members) <= group.store.config.group_max_size
    return (
        fits
        and 0 < group.classic_member_count == len(group.members)
        and _policy_allows(group.store, "downgrade")
    )


def downgrade(old: ConsumerMembership, generation: int, rebalance_cause: str) -> None:
    """With no cause for a rebalance, the group is stable at once.

    The generation is an epoch that members may already have, so that they can still commit.
    """
    group = ClassicGroup(old.store, old.id)
    group.protocol_type, group.epoch = CONSUMER_PROTOCOL_TYPE, generation - 1
    for member in old.members.values():
        group.add(_as_classic(member))
        member_timers.cancel(old, member.id, *Timeout)
    group.move_to(classic.State.PREPARING)
    group.start_generation()
    for each in group.members.values():
        partitions = by_name(group.store.image, old.target_of(each.id))
        each.assignment = write_assignment(partitions, group.metadata_of(each))
    group.unsynced_ids.clear()
    group.move_to(classic.State.STABLE)
    old.delete()
    group.store.groups[group.id] = group  # Its record holds only the elected protocol, so keep this object.
    group.save()
    group.resume()
    group.emit(EventKind.GROUP_MIGRATED, "moved to the classic protocol", "only classic members were left")
    if rebalance_cause:
        rebalance.request_rebalance(group, rebalance_cause)


def set_classic_metadata(
    metadata: MemberMetadata,
    subscription: ConsumerProtocolSubscription,
    session_timeout_ms: int,
    protocols: classic.Protocols,
) -> None:
    """Fill in the part of a member's metadata that comes from JoinGroup's protocols."""
    metadata.rack_id = subscription.rack_id or metadata.rack_id
    metadata.subscribed_topic_names, metadata.subscribed_topic_regex = sorted(set(subscription.topics)), ""
    metadata.classic_member_metadata = stored.ClassicMemberMetadata(
        session_timeout_ms=session_timeout_ms,
        supported_protocols=[stored.ClassicProtocol(name=n, metadata=m) for n, m in protocols.items()],
    )


def _policy_allows(store: GroupStore, direction: str) -> bool:
    return store.config.group_consumer_migration_policy in (direction, "bidirectional")


def _refusal(group: ClassicGroup, reason: str) -> ApiError:
    message = f"The classic group {group.id} cannot become a consumer group: {reason}."
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def _translate(group: ClassicGroup, member: classic.Member) -> tuple[MemberMetadata, set[Partition]]:
    subscription = read_subscription(group.subscription_of(member))
    assignment = read_assignment(member.assignment)
    if subscription is None or (member.assignment and assignment is None):
        raise _refusal(group, "a member's subscription or assignment is malformed")
    if assignment and assignment.user_data:
        raise _refusal(group, "its assignor passes data of its own, so switch to a standard assignor first")
    metadata = Member(member.id).metadata
    metadata.instance_id, metadata.rebalance_timeout_ms = member.instance_id, member.rebalance_timeout_ms
    metadata.client_id, metadata.client_host = member.client_id, member.client_host
    set_classic_metadata(metadata, subscription, member.session_timeout_ms, member.protocols)
    return metadata, with_ids(group.store.image, assignment.assigned_partitions if assignment else ())


def _as_classic(member: Member) -> classic.Member:
    metadata = member.metadata
    assert metadata.classic_member_metadata is not None
    return classic.Member(
        id=member.id,
        instance_id=metadata.instance_id,
        client_id=metadata.client_id,
        client_host=metadata.client_host,
        rebalance_timeout_ms=metadata.rebalance_timeout_ms,
        session_timeout_ms=metadata.classic_member_metadata.session_timeout_ms,
        protocols=member.protocols,
    )
