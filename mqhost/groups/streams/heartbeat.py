"""StreamsGroupHeartbeat: the one request by which a thread of an app joins, gets its tasks, and leaves.

It is a consumer group's heartbeat with a topology in place of a subscription. A new app sees:

    heartbeat 1    epoch 2, no tasks, and the status MISSING_INTERNAL_TOPICS. The broker creates them.
    heartbeat 2    epoch 3, with its tasks.

A field that is null has not changed since the member's last heartbeat.
"""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import saved_wait_ms
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.heartbeat import UNCHANGED_TIMEOUT
from mqhost.groups.consumer.member import JOINING_EPOCH, LEAVING_EPOCH, STATIC_LEAVING_EPOCH
from mqhost.groups.group import Client, GroupStore
from mqhost.groups.streams.group import StreamsGroup
from mqhost.groups.streams.member import Member, MemberMetadata
from mqhost.groups.streams.membership import NOT_VALIDATED, TopicCreation
from mqhost.groups.streams.reconcile import Owned, reconcile
from mqhost.groups.streams.tasks import Role, Task, read_duties, task_ids
from mqhost.groups.streams.topology import Sizing, Status, Topology, converted, size
from mqhost.metadata.nodes import GROUP_CONFIGS
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import streams_group_heartbeat as api
from mqhost.protocol.messages import streams_group_records as stored

Request = api.StreamsGroupHeartbeatRequest
Response = api.StreamsGroupHeartbeatResponse


class Outcome(NamedTuple):
    response: Response
    missing_topics: tuple[stored.TopicInfo, ...]  # For the handler to create, with the client's rights.
    creation: TopicCreation


def heartbeat(store: GroupStore, request: Request, client: Client) -> Outcome:
    if request.member_epoch in (LEAVING_EPOCH, STATIC_LEAVING_EPOCH):
        return _leave(store, request)

    # A refusal undoes no record, so everything is checked before anything is written.
    owned = _owned(request)
    group = _find_group(store, request)
    is_new_group = store.groups.get(group.id) is not group
    member = _find_member(group, request, owned)
    topology = _agreed_topology(group, request, is_new_group)
    sizing = group.sizing
    if sizing is None or group.must_review_topics:
        sizing = size(topology, group.widths(topology.topics))
    if not sizing.problem:
        _check_tasks(request, sizing)

    if is_new_group:
        _install(group, topology)
    if group.is_empty:
        _delay_first_assignment(group)
    is_successor = member.current.epoch == STATIC_LEAVING_EPOCH and request.instance_id is not None
    if is_successor:
        member = _take_over(group, member, request.member_id)
    before, assigned = member.metadata, member.current.assigned
    member, cause = _update_member(group, member, request, client)
    _review_epoch(group, sizing, cause)
    if group.initial_delay not in store.liveness_timers:
        group.update_target()
    reconcile(group, member, owned)
    group.extend_session(member)
    if request.shutdown_application:
        group.shutdown_requester = group.shutdown_requester or member.id

    response = _response(group, member, sizing, client.version)
    if is_successor and len(group.members) == 1:  # The group was empty for a moment, which ends a shutdown.
        group.shutdown_requester = None
    has_new_tasks = member.current.assigned != assigned
    if has_new_tasks or request.member_epoch == JOINING_EPOCH:
        lists = (task_ids(api.ResponseTaskIds, member.current.assigned, role) for role in Role)
        response.active_tasks, response.standby_tasks, response.warmup_tasks = lists
    endpoint = member.metadata.user_endpoint
    if endpoint != before.user_endpoint or (endpoint and has_new_tasks):
        group.endpoints_epoch += 1
    if group.endpoints_epoch != request.endpoint_information_epoch:
        response.partitions_by_user_endpoint = _endpoints(group)
    if is_new_group:  # After a first heartbeat, Kafka keeps only what is in its records.
        group.endpoints_epoch, group.sizing = 0, None
    response.endpoint_information_epoch = group.endpoints_epoch
    return Outcome(response, sizing.missing, group.creation)


