"""Listing, describing and deleting groups."""

from mqhost.groups.classic.group import ClassicGroup, State
from mqhost.groups.offsets.requests import erase_offset
from mqhost.groups.turn import Turn
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_groups
from mqhost.protocol.messages.list_groups import ListedGroup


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
    turn.emit("group_deleted", group_id, "was deleted", cause)


def describe_classic_group(turn: Turn, group_id: str) -> describe_groups.DescribedGroup:
    group = turn.group(group_id)
    if not isinstance(group, ClassicGroup):
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a classic group.")
    is_stable = group.state is State.STABLE  # Else subscriptions and assignments are in flux.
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
                member_assignment=member.assignment if is_stable else b"",
            )
            for member in group.members.values()
        ],
    )
