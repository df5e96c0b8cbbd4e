"""ListGroups, DescribeGroups and DeleteGroups."""

from functools import partial

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.state_machine import GroupStateMachine
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.delete_groups import (
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from mqhost.protocol.messages.describe_groups import (
    DescribedGroup,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from mqhost.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_DENIED = ErrorCode.GROUP_AUTHORIZATION_FAILED


@handles(ListGroupsRequest, versions=(0, 5))
async def list_groups(context: Context, request: ListGroupsRequest) -> ListGroupsResponse:
    """The groups that this broker coordinates. v4 filters by state, and v5 by type."""
    sees_all = context.allows_on_cluster(Operation.DESCRIBE, quietly=True)
    states = {state.strip().lower() for state in request.states_filter}
    types = {kind.lower() for kind in request.types_filter}
    return ListGroupsResponse(
        groups=[
            group
            async for group in paced(await context.broker.groups.list_groups())
            if (not states or group.group_state.lower() in states)
            and (not types or group.group_type in types)
            and (
                sees_all
                or context.allows(Operation.DESCRIBE, ResourceType.GROUP, group.group_id, quietly=True)
            )
        ]
    )


@handles(DescribeGroupsRequest, versions=(0, 6), error_reply=refuse_each)
async def describe_groups(context: Context, request: DescribeGroupsRequest) -> DescribeGroupsResponse:
    """Classic groups only. Any other is "Dead", which from v6 is also an error (KIP-1043)."""

    async def describe(group_id: str) -> DescribedGroup:
        if not context.allows(Operation.DESCRIBE, ResourceType.GROUP, group_id):
            return DescribedGroup(group_id=group_id, error_code=_DENIED)
        group = await _describe(context, group_id)
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = context.authorized_operations(ResourceType.GROUP, group_id)
        return group

    groups = await answer_each(request.groups, describe)
    groups.sort(key=lambda group: group.error_code != _DENIED)  # Kafka lists the denied ones first.
    return DescribeGroupsResponse(groups=groups)


async def _describe(context: Context, group_id: str) -> DescribedGroup:
    try:
        return await context.broker.groups.run(
            group_id, lambda machine: machine.group_of_type(group_id, ClassicGroup).describe()
        )
    except ApiError as error:
        if error.code is not ErrorCode.GROUP_ID_NOT_FOUND:
            return DescribedGroup(group_id=group_id, error_code=error.code)
        code = error.code if context.version >= 6 else ErrorCode.NONE
        return DescribedGroup(
            group_id=group_id, group_state="Dead", error_code=code, error_message=error.message
        )


@handles(DeleteGroupsRequest, versions=(0, 3), error_reply=refuse_each)
async def delete_groups(context: Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse:
    """Only an empty group can go, and its offsets go with it."""
    results, denied = [], []
    async for group_id in paced(dict.fromkeys(request.groups_names)):
        if not context.allows(Operation.DELETE, ResourceType.GROUP, group_id):
            denied.append(DeletableGroupResult(group_id=group_id, error_code=_DENIED))
            continue
        results.append(result := DeletableGroupResult(group_id=group_id))
        try:
            if context.broker.groups.type_of(group_id) == "share":
                await context.broker.share.group_state.delete(group_id)
            delete = partial(GroupStateMachine.delete_group, group_id=group_id, cause=context.cause)
            await context.broker.groups.run(group_id, delete)
        except ApiError as error:
            result.error_code = error.code
    return DeleteGroupsResponse(results=results + denied)
