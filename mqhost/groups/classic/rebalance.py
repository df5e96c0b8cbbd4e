"""The phases of a classic rebalance, and the timeouts that drive them.

Invariant: every parked JoinGroup and SyncGroup is answered. A member that leaves a phase, or the
group, gets its reply on the way out.
"""

from mqhost.config.setting import MINUTE_MS
from mqhost.groups.classic.group import ClassicGroup, Member, State
from mqhost.groups.classic.kafka_python import FIRST_WAIT_MS
from mqhost.groups.timers import Timer
from mqhost.groups.turn import Action, Turn, duration
from mqhost.observe.events import EventKind
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import GroupMetadataKey
from mqhost.protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from mqhost.protocol.messages.sync_group import SyncGroupResponse

# A new member's client may give up and join under another id, so its wait cannot keep it alive for ever.
NEW_MEMBER_TIMEOUT_MS = 5 * MINUTE_MS


def resume(turn: Turn, group: ClassicGroup) -> None:
    """Take over a stored group. Its members get a fresh session each."""
    for member in group.members.values():
        extend_session(turn, group, member)
    if len(group.members) > turn.config.group_max_size:
        rebalance(turn, group, "it has more members than group.max.size allows")


def store(turn: Turn, group: ClassicGroup) -> None:
    turn.write(GroupMetadataKey(group=group.id), group.to_record())


def rebalance(turn: Turn, group: ClassicGroup, cause: str) -> None:
    """Start the join phase unless it is under way, and end it if nobody is missing."""
    if group.state is not State.PREPARING:
        _start_join_phase(turn, group, cause)
    end_join_phase_if_ready(turn, group)


def repeat_first_rebalance(turn: Turn, group: ClassicGroup, delay_ms: int) -> None:
    """Drop the leader's assignment, and have the members join again while the leader gets its metadata."""

    def stop_waiting(turn: Turn) -> None:
        group.is_first_rebalance = False
        _end_phase_in(turn, group, group.rebalance_timeout_ms, lambda turn: _end_join_phase(turn, group))
        end_join_phase_if_ready(turn, group)

    _start_join_phase(turn, group, group.rebalance_cause)
    group.is_first_rebalance = True
    _end_phase_in(turn, group, delay_ms, stop_waiting)


def end_join_phase_if_ready(turn: Turn, group: ClassicGroup) -> None:
    if group.state is State.PREPARING and group.have_all_joined and not group.is_first_rebalance:
        _end_join_phase(turn, group)


def extend_session(turn: Turn, group: ClassicGroup, member: Member) -> None:
    timeout_ms = NEW_MEMBER_TIMEOUT_MS if member.is_new else member.session_timeout_ms

    def expire(turn: Turn) -> None:
        is_waiting = member.join_ticket is not None or member.sync_ticket is not None
        if member.is_new or not is_waiting:
            dismiss(turn, group, member)
            rebalance(turn, group, f"a member missed its {duration(timeout_ms)} session timeout")

    turn.schedule_for(group, _session(group, member.id), timeout_ms, expire)


def expect_member(turn: Turn, group: ClassicGroup, member_id: str, timeout_ms: int) -> None:
    """The join phase waits for a client that was told to come back with this id."""

    def give_up(turn: Turn) -> None:
        group.pending_ids.discard(member_id)
        end_join_phase_if_ready(turn, group)

    group.pending_ids.add(member_id)
    turn.schedule_for(group, _session(group, member_id), timeout_ms, give_up)


def dismiss(
    turn: Turn, group: ClassicGroup, member: Member, error: ErrorCode = ErrorCode.UNKNOWN_MEMBER_ID
) -> None:
    member_id = "" if error is ErrorCode.UNKNOWN_MEMBER_ID else member.id
    answer_join(turn, group, member, JoinGroupResponse(error_code=error, member_id=member_id))
    answer_sync(turn, group, member, SyncGroupResponse(error_code=error))
    turn.timers.cancel(_session(group, member.id))
    group.remove(member)


