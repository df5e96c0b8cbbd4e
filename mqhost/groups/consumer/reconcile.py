"""Reconciliation: one member's next step toward its part of the target assignment (KIP-848).

A partition may move only after its reader has stopped and committed. Suppose that the target of epoch 3
moves orders-1 from consumer A, which is in epoch 2, to consumer B:

1. A's heartbeat is answered without orders-1. A stays in epoch 2 (UNREVOKED_PARTITIONS).
2. B moves to epoch 3, but does not get orders-1, since A still holds it (UNRELEASED_PARTITIONS).
3. A commits offset 42, and sends a heartbeat that no longer lists orders-1. A moves to epoch 3 (STABLE).
4. B's next heartbeat is answered with orders-1, and B starts at offset 42 (STABLE).

Invariant: no partition is held by two members. A member first gives up what it must, and gets a
partition only after its last holder has reported it gone, or has been removed from the group.
"""

from collections.abc import Set

from mqhost.groups.consumer.member import CurrentAssignment, Member, MemberState, PartitionEpochs
from mqhost.groups.consumer.membership import ConsumerMembership
from mqhost.groups.modern.partitions import Partition

Owned = Set[Partition] | None  # What a heartbeat lists. With no list, it confirms no revocation.


def reconcile(group: ConsumerMembership, member: Member, owned: Owned) -> None:
    current = _next_assignment(group, member, owned)
    if current is not member.current and current.assigned.keys() - member.current.assigned.keys():
        member.needs_offsets_since_ms = group.store.now.liveness_ms
    group.write_current(member, current)


def _next_assignment(group: ConsumerMembership, member: Member, owned: Owned) -> CurrentAssignment:
    topic_ids = group.topic_ids_of(member)  # It may have unsubscribed since the target was computed.
    current = member.current
    is_still_revoking = current.is_revoking and _may_own(owned, current.revoking)
    if is_still_revoking or current.has_reached(group.assignment_epoch):
        return _drop_unsubscribed(current, topic_ids, owned)

    if member.id in group.must_revoke_all:
        group.must_revoke_all.remove(member.id)
        if _may_own(owned, current.assigned):
            return _revoke(current.epoch, {}, current.assigned)

    target = {partition for partition in group.target_of(member.id) if partition[0] in topic_ids}
    kept = {partition: epoch for partition, epoch in current.assigned.items() if partition in target}
    revoking = {partition: epoch for partition, epoch in current.assigned.items() if partition not in target}
    if _may_own(owned, revoking):
        return _revoke(current.epoch, kept, revoking)

    missing = target - kept.keys()
    free = [each for each in missing if each not in group.held or each in current.revoking]
    state = MemberState.STABLE if len(free) == len(missing) else MemberState.UNRELEASED_PARTITIONS
    return CurrentAssignment(
        group.assignment_epoch, current.epoch, state, kept | dict.fromkeys(free, group.assignment_epoch)
    )


def is_blocked(group: ConsumerMembership, member: Member) -> bool:
    """Whether another member still holds some of its target."""
    return any(p in group.held for p in group.target_of(member.id) - member.current.assigned.keys())


def _revoke(epoch: int, kept: PartitionEpochs, revoking: PartitionEpochs) -> CurrentAssignment:
    """The member stays in its epoch until it confirms."""
    return CurrentAssignment(epoch, epoch, MemberState.UNREVOKED_PARTITIONS, kept, revoking)


def _may_own(owned: Owned, partitions: PartitionEpochs) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _drop_unsubscribed(current: CurrentAssignment, topic_ids: Set[bytes], owned: Owned) -> CurrentAssignment:
    kept = {partition: epoch for partition, epoch in current.assigned.items() if partition[0] in topic_ids}
    if len(kept) == len(current.assigned):
        return current
    revoking = {partition: epoch for partition, epoch in current.held.items() if partition not in kept}
    if _may_own(owned, revoking):
        return _revoke(current.epoch, kept, revoking)
    return current._replace(previous_epoch=current.epoch, assigned=kept)