def _leave(store: GroupStore, request: Request) -> Outcome:
    group = store.group_of_type(request.group_id, StreamsGroup)
    if request.shutdown_application and group.members:  # Also from a member that has just been fenced.
        group.shutdown_requester = group.shutdown_requester or request.member_id
    member = group.find_member(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING_EPOCH:
        group.remove_members([member.id], f"a member left (client {member.metadata.client_id!r})")
    else:  # Its successor starts from the joining epoch, and may commit for all of these tasks.
        assigned = dict.fromkeys(member.current.assigned, JOINING_EPOCH)
        away = member.current._replace(epoch=STATIC_LEAVING_EPOCH, assigned=assigned, revoking={})
        group.write_current(member, away)
    return Outcome(Response(member_id=member.id, member_epoch=request.member_epoch), (), group.creation)


# Checking the request


def _owned(request: Request) -> Owned:
    if request.active_tasks is None or request.standby_tasks is None or request.warmup_tasks is None:
        return None
    return set(read_duties(request.active_tasks, request.standby_tasks, request.warmup_tasks))


def _find_group(store: GroupStore, request: Request) -> StreamsGroup:
    """A first member gets a group that is not stored yet. It may replace an empty classic group."""
    existing = store.groups.get(request.group_id)
    is_vacant = existing is None or (isinstance(existing, ClassicGroup) and existing.is_empty)
    if request.member_epoch == JOINING_EPOCH and is_vacant:
        return StreamsGroup(store, request.group_id)
    return store.group_of_type(request.group_id, StreamsGroup)


def _find_member(group: StreamsGroup, request: Request, owned: Owned) -> Member:
    """For a static member that comes back, this is its predecessor."""
    if request.member_epoch != JOINING_EPOCH:
        member = group.find_member(request.member_id, request.instance_id)
        known, epoch = member.current, request.member_epoch
        # The reply that raised its epoch may have been lost. That is safe if it claims only its own tasks.
        missed_reply = known.previous_epoch == epoch < known.epoch
        if epoch != known.epoch and not (
            missed_reply and owned is not None and owned <= known.assigned.keys()
        ):
            message = f"The member's epoch is {known.epoch}, not {epoch}. It must drop its tasks and rejoin."
            raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)
        return member
    if request.instance_id in group.static_members:
        predecessor = group.members[group.static_members[request.instance_id]]
        if predecessor.current.epoch != STATIC_LEAVING_EPOCH:
            message = f"Member {predecessor.id} still uses the instance id {request.instance_id}."
            raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
        return predecessor
    limit = group.store.config.group_streams_max_size
    if len(group.members) >= limit and request.member_id not in group.members:
        message = f"The group is full: group.streams.max.size is {limit}."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    return group.members.get(request.member_id) or Member(request.member_id)


def _agreed_topology(group: StreamsGroup, request: Request, is_new_group: bool) -> Topology:
    """The first member's stays. A member with an older one is let in, and told that it is behind."""
    if request.topology is None:
        return group.topology
    offered = Topology(converted(request.topology, stored.StreamsGroupTopologyValue))
    if is_new_group:
        return offered
    if offered.epoch >= group.topology.epoch and not offered.is_same_as(group.topology):
        raise ApiError(
            ErrorCode.INVALID_REQUEST,
            f"Group {group.id} has another topology, and Kafka 4.4 cannot update one. "
            "Delete the group, or use another application.id.",
        )
    return group.topology


def _check_tasks(request: Request, sizing: Sizing) -> None:
    for listed in (request.active_tasks, request.standby_tasks, request.warmup_tasks):
        for each in listed or ():
            count = sizing.task_counts.get(each.subtopology_id)
            if count is None or not all(0 <= partition < count for partition in each.partitions):
                message = (
                    f"The member claims a task of subtopology {each.subtopology_id} that does not exist."
                )
                raise ApiError(ErrorCode.INVALID_REQUEST, message)


# Changing the group


