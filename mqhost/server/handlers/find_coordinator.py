"""FindCoordinator: the leader of the internal partition that a key, such as a group id, hashes to."""

import re
from typing import Any

from mqhost.coordinator.partitioning import partition_for
from mqhost.metadata.nodes import OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC
from mqhost.pacing import paced
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import find_coordinator as api
from mqhost.security.resources import DENIALS, Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_GROUP, _TRANSACTION, _SHARE_PARTITION = 0, 1, 2
_KEY_TYPES = {
    _GROUP: (ResourceType.GROUP, OFFSETS_TOPIC),
    _TRANSACTION: (ResourceType.TRANSACTIONAL_ID, TRANSACTIONS_TOPIC),
}
_BATCHED_VERSION = 4
_SHARE_VERSION = 6
_SHARE_KEY = r"(?s).+:[\w-]{22}:[-+]?[0-9]{1,10}"  # The group id, the topic id and the partition.


def _nobody(code: int) -> dict[str, Any]:
    return {"error_code": code, "node_id": -1, "port": -1}


def _refuse(request: api.FindCoordinatorRequest, code: int) -> api.FindCoordinatorResponse:
    coordinators = [api.Coordinator(key=key, **_nobody(code)) for key in request.coordinator_keys]
    return api.FindCoordinatorResponse(coordinators=coordinators, **_nobody(code))


@handles(api.FindCoordinatorRequest, versions=(0, 6), error_reply=_refuse)
async def find_coordinator(
    context: Context, request: api.FindCoordinatorRequest
) -> api.FindCoordinatorResponse:
    """v4 takes many keys. v6 adds share-partitions, whose coordinators only brokers need."""
    if request.key_type == _SHARE_PARTITION and context.version >= _SHARE_VERSION:
        return await _find_share_coordinators(context, request.coordinator_keys)
    if request.key_type not in _KEY_TYPES:
        return _refuse(request, ErrorCode.INVALID_REQUEST)
    if context.version < _BATCHED_VERSION:
        return api.FindCoordinatorResponse(**_find(context, request.key_type, request.key))
    found = [
        api.Coordinator(key=key, **_find(context, request.key_type, key))
        async for key in paced(request.coordinator_keys)
    ]
    return api.FindCoordinatorResponse(coordinators=found)


async def _find_share_coordinators(context: Context, keys: list[str]) -> api.FindCoordinatorResponse:
    context.require_cluster(Operation.CLUSTER_ACTION)
    found = []
    async for key in paced(keys):
        if re.fullmatch(_SHARE_KEY, key, re.ASCII):
            await context.broker.share.persister.create_topic()
            found.append(api.Coordinator(key=key, **_leader_for(context, SHARE_STATE_TOPIC, key)))
        else:
            found.append(api.Coordinator(key=key, **_nobody(ErrorCode.INVALID_REQUEST)))
    return api.FindCoordinatorResponse(coordinators=found)


def _find(context: Context, key_type: int, key: str) -> dict[str, Any]:
    kind, topic_name = _KEY_TYPES[key_type]
    if not context.allows(Operation.DESCRIBE, kind, key):
        return _nobody(DENIALS[kind])
    return _leader_for(context, topic_name, key)


def _leader_for(context: Context, topic_name: str, key: str) -> dict[str, Any]:
    if topic := context.image.topics.get(topic_name):
        leader = topic.partitions[partition_for(key, len(topic.partitions))].leader
        if endpoint := context.endpoint_of(leader):
            return {"node_id": leader, "host": endpoint.host, "port": endpoint.port}
    return _nobody(ErrorCode.COORDINATOR_NOT_AVAILABLE)
