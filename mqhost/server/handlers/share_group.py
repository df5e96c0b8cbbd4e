"""Share groups' membership (KIP-932): ShareGroupHeartbeat and ShareGroupDescribe."""

from functools import partial

from mqhost.groups.group import Client
from mqhost.groups.share.group import ShareGroup
from mqhost.groups.share.heartbeat import JOINING_EPOCH, LEAVING_EPOCH, heartbeat
from mqhost.metadata.features import require_feature
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_group_describe import (
    DescribedGroup,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
)
from mqhost.protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.server.share_requests import MAX_MEMBER_ID_LENGTH


@handles(ShareGroupHeartbeatRequest, versions=(1, 1))
async def share_group_heartbeat(
    context: Context, request: ShareGroupHeartbeatRequest
) -> ShareGroupHeartbeatResponse:
    require_feature(context.image, "share.version")
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    if not request.member_id.strip() or len(request.member_id) > MAX_MEMBER_ID_LENGTH:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"A member id has 1 to {MAX_MEMBER_ID_LENGTH} characters.")
    if request.subscribed_topic_names:  # Most heartbeats name none.
        async for topic in paced(request.subscribed_topic_names):
            context.require(Operation.DESCRIBE, ResourceType.TOPIC, topic)
    if mistake := _find_mistake(request):
        raise ApiError(ErrorCode.INVALID_REQUEST, mistake)
    may_describe = partial(context.allows, Operation.DESCRIBE, ResourceType.TOPIC, quietly=True)
    client = Client(context.client_id, f"/{context.client_host}", context.version, may_describe)
    initialize = partial(context.broker.share.group_state.initialize_in_background, request.group_id)
    return await context.broker.groups.run(
        request.group_id, lambda machine: heartbeat(machine, request, client, initialize)
    )


def _find_mistake(request: ShareGroupHeartbeatRequest) -> str | None:
    for kind, name in {"group": request.group_id, "rack": request.rack_id}.items():
        if name is not None and not name.strip():
            return f"The {kind} id must not be empty."
    if request.member_epoch == JOINING_EPOCH and not request.subscribed_topic_names:
        return "A member that joins must give its topics."
    if request.member_epoch < LEAVING_EPOCH:
        return f"{request.member_epoch} is not a member epoch."
    return None


@handles(ShareGroupDescribeRequest, versions=(1, 1), error_reply=refuse_each)
async def share_group_describe(
    context: Context, request: ShareGroupDescribeRequest
) -> ShareGroupDescribeResponse:
    require_feature(context.image, "share.version")

    async def describe(group_id: str) -> DescribedGroup:
        try:
            context.require_group(Operation.DESCRIBE, group_id)
            group = await context.broker.groups.run(
                group_id, lambda machine: machine.group_of_type(group_id, ShareGroup).describe()
            )
            topics = {
                topic.topic_name for each in group.members for topic in each.assignment.topic_partitions
            }
            if not all(context.allows(Operation.DESCRIBE, ResourceType.TOPIC, t) for t in sorted(topics)):
                message = "The group reads a topic that this client may not describe."
                raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, message)
        except ApiError as error:
            return DescribedGroup(group_id=group_id, error_code=error.code, error_message=error.message)
        if request.include_authorized_operations:
            group.authorized_operations = context.authorized_operations(ResourceType.GROUP, group_id)
        return group

    return ShareGroupDescribeResponse(groups=await answer_each(request.group_ids, describe))
