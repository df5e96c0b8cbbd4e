"""OffsetForLeaderEpoch: the offset at which a leader epoch ended."""

from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.messages.offset_for_leader_epoch import (
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.tasks import let_others_run

_PARTITION_WORK = 20  # See `pacing.py`.


def _refuse(request: OffsetForLeaderEpochRequest, code: int) -> OffsetForLeaderEpochResponse:
    return OffsetForLeaderEpochResponse(
        topics=[
            OffsetForLeaderTopicResult(
                topic=topic.topic,
                partitions=[EpochEndOffset(error_code=code, partition=p.partition) for p in topic.partitions],
            )
            for topic in request.topics
        ]
    )


@handles(OffsetForLeaderEpochRequest, versions=(2, 4), error_reply=_refuse)
async def offset_for_leader_epoch(
    context: Context, request: OffsetForLeaderEpochRequest
) -> OffsetForLeaderEpochResponse:
    """How a consumer finds out that records it has read were lost in an election (KIP-320)."""
    response, pacer = OffsetForLeaderEpochResponse(), Pacer()
    for topic in request.topics:
        response.topics.append(result := OffsetForLeaderTopicResult(topic=topic.topic))
        for asked in topic.partitions:
            result.partitions.append(_epoch_end(context, topic.topic, asked))
            if pacer.is_due_after(_PARTITION_WORK):
                await let_others_run()
    return response


def _epoch_end(context: Context, topic: str, asked: OffsetForLeaderPartition) -> EpochEndOffset:
    try:
        if not context.allows_on_cluster(Operation.CLUSTER_ACTION, quietly=True):
            context.require(Operation.DESCRIBE, ResourceType.TOPIC, topic)
        replica = context.broker.replicas.find(topic, asked.partition)
        replica.check_leader_epoch(asked.current_leader_epoch)
        replica.require_leader()
    except ApiError as error:
        return EpochEndOffset(error_code=error.code, partition=asked.partition)
    epoch, end_offset = replica.log.end_offset_for_epoch(asked.leader_epoch)
    return EpochEndOffset(partition=asked.partition, leader_epoch=epoch, end_offset=end_offset)