def answer_join(turn: Turn, group: ClassicGroup, member: Member, response: JoinGroupResponse) -> None:
    if member.join_ticket is not None:
        turn.reply(member.join_ticket, response)
        member.join_ticket = None
        group.joined_ids.remove(member.id)


def answer_sync(turn: Turn, group: ClassicGroup, member: Member, response: SyncGroupResponse) -> None:
    if member.sync_ticket is not None:
        turn.reply(member.sync_ticket, response)
        member.sync_ticket = None
        extend_session(turn, group, member)


def join_response(group: ClassicGroup, member: Member) -> JoinGroupResponse:
    """Only the leader learns who the others are."""
    others = group.members.values() if member.id == group.leader_id else ()
    return JoinGroupResponse(
        generation_id=group.generation,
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


def _session(group: ClassicGroup, member_id: str) -> Timer:
    return Timer("classic session", group.id, member_id)


def _end_phase_in(turn: Turn, group: ClassicGroup, delay_ms: int, action: Action) -> None:
    """A group is in one phase at a time, so this replaces the timeout of the last."""
    turn.schedule_for(group, Timer("classic phase", group.id), delay_ms, action)


def _start_join_phase(turn: Turn, group: ClassicGroup, cause: str) -> None:
    if group.state is State.COMPLETING:
        for member in group.members.values():
            member.assignment = b""
            answer_sync(turn, group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    group.rebalance_cause = cause
    group.move_to(State.PREPARING, turn.now.wall_ms)
    if group.is_first_rebalance:
        delay_ms = turn.config.group_initial_rebalance_delay_ms
        if any(member.owed_wait_ms for member in group.members.values()):
            delay_ms = FIRST_WAIT_MS
        _wait_for_arrivals(turn, group, delay_ms, group.rebalance_timeout_ms - delay_ms)
    else:
        _end_phase_in(turn, group, group.rebalance_timeout_ms, lambda turn: _end_join_phase(turn, group))


def _wait_for_arrivals(turn: Turn, group: ClassicGroup, delay_ms: int, then_left_ms: int) -> None:
    known_ids = set(group.members)

    def check(turn: Turn) -> None:
        if then_left_ms > 0 and not known_ids.issuperset(group.members):
            _wait_for_arrivals(turn, group, min(delay_ms, then_left_ms), then_left_ms - delay_ms)
        else:
            _end_join_phase(turn, group)

    _end_phase_in(turn, group, delay_ms, check)


def _end_join_phase(turn: Turn, group: ClassicGroup) -> None:
    for member in list(group.members.values()):
        if member.join_ticket is None and member.instance_id is None:  # A static one has its whole session.
            dismiss(turn, group, member)
    if group.members and not group.joined_ids:  # Nobody is here to lead.
        _end_phase_in(
            turn, group, max(1, group.rebalance_timeout_ms), lambda turn: _end_join_phase(turn, group)
        )
        return
    if group.leader_id not in group.joined_ids:
        group.leader_id = next((m.id for m in group.members.values() if m.join_ticket is not None), None)
    group.start_generation(turn.now.wall_ms)
    if group.is_empty:
        turn.timers.cancel(Timer("classic phase", group.id))
        store(turn, group)
        turn.emit(EventKind.GROUP_REBALANCED, group.id, "became empty", group.rebalance_cause)
        return
    for member in group.members.values():
        answer_join(turn, group, member, join_response(group, member))
        member.is_new = False
        extend_session(turn, group, member)
    _end_phase_in(turn, group, group.rebalance_timeout_ms, lambda turn: _drop_unsynced(turn, group))


def _drop_unsynced(turn: Turn, group: ClassicGroup) -> None:
    """Heartbeats alone must not let a member hold partitions that it never asked for."""
    if group.unsynced_ids:
        cause = f"a member did not ask for its assignment within {duration(group.rebalance_timeout_ms)}"
        for member_id in sorted(group.unsynced_ids):
            dismiss(turn, group, group.members[member_id])
        rebalance(turn, group, cause)
