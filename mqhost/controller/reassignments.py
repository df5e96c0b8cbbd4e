"""Moving a partition's replicas to other brokers while it stays in use (KIP-455).

The new replicas are added first, and catch up like any follower. The ISR change that takes in the last of
them also drops the old ones: see step 2 in `partition_changes.py`.

Example: to move from 1,2,3 to 2,3,4, the replicas become 2,3,4,1, with 4 marked as adding and 1 as
removing. Broker 4 copies the log from offset 0, and joins the ISR. In that same decision the replicas
become 2,3,4. If broker 1 led, another is elected, and broker 1 deletes its log.

Invariant: an old replica goes only once every new one is in sync, and min.insync.replicas are left.
A move is only metadata, so it survives any crash in its middle.
"""

from mqhost.bus.messages.controller import Outcome, Reassign, Reassignment
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition, listed, no_such_partition
from mqhost.controller.placement import Assignments, balanced, without_broker
from mqhost.controller.topics import check_replicas
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import INTERNAL_TOPICS, NO_LEADER, PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode


def reassign(decision: Decision, call: Reassign) -> list[Outcome]:
    return [_reassign(decision, wanted, call) for wanted in call.reassignments]


def _reassign(decision: Decision, wanted: Reassignment, call: Reassign) -> Outcome:
    key = (wanted.topic, wanted.partition)
    state = decision.partition(key)
    if state is None:
        return no_such_partition(key)
    if wanted.replicas is None:
        return _cancel(decision, key, state, call.cause)
    try:
        check_replicas(decision, wanted.replicas)
    except ApiError as error:
        return Outcome(error.code, error.message)
    if not call.allow_replication_factor_change and len(wanted.replicas) != len(state.target_replicas):
        return Outcome(ErrorCode.INVALID_REPLICATION_FACTOR, "This would change the replication factor.")
    _move(decision, {key: wanted.replicas}, call.cause)
    return Outcome()


def _move(decision: Decision, assignments: Assignments, cause: str) -> None:
    for key, target in assignments.items():
        state = decision.partition(key)
        assert state is not None
        adding = tuple(b for b in target if b not in state.replicas or b in state.adding_replicas)
        removing = tuple(b for b in state.replicas if b not in target)
        if tuple(target) != state.target_replicas:
            text = f"moving from {listed(state.target_replicas)} to {listed(tuple(target))}"
            decision.report(EventKind.REASSIGNMENT_STARTED, key, text, cause)
        wanted = state._replace(
            replicas=(*target, *removing), adding_replicas=adding, removing_replicas=removing
        )
        change_partition(decision, key, wanted, cause)


def _cancel(decision: Decision, key: TopicPartition, state: PartitionState, cause: str) -> Outcome:
    if not state.is_moving:
        return Outcome(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
    replicas = tuple(b for b in state.replicas if b not in state.adding_replicas)
    if _endangers_records(decision, key, state, replicas):
        return Outcome(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"Too few of the old replicas ({listed(replicas)}) are in sync to do without the new ones. "
            "Bring them back first, or move the partition to them.",
        )
    isr = tuple(b for b in state.isr if b in replicas)
    wanted = state._replace(replicas=replicas, isr=isr, adding_replicas=(), removing_replicas=())
    change_partition(decision, key, wanted, cause)
    return Outcome()


def _endangers_records(
    decision: Decision, key: TopicPartition, state: PartitionState, kept: tuple[int, ...]
) -> bool:
    """Whether a replica that may hold committed records would go, with too few left that surely do."""
    complete = state.isr + state.eligible_leaders
    if set(complete + state.last_known_eligible) <= set(kept):
        return False
    min_isr = decision.topic_config(key[0]).min_insync_replicas
    return sum(b in complete for b in kept) < min(min_isr, len(kept))


def balance(decision: Decision) -> int:
    active = sorted(decision.active_brokers)
    moved = 0
    # Balance the internal topics separately. Otherwise a new broker might get only their idle partitions.
    for internal in (False, True):
        current = {
            key: state.target_replicas
            for key, state in decision.partitions()
            if (key[0] in INTERNAL_TOPICS) == internal and set(state.replicas) <= set(active)
        }
        assignments = balanced(current, active, decision.image.rack_of)
        _move(decision, assignments, "the partitions are being balanced")
        moved += len(assignments)
    return moved


def drain(decision: Decision, broker_id: int) -> None:
    """Start to move every replica off a broker. Only the internal topics may end up with fewer."""
    staying = sorted(decision.active_brokers - {broker_id})
    current = {key: state.target_replicas for key, state in decision.partitions()}
    assignments = without_broker(current, broker_id, staying, decision.image.rack_of)
    for key, replicas in assignments.items():
        state = decision.partition(key)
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
    _move(decision, assignments, f"broker {broker_id} is being removed")
