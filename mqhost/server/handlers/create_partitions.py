"""CreatePartitions: add partitions to topics that exist."""

from collections import Counter
from typing import cast

from mqhost.bus.messages import controller
from mqhost.bus.messages.controller import NewPartitions
from mqhost.metadata.nodes import MAX_PARTITIONS
from mqhost.pacing import paced
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import create_partitions as api
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.handlers.topics import NAMED_TWICE, TOO_MANY
from mqhost.server.mutation_quota import ask_within_quota
from mqhost.server.registry import handles


@handles(api.CreatePartitionsRequest, versions=(0, 3), error_reply=refuse_each)
async def create_partitions(
    context: Context, request: api.CreatePartitionsRequest
) -> api.CreatePartitionsResponse:
    if len(request.topics) > MAX_PARTITIONS:
        return cast(
            api.CreatePartitionsResponse,
            refuse_each(request, ErrorCode.POLICY_VIOLATION, error_message=TOO_MANY),
        )
    counts = Counter(topic.name for topic in request.topics)
    results = {name: api.CreatePartitionsTopicResult(name=name) for name in counts}
    accepted = []
    async for topic in paced(request.topics):
        result = results[topic.name]
        if counts[topic.name] > 1:
            result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, NAMED_TWICE
        elif not context.allows(Operation.ALTER, ResourceType.TOPIC, topic.name):
            result.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        else:
            given = None if topic.assignments is None else [each.broker_ids for each in topic.assignments]
            accepted.append(NewPartitions(topic.name, topic.count, given))
    if accepted:
        call = controller.CreatePartitions(accepted, context.cause, request.validate_only)
        outcomes = await ask_within_quota(context, call, request.timeout_ms, may_refuse=context.version >= 3)
        for new, outcome in zip(accepted, outcomes, strict=True):
            results[new.topic].error_code, results[new.topic].error_message = outcome
    return api.CreatePartitionsResponse(results=list(results.values()))
