"""AlterPartitionReassignments and ListPartitionReassignments: moving replicas between brokers."""

from functools import partial

from mqhost.bus.messages.controller import Reassign, Reassignment
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
)
from mqhost.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment,
    OngoingTopicReassignment,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles


def _refuse(request: AlterPartitionReassignmentsRequest, code: int) -> AlterPartitionReassignmentsResponse:
    responses = refuse_each(request, code).responses
    return AlterPartitionReassignmentsResponse(error_code=code, error_message=None, responses=responses)


@handles(AlterPartitionReassignmentsRequest, versions=(0, 1), error_reply=_refuse)
async def alter_partition_reassignments(
    context: Context, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    """v1 can forbid a change of the replication factor."""
    context.require_cluster(Operation.ALTER)
    wanted = [
        Reassignment(topic.name, each.partition_index, each.replicas)
        for topic in request.topics
        for each in topic.partitions
    ]
    call = Reassign(wanted, context.cause, request.allow_replication_factor_change)
    outcomes = await context.ask_controller(call, request.timeout_ms)
    response = _refuse(request, ErrorCode.NONE)
    response.allow_replication_factor_change = request.allow_replication_factor_change
    results = (result for topic in response.responses for result in topic.partitions)
    for result, outcome in zip(results, outcomes, strict=True):
        result.error_code, result.error_message = outcome
    return response


@handles(
    ListPartitionReassignmentsRequest, versions=(0, 0), error_reply=partial(refuse_each, error_message=None)
)
async def list_partition_reassignments(
    context: Context, request: ListPartitionReassignmentsRequest
) -> ListPartitionReassignmentsResponse:
    context.require_cluster(Operation.DESCRIBE)
    image = context.image
    if request.topics is None:
        topics = [(topic.name, list(topic.partitions)) for topic in image.topics.values()]
    else:
        topics = [(topic.name, topic.partition_indexes) for topic in request.topics]
    response = ListPartitionReassignmentsResponse(error_message=None)
    for name, indexes in topics:
        if moving := [
            OngoingPartitionReassignment(
                partition_index=index,
                replicas=list(state.replicas),
                adding_replicas=list(state.adding_replicas),
                removing_replicas=list(state.removing_replicas),
            )
            for index in indexes
            if (state := image.partition(name, index)) and state.is_moving
        ]:
            response.topics.append(OngoingTopicReassignment(name=name, partitions=moving))
    return response
