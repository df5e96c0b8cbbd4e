"""The share coordinator's requests, keys 83 to 87. Kafka's brokers send them, and ours use the bus instead.

All five have one shape: a group, and a list of topics with a list of partitions each.
"""

from typing import Any

from mqhost.bus.messages.share import StateAction, StateOperation, StateResult, UseShareState
from mqhost.pacing import paced
from mqhost.protocol.messages.delete_share_group_state import DeleteShareGroupStateRequest
from mqhost.protocol.messages.initialize_share_group_state import InitializeShareGroupStateRequest
from mqhost.protocol.messages.read_share_group_state import ReadShareGroupStateRequest
from mqhost.protocol.messages.read_share_group_state_summary import ReadShareGroupStateSummaryRequest
from mqhost.protocol.messages.write_share_group_state import WriteShareGroupStateRequest
from mqhost.protocol.refusal import refuse_each
from mqhost.protocol.schema import Message
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.share.state_machine import as_structs, as_tuples

_OPERATIONS_AT_ONCE = 64


@handles(InitializeShareGroupStateRequest, versions=(0, 0), error_reply=refuse_each)
async def initialize_share_group_state(
    context: Context, request: InitializeShareGroupStateRequest
) -> Message:
    return await _carry_out(context, request, StateAction.INITIALIZE)


@handles(ReadShareGroupStateRequest, versions=(0, 0), error_reply=refuse_each)
async def read_share_group_state(context: Context, request: ReadShareGroupStateRequest) -> Message:
    return await _carry_out(context, request, StateAction.READ)


@handles(WriteShareGroupStateRequest, versions=(0, 1), error_reply=refuse_each)
async def write_share_group_state(context: Context, request: WriteShareGroupStateRequest) -> Message:
    """v1 adds the number of finished records, from which the lag is computed."""
    return await _carry_out(context, request, StateAction.WRITE)


@handles(DeleteShareGroupStateRequest, versions=(0, 0), error_reply=refuse_each)
async def delete_share_group_state(context: Context, request: DeleteShareGroupStateRequest) -> Message:
    return await _carry_out(context, request, StateAction.DELETE)


@handles(ReadShareGroupStateSummaryRequest, versions=(0, 1), error_reply=refuse_each)
async def read_share_group_state_summary(
    context: Context, request: ReadShareGroupStateSummaryRequest
) -> Message:
    return await _carry_out(context, request, StateAction.SUMMARIZE)


async def _carry_out(context: Context, request: Any, action: StateAction) -> Message:
    context.require_cluster(Operation.CLUSTER_ACTION)
    response = request.RESPONSE()
    if not request.group_id or not all(topic.partitions for topic in request.topics):
        return response  # type: ignore[no-any-return]
    topic_layout = response.FIELDS["results"].kind
    async for topic in paced(request.topics, 1):
        response.results.append(answered := topic_layout(topic_id=topic.topic_id))
        async for start in paced(range(0, len(topic.partitions), _OPERATIONS_AT_ONCE), 1):
            some = topic.partitions[start : start + _OPERATIONS_AT_ONCE]
            call = UseShareState(
                [_operation(action, request.group_id, topic.topic_id, vars(p)) for p in some]
            )
            for asked, result in zip(
                some, await context.broker.share.coordinator.use_state(call), strict=True
            ):
                answered.partitions.append(
                    _entry(topic_layout.FIELDS["partitions"].kind, asked.partition, result)
                )
    return response  # type: ignore[no-any-return]


def _operation(action: StateAction, group_id: str, topic_id: bytes, given: dict[str, Any]) -> StateOperation:
    return StateOperation(
        action,
        group_id,
        topic_id,
        given["partition"],
        given.get("state_epoch", 0),
        0 if action is StateAction.SUMMARIZE else given.get("leader_epoch", 0),
        given.get("start_offset", -1),
        given.get("delivery_complete_count", -1),
        as_tuples(given.get("state_batches", ())),
    )


def _entry(layout: Any, partition: int, result: StateResult) -> Any:
    entry = layout(partition=partition, error_code=result.error_code)
    if not result.error_code:
        known = result._asdict() | {"delivery_complete_count": result.finished_count}
        vars(entry).update({name: value for name, value in known.items() if name in layout.FIELDS})
        if result.batches:
            entry.state_batches = as_structs(layout.FIELDS["state_batches"].kind, result.batches)
    return entry
