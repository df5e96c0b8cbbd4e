"""Share groups (KIP-932), which librdkafka's admin client leaves out of its lists and reports as dead."""

from collections.abc import Iterable, Mapping
from typing import Any

from mqhost.client import direct
from mqhost.client.connection import Settings
from mqhost.client.errors import ClientError
from mqhost.client.positions import TopicPartition
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import alter_share_group_offsets as alter
from mqhost.protocol.messages import describe_share_group_offsets as offsets
from mqhost.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from mqhost.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest

LEAVING_EPOCH = -1


def describe(settings: Settings, coordinator: direct.Address, group: str, timeout_seconds: float) -> Any:
    """The reply's entry for the group, or None if there is no such share group."""
    request = ShareGroupDescribeRequest(group_ids=[group])
    reply = direct.call_if_served(settings, coordinator, request, 1, timeout_seconds)
    absent = (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION)
    if reply is None or reply.groups[0].error_code in absent:
        return None
    direct.check(f"describe group '{group}'", reply.groups[0].error_code)
    return reply.groups[0]


def members(group: Any) -> list[MemberInfo]:
    return [
        MemberInfo(
            member.member_id,
            member.client_id,
            member.client_host.removeprefix("/"),
            sorted(member.subscribed_topic_names),
            sorted(
                (topic.topic_name, partition)
                for topic in member.assignment.topic_partitions
                for partition in topic.partitions
            ),
        )
        for member in sorted(group.members, key=lambda member: member.member_id)
    ]


def progress(
    settings: Settings, coordinator: direct.Address, group: str, timeout_seconds: float
) -> dict[TopicPartition, tuple[int, int]]:
    """Each partition's stored start offset, and its lag. Either is -1 if it is not known."""
    asked = offsets.DescribeShareGroupOffsetsRequestGroup(group_id=group, topics=None)
    request = offsets.DescribeShareGroupOffsetsRequest(groups=[asked])
    reply = direct.call_if_served(settings, coordinator, request, 1, timeout_seconds)
    reply = reply or _call(settings, coordinator, request, timeout_seconds)  # Kafka 4.1 tells no lag.
    (found,) = reply.groups
    direct.check(f"read the offsets of group '{group}'", found.error_code)
    return {
        (topic.topic_name, each.partition_index): (-1, -1)
        if each.error_code
        else (each.start_offset, each.lag)
        for topic in found.topics
        for each in topic.partitions
    }


def seek(
    settings: Settings,
    coordinator: direct.Address,
    group: str,
    starts: Mapping[TopicPartition, int],
    timeout_seconds: float,
) -> None:
    """For a group that has no members, or does not exist yet."""
    topics: dict[str, list[Any]] = {}
    for (topic, index), offset in starts.items():
        entry = alter.AlterShareGroupOffsetsRequestPartition(partition_index=index, start_offset=offset)
        topics.setdefault(topic, []).append(entry)
    request = alter.AlterShareGroupOffsetsRequest(
        group_id=group,
        topics=[
            alter.AlterShareGroupOffsetsRequestTopic(topic_name=t, partitions=p) for t, p in topics.items()
        ],
    )
    reply = _call(settings, coordinator, request, timeout_seconds)
    for each in (reply, *(partition for topic in reply.responses for partition in topic.partitions)):
        direct.check(f"move share group '{group}'", each.error_code, each.error_message)


def remove_members(
    settings: Settings,
    coordinator: direct.Address,
    group: str,
    member_ids: Iterable[str],
    timeout_seconds: float,
) -> None:
    """LeaveGroup does not reach a share group, so send each member's last heartbeat in its name."""
    for member_id in member_ids:
        request = ShareGroupHeartbeatRequest(group_id=group, member_id=member_id, member_epoch=LEAVING_EPOCH)
        reply = direct.call_if_served(settings, coordinator, request, 1, timeout_seconds)
        if reply.error_code != ErrorCode.UNKNOWN_MEMBER_ID:
            direct.check(f"evict from group '{group}'", reply.error_code)


def _call(settings: Settings, coordinator: direct.Address, request: Any, timeout_seconds: float) -> Any:
    if (reply := direct.call_if_served(settings, coordinator, request, 0, timeout_seconds)) is None:
        raise ClientError("This cluster has no share groups. They need Kafka 4.2 or later.")
    return reply
