"""A group as snapshots and the dashboard show it."""

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import by_name
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_assignment, read_subscribed_topics
from mqhost.groups.group import Group
from mqhost.groups.offsets.table import OffsetTable
from mqhost.metadata.image import MetadataImage
from mqhost.observe.snapshot import GroupInfo, GroupOffset, MemberInfo


def summarize(group: Group, offsets: OffsetTable, image: MetadataImage) -> GroupInfo:
    if isinstance(group, ClassicGroup):
        epoch, members = group.generation, _classic_members(group)
    else:
        assert isinstance(group, ConsumerGroup)
        epoch, members = group.epoch, _consumer_members(group, image)
    committed = tuple(
        GroupOffset(*partition, commit.value.offset)
        for partition, commit in offsets.committed(group.id).items()
        if commit.value.offset >= 0
    )
    return GroupInfo(group.id, str(group.state), group.TYPE, epoch, tuple(members), committed)


def _classic_members(group: ClassicGroup) -> list[MemberInfo]:
    members = []
    is_readable = group.protocol_type == CONSUMER_PROTOCOL_TYPE
    for member in group.members.values():
        topics = read_subscribed_topics(group.subscription_of(member)) if is_readable else None
        assignment = read_assignment(member.assignment) if is_readable else None
        assigned = assignment.assigned_partitions if assignment else ()
        members.append(
            MemberInfo(
                member.id,
                member.client_id,
                member.client_host.removeprefix("/"),
                tuple(sorted(topics or ())),
                tuple(sorted((topic.topic, index) for topic in assigned for index in topic.partitions)),
                member.instance_id,
            )
        )
    return members


def _consumer_members(group: ConsumerGroup, image: MetadataImage) -> list[MemberInfo]:
    members = []
    for member in group.members.values():
        assigned = by_name(image, member.progress.held)
        members.append(
            MemberInfo(
                member.id,
                member.profile.client_id,
                member.profile.client_host.removeprefix("/"),
                tuple(sorted(group.topics_of(member))),
                tuple(sorted((topic, index) for topic, indexes in assigned.items() for index in indexes)),
                member.profile.instance_id,
            )
        )
    return members
