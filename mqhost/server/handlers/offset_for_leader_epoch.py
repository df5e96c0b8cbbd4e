"""OffsetForLeaderEpoch: the offset at which a leader epoch ended."""

from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.messages import offset_for_leader_epoch as api
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.tasks import let_others_run

_PARTITION_WORK = 20  # See `pacing.py`.


@handles(api.OffsetForLeaderEpochRequest, versions=(2, 4), error_reply=refuse_each)
async def offset_for_leader_epoch(
    context: Context, request: api.OffsetForLeaderEpochRequest
) -> api.OffsetForLeaderEpochResponse:
    """How a consumer finds out that records it has read were lost in an election (KIP-320)."""
    response, pacer = api.OffsetForLeaderEpochResponse(), Pacer()
    for topic in request.topics:
        response.topics.append(result := api.OffsetForLeaderTopicResult(topic=topic.topic))
        for asked in topic.partitions:
            result.partitions.append(_epoch_end(context, topic.topic, asked))
            if pacer.is_due_after(_PARTITION_WORK):
                await let_others_run()
    return response


def _epoch_end(context: Context, topic: str, asked: api.OffsetForLeaderPartition) -> api.EpochEndOffset:
    try:
        if not context.allows_on_cluster(Operation.CLUSTER_ACTION, quietly=True):
            context.require(Operation.DESCRIBE, ResourceType.TOPIC, topic)
        replica = context.broker.replicas.find(topic, asked.partition)
        replica.check_leader_epoch(asked.current_leader_epoch)
        replica.require_leader()
    except ApiError as error:
        return api.EpochEndOffset(error_code=error.code, partition=asked.partition)
    epoch, end_offset = replica.log.end_offset_for_epoch(asked.leader_epoch)
    return api.EpochEndOffset(partition=asked.partition, leader_epoch=epoch, end_offset=end_offset)
