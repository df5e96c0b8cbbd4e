"""Streams groups (KIP-1071): StreamsGroupHeartbeat, StreamsGroupDescribe and the update of a description."""

from functools import partial

from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.config.cluster import INTERNAL_TOPICS
from mqhost.config.topic import check_topic_name
from mqhost.groups.consumer.heartbeat import UNCHANGED_TIMEOUT
from mqhost.groups.consumer.member import JOINING_EPOCH, STATIC_LEAVING_EPOCH
from mqhost.groups.group import Client
from mqhost.groups.streams.group import StreamsGroup
from mqhost.groups.streams.heartbeat import Outcome, heartbeat
from mqhost.groups.streams.membership import TopicCreation
from mqhost.groups.streams.topology import UNSIZED, Status, invalid_topology, listed, topic_names
from mqhost.metadata.features import require_feature
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.streams_group_describe import (
    DescribedGroup,
    StreamsGroupDescribeRequest,
    StreamsGroupDescribeResponse,
)
from mqhost.protocol.messages.streams_group_heartbeat import (
    StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
    Topology,
)
from mqhost.protocol.messages.streams_group_topology_description_update import (
    StreamsGroupTopologyDescriptionUpdateRequest,
    StreamsGroupTopologyDescriptionUpdateResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

_DENIED = ErrorCode.GROUP_AUTHORIZATION_FAILED
_DESCRIPTION_NOT_STORED = 1
_BROKER_DEFAULT = -1  # As a new topic's replication factor.


def _require_protocol(context: Context) -> None:
    require_feature(context.image, "streams.version")
    if "streams" not in context.config.group_coordinator_rebalance_protocols:
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)


@handles(StreamsGroupHeartbeatRequest, versions=(0, 1))
async def streams_group_heartbeat(
    context: Context, request: StreamsGroupHeartbeatRequest
) -> StreamsGroupHeartbeatResponse:
    """v1 adds the status for missing client tags."""
    _require_protocol(context)
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    context.was_member = True
    if request.topology:
        await _check_topics(context, request.topology)
    if mistake := _find_mistake(request):
        raise ApiError(ErrorCode.INVALID_REQUEST, mistake)
    if request.topology:
        _check_structure(request.topology)
    may_describe = partial(context.allows, Operation.DESCRIBE, ResourceType.TOPIC, quietly=True)
    client = Client(context.client_id, f"/{context.client_host}", context.version, may_describe)
    outcome = await context.broker.groups.run(
        request.group_id, lambda machine: heartbeat(machine, request, client)
    )
    if outcome.missing_topics:
        _start_creating(context, request.group_id, outcome)
    return outcome.response


async def _check_topics(context: Context, topology: Topology) -> None:
    names = dict.fromkeys(topic_names(topology.subtopologies))
    async for name in paced(names):
        if name in INTERNAL_TOPICS:
            raise invalid_topology(f"A topology may not use {name}, which is Kafka's own.")
        try:
            check_topic_name(name)
        except ApiError as error:
            raise invalid_topology(error.message or name) from None
    async for name in paced(names):
        context.require(Operation.DESCRIBE, ResourceType.TOPIC, name)


def _find_mistake(request: StreamsGroupHeartbeatRequest) -> str | None:
    if request.topology and any(each.source_topic_regex for each in request.topology.subtopologies):
        return "Kafka 4.4 takes no pattern for a streams group's source topics. Use group.protocol=classic."
    names = {"member": request.member_id, "group": request.group_id}
    for kind, name in (names | {"instance": request.instance_id, "rack": request.rack_id}).items():
        if name is not None and not name.strip():
            return f"The {kind} id must not be empty."
    lists = [request.active_tasks, request.standby_tasks, request.warmup_tasks]
    if request.member_epoch == JOINING_EPOCH:
        if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT or request.topology is None:
            return "A member that joins must give its rebalance timeout and its topology."
        if lists != [[], [], []]:
            return "A member that joins must give three empty lists of tasks."
    elif request.topology is not None:
        return "Only a member that joins gives a topology."
    if request.member_epoch == STATIC_LEAVING_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave for a while."
    if request.member_epoch < STATIC_LEAVING_EPOCH:
        return f"{request.member_epoch} is not a member epoch."
    if lists.count(None) not in (0, len(lists)):
        return "Give all three lists of tasks, or none."
    for offsets in filter(None, (request.task_offsets, request.task_end_offsets)):
        if len({(each.subtopology_id, each.partition) for each in offsets}) < len(offsets):
            return "The offset of a task is given twice."
    return None


