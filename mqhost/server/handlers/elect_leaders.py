"""ElectLeaders: ask the controller for preferred or unclean elections."""

from functools import partial

from mqhost.bus.messages.controller import ElectLeaders
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import elect_leaders as api
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles

_PREFERRED, _UNCLEAN = 0, 1


@handles(api.ElectLeadersRequest, versions=(0, 2), error_reply=partial(refuse_each, error_message=None))
async def elect_leaders(context: Context, request: api.ElectLeadersRequest) -> api.ElectLeadersResponse:
    """v1 adds unclean elections. With no list it means every partition, and reports those that needed one."""
    context.require_cluster(Operation.ALTER)
    if request.election_type not in (_PREFERRED, _UNCLEAN):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    asked = request.topic_partitions
    if asked is None:
        topics = [(topic.name, list(topic.partitions)) for topic in context.image.topics.values()]
    else:
        topics = [(topic.topic, topic.partitions) for topic in asked]
    keys = [(name, index) for name, indexes in topics for index in indexes]
    call = ElectLeaders(keys, request.election_type == _UNCLEAN, context.cause)
    outcomes = iter(await context.ask_controller(call, request.timeout_ms))
    response = api.ElectLeadersResponse()
    for name, indexes in topics:
        results = [
            api.PartitionResult(partition_id=index, error_code=code, error_message=message)
            for index, (code, message) in zip(indexes, outcomes, strict=False)
            if asked is not None or code != ErrorCode.ELECTION_NOT_NEEDED
        ]
        response.replica_election_results.append(
            api.ReplicaElectionResult(topic=name, partition_result=results)
        )
    return response
