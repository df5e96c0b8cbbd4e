"""DeleteRecords: move a partition's log start offset forward, which deletes its oldest records."""

import asyncio
from contextlib import suppress
from functools import partial

from mqhost.disk.record_search import deletion_before
from mqhost.observe.reports import CLEARING_CLIENT_ID
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import delete_records as api
from mqhost.protocol.refusal import refuse_each
from mqhost.replication.replica import Replica
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_HIGH_WATERMARK = -1


@handles(api.DeleteRecordsRequest, versions=(0, 2), error_reply=partial(refuse_each, low_watermark=-1))
async def delete_records(context: Context, request: api.DeleteRecordsRequest) -> api.DeleteRecordsResponse:
    """Answered once every live follower has moved its log start too, so that no election undoes it."""
    response: api.DeleteRecordsResponse = refuse_each(request, ErrorCode.REQUEST_TIMED_OUT, low_watermark=-1)
    trimmed = []
    entries = (
        (topic.name, asked, result)
        for topic, answered in zip(request.topics, response.topics, strict=True)
        for asked, result in zip(topic.partitions, answered.partitions, strict=True)
    )
    async for name, asked, result in paced(entries):
        try:
            trimmed.append((*_trim(context, name, asked), result))
        except ApiError as error:
            result.error_code = error.code
    with suppress(TimeoutError):
        async with context.broker.environment.clock.liveness.timeout(max(request.timeout_ms, 0)):
            async for replica, offset, _ in paced(trimmed):
                await _followers_reach(context, replica, offset)
    async for replica, offset, result in paced(trimmed):
        if replica.leader is None:
            result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        elif (low_watermark := _low_watermark(context, replica)) >= offset:
            result.error_code, result.low_watermark = ErrorCode.NONE, low_watermark
    return response


def _trim(context: Context, topic: str, asked: api.DeleteRecordsPartition) -> tuple[Replica, int]:
    context.require(Operation.DELETE, ResourceType.TOPIC, topic)
    if topic in context.image.topics and context.image.topics[topic].is_internal:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION)
    replica = context.broker.replicas.find_leader(topic, asked.partition_index)
    policy = replica.log.config.cleanup_policy
    if policy and "delete" not in policy:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    offset = replica.log.high_watermark if asked.offset == _HIGH_WATERMARK else asked.offset
    if offset < 0:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
    deletion = None
    if context.client_id != CLEARING_CLIENT_ID:
        now_ms, cause = context.broker.environment.clock.wall_ms(), f"client {context.client_id!r} trimmed it"
        deletion = deletion_before(replica.log, offset, now_ms, cause)
    replica.delete_records_before(offset)
    replica.log.note_deletion(deletion)
    return replica, offset


def _low_watermark(context: Context, replica: Replica) -> int:
    """The lowest log start offset among the live replicas (KIP-107)."""
    brokers = context.image.brokers
    followers = replica.require_leader().followers.items()
    live = [f.log_start_offset for id, f in followers if id in brokers and not brokers[id].fenced]
    return min([replica.log.log_start_offset, *live])


async def _followers_reach(context: Context, replica: Replica, offset: int) -> None:
    changed = asyncio.Event()

    def on_change(replica: Replica) -> None:
        changed.set()

    replica.watchers[on_change] = None
    try:
        while replica.leader is not None and _low_watermark(context, replica) < offset:
            changed.clear()
            await changed.wait()
    finally:
        del replica.watchers[on_change]
