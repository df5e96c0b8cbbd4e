"""One member's next step toward its target.

Invariant: no partition is held by two members. A member first gives up what it must, and gets a
partition only after its last holder has reported it gone, or has been removed from the group.
"""

from collections.abc import Set

from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import Holdings, Member, Partition, Phase, Progress

Owned = Set[Partition] | None  # What a member says that it has. None says nothing, so confirms nothing.


def next_progress(group: ConsumerGroup, member: Member, topic_ids: Set[bytes], owned: Owned) -> Progress:
    """`topic_ids` are those that it subscribes to now, which the target may not know yet."""
    now = member.progress
    is_still_revoking = now.phase is Phase.REVOKING and _may_own(owned, now.revoking)
    if is_still_revoking or now.has_reached(group.assignment_epoch):
        return _drop_unsubscribed(now, topic_ids, owned)

    target = {partition for partition in group.target_of(member) if partition[0] in topic_ids}
    kept = {partition: epoch for partition, epoch in now.assigned.items() if partition in target}
    revoking = {partition: epoch for partition, epoch in now.assigned.items() if partition not in target}
    if _may_own(owned, revoking):
        return Progress(now.epoch, now.epoch, Phase.REVOKING, kept, revoking)

    missing = target - kept.keys()
    free = [partition for partition in missing if partition not in group.held or partition in now.revoking]
    phase = Phase.STABLE if len(free) == len(missing) else Phase.WAITING
    return Progress(
        group.assignment_epoch, now.epoch, phase, kept | dict.fromkeys(free, group.assignment_epoch)
    )


def is_blocked(group: ConsumerGroup, member: Member) -> bool:
    """Whether another member still holds some of its target."""
    return any(p in group.held for p in group.target_of(member) - member.progress.assigned.keys())


def _may_own(owned: Owned, partitions: Holdings) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _drop_unsubscribed(now: Progress, topic_ids: Set[bytes], owned: Owned) -> Progress:
    kept = {partition: epoch for partition, epoch in now.assigned.items() if partition[0] in topic_ids}
    if len(kept) == len(now.assigned):
        return now
    revoking = {partition: epoch for partition, epoch in now.held.items() if partition not in kept}
    if _may_own(owned, revoking):
        return Progress(now.epoch, now.epoch, Phase.REVOKING, kept, revoking)
    return now._replace(previous_epoch=now.epoch, assigned=kept)
