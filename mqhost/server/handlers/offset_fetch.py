"""OffsetFetch. v2 can ask for all topics, v8 for many groups, v9 as a member, and v10 by topic id."""

from collections.abc import Hashable
from copy import copy
from functools import partial

from mqhost.groups.offsets.requests import NO_OFFSET, fetch_offsets
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import offset_fetch as api
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_GROUP_ERROR_VERSION = 2
_BATCHED_VERSION = 8
_TOPIC_ID_VERSION = 10


def _as_group(request: api.OffsetFetchRequest) -> api.OffsetFetchRequestGroup:
    """The one group of a request from before they were batched."""
    topics = [api.OffsetFetchRequestTopics(**vars(topic)) for topic in request.topics or ()]
    return api.OffsetFetchRequestGroup(
        group_id=request.group_id, topics=None if request.topics is None else topics
    )


def _unbatched(topics: list[api.OffsetFetchResponseTopics]) -> list[api.OffsetFetchResponseTopic]:
    return [
        api.OffsetFetchResponseTopic(
            name=topic.name,
            partitions=[api.OffsetFetchResponsePartition(**vars(p)) for p in topic.partitions],
        )
        for topic in topics
    ]


def _failed(topic: api.OffsetFetchRequestTopics, code: int) -> api.OffsetFetchResponseTopics:
    partitions = [
        api.OffsetFetchResponsePartitions(partition_index=index, committed_offset=NO_OFFSET, error_code=code)
        for index in topic.partition_indexes
    ]
    return api.OffsetFetchResponseTopics(name=topic.name, topic_id=topic.topic_id, partitions=partitions)


def _refuse(request: api.OffsetFetchRequest, code: int) -> api.OffsetFetchResponse:
    return api.OffsetFetchResponse(
        error_code=code,
        topics=_unbatched([_failed(topic, code) for topic in _as_group(request).topics or ()]),
        groups=[
            api.OffsetFetchResponseGroup(group_id=group.group_id, error_code=code) for group in request.groups
        ],
    )


@handles(api.OffsetFetchRequest, versions=(1, 10), error_reply=_refuse)
async def offset_fetch(context: Context, request: api.OffsetFetchRequest) -> api.OffsetFetchResponse:
    if context.version >= _BATCHED_VERSION:
        fetch = partial(_fetch_group, context, require_stable=request.require_stable)
        return api.OffsetFetchResponse(groups=await answer_each(request.groups, fetch, _question))
    group = await _fetch_group(context, _as_group(request), request.require_stable)
    if group.error_code and context.version < _GROUP_ERROR_VERSION:
        return _refuse(request, group.error_code)
    return api.OffsetFetchResponse(error_code=group.error_code, topics=_unbatched(group.topics))


def _question(group: api.OffsetFetchRequestGroup) -> Hashable:
    """Entries with equal keys share one answer. That is only for those that ask for all offsets."""
    return (group.group_id, group.member_id, group.member_epoch) if group.topics is None else id(group)


async def _fetch_group(
    context: Context, request: api.OffsetFetchRequestGroup, require_stable: bool
) -> api.OffsetFetchResponseGroup:
    try:
        context.require(Operation.DESCRIBE, ResourceType.GROUP, request.group_id)
        allowed, refused = await _screen(context, request.topics) if request.topics else ([], [])
        if request.topics is not None:
            request = copy(request)
            request.topics = allowed
        fetch = partial(fetch_offsets, request=request, require_stable=require_stable)
        topics = await context.broker.groups.run(request.group_id, fetch)
    except ApiError as error:
        # Old clients give up on COORDINATOR_NOT_AVAILABLE here, but retry on NOT_COORDINATOR.
        is_unavailable = error.code is ErrorCode.COORDINATOR_NOT_AVAILABLE
        code = ErrorCode.NOT_COORDINATOR if is_unavailable else error.code
        return api.OffsetFetchResponseGroup(group_id=request.group_id, error_code=code)
    if request.topics is None:
        topics = await _visible(context, topics)
    return api.OffsetFetchResponseGroup(group_id=request.group_id, topics=topics + refused)


async def _screen(
    context: Context, topics: list[api.OffsetFetchRequestTopics]
) -> tuple[list[api.OffsetFetchRequestTopics], list[api.OffsetFetchResponseTopics]]:
    allowed, refused = [], []
    async for topic in paced(topics):
        if context.version >= _TOPIC_ID_VERSION:
            if topic.topic_id not in context.image.topics_by_id:
                refused.append(_failed(topic, ErrorCode.UNKNOWN_TOPIC_ID))
                continue
            topic.name = context.image.topics_by_id[topic.topic_id].name
        if context.allows(Operation.DESCRIBE, ResourceType.TOPIC, topic.name):
            allowed.append(topic)
        else:
            refused.append(_failed(topic, ErrorCode.TOPIC_AUTHORIZATION_FAILED))
    return allowed, refused


async def _visible(
    context: Context, topics: list[api.OffsetFetchResponseTopics]
) -> list[api.OffsetFetchResponseTopics]:
    visible = []
    async for topic in paced(topics):
        known = context.image.topics.get(topic.name)
        if known and context.allows(Operation.DESCRIBE, ResourceType.TOPIC, topic.name, quietly=True):
            topic.topic_id = known.id
            visible.append(topic)
    return visible
