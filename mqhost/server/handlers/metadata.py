"""Metadata: which brokers there are, and which of them leads each partition."""

from contextlib import suppress
from typing import Any

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.config.topic import check_topic_name
from mqhost.metadata.image import Topic
from mqhost.metadata.nodes import INTERNAL_TOPICS, MAX_PARTITIONS, NO_LEADER, Endpoint, PartitionState
from mqhost.pacing import ENTRY_WORK, Pacer, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import metadata as api
from mqhost.protocol.schema import NO_UUID
from mqhost.security.resources import CLUSTER_NAME, Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.mutation_quota import ask_within_quota
from mqhost.server.registry import CloseConnection, handles

# How long to wait for a topic to be auto-created. After that it is reported unknown, and the client retries.
_AUTO_CREATION_WAIT_MS = 1000


def _refuse(request: api.MetadataRequest, code: int) -> api.MetadataResponse:
    topics = [
        api.MetadataResponseTopic(error_code=code, name=topic.name or "", topic_id=topic.topic_id)
        for topic in request.topics or ()
    ]
    return api.MetadataResponse(topics=topics, error_code=code)


@handles(api.MetadataRequest, versions=(0, 13), error_reply=_refuse)
async def metadata(context: Context, request: api.MetadataRequest) -> api.MetadataResponse:
    """v4 makes auto-creation optional, v7 adds leader epochs, and from v12 topics can be asked for by id."""
    image, asked = context.image, request.topics
    if asked is None or (not asked and context.version == 0):
        found: list[Topic | api.MetadataResponseTopic] = list(await visible_topics(context))
    elif context.version < 12 and any(topic.name is None or topic.topic_id != NO_UUID for topic in asked):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    elif topic_ids := dict.fromkeys(topic.topic_id for topic in asked if topic.topic_id != NO_UUID):
        found = [_by_id(context, topic_id) async for topic_id in paced(topic_ids)]
    else:
        names = list(dict.fromkeys(topic.name or "" for topic in asked))
        found = await _by_name(context, names, request.allow_auto_topic_creation)
    live = live_brokers(context)
    response = api.MetadataResponse(
        brokers=listed_brokers(context, live),
        cluster_id=image.cluster_id,
        controller_id=admin_broker(context),
        topics=[_describe(context, each, live) if isinstance(each, Topic) else each for each in found],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = cluster_operations(context)
    if request.include_topic_authorized_operations:
        async for topic in paced(response.topics):
            if topic.name is not None and topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                operations = context.authorized_operations(ResourceType.TOPIC, topic.name)
                topic.topic_authorized_operations = operations
    return response


def live_brokers(context: Context) -> dict[int, Endpoint]:
    """The brokers to tell a client of. If there are none, close the connection, as a stopped broker would.

    A client that is told of no brokers forgets those that it knew, and may never ask again.
    """
    live = {id: endpoint for id in sorted(context.image.brokers) if (endpoint := context.endpoint_of(id))}
    if not live:
        raise CloseConnection("every broker is starting or stopping")
    return live


def listed_brokers(context: Context, live: dict[int, Endpoint]) -> list[api.MetadataResponseBroker]:
    return [
        api.MetadataResponseBroker(node_id=id, host=each.host, port=each.port, rack=context.image.rack_of(id))
        for id, each in live.items()
    ]


def admin_broker(context: Context) -> int:
    """The broker that clients are told is the controller. Any broker forwards admin requests to it."""
    own_id = context.broker.environment.broker_id
    return own_id if context.endpoint_of(own_id) else next(iter(live_brokers(context)))


def cluster_operations(context: Context) -> int:
    if context.allows_on_cluster(Operation.DESCRIBE):
        return context.authorized_operations(ResourceType.CLUSTER, CLUSTER_NAME)
    return 0


async def visible_topics(context: Context) -> list[Topic]:
    return [
        topic
        async for topic in paced(list(context.image.topics.values()))
        if context.allows(Operation.DESCRIBE, ResourceType.TOPIC, topic.name, quietly=True)
    ]


def _by_id(context: Context, topic_id: bytes) -> Topic | api.MetadataResponseTopic:
    topic = context.image.topics_by_id.get(topic_id)
    if topic and context.allows(Operation.DESCRIBE, ResourceType.TOPIC, topic.name):
        return topic
    code = ErrorCode.TOPIC_AUTHORIZATION_FAILED if topic else ErrorCode.UNKNOWN_TOPIC_ID
    return api.MetadataResponseTopic(error_code=code, name=None, topic_id=topic_id)


async def _by_name(
    context: Context, names: list[str], may_create: bool
) -> list[Topic | api.MetadataResponseTopic]:
    image, environment = context.image, context.broker.environment
    may_create = may_create and environment.config.auto_create_topics_enable
    errors: dict[str, ErrorCode] = {}
    missing, pacer = [], Pacer()
    for name in names:  # Every client asks this often, so spare it the generator that `paced` is.
        if pacer.is_due_after(ENTRY_WORK):
            await pacer.give_way()
        try:
            context.require(Operation.DESCRIBE, ResourceType.TOPIC, name)
            if name not in image.topics:
                if may_create:
                    require_creation(context, name)
                check_topic_name(name)
                if may_create and name not in INTERNAL_TOPICS:
                    missing.append(NewTopic(name))
        except ApiError as error:
            errors[name] = error.code
    if 0 < len(missing) <= MAX_PARTITIONS:  # The controller would refuse a longer list as a whole.
        creation = CreateTopics(missing, f"client {context.client_id!r} used it before it existed")
        # Kafka answers first, so its clients have to ask again. Under quotas, the topics must be paid for.
        if environment.config.timings == "kafka" and not context.broker.quotas:
            environment.bus.send(CONTROLLER, creation)
        else:
            with suppress(ApiError):
                await ask_within_quota(context, creation, _AUTO_CREATION_WAIT_MS, may_refuse=True)
            context.throttle_ms = 0  # Kafka only leaves such a topic unmade, and mutes nobody.
            if environment.config.timings == "kafka":
                errors |= {topic.name: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION for topic in missing}
    return [
        image.topics[name]
        if name in image.topics and name not in errors
        else api.MetadataResponseTopic(
            error_code=errors.get(name, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION), name=name
        )
        for name in names
    ]


def require_creation(context: Context, topic: str) -> None:
    if not context.allows_on_cluster(Operation.CREATE, quietly=True):
        context.require(Operation.CREATE, ResourceType.TOPIC, topic)


def placement(index: int, state: PartitionState, live: dict[int, Endpoint]) -> dict[str, Any]:
    """A partition's fields in both Metadata and DescribeTopicPartitions."""
    return {
        "partition_index": index,
        "leader_id": state.leader if state.leader in live else NO_LEADER,
        "leader_epoch": state.leader_epoch,
        "replica_nodes": state.replicas,
        "isr_nodes": state.isr,
        "offline_replicas": [broker_id for broker_id in state.replicas if broker_id not in live],
    }


def _describe(context: Context, topic: Topic, live: dict[int, Endpoint]) -> api.MetadataResponseTopic:
    partitions = []
    for index, state in topic.partitions.items():
        partition = api.MetadataResponsePartition(**placement(index, state, live))
        if partition.leader_id == NO_LEADER:
            partition.error_code = ErrorCode.LEADER_NOT_AVAILABLE
        if context.version == 0 and partition.offline_replicas:  # v0 has no field to list them.
            partition.error_code = partition.error_code or ErrorCode.REPLICA_NOT_AVAILABLE
            partition.replica_nodes = [broker_id for broker_id in state.replicas if broker_id in live]
        partitions.append(partition)
    return api.MetadataResponseTopic(
        name=topic.name, topic_id=topic.id, is_internal=topic.is_internal, partitions=partitions
    )
