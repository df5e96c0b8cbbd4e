"""Moving one member toward its target: first it gives tasks up, and then it gets those that are free.

This is a consumer group's reconciliation, with roles. Suppose that A runs task 0_1, B is its standby, and
the target swaps them:

    A's heartbeat          A is told to stop running 0_1, and is its standby at once
    B's heartbeat          B stays a standby, as A has not let go. It keeps its copy of the state
    A confirms             A gets the target's epoch
    B's heartbeat          B runs 0_1, and is no longer its standby

Invariants: a task is active on at most one member. No two threads of one process hold the same task, in
any roles, because they would open the same state directory.
"""

from collections.abc import Set

from mqhost.groups.streams.member import CurrentAssignment, Member, MemberState
from mqhost.groups.streams.membership import StreamsMembership
from mqhost.groups.streams.tasks import Duty, Role

Owned = Set[Duty] | None  # What a heartbeat says that the member holds. None if it does not say.


def reconcile(group: StreamsMembership, member: Member, owned: Owned) -> None:
    current, epoch = member.current, member.current.epoch
    if group.has_reached_target(member):
        return
    if current.state is MemberState.UNREVOKED_TASKS:
        if _may_hold(owned, current.revoking.keys()):
            return
        epoch += 1  # Where it stays, if it has yet more to give up.
    target = group.target_of(member.id)
    if member.id in group.must_revoke_all and current.assigned and group.assignment_epoch == group.epoch:
        target, owned = frozenset(), None
    if group.assignment_epoch == group.epoch:
        group.must_revoke_all.discard(member.id)

    wanted = target - current.assigned.keys()
    free = {duty for duty in wanted if _is_free(group, member, duty)}
    assigned = {duty: since for duty, since in current.assigned.items() if duty in target}
    assigned |= {duty: 0 for duty in free if duty.role is Role.STANDBY and _swapped(duty) in current.assigned}
    # A standby that is to become active is not given up, since its state would be thrown away.
    promoted = {duty for duty in current.assigned if duty.role is Role.STANDBY and _swapped(duty) in target}
    revoking = {d: since for d, since in current.assigned.items() if d not in target and d not in promoted}

    if revoking and _may_hold(owned, revoking.keys()):
        assigned |= dict.fromkeys(promoted, 0)
        state = MemberState.UNREVOKED_TASKS
    else:
        epoch, revoking = group.assignment_epoch, {}
        assigned |= {duty: 0 for duty in promoted if _swapped(duty) not in free}
        assigned |= {duty: epoch if duty.role is Role.ACTIVE else 0 for duty in free}
        if any(duty.role is Role.ACTIVE for duty in free):
            member.needs_offsets_since_ms = group.store.now.liveness_ms
        state = MemberState.STABLE if free == wanted else MemberState.UNRELEASED_TASKS
    group.write_current(member, CurrentAssignment(epoch, current.epoch, state, assigned, revoking))


def _may_hold(owned: Owned, duties: Set[Duty]) -> bool:
    return owned is None or not owned.isdisjoint(duties)


def _swapped(duty: Duty) -> Duty:
    return Duty(Role.STANDBY if duty.role is Role.ACTIVE else Role.ACTIVE, duty.task)


def _is_free(group: StreamsMembership, member: Member, duty: Duty) -> bool:
    process_id, other_role = member.metadata.process_id, _swapped(duty)
    if group.holders_in_process[process_id, other_role] and other_role not in member.current.assigned:
        return False
    return not (
        group.holders[duty] if duty.role is Role.ACTIVE else group.holders_in_process[process_id, duty]
    )