def _install(group: StreamsGroup, topology: Topology) -> None:
    if replaced := group.store.groups.get(group.id):
        replaced.delete()
    group.store.groups[group.id] = group
    group.write_topology(topology)


def _delay_first_assignment(group: StreamsGroup) -> None:
    """Threads that start together then share one assignment."""

    def assign() -> None:
        if group.members and group.sizing:  # Otherwise the next heartbeat does it.
            group.update_target()

    delay_ms = group.settings.streams_initial_rebalance_delay_ms
    if delay_ms and group.initial_delay not in group.store.liveness_timers:
        group.schedule(group.initial_delay, delay_ms, assign)


def _take_over(group: StreamsGroup, predecessor: Member, member_id: str) -> Member:
    """A restarted static member gets its predecessor's tasks."""
    target = group.target_of(predecessor.id)
    current = predecessor.current._replace(epoch=JOINING_EPOCH, previous_epoch=JOINING_EPOCH)
    group.erase_member(predecessor.id)
    group.write_metadata(member_id, predecessor.metadata)
    group.write_target(member_id, target)
    group.write_current(group.members[member_id], current)
    return group.members[member_id]


def _update_member(
    group: StreamsGroup, member: Member, request: Request, client: Client
) -> tuple[Member, str]:
    """Return the member as it is stored, and the cause of a rebalance if it needs one."""
    before, is_new, cause = member.metadata, member.id not in group.members, ""
    metadata = _updated(before, request, client)
    if is_new or metadata != before:
        group.write_metadata(member.id, metadata)
        # A static member may come back with another client id or address, and disturb nobody.
        if is_new or request.instance_id is None or _placement(metadata) != _placement(before):
            cause = f"a member {'joined' if is_new else 'changed'} (client {client.id!r})"
    member = group.members[member.id]
    if request.task_offsets is not None:
        member.task_offsets = _by_task(request.task_offsets)
    if request.task_end_offsets is not None:
        member.task_end_offsets = _by_task(request.task_end_offsets)
    return member, cause


def _updated(before: MemberMetadata, request: Request, client: Client) -> MemberMetadata:
    metadata = copy(before)
    metadata.client_id, metadata.client_host = client.id, client.host
    for name in ("instance_id", "rack_id", "process_id"):
        if (value := getattr(request, name)) is not None:
            setattr(metadata, name, value)
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT:
        metadata.rebalance_timeout_ms = request.rebalance_timeout_ms
    if request.topology is not None:
        metadata.topology_epoch = request.topology.epoch
    if request.client_tags is not None:
        tags = {tag.key: tag.value for tag in request.client_tags}
        metadata.client_tags = [stored.KeyValue(key=key, value=tags[key]) for key in sorted(tags)]
    if request.user_endpoint is not None:
        metadata.user_endpoint = converted(request.user_endpoint, stored.Endpoint)
    elif request.member_epoch == JOINING_EPOCH:
        metadata.user_endpoint = None
    return metadata


def _placement(metadata: MemberMetadata) -> tuple[object, ...]:
    return metadata.topology_epoch, metadata.rack_id, metadata.client_tags, metadata.process_id


def _by_task(offsets: list[api.TaskOffset]) -> dict[Task, int]:
    return {Task(each.subtopology_id, each.partition): each.offset for each in offsets}


def _review_epoch(group: StreamsGroup, sizing: Sizing, cause: str) -> None:
    """Raise the epoch, once, if there is a cause or if what the assignment rests on has changed."""
    topics_hash = group.hash_topics() if group.must_review_topics else group.topics_hash
    group.sizing, group.must_review_topics = sizing, False
    topology_epoch = NOT_VALIDATED if sizing.problem else group.topology.epoch
    settings = {"num.standby.replicas": str(group.settings.streams_num_standby_replicas)}
    if tags := group.settings.streams_rack_aware_assignment_tags:
        settings["rack.aware.assignment.tags"] = ",".join(tags)
    if (topics_hash, topology_epoch) != (group.topics_hash, group.validated_topology_epoch):
        cause = cause or "one of its topics was created, deleted or given more partitions"
    if settings != group.assignment_settings:
        cause = cause or "its assignment settings changed"
    if cause:
        group.rebalance_cause = (
            f"{cause}, but it gets no tasks: {sizing.problem[1]}" if sizing.problem else cause
        )
        group.write_basis(group.epoch + 1, topics_hash, topology_epoch, settings)


