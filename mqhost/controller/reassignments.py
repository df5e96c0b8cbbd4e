"""Moving replicas. A move is only metadata, so it survives any crash in its middle.

The new replicas are added and catch up like any follower. The ISR change that takes the last of
them in also drops the old ones: see `elections.settle`.
"""

from mqhost.bus.messages.controller import Outcome, Reassign, Reassignment
from mqhost.controller.draft import Draft
from mqhost.controller.elections import listed, no_such_partition, settle
from mqhost.controller.placement import Assignments, balanced, without_broker
from mqhost.controller.topics import check_replicas
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import INTERNAL_TOPICS, NO_LEADER, PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode


def reassign(draft: Draft, call: Reassign) -> list[Outcome]:
    return [_reassign(draft, wanted, call) for wanted in call.reassignments]


def _reassign(draft: Draft, wanted: Reassignment, call: Reassign) -> Outcome:
    key = (wanted.topic, wanted.partition)
    state = draft.partition(key)
    if state is None:
        return no_such_partition(key)
    if wanted.replicas is None:
        return _cancel(draft, key, state, call.cause)
    try:
        check_replicas(draft, wanted.replicas)
    except ApiError as error:
        return Outcome(error.code, error.message)
    if not call.allow_replication_factor_change and len(wanted.replicas) != len(state.target_replicas):
        return Outcome(ErrorCode.INVALID_REPLICATION_FACTOR, "This would change the replication factor.")
    _move(draft, {key: wanted.replicas}, call.cause)
    return Outcome()


def _move(draft: Draft, assignments: Assignments, cause: str) -> None:
    for key, target in assignments.items():
        state = draft.partition(key)
        assert state is not None
        adding = tuple(b for b in target if b not in state.replicas or b in state.adding_replicas)
        removing = tuple(b for b in state.replicas if b not in target)
        if tuple(target) != state.target_replicas:
            draft.report(
                EventKind.REASSIGNMENT_STARTED,
                key,
                f"moving from {listed(state.target_replicas)} to {listed(target)}",
                cause,
            )
        wanted = state._replace(
            replicas=(*target, *removing), adding_replicas=adding, removing_replicas=removing
        )
        settle(draft, key, wanted, cause)


def _cancel(draft: Draft, key: TopicPartition, state: PartitionState, cause: str) -> Outcome:
    if not state.is_moving:
        return Outcome(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
    replicas = tuple(b for b in state.replicas if b not in state.adding_replicas)
    if _endangers_records(draft, key, state, replicas):
        return Outcome(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"Too few of the old replicas ({listed(replicas)}) are in sync to do without the new ones. "
            "Bring them back first, or move the partition to them.",
        )
    isr = tuple(b for b in state.isr if b in replicas)
    settle(
        draft,
        key,
        state._replace(replicas=replicas, isr=isr, adding_replicas=(), removing_replicas=()),
        cause,
    )
    return Outcome()


def _endangers_records(
    draft: Draft, key: TopicPartition, state: PartitionState, kept: tuple[int, ...]
) -> bool:
    """Whether a replica that may hold committed records would go, with too few left that surely do."""
    complete = state.isr + state.eligible_leaders
    if set(complete + state.last_known_eligible) <= set(kept):
        return False
    min_isr = draft.topic_config(key[0]).min_insync_replicas
    return sum(b in complete for b in kept) < min(min_isr, len(kept))


def balance(draft: Draft) -> int:
    active = [broker_id for broker_id in sorted(draft.brokers) if draft.is_active(broker_id)]
    moved = 0
    # Apart, or the idle internal partitions could be all that a new broker gets.
    for internal in (False, True):
        current = {
            key: state.target_replicas
            for key, state in draft.partitions()
            if (key[0] in INTERNAL_TOPICS) == internal and set(state.replicas) <= set(active)
        }
        assignments = balanced(current, active)
        _move(draft, assignments, "the partitions are being balanced")
        moved += len(assignments)
    return moved


def drain(draft: Draft, broker_id: int) -> None:
    """Start to move every replica off a broker. Only the internal topics may end up with fewer."""
    staying = [b for b in sorted(draft.brokers) if b != broker_id and draft.is_active(b)]
    current = {key: state.target_replicas for key, state in draft.partitions()}
    assignments = without_broker(current, broker_id, staying)
    for key, replicas in assignments.items():
        state = draft.partition(key)
        assert state is not None
        name = f"{key[0]}-{key[1]}"
        if state.leader == NO_LEADER:
            raise MqhostError(
                f"{name} has no leader to copy from. Start its brokers, then remove broker {broker_id}."
            )
        if len(replicas) < (1 if key[0] in INTERNAL_TOPICS else len(current[key])):
            raise MqhostError(
                f"{name} has {len(current[key])} replicas, and no other running broker "
                f"can take broker {broker_id}'s. "
                "Add or start a broker first, or move the partition to fewer replicas."
            )
    _move(draft, assignments, f"broker {broker_id} is being removed")
