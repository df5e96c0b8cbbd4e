"""Asking the controller to create or delete partitions, within the client's controller_mutation_rate.

Only a change that would succeed is paid for. So under a quota, the request is validated first, then charged
(`quotas/mutations.py`), and then as much of it as was admitted is carried out.
"""

from dataclasses import replace
from typing import Any

from mqhost.bus.messages.controller import (
    ChargeMutations,
    CreatedTopic,
    CreatePartitions,
    CreateTopics,
    DeleteTopics,
    Outcome,
)
from mqhost.protocol.error_codes import ErrorCode
from mqhost.server.context import Context

Mutation = CreateTopics | CreatePartitions | DeleteTopics

_REFUSAL = Outcome(ErrorCode.THROTTLING_QUOTA_EXCEEDED, "The client has passed its controller_mutation_rate.")


async def ask_within_quota(context: Context, call: Mutation, timeout_ms: int, may_refuse: bool) -> list[Any]:
    """The call's outcomes. Without `may_refuse`, all is carried out and the client only waits afterwards."""
    if context.broker.quotas is None:
        return await _ask(context, call, timeout_ms)
    from mqhost.metadata.quotas import MUTATION, path_of
    from mqhost.server.throttling import find_quota, throttle

    if (quota := find_quota(context, MUTATION)) is None:
        return await _ask(context, call, timeout_ms)
    costs = await _partitions_changed(context, call, timeout_ms)
    charge = ChargeMutations(path_of(quota.account), quota.value, list(costs.values()), may_refuse)
    admitted, throttle_ms = await context.ask_controller(charge, timeout_ms)
    throttle(context, quota, throttle_ms)
    refused = set(list(costs)[admitted:])
    field = "topic_ids" if isinstance(call, DeleteTopics) else "topics"
    entries = getattr(call, field)
    rest: dict[str, Any] = {field: [entry for index, entry in enumerate(entries) if index not in refused]}
    outcomes = iter(await _ask(context, replace(call, **rest), timeout_ms))
    refusal = CreatedTopic(_REFUSAL) if isinstance(call, CreateTopics) else _REFUSAL
    return [refusal if index in refused else next(outcomes) for index in range(len(entries))]


async def _ask(context: Context, call: Any, timeout_ms: int) -> list[Any]:
    outcomes: list[Any] = await context.ask_controller(call, timeout_ms)
    return outcomes


async def _partitions_changed(context: Context, call: Mutation, timeout_ms: int) -> dict[int, int]:
    """By the index of each entry that would succeed."""
    image = context.image
    if isinstance(call, DeleteTopics):
        topics = map(image.topics_by_id.get, call.topic_ids)
        return {index: len(topic.partitions) for index, topic in enumerate(topics) if topic}
    tried = await _ask(context, replace(call, validate_only=True), timeout_ms)
    if isinstance(call, CreateTopics):
        return {index: each.partitions for index, each in enumerate(tried) if not each.outcome.error_code}
    return {
        index: wanted.total - len(image.topics[wanted.topic].partitions)
        for index, wanted in enumerate(call.topics)
        if not tried[index].error_code and wanted.topic in image.topics
    }
