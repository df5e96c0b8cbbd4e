"""The consumer group protocol (KIP-848): ConsumerGroupHeartbeat and ConsumerGroupDescribe."""

from functools import partial

from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.heartbeat import UNCHANGED_TIMEOUT, heartbeat
from mqhost.groups.consumer.member import JOINING_EPOCH, STATIC_LEAVING_EPOCH
from mqhost.groups.group import Client
from mqhost.metadata.features import require_feature
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_describe import (
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedGroup,
)
from mqhost.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles


def _require_protocol(context: Context) -> None:
    require_feature(context.image, "group.version")
    if "consumer" not in context.config.group_coordinator_rebalance_protocols:
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)


@handles(ConsumerGroupHeartbeatRequest, versions=(0, 1))
async def consumer_group_heartbeat(
    context: Context, request: ConsumerGroupHeartbeatRequest
) -> ConsumerGroupHeartbeatResponse:
    """v1 adds patterns, and has the client pick its member id."""
    _require_protocol(context)
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    context.was_member = True
    if request.subscribed_topic_names:  # Most heartbeats name none.
        async for topic in paced(request.subscribed_topic_names):
            context.require(Operation.DESCRIBE, ResourceType.TOPIC, topic)
    may_describe = partial(context.allows, Operation.DESCRIBE, ResourceType.TOPIC, quietly=True)
    client = Client(context.client_id, f"/{context.client_host}", context.version, may_describe)
    try:
        if mistake := _find_mistake(request, context.version):
            raise ApiError(ErrorCode.INVALID_REQUEST, mistake)
        assignors = context.config.group_consumer_assignors
        if request.server_assignor not in (None, *assignors):
            message = f"There is no assignor {request.server_assignor}. Choose from {', '.join(assignors)}."
            raise ApiError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)
        return await context.broker.groups.run(
            request.group_id, lambda machine: heartbeat(machine, request, client)
        )
    except ApiError as error:
        return ConsumerGroupHeartbeatResponse(error_code=error.code, error_message=error.message)


def _find_mistake(request: ConsumerGroupHeartbeatRequest, version: int) -> str | None:
    names = {"group": request.group_id, "instance": request.instance_id, "rack": request.rack_id}
    if version >= 1 or request.member_epoch not in (JOINING_EPOCH, STATIC_LEAVING_EPOCH):
        names["member"] = request.member_id
    for kind, name in names.items():
        if name is not None and not name.strip():
            return f"The {kind} id must not be empty."
    if request.member_epoch == JOINING_EPOCH:
        if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT:
            return "A member that joins must give its rebalance timeout."
        if request.topic_partitions != []:
            return "A member that joins must give an empty list of partitions."
        if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
            return "A member that joins must give topics or a pattern."
    if request.member_epoch == STATIC_LEAVING_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave for a while."
    if request.member_epoch < STATIC_LEAVING_EPOCH:
        return f"{request.member_epoch} is not a member epoch."
    return None


_DENIED = ErrorCode.GROUP_AUTHORIZATION_FAILED


@handles(ConsumerGroupDescribeRequest, versions=(0, 1), error_reply=refuse_each)
async def consumer_group_describe(
    context: Context, request: ConsumerGroupDescribeRequest
) -> ConsumerGroupDescribeResponse:
    """Consumer groups only: clients fall back on DescribeGroups. v1 tells each member's protocol."""
    _require_protocol(context)

    async def describe(group_id: str) -> DescribedGroup:
        if not context.allows(Operation.DESCRIBE, ResourceType.GROUP, group_id):
            return DescribedGroup(group_id=group_id, error_code=_DENIED)
        group = await _describe(context, group_id)
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = context.authorized_operations(ResourceType.GROUP, group_id)
        return group

    groups = await answer_each(request.group_ids, describe)
    groups.sort(key=lambda group: group.error_code != _DENIED)  # Kafka lists the denied ones first.
    return ConsumerGroupDescribeResponse(groups=groups)


async def _describe(context: Context, group_id: str) -> DescribedGroup:
    try:
        if not group_id:
            raise ApiError(ErrorCode.INVALID_GROUP_ID)
        group = await context.broker.groups.run(
            group_id, lambda machine: machine.group_of_type(group_id, ConsumerGroup).describe()
        )
        topics = {
            topic.topic_name
            for member in group.members
            for topic in member.assignment.topic_partitions + member.target_assignment.topic_partitions
        }
        if not all(context.allows(Operation.DESCRIBE, ResourceType.TOPIC, name) for name in sorted(topics)):
            message = "The group reads a topic that this client may not describe."
            raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, message)
    except ApiError as error:
        return DescribedGroup(group_id=group_id, error_code=error.code, error_message=error.message)
    return group
