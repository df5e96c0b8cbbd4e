"""OffsetDelete: forget a group's offsets for topics that it no longer reads."""

from mqhost.groups.offsets.requests import delete_offsets
from mqhost.pacing import paced
from mqhost.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.handlers.offset_commit import reply_topics, screen
from mqhost.server.registry import handles


@handles(OffsetDeleteRequest, versions=(0, 0))
async def offset_delete(context: Context, request: OffsetDeleteRequest) -> OffsetDeleteResponse:
    context.require_group(Operation.DELETE, request.group_id)
    accepted, outcomes = await screen(context, request)
    partitions = [(entry.name, entry.partition.partition_index) for entry, _ in accepted]
    codes = await context.broker.groups.run(
        request.group_id, lambda machine: delete_offsets(machine, request.group_id, partitions)
    )
    outcomes += [(entry, code) async for (entry, _), code in paced(zip(accepted, codes, strict=True))]
    return OffsetDeleteResponse(topics=reply_topics(request, outcomes))
