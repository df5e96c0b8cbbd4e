"""Turning a live classic group into a consumer group, and back.

The first member of the new protocol upgrades the group, and the last one to go downgrades it.
Members keep their ids and partitions, a generation becomes an epoch, and offsets are not touched.
"""

from mqhost.groups.classic import group as classic
from mqhost.groups.classic import rebalance
from mqhost.groups.classic.group import ClassicGroup, Protocols
from mqhost.groups.consumer import target
from mqhost.groups.consumer.group import ConsumerGroup, find_consumer_group
from mqhost.groups.consumer.member import Member, Partition, Phase, Profile, Progress, by_name, with_ids
from mqhost.groups.consumer_protocol import (
    CONSUMER_PROTOCOL_TYPE,
    read_assignment,
    read_subscription,
    write_assignment,
)
from mqhost.groups.turn import Turn
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.messages.consumer_protocol import ConsumerProtocolSubscription


def check_upgrade(turn: Turn, group: ClassicGroup) -> None:
    if not _policy_allows(turn, "upgrade"):
        raise _refusal(group, "group.consumer.migration.policy forbids it")
    if group.protocol_type != CONSUMER_PROTOCOL_TYPE:
        raise _refusal(group, "its members are not consumers")
    if len(group.members) > turn.config.group_consumer_max_size:
        raise _refusal(group, "it has more members than group.consumer.max.size allows")


def upgrade(turn: Turn, old: ClassicGroup) -> ConsumerGroup:
    translated = {member.id: _translate(turn, old, member) for member in old.members.values()}
    for member in list(old.members.values()):
        rebalance.dismiss(turn, old, member, ErrorCode.REBALANCE_IN_PROGRESS)
    turn.erase(old)
    epoch = old.generation
    turn.write(stored.ConsumerGroupMetadataKey(group_id=old.id), stored.ConsumerGroupMetadataValue())
    group = find_consumer_group(turn.groups, old.id)
    for member_id, (profile, partitions) in translated.items():
        turn.write(group.profile_key(member_id), profile)
        target.store_target(turn, group, member_id, partitions)
        progress = Progress(epoch, epoch, Phase.STABLE, dict.fromkeys(partitions, epoch))
        turn.write(group.progress_key(member_id), progress.to_record())
    target.store_epoch(turn, group, epoch)
    target.store_assignment_epoch(turn, group)
    turn.emit(EventKind.GROUP_MIGRATED, group.id, "moved to the consumer protocol", "a member joined with it")
    return group


def may_downgrade(turn: Turn, group: ConsumerGroup) -> bool:
    are_all_classic = 0 < group.classic_member_count == len(group.members) <= turn.config.group_max_size
    return are_all_classic and _policy_allows(turn, "downgrade")


def downgrade(turn: Turn, old: ConsumerGroup, generation: int, rebalance_cause: str) -> None:
    """With no cause for a rebalance, the group is stable at once.

    The generation is an epoch that members may already have, so that they can still commit.
    """
    group = ClassicGroup(old.id)
    group.protocol_type, group.generation = CONSUMER_PROTOCOL_TYPE, generation - 1
    for member in old.members.values():
        group.add(_as_classic(member))
    group.move_to(classic.State.PREPARING, turn.now.wall_ms)
    group.start_generation(turn.now.wall_ms)
    for each in group.members.values():
        partitions = by_name(turn.image, old.target_of(old.members[each.id]))
        each.assignment = write_assignment(partitions, group.metadata_of(each))
    group.unsynced_ids.clear()
    group.move_to(classic.State.STABLE, turn.now.wall_ms)
    turn.erase(old)
    turn.groups[group.id] = group  # Its record keeps only the elected protocol of each member.
    rebalance.store(turn, group)
    rebalance.resume(turn, group)
    turn.emit(
        EventKind.GROUP_MIGRATED, group.id, "moved to the classic protocol", "only classic members were left"
    )
    if rebalance_cause:
        rebalance.rebalance(turn, group, rebalance_cause)


def describe_classic_member(
    profile: Profile,
    subscription: ConsumerProtocolSubscription,
    session_timeout_ms: int,
    protocols: Protocols,
) -> None:
    """Fill in the part of a profile that comes from JoinGroup's protocols."""
    profile.rack_id = subscription.rack_id or profile.rack_id
    profile.subscribed_topic_names, profile.subscribed_topic_regex = sorted(set(subscription.topics)), ""
    profile.classic_member_metadata = stored.ClassicMemberMetadata(
        session_timeout_ms=session_timeout_ms,
        supported_protocols=[stored.ClassicProtocol(name=n, metadata=m) for n, m in protocols.items()],
    )


def _policy_allows(turn: Turn, direction: str) -> bool:
    return turn.config.group_consumer_migration_policy in (direction, "bidirectional")


def _refusal(group: ClassicGroup, reason: str) -> ApiError:
    message = f"The classic group {group.id} cannot become a consumer group: {reason}."
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def _translate(turn: Turn, group: ClassicGroup, member: classic.Member) -> tuple[Profile, set[Partition]]:
    subscription = read_subscription(group.subscription_of(member))
    assignment = read_assignment(member.assignment)
    if subscription is None or (member.assignment and assignment is None):
        raise _refusal(group, "a member's subscription or assignment is malformed")
    if assignment and assignment.user_data:
        raise _refusal(group, "its assignor passes data of its own, so switch to a standard assignor first")
    profile = Member(member.id).profile
    profile.instance_id, profile.rebalance_timeout_ms = member.instance_id, member.rebalance_timeout_ms
    profile.client_id, profile.client_host = member.client_id, member.client_host
    describe_classic_member(profile, subscription, member.session_timeout_ms, member.protocols)
    return profile, with_ids(turn.image, assignment.assigned_partitions if assignment else ())


def _as_classic(member: Member) -> classic.Member:
    profile = member.profile
    assert profile.classic_member_metadata is not None
    return classic.Member(
        id=member.id,
        instance_id=profile.instance_id,
        client_id=profile.client_id,
        client_host=profile.client_host,
        rebalance_timeout_ms=profile.rebalance_timeout_ms,
        session_timeout_ms=profile.classic_member_metadata.session_timeout_ms,
        protocols=member.protocols,
    )