# The reply


def _response(group: StreamsGroup, member: Member, sizing: Sizing, version: int) -> Response:
    statuses = _statuses(group, member, sizing, version)
    return Response(
        member_id=member.id,
        member_epoch=member.current.epoch,
        heartbeat_interval_ms=_heartbeat_interval_ms(group, sizing),
        task_offset_interval_ms=group.settings.streams_task_offset_interval_ms,
        acceptable_recovery_lag=group.settings.streams_acceptable_recovery_lag,
        # Never null, which would leave the client with its old statuses.
        status=[api.Status(status_code=code, status_detail=detail) for code, detail in statuses],
    )


def _heartbeat_interval_ms(group: StreamsGroup, sizing: Sizing) -> int:
    """Kafka Streams fails when a source topic has been missing for two intervals.

    A short interval would fail an app whose test creates the topic a second after starting it. So while
    one is missing, the interval is Kafka's, unless the user has chosen it or the session is too short.
    """
    interval_ms = group.settings.streams_heartbeat_interval_ms
    if not sizing.problem or sizing.problem[0] is not Status.MISSING_SOURCE_TOPICS:
        return interval_ms
    if "streams.heartbeat.interval.ms" in group.store.image.settings(GROUP_CONFIGS + group.id):
        return interval_ms
    unhurried_ms = interval_ms + saved_wait_ms(
        group.store.config, BrokerConfig.group_streams_heartbeat_interval_ms
    )
    session_ms = group.settings.streams_session_timeout_ms
    return unhurried_ms if unhurried_ms < session_ms else max(interval_ms, session_ms // 2)


def _statuses(
    group: StreamsGroup, member: Member, sizing: Sizing, version: int
) -> Iterator[tuple[Status, str]]:
    own_epoch, epoch = member.metadata.topology_epoch, group.topology.epoch
    if own_epoch < epoch:
        yield Status.STALE_TOPOLOGY, f"The member has topology epoch {own_epoch}, and the group {epoch}."
    if group.initial_delay in group.store.liveness_timers:
        yield Status.ASSIGNMENT_DELAYED, "The assignment waits for streams.initial.rebalance.delay.ms."
    elif group.assignment_epoch < group.epoch:
        yield Status.ASSIGNMENT_DELAYED, "The assignment waits for streams.assignment.interval.ms."
    if sizing.problem:
        yield sizing.problem
    if requester := group.shutdown_requester:
        yield Status.SHUTDOWN_APPLICATION, f"Member {requester} asked the whole application to shut down."
    own_tags = {tag.key for tag in member.metadata.client_tags}
    lacking = [tag for tag in group.settings.streams_rack_aware_assignment_tags if tag not in own_tags]
    if lacking and version >= 1:
        yield Status.MISSING_CLIENT_TAGS, f"The app must set {', '.join(f'client.tag.{t}' for t in lacking)}."


def _endpoints(group: StreamsGroup) -> list[api.EndpointToPartitions]:
    """Which instance has which partitions' state, so that an interactive query can be sent there."""

    def listed(member: Member, role: Role) -> list[api.TopicPartition]:
        topics: dict[str, list[int]] = {}
        for topic, index in group.partitions_of(member.current.assigned, role):
            topics.setdefault(topic, []).append(index)
        return [api.TopicPartition(topic=topic, partitions=indexes) for topic, indexes in topics.items()]

    return [
        api.EndpointToPartitions(
            user_endpoint=converted(endpoint, api.ResponseEndpoint),
            active_partitions=listed(member, Role.ACTIVE),
            standby_partitions=listed(member, Role.STANDBY),
        )
        for member in group.members.values()
        if (endpoint := member.metadata.user_endpoint)
    ]
