"""Listing, describing and deleting groups."""

from collections.abc import Iterable

from mqhost.groups.classic.group import ClassicGroup, State
from mqhost.groups.consumer.group import find_consumer_group
from mqhost.groups.consumer.member import Partition, by_name
from mqhost.groups.consumer.target import assignor_of
from mqhost.groups.offsets.requests import erase_offset
from mqhost.groups.turn import Turn
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import consumer_group_describe, describe_groups
from mqhost.protocol.messages.list_groups import ListedGroup

_CLASSIC_MEMBER, _CONSUMER_MEMBER = 0, 1


def list_groups(turn: Turn) -> list[ListedGroup]:
    return [
        ListedGroup(
            group_id=group.id,
            protocol_type=group.protocol_type,
            group_state=group.state,
            group_type=group.TYPE,
        )
        for group in turn.groups.values()
    ]


def delete_group(turn: Turn, group_id: str, cause: str) -> None:
    group = turn.group(group_id)
    if not group.is_empty:
        raise ApiError(ErrorCode.NON_EMPTY_GROUP)
    for partition in turn.offsets.committed_or_pending(group_id):
        erase_offset(turn, group_id, partition)
    turn.erase(group)
    turn.emit(EventKind.GROUP_DELETED, group_id, "was deleted", cause)


def describe_classic_group(turn: Turn, group_id: str) -> describe_groups.DescribedGroup:
    group = turn.group(group_id)
    if not isinstance(group, ClassicGroup):
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a classic group.")
    is_stable = group.state is State.STABLE  # Else the protocol may be about to change.
    return describe_groups.DescribedGroup(
        group_id=group_id,
        group_state=group.state,
        protocol_type=group.protocol_type,
        protocol_data=(group.protocol or "") if is_stable else "",
        members=[
            describe_groups.DescribedGroupMember(
                member_id=member.id,
                group_instance_id=member.instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                member_metadata=group.metadata_of(member) if is_stable else b"",
                member_assignment=member.assignment,
            )
            for member in group.members.values()
        ],
    )


def describe_consumer_group(turn: Turn, group_id: str) -> consumer_group_describe.DescribedGroup:
    group = find_consumer_group(turn.groups, group_id)

    def listed(partitions: Iterable[Partition]) -> consumer_group_describe.Assignment:
        topics = [
            consumer_group_describe.TopicPartitions(
                topic_id=turn.image.topics[name].id, topic_name=name, partitions=indexes
            )
            for name, indexes in by_name(turn.image, partitions).items()
        ]
        return consumer_group_describe.Assignment(topic_partitions=topics)

    return consumer_group_describe.DescribedGroup(
        group_id=group_id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.assignment_epoch,
        assignor_name=assignor_of(turn, group),
        members=[
            consumer_group_describe.Member(
                member_id=member.id,
                instance_id=member.profile.instance_id,
                rack_id=member.profile.rack_id,
                member_epoch=member.progress.epoch,
                client_id=member.profile.client_id,
                client_host=member.profile.client_host,
                subscribed_topic_names=member.profile.subscribed_topic_names,
                subscribed_topic_regex=member.profile.subscribed_topic_regex,
                assignment=listed(member.progress.held),
                target_assignment=listed(group.target_of(member)),
                member_type=_CLASSIC_MEMBER if member.is_classic else _CONSUMER_MEMBER,
            )
            for member in group.members.values()
        ],
    )