def _check_structure(topology: Topology) -> None:
    if len({each.subtopology_id for each in topology.subtopologies}) < len(topology.subtopologies):
        raise invalid_topology("Two subtopologies have the same id.")
    for each in topology.subtopologies:
        for topic in each.state_changelog_topics:
            if topic.partitions != UNSIZED:
                raise invalid_topology(f"The changelog {topic.name} may not choose its partition count.")
        for group in each.copartition_groups:
            if not all(0 <= index < len(each.source_topics) for index in group.source_topics) or not all(
                0 <= index < len(each.repartition_source_topics) for index in group.repartition_source_topics
            ):
                raise invalid_topology(f"Subtopology {each.subtopology_id} joins a topic that it lacks.")


def _start_creating(context: Context, group_id: str, outcome: Outcome) -> None:
    """The heartbeat does not wait. What goes wrong shows only in the text of a status, as on Kafka."""
    creation, new_topics, forbidden = outcome.creation, [], []
    may_create_any = context.allows_on_cluster(Operation.CREATE, quietly=True)
    for topic in outcome.missing_topics:
        if may_create_any or context.allows(Operation.CREATE, ResourceType.TOPIC, topic.name):
            settings = {each.key: each.value for each in topic.topic_configs}
            replicas = topic.replication_factor or _BROKER_DEFAULT
            new_topics.append(NewTopic(topic.name, topic.partitions, replicas, [], settings))
        else:
            forbidden.append(topic.name)
    failures = [f"{t.name} ({creation.failures[t.name]})" for t in new_topics if t.name in creation.failures]
    for status in outcome.response.status or ():
        if status.status_code == Status.MISSING_INTERNAL_TOPICS:
            if forbidden:
                status.status_detail += f" The app has no ACL that lets it CREATE {listed(forbidden)}."
            if failures:
                status.status_detail += f" The broker could not make {listed(failures)}."
    if new_topics and not creation.is_running:
        creation.is_running = True
        call = CreateTopics(new_topics, f"the topology of streams group {group_id!r} needs it")
        context.broker.environment.tasks.spawn(_create(context, call, creation))


async def _create(context: Context, call: CreateTopics, creation: TopicCreation) -> None:
    try:
        outcomes = [created.outcome for created in await context.ask_controller(call)]
        creation.failures = {
            new.name: message or ErrorCode(code).name
            for new, (code, message) in zip(call.topics, outcomes, strict=True)
            if code not in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS)
        }
    except ApiError as error:
        creation.failures = {new.name: error.message or error.code.name for new in call.topics}
    finally:
        creation.is_running = False


@handles(StreamsGroupDescribeRequest, versions=(0, 1), error_reply=refuse_each)
async def streams_group_describe(
    context: Context, request: StreamsGroupDescribeRequest
) -> StreamsGroupDescribeResponse:
    """v1 names the assignor, and may ask for a description of the topology, which only a plug-in stores."""
    _require_protocol(context)

    async def describe(group_id: str) -> DescribedGroup:
        try:
            context.require_group(Operation.DESCRIBE, group_id)
            group = await context.broker.groups.run(
                group_id, lambda machine: machine.group_of_type(group_id, StreamsGroup).describe()
            )
            assert group.topology
            topics = sorted(set(topic_names(group.topology.subtopologies or ())))
            if not all(context.allows(Operation.DESCRIBE, ResourceType.TOPIC, name) for name in topics):
                message = "The group uses a topic that this client may not describe."
                raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, message)
        except ApiError as error:
            return DescribedGroup(group_id=group_id, error_code=error.code, error_message=error.message)
        if request.include_authorized_operations:
            group.authorized_operations = context.authorized_operations(ResourceType.GROUP, group_id)
        if request.include_topology_description:
            group.topology_description_status = _DESCRIPTION_NOT_STORED
        return group

    groups = await answer_each(request.group_ids, describe)
    groups.sort(key=lambda group: group.error_code != _DENIED)  # Kafka lists the denied ones first.
    return StreamsGroupDescribeResponse(groups=groups)


@handles(StreamsGroupTopologyDescriptionUpdateRequest, versions=(0, 0))
async def streams_group_topology_description_update(
    context: Context, request: StreamsGroupTopologyDescriptionUpdateRequest
) -> StreamsGroupTopologyDescriptionUpdateResponse:
    """Kafka hands the description to a Java plug-in (KIP-1331). This is its answer when it has none."""
    _require_protocol(context)
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    raise ApiError(ErrorCode.UNSUPPORTED_VERSION, "The broker has no plug-in for topology descriptions.")
