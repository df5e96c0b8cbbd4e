"""An operator's calls on where a share group stands: Describe-, Alter- and DeleteShareGroupOffsets."""

from mqhost.groups.modern.partitions import by_name
from mqhost.groups.share.group import ShareGroup
from mqhost.groups.state_machine import GroupStateMachine
from mqhost.metadata.features import require_feature
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import alter_share_group_offsets as alter
from mqhost.protocol.messages import delete_share_group_offsets as delete
from mqhost.protocol.messages import describe_share_group_offsets as describe
from mqhost.protocol.refusal import refuse_each
from mqhost.protocol.schema import NO_UUID
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_DescribedGroup = describe.DescribeShareGroupOffsetsResponseGroup
_DescribedTopic = describe.DescribeShareGroupOffsetsResponseTopic
_DescribedPartition = describe.DescribeShareGroupOffsetsResponsePartition


@handles(describe.DescribeShareGroupOffsetsRequest, versions=(0, 1), error_reply=refuse_each)
async def describe_share_group_offsets(
    context: Context, request: describe.DescribeShareGroupOffsetsRequest
) -> describe.DescribeShareGroupOffsetsResponse:
    """The start offset is the stored one, which trails the leader's. v1 adds the lag, which is exact."""
    require_feature(context.image, "share.version")

    async def answer(asked: describe.DescribeShareGroupOffsetsRequestGroup) -> _DescribedGroup:
        try:
            context.require(Operation.DESCRIBE, ResourceType.GROUP, asked.group_id)
            if not asked.group_id and asked.topics != []:
                raise ApiError(ErrorCode.INVALID_GROUP_ID)
            return _DescribedGroup(group_id=asked.group_id, topics=await _describe(context, asked))
        except ApiError as error:
            return _DescribedGroup(
                group_id=asked.group_id, error_code=error.code, error_message=error.message
            )

    groups = await answer_each(
        request.groups, answer, key=lambda g: g.group_id if g.topics is None else id(g)
    )
    return describe.DescribeShareGroupOffsetsResponse(groups=groups)


async def _describe(
    context: Context, asked: describe.DescribeShareGroupOffsetsRequestGroup
) -> list[_DescribedTopic]:
    def initialized(machine: GroupStateMachine) -> dict[str, list[int]]:
        group = machine.groups.get(asked.group_id)
        return by_name(machine.image, group.initialized) if isinstance(group, ShareGroup) else {}

    if asked.topics is None:
        wanted = [
            (name, indexes)
            for name, indexes in (await context.broker.groups.run(asked.group_id, initialized)).items()
            if context.allows(Operation.DESCRIBE, ResourceType.TOPIC, name, quietly=True)
        ]
    else:
        wanted = [(topic.topic_name, topic.partitions) for topic in asked.topics]
    topics = []
    async for name, indexes in paced(wanted):
        is_allowed = context.allows(Operation.DESCRIBE, ResourceType.TOPIC, name)
        code = ErrorCode.NONE if is_allowed else ErrorCode.TOPIC_AUTHORIZATION_FAILED
        known = context.image.topics.get(name) if is_allowed else None
        partitions = [
            _DescribedPartition(partition_index=index, start_offset=-1, error_code=code)
            async for index in paced(indexes, 1024)
        ]
        topics.append(
            _DescribedTopic(topic_name=name, topic_id=known.id if known else NO_UUID, partitions=partitions)
        )
    entries = [
        ((t.topic_id, p.partition_index), p) for t in topics if t.topic_id != NO_UUID for p in t.partitions
    ]
    found = await context.broker.share.group_state.describe(asked.group_id, list(dict(entries)))
    async for key, entry in paced(entries, 1024):
        stored, entry.lag = found[key]
        entry.start_offset, entry.leader_epoch = stored.start_offset, stored.leader_epoch
        entry.error_code = stored.error_code
    return topics


@handles(alter.AlterShareGroupOffsetsRequest, versions=(0, 0))
async def alter_share_group_offsets(
    context: Context, request: alter.AlterShareGroupOffsetsRequest
) -> alter.AlterShareGroupOffsetsResponse:
    """For a group with no members. It forgets the states and delivery counts of these partitions' records."""
    require_feature(context.image, "share.version")
    context.require_group(Operation.READ, request.group_id)
    response, start_offsets = alter.AlterShareGroupOffsetsResponse(), {}
    async for asked in paced(request.topics):
        known = context.image.topics.get(asked.topic_name)
        is_allowed = context.allows(Operation.READ, ResourceType.TOPIC, asked.topic_name)
        topic = alter.AlterShareGroupOffsetsResponseTopic(
            topic_name=asked.topic_name, topic_id=known.id if known else NO_UUID
        )
        response.responses.append(topic)
        async for each in paced(asked.partitions, 1024):
            entry = alter.AlterShareGroupOffsetsResponsePartition(partition_index=each.partition_index)
            topic.partitions.append(entry)
            if not is_allowed:
                entry.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            elif known is None or each.partition_index not in known.partitions:
                entry.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            else:
                start_offsets[known.id, each.partition_index] = each.start_offset
    await context.broker.share.group_state.reset(request.group_id, start_offsets)
    return response


@handles(delete.DeleteShareGroupOffsetsRequest, versions=(0, 0))
async def delete_share_group_offsets(
    context: Context, request: delete.DeleteShareGroupOffsetsRequest
) -> delete.DeleteShareGroupOffsetsResponse:
    """For a group with no members, and whole topics."""
    require_feature(context.image, "share.version")
    context.require_group(Operation.DELETE, request.group_id)
    entries = []
    async for asked in paced(request.topics):
        entries.append(entry := delete.DeleteShareGroupOffsetsResponseTopic(topic_name=asked.topic_name))
        if not context.allows(Operation.READ, ResourceType.TOPIC, asked.topic_name):
            entry.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        elif known := context.image.topics.get(asked.topic_name):
            entry.topic_id = known.id
    if allowed := [entry for entry in entries if not entry.error_code]:
        deleted = await context.broker.share.group_state.delete(
            request.group_id, {e.topic_id for e in allowed}
        )
        for entry in allowed:
            if entry.topic_id not in deleted:
                entry.topic_id, entry.error_code = NO_UUID, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                entry.error_message = "The group has no offsets for this topic."
    return delete.DeleteShareGroupOffsetsResponse(responses=entries)
