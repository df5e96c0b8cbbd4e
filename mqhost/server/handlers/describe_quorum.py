"""DescribeQuorum: the one controller, described as if it were a KRaft quorum."""

from mqhost.bus.messages.controller import GetMetadataVersions
from mqhost.metadata.nodes import MEMBERS
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_quorum as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles

_METADATA_TOPIC = "__cluster_metadata"


@handles(api.DescribeQuorumRequest, versions=(0, 2))
async def describe_quorum(context: Context, request: api.DescribeQuorumRequest) -> api.DescribeQuorumResponse:
    """The controller is the one voter, brokers observe, and metadata versions stand for offsets."""
    context.require_cluster(Operation.DESCRIBE)
    asked = [(t.topic_name, each.partition_index) for t in request.topics for each in t.partitions]
    if asked != [(_METADATA_TOPIC, 0)]:
        unknown = [
            api.ResponseTopicData(
                topic_name=topic.topic_name,
                partitions=[
                    api.ResponsePartitionData(
                        partition_index=each.partition_index, error_code=ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                    )
                    for each in topic.partitions
                ],
            )
            for topic in request.topics
        ]
        return api.DescribeQuorumResponse(topics=unknown)
    latest, by_broker = await context.ask_controller(GetMetadataVersions())
    now_ms = context.broker.environment.clock.wall_ms()
    # Nodes share one range of ids. The controller is 0, unless a Compose file gave that to a broker.
    broker_ids = set(map(int, context.broker.environment.image.children(MEMBERS)))
    controller_id = min(set(range(len(broker_ids) + 1)) - broker_ids)
    quorum = api.ResponsePartitionData(
        leader_id=controller_id,
        leader_epoch=1,
        high_watermark=latest,
        current_voters=[_member(controller_id, latest, now_ms, is_current=True)],
        observers=[
            _member(broker_id, version, now_ms - silent_ms, is_current=version == latest)
            for broker_id, (version, silent_ms) in sorted(by_broker.items())
        ],
    )
    return api.DescribeQuorumResponse(
        topics=[api.ResponseTopicData(topic_name=_METADATA_TOPIC, partitions=[quorum])],
        nodes=[api.Node(node_id=controller_id)],
    )


def _member(node_id: int, version: int, heard_ms: int, *, is_current: bool) -> api.ReplicaState:
    return api.ReplicaState(
        replica_id=node_id,
        log_end_offset=version,
        last_fetch_timestamp=heard_ms,
        last_caught_up_timestamp=heard_ms if is_current else -1,
    )
