"""DescribeProducers: a partition's producer state, which shows hanging transactions (KIP-664)."""

from collections.abc import Callable
from functools import cache, partial

from mqhost.config.topic import check_topic_name
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_producers as api
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles


def _refuse_topic(topic: api.TopicRequest, code: int, message: str | None = None) -> api.TopicResponse:
    partitions = [
        api.PartitionResponse(partition_index=index, error_code=code, error_message=message)
        for index in topic.partition_indexes
    ]
    return api.TopicResponse(name=topic.name, partitions=partitions)


@handles(api.DescribeProducersRequest, versions=(0, 0), error_reply=refuse_each)
async def describe_producers(
    context: Context, request: api.DescribeProducersRequest
) -> api.DescribeProducersResponse:
    """Followers answer too, since they keep the same producer state."""
    look_up = cache(partial(_producers_of_partition, context))  # A partition may be named many times.
    topics = [await _producers_of_topic(context, topic, look_up) async for topic in paced(request.topics)]
    return api.DescribeProducersResponse(topics=topics)


async def _producers_of_topic(
    context: Context, topic: api.TopicRequest, look_up: Callable[[str, int], api.PartitionResponse]
) -> api.TopicResponse:
    try:
        check_topic_name(topic.name)
        context.require(Operation.READ, ResourceType.TOPIC, topic.name)
    except ApiError as error:
        return _refuse_topic(topic, error.code, error.message)
    if topic.name not in context.image.topics:
        return _refuse_topic(topic, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The topic does not exist.")
    partitions = [look_up(topic.name, index) async for index in paced(topic.partition_indexes)]
    return api.TopicResponse(name=topic.name, partitions=partitions)


def _producers_of_partition(context: Context, topic: str, index: int) -> api.PartitionResponse:
    try:
        producers = context.broker.replicas.find(topic, index).log.producers
    except ApiError as error:
        return api.PartitionResponse(partition_index=index, error_code=error.code)
    states = [
        api.ProducerState(
            producer_id=producer.producer_id,
            producer_epoch=producer.epoch,
            last_sequence=producer.last_sequence,
            last_timestamp=producer.last_timestamp,
            coordinator_epoch=producer.coordinator_epoch,
            current_txn_start_offset=producer.transaction_first_offset,
        )
        for producer in producers
    ]
    return api.PartitionResponse(partition_index=index, active_producers=states)
