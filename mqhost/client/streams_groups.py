"""Streams groups (KIP-1071), which librdkafka leaves out of its lists and reports as dead."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mqhost.client import direct
from mqhost.client.connection import Settings
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.streams_group_describe import StreamsGroupDescribeRequest
from mqhost.protocol.messages.streams_group_heartbeat import StreamsGroupHeartbeatRequest

_LEAVING_EPOCH = -1


def describe(settings: Settings, coordinator: direct.Address, group: str, timeout_seconds: float) -> Any:
    """The reply's entry for the group, or None if there is no such streams group."""
    request = StreamsGroupDescribeRequest(group_ids=[group])
    ask = partial(direct.call_if_served, settings, coordinator, request, timeout_seconds=timeout_seconds)
    reply = ask(1) or ask(0)  # Only version 1 names the assignor.
    if reply is None or reply.groups[0].error_code in (
        ErrorCode.GROUP_ID_NOT_FOUND,
        ErrorCode.UNSUPPORTED_VERSION,
    ):
        return None
    direct.check(f"describe group '{group}'", reply.groups[0].error_code)
    return reply.groups[0]


def members(group: Any, partition_counts: Mapping[str, int]) -> list[MemberInfo]:
    """A member's assignment is the partitions that its active tasks read."""
    inputs = {
        each.subtopology_id: [*each.source_topics, *(topic.name for topic in each.repartition_source_topics)]
        for each in (group.topology and group.topology.subtopologies) or ()
    }
    return [
        MemberInfo(
            member.member_id,
            member.client_id,
            member.client_host.removeprefix("/"),
            sorted({topic for topics in inputs.values() for topic in topics}),
            sorted(
                (topic, partition)
                for tasks in member.assignment.active_tasks
                for topic in inputs.get(tasks.subtopology_id, ())
                for partition in tasks.partitions
                if partition < partition_counts.get(topic, 0)
            ),
            member.instance_id,
        )
        for member in sorted(group.members, key=lambda member: member.member_id)
    ]


def remove_members(
    settings: Settings,
    coordinator: direct.Address,
    group: str,
    member_ids: Iterable[str],
    timeout_seconds: float,
) -> None:
    """LeaveGroup does not reach a streams group, so send each member's last heartbeat in its name."""
    for member_id in member_ids:
        request = StreamsGroupHeartbeatRequest(
            group_id=group, member_id=member_id, member_epoch=_LEAVING_EPOCH
        )
        reply = direct.call_if_served(settings, coordinator, request, 0, timeout_seconds)
        if reply.error_code != ErrorCode.UNKNOWN_MEMBER_ID:
            direct.check(f"evict from group '{group}'", reply.error_code)
