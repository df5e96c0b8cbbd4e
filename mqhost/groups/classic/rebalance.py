"""A classic rebalance: how the members of a group agree on who reads which partitions.

Each partition should have one reader, yet members come and go. The broker that coordinates the group does not
assign partitions. It waits until all members have joined, and one of them, the group's *leader*, assigns.
The *generation* counts the rebalances (`group.epoch` in the code). Suppose that consumer A reads orders-0 and
orders-1 in generation 4, and consumer B arrives:

1. *Join phase* (PreparingRebalance). B's JoinGroup is *parked*: it gets no reply yet. A's next heartbeat
   is answered REBALANCE_IN_PROGRESS. A commits offset 42 for orders-1, and sends JoinGroup too.
2. The phase ends when all have joined, or at the rebalance timeout, which removes those who have not.
   The generation becomes 5, and every JoinGroup is answered. Only the leader, A, is sent the subscriptions.
3. *Sync phase* (CompletingRebalance). Each member sends SyncGroup, and is parked until the leader's
   arrives with the assignment: orders-0 for A, orders-1 for B.
4. *Stable*. The outcome is stored, and each SyncGroup is answered with that member's share. B starts
   reading at offset 42.

A rebalance also starts when a member leaves, misses its session timeout or changes its subscription,
and when the leader rejoins because it saw a topic change. An empty group's first rebalance waits
`group.initial.rebalance.delay.ms` for more members. A *static* member, one with a `group.instance.id`
(KIP-345), keeps its place until its session ends, even if it does not rejoin. With a cooperative assignor
(KIP-429), moving a partition takes two such rebalances: one revokes it, and the next assigns it.

Invariants: a heartbeat, sync or commit from an older generation is refused, so a member that missed a
rebalance cannot overwrite its successor's offsets. Every parked request is answered, if only by an error.
"""

from collections.abc import Mapping

from mqhost.config.setting import MINUTE_MS
from mqhost.coordinator.timers import Action, Timer
from mqhost.groups.classic.kafka_python import FIRST_WAIT_MS, leaves_out_a_topic
from mqhost.groups.classic.membership import ClassicMembership, Member, State
from mqhost.groups.group import duration
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse

# A parked request normally keeps its member alive. But a new member's client may have given up and joined
# under another id, so a new member is removed after this long even while it is parked.
NEW_MEMBER_TIMEOUT_MS = 5 * MINUTE_MS


# The join phase


def request_rebalance(group: ClassicMembership, cause: str) -> None:
    """Start the join phase unless it is under way, and end it if nobody is missing."""
    if group.state is not State.PREPARING:
        _start_join_phase(group, cause)
    end_join_phase_if_ready(group)


def _start_join_phase(group: ClassicMembership, cause: str) -> None:
    if group.state is State.COMPLETING:  # The assignment that is on its way is out of date.
        for member in group.members.values():
            member.assignment = b""
            _answer_sync(group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    group.rebalance_cause = cause
    group.move_to(State.PREPARING)
    if group.is_first_rebalance:
        delay_ms = group.store.config.group_initial_rebalance_delay_ms
        if any(member.skipped_delay_ms for member in group.members.values()):  # See `kafka_python.py`.
            delay_ms = FIRST_WAIT_MS
        _wait_for_arrivals(group, delay_ms, group.rebalance_timeout_ms - delay_ms)
    else:
        _limit_join_phase(group, group.rebalance_timeout_ms)


def _wait_for_arrivals(group: ClassicMembership, delay_ms: int, remaining_ms: int) -> None:
    """An app's consumers often start together. Wait for as long as more arrive, to rebalance only once."""
    known_ids = set(group.members)

    def check() -> None:
        if remaining_ms > 0 and not known_ids.issuperset(group.members):
            _wait_for_arrivals(group, min(delay_ms, remaining_ms), remaining_ms - delay_ms)
        else:
            _end_join_phase(group)

    _set_phase_timeout(group, delay_ms, check)


def park_join(group: ClassicMembership, member: Member, ticket: int, cause: str) -> None:
    """Hold back a JoinGroup that `join.py` admitted, and rebalance. A retry replaces the earlier request.

    A ticket is the number by which a waiting request is answered later.
    """
    superseded = JoinGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS, member_id=member.id)
    _answer_join(group, member, superseded)
    group.parked_joins[member.id] = ticket
    request_rebalance(group, cause)


