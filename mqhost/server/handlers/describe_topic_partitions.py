"""DescribeTopicPartitions: the topics of a Metadata reply, a page at a time (KIP-966)."""

from itertools import islice

from mqhost.config.topic import check_topic_name
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_topic_partitions as api
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.handlers.metadata import live_brokers, placement, visible_topics
from mqhost.server.registry import handles


@handles(api.DescribeTopicPartitionsRequest, versions=(0, 0), error_reply=refuse_each)
async def describe_topic_partitions(
    context: Context, request: api.DescribeTopicPartitionsRequest
) -> api.DescribeTopicPartitionsResponse:
    names = {topic.name for topic in request.topics or await visible_topics(context)}
    first_name, first_index = "", 0
    if cursor := request.cursor:
        first_name, first_index = cursor.topic_name, cursor.partition_index
        if first_index < 0 or (request.topics and first_name not in names):
            raise ApiError(ErrorCode.INVALID_REQUEST)
    limit = context.config.max_request_partition_size_limit
    room = max(1, min(request.response_partition_limit, limit))
    response = api.DescribeTopicPartitionsResponse()
    async for name in paced(sorted(name for name in names if name >= first_name)):
        if not room:
            response.next_cursor = api.ResponseCursor(topic_name=name, partition_index=0)
            break
        start = first_index if name == first_name else 0
        response.topics.append(page := _page(context, name, start, room))
        room -= len(page.partitions)
        end = start + len(page.partitions)
        if not page.error_code and end < len(context.image.topics[name].partitions):
            response.next_cursor = api.ResponseCursor(topic_name=name, partition_index=end)
            break
    return response


def _page(context: Context, name: str, start: int, room: int) -> api.DescribeTopicPartitionsResponseTopic:
    page, live = api.DescribeTopicPartitionsResponseTopic(name=name), live_brokers(context)
    try:
        context.require(Operation.DESCRIBE, ResourceType.TOPIC, name)
        page.topic_authorized_operations = context.authorized_operations(ResourceType.TOPIC, name)
        check_topic_name(name)
        if name not in context.image.topics:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    except ApiError as error:
        page.error_code = error.code
        return page
    topic = context.image.topics[name]
    page.topic_id, page.is_internal = topic.id, topic.is_internal
    page.partitions = [
        api.DescribeTopicPartitionsResponsePartition(
            **placement(index, state, live),
            eligible_leader_replicas=list(state.eligible_leaders),
            last_known_elr=list(state.last_known_eligible),
        )
        for index, state in islice(topic.partitions.items(), start, start + room)
    ]
    return page
