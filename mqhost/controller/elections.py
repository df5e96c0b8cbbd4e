"""Who leads a partition.

Invariant: each member of the ISR, and each eligible leader, holds every committed record. A clean
election picks only among those. If none is left, only the logs themselves can say who has the most.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mqhost.bus.messages.broker import LogEnd
from mqhost.bus.messages.controller import Outcome
from mqhost.controller.draft import Draft
from mqhost.metadata.nodes import NO_LEADER, PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.error_codes import ErrorCode


class UncleanElection(NamedTuple):
    key: TopicPartition
    winner: int
    winners_log: LogEnd
    absent: tuple[int, ...]  # The replicas that were last in sync, and were not waited for.
    cause: str


def settle(
    draft: Draft, key: TopicPartition, wanted: PartitionState, cause: str, *, distrusted: int = -1
) -> None:
    """Change a partition to the wanted replicas and ISR, and work out all that follows from them.

    Every change but an unclean election comes through here. `distrusted` may have lost records.
    """
    old = draft.partition(key)
    assert old is not None
    min_isr = draft.topic_config(key[0]).min_insync_replicas
    new = wanted._replace(isr=tuple(b for b in wanted.isr if b != distrusted and draft.is_active(b)))
    new = _finish_reassignment(new, min_isr)
    # These had every committed record a moment ago. They keep them all if nothing more is committed.
    complete = [b for b in new.replicas if b in old.isr + old.eligible_leaders and b != distrusted]
    if new.leader not in new.isr:
        new = _elect(draft, new, complete)
    if len(new.isr) >= min(min_isr, len(new.replicas)):
        new = new._replace(eligible_leaders=(), last_known_eligible=())
    else:
        eligible = tuple(b for b in complete if b not in new.isr)
        known = old.isr + old.eligible_leaders + old.last_known_eligible
        last_known = tuple(b for b in new.replicas if b in known and b not in new.isr + eligible)
        new = new._replace(eligible_leaders=eligible, last_known_eligible=last_known)
    _store(draft, key, old, new, cause)


def follow_settings(draft: Draft) -> None:
    """A lower min.insync.replicas frees the high watermark, and then nobody outside the ISR is eligible."""
    for topic in draft.take_up_settings():
        for index in topic.partitions:
            state = draft.partition((topic.name, index))
            if state and (state.eligible_leaders or state.last_known_eligible or state.removing_replicas):
                settle(draft, (topic.name, index), state, "its settings changed")


def _finish_reassignment(state: PartitionState, min_isr: int) -> PartitionState:
    if not state.is_moving:
        return state
    replicas = state.target_replicas
    isr = tuple(b for b in state.isr if b in replicas)
    if set(state.adding_replicas) <= set(isr) and len(isr) >= min(min_isr, len(replicas)):
        return state._replace(replicas=replicas, isr=isr, adding_replicas=(), removing_replicas=())
    return state


def _elect(draft: Draft, state: PartitionState, complete: list[int]) -> PartitionState:
    if state.isr:
        # The one that leads the fewest, so that a dead broker's load spreads evenly.
        in_sync = (b for b in state.replicas if b in state.isr)
        return state._replace(leader=min(in_sync, key=draft.leaderships.__getitem__))
    for broker_id in complete:
        if draft.is_active(broker_id):
            return state._replace(leader=broker_id, isr=(broker_id,))
    return state._replace(leader=NO_LEADER)


def _store(draft: Draft, key: TopicPartition, old: PartitionState, new: PartitionState, cause: str) -> None:
    if new == old:
        return
    starts_epoch = new.leader != old.leader or not set(old.replicas) <= set(new.replicas)
    new = new._replace(leader_epoch=old.leader_epoch + starts_epoch, partition_epoch=old.partition_epoch + 1)
    draft.set_partition(key, new)
    if new.isr and old.isr and set(new.isr) != set(old.isr):
        kind = EventKind.ISR_EXPANDED if set(new.isr) > set(old.isr) else EventKind.ISR_SHRUNK
        draft.report(kind, key, f"ISR {listed(old.isr)} to {listed(new.isr)}", cause)
    if new.leader == NO_LEADER != old.leader:
        draft.report(EventKind.PARTITION_OFFLINE, key, "no leader", f"{cause} and no in-sync replica is left")
    elif new.leader != old.leader:
        previous = "none" if old.leader == NO_LEADER else old.leader
        draft.report(EventKind.LEADER_CHANGED, key, f"leader {previous} to {new.leader}", cause)
    if old.is_moving and not new.is_moving:
        draft.report(EventKind.REASSIGNMENT_ENDED, key, f"the replicas are now {listed(new.replicas)}", cause)


def listed(broker_ids: Iterable[int]) -> str:
    return ",".join(map(str, broker_ids))


def elect_preferred(draft: Draft, key: TopicPartition, cause: str) -> Outcome:
    state = draft.partition(key)
    if state is None:
        return no_such_partition(key)
    if state.leader == state.replicas[0]:
        return Outcome(ErrorCode.ELECTION_NOT_NEEDED)
    if state.replicas[0] not in state.isr:
        message = f"Broker {state.replicas[0]}, the preferred leader, is not in sync."
        return Outcome(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    settle(draft, key, state._replace(leader=state.replicas[0]), cause)
    return Outcome()


def no_such_partition(key: TopicPartition) -> Outcome:
    return Outcome(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no partition {key[0]}-{key[1]}.")


def last_resorts(draft: Draft, key: TopicPartition, *, force_unclean: bool = False) -> list[int]:
    """The replicas whose logs to compare, for a partition that no clean election can give a leader."""
    state = draft.partition(key)
    if state is None or state.leader != NO_LEADER:
        return []
    if _all_last_known_are_back(draft, state):
        return list(state.last_known_eligible)
    if force_unclean or draft.topic_config(key[0]).unclean_leader_election_enable:
        return [b for b in state.replicas if draft.is_active(b)]
    return []


def _all_last_known_are_back(draft: Draft, state: PartitionState) -> bool:
    waited_for = state.last_known_eligible
    return bool(waited_for) and not state.eligible_leaders and all(map(draft.is_active, waited_for))


def elect_longest_log(
    draft: Draft, key: TopicPartition, ends: Mapping[int, LogEnd], unclean_cause: str
) -> UncleanElection | None:
    old = draft.partition(key)
    assert old is not None
    winner = _longest_log({broker_id: ends[broker_id] for broker_id in old.replicas if broker_id in ends})
    new = old._replace(leader=winner, isr=(winner,))
    if _all_last_known_are_back(draft, old):
        settle(draft, key, new, "it has the longest log of those that were last in sync")
        return None
    # The winner's log is now the truth, so nobody else is known to have all of it.
    _store(draft, key, old, new._replace(eligible_leaders=(), last_known_eligible=()), unclean_cause)
    absent = tuple(b for b in old.eligible_leaders + old.last_known_eligible if b != winner)
    return UncleanElection(key, winner, ends[winner], absent, unclean_cause)


def _longest_log(ends: Mapping[int, LogEnd]) -> int:
    """By epoch, then by offset. Of equal logs, the first wins."""
    # A log whose records were all deleted has no epoch, yet shows how far the partition was committed.
    committed_offset = max((end.offset for end in ends.values() if end.latest_epoch < 0), default=0)
    reaching = [broker_id for broker_id, end in ends.items() if end.offset >= committed_offset]
    return max(reaching, key=lambda broker_id: (ends[broker_id].latest_epoch, ends[broker_id].offset))