def heartbeat(group: ClassicMembership, request: HeartbeatRequest) -> ErrorCode:
    """The reply is how a member learns that it must rejoin."""
    member = group.member_of_generation(request.member_id, request.group_instance_id, request.generation_id)
    extend_session(group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS if group.state is State.PREPARING else ErrorCode.NONE


def end_join_phase_if_ready(group: ClassicMembership) -> None:
    """A first rebalance cannot know who is still to come, so only its delay ends the phase."""
    if group.state is State.PREPARING and group.have_all_joined and not group.is_first_rebalance:
        _end_join_phase(group)


def _end_join_phase(group: ClassicMembership) -> None:
    for member in list(group.members.values()):
        if member.id not in group.parked_joins and member.instance_id is None:  # Static members stay.
            remove_member(group, member)
    if group.members and not group.parked_joins:  # Only absent static members are left, so none can lead.
        _limit_join_phase(group, max(1, group.rebalance_timeout_ms))
        return
    if group.leader_id not in group.parked_joins:
        group.leader_id = next((each for each in group.members if each in group.parked_joins), None)
    group.start_generation()  # Picks the assignor (the "protocol"), and moves to the sync phase or Empty.
    if group.is_empty:
        group.store.liveness_timers.cancel(Timer("classic phase", group.id))
        group.save()
        group.emit(EventKind.GROUP_REBALANCED, "became empty", group.rebalance_cause)
        return
    for member in group.members.values():
        _answer_join(group, member, join_response(group, member))
        member.is_new = False
        extend_session(group, member)
    _set_phase_timeout(group, group.rebalance_timeout_ms, lambda: _drop_unsynced(group))


def join_response(group: ClassicMembership, member: Member) -> JoinGroupResponse:
    """Only the leader learns who the others are."""
    others = group.members.values() if member.id == group.leader_id else ()
    return JoinGroupResponse(
        generation_id=group.epoch,
        protocol_type=group.protocol_type,
        protocol_name=group.protocol,
        leader=group.leader_id or "",
        member_id=member.id,
        members=[
            JoinGroupResponseMember(
                member_id=other.id, group_instance_id=other.instance_id, metadata=group.metadata_of(other)
            )
            for other in others
        ],
    )


# The sync phase


def sync(group: ClassicMembership, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None:
    """Return the member's assignment, or None after parking the reply until the leader has sent it."""
    member = group.member_of_generation(request.member_id, request.group_instance_id, request.generation_id)
    names_other_protocol = group.protocol is not None and request.protocol_name not in (None, group.protocol)
    if names_other_protocol or request.protocol_type not in (None, group.protocol_type):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if group.state is State.PREPARING:
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
    group.unsynced_ids.discard(member.id)
    if group.state is State.STABLE:
        return _sync_response(group, member)
    _answer_sync(group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    group.parked_syncs[member.id] = ticket
    if member.id == group.leader_id:
        skipped_ms, member.skipped_delay_ms = member.skipped_delay_ms, 0
        if skipped_ms and leaves_out_a_topic(group, request):  # Only kafka-python: see `kafka_python.py`.
            _repeat_first_rebalance(group, skipped_ms - FIRST_WAIT_MS)
        else:
            _end_sync_phase(group, {given.member_id: given.assignment for given in request.assignments})
    return None


def _end_sync_phase(group: ClassicMembership, assignments: Mapping[str, bytes]) -> None:
    """The replies leave only once the group's record is committed, so a new coordinator will know it."""
    for member in group.members.values():
        member.assignment = bytes(assignments.get(member.id, b""))
        _answer_sync(group, member, _sync_response(group, member))
    group.move_to(State.STABLE)
    group.save()
    group.emit(EventKind.GROUP_REBALANCED, "rebalanced", group.rebalance_cause)


def _sync_response(group: ClassicMembership, member: Member) -> SyncGroupResponse:
    return SyncGroupResponse(
        protocol_type=group.protocol_type, protocol_name=group.protocol, assignment=member.assignment
    )


def _drop_unsynced(group: ClassicMembership) -> None:
    """A member that sends heartbeats but no SyncGroup would own partitions and never read them."""
    if group.unsynced_ids:
        cause = f"a member did not ask for its assignment within {duration(group.rebalance_timeout_ms)}"
        for member_id in sorted(group.unsynced_ids):
            remove_member(group, group.members[member_id])
        request_rebalance(group, cause)


def _repeat_first_rebalance(group: ClassicMembership, delay_ms: int) -> None:
    """Discard an assignment that was made without metadata, and join again: see `kafka_python.py`."""

    def stop_waiting() -> None:
        group.is_first_rebalance = False
        _limit_join_phase(group, group.rebalance_timeout_ms)
        end_join_phase_if_ready(group)

    _start_join_phase(group, group.rebalance_cause)
    group.is_first_rebalance = group.is_repeating_first_rebalance = True
    _set_phase_timeout(group, delay_ms, stop_waiting)


# Sessions, timeouts and parked requests


def extend_session(group: ClassicMembership, member: Member) -> None:
    timeout_ms = NEW_MEMBER_TIMEOUT_MS if member.is_new else member.session_timeout_ms

    def expire() -> None:
        is_waiting = member.id in group.parked_joins or member.id in group.parked_syncs
        if member.is_new or not is_waiting:
            remove_member(group, member)
            request_rebalance(group, f"a member missed its {duration(timeout_ms)} session timeout")

    group.schedule(_session(group, member.id), timeout_ms, expire)


def expect_member(group: ClassicMembership, member_id: str, timeout_ms: int) -> None:
    """The join phase waits for a client that was told to come back with this id."""

    def give_up() -> None:
        group.pending_ids.discard(member_id)
        end_join_phase_if_ready(group)

    group.pending_ids.add(member_id)
    group.schedule(_session(group, member_id), timeout_ms, give_up)


def remove_member(
    group: ClassicMembership, member: Member, error: ErrorCode = ErrorCode.UNKNOWN_MEMBER_ID
) -> None:
    member_id = "" if error is ErrorCode.UNKNOWN_MEMBER_ID else member.id
    _answer_join(group, member, JoinGroupResponse(error_code=error, member_id=member_id))
    _answer_sync(group, member, SyncGroupResponse(error_code=error))
    group.store.liveness_timers.cancel(_session(group, member.id))
    group.remove(member)


def _answer_join(group: ClassicMembership, member: Member, response: JoinGroupResponse) -> None:
    if member.id in group.parked_joins:
        group.store.decision.parked_replies.append((group.parked_joins.pop(member.id), response))


def _answer_sync(group: ClassicMembership, member: Member, response: SyncGroupResponse) -> None:
    if member.id in group.parked_syncs:
        group.store.decision.parked_replies.append((group.parked_syncs.pop(member.id), response))
        extend_session(group, member)


def _session(group: ClassicMembership, member_id: str) -> Timer:
    return Timer("classic session", group.id, member_id)


def _set_phase_timeout(group: ClassicMembership, delay_ms: int, action: Action) -> None:
    """A group is in one phase at a time, so this replaces the timeout of the phase before."""
    group.schedule(Timer("classic phase", group.id), delay_ms, action)


def _limit_join_phase(group: ClassicMembership, timeout_ms: int) -> None:
    _set_phase_timeout(group, timeout_ms, lambda: _end_join_phase(group))
