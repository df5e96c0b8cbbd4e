"""ListOffsets: find a partition's earliest or latest offset, or the first one at or after a timestamp."""

from collections import Counter

from mqhost.disk.time_lookup import TimestampedOffset, offset_for_timestamp, offset_of_max_timestamp
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import list_offsets as api
from mqhost.protocol.refusal import refuse_each
from mqhost.records.batch import NO_TIMESTAMP
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.tasks import let_others_run

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD = range(-1, -7, -1)
_FIRST_VERSIONS = {
    LATEST: 1,
    EARLIEST: 1,
    MAX_TIMESTAMP: 7,
    EARLIEST_LOCAL: 8,
    LATEST_TIERED: 9,
    EARLIEST_PENDING_UPLOAD: 11,
}
_CONSUMER, _DEBUGGING_REPLICA = -1, -2
_PARTITION_WORK = 20  # See `pacing.py`.


@handles(api.ListOffsetsRequest, versions=(1, 11), error_reply=refuse_each)
async def list_offsets(context: Context, request: api.ListOffsetsRequest) -> api.ListOffsetsResponse:
    """v2 adds the isolation level and v4 epochs. Later versions add the special timestamps above."""
    if request.isolation_level not in (0, 1):
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR)
    counts = Counter((t.name, asked.partition_index) for t in request.topics for asked in t.partitions)
    response, pacer = api.ListOffsetsResponse(), Pacer()
    for topic in request.topics:
        results: dict[int, api.ListOffsetsPartitionResponse] = {}
        for asked in topic.partitions:
            index = asked.partition_index
            result = results[index] = api.ListOffsetsPartitionResponse(partition_index=index)
            try:
                context.require(Operation.DESCRIBE, ResourceType.TOPIC, topic.name)
                if counts[topic.name, index] > 1:
                    raise ApiError(ErrorCode.INVALID_REQUEST)
                if found := await _look_up(context, request, topic.name, asked, pacer):
                    result.timestamp, result.offset, result.leader_epoch = found
            except ApiError as error:
                result.error_code = error.code
            except OSError:
                result.error_code = ErrorCode.KAFKA_STORAGE_ERROR
            if pacer.is_due_after(_PARTITION_WORK):
                await let_others_run()
        response.topics.append(
            api.ListOffsetsTopicResponse(name=topic.name, partitions=list(results.values()))
        )
        if pacer.is_due_after(_PARTITION_WORK):
            await let_others_run()
    return response


async def _look_up(
    context: Context,
    request: api.ListOffsetsRequest,
    topic: str,
    asked: api.ListOffsetsPartition,
    pacer: Pacer,
) -> TimestampedOffset | None:
    timestamp = asked.timestamp
    if timestamp < 0 and (timestamp not in _FIRST_VERSIONS or context.version < _FIRST_VERSIONS[timestamp]):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
    replica = context.broker.replicas.find(topic, asked.partition_index)
    replica.check_leader_epoch(asked.current_leader_epoch)
    if request.replica_id != _DEBUGGING_REPLICA:
        replica.require_leader()
    log = replica.log
    if timestamp in (EARLIEST, EARLIEST_LOCAL):
        return TimestampedOffset(-1, log.log_start_offset, log.epoch_at(log.log_start_offset))
    if timestamp in (LATEST_TIERED, EARLIEST_PENDING_UPLOAD):
        return None  # No segment is ever in remote storage.
    found = None
    if timestamp == MAX_TIMESTAMP:  # Among records that have no timestamp, the first wins.
        found = await offset_of_max_timestamp(log, pacer)
        found = found or await offset_for_timestamp(log, NO_TIMESTAMP, pacer)
    elif timestamp != LATEST:
        found = await offset_for_timestamp(log, timestamp, pacer)
    if request.replica_id != _DEBUGGING_REPLICA:
        replica.require_leader()  # It may have resigned during the search.
    is_consumer = request.replica_id == _CONSUMER
    end_offset = log.log_end_offset
    if is_consumer:
        end_offset = log.last_stable_offset if request.isolation_level else log.high_watermark
    if found and found.offset < end_offset:
        return found
    # A new leader's high watermark may still be behind the old leader's. Refuse until it has caught up, or a
    # consumer could see the end of the log move backwards (KIP-207).
    if is_consumer and log.high_watermark < replica.require_leader().epoch_start_offset:
        is_known = context.version >= 5
        raise ApiError(ErrorCode.OFFSET_NOT_AVAILABLE if is_known else ErrorCode.LEADER_NOT_AVAILABLE)
    return TimestampedOffset(-1, end_offset, replica.state.leader_epoch) if timestamp == LATEST else None
