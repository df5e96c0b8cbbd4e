"""Changing a partition's replicas, ISR or leader, and working out everything that follows.

A rule says only what it wants, such as "this ISR" or "these replicas". `change_partition` then, in order:

1. drops from the ISR the brokers that are fenced or may have lost records;
2. ends a reassignment whose new replicas are all in sync;
3. elects a leader, if the present one is no longer in the ISR (`elections.py`);
4. notes who is still eligible to lead, if the ISR is below min.insync.replicas (KIP-966);
5. raises the epochs, and reports the events.

Example: leader 1, ISR 1,2,3, leader epoch 4, partition epoch 9. Broker 3 is fenced: ISR 1,2, leader epoch
4, partition epoch 10. Then broker 1 is fenced: leader 2, ISR 2, leader epoch 5, partition epoch 11.

Invariants: the leader is in the ISR, and the ISR holds only active brokers. The partition epoch rises with
every change, so a proposal made from older state is refused. The leader epoch rises with every new leader,
so the old leader's requests are refused. Kafka does this in `PartitionChangeBuilder`.
"""

from functools import lru_cache

from mqhost.bus.messages.controller import Outcome
from mqhost.controller.decision import Decision
from mqhost.controller.elections import BrokerIds, elect_cleanly
from mqhost.metadata.nodes import NO_LEADER, PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.error_codes import ErrorCode


def change_partition(
    decision: Decision, key: TopicPartition, wanted: PartitionState, cause: str, distrusted: int | None = None
) -> None:
    """`distrusted` is a broker that may have lost records, so it is neither in sync nor eligible."""
    old = decision.partition(key)
    assert old is not None
    min_isr = decision.topic_config(key[0]).min_insync_replicas
    replicas, leader = wanted.replicas, wanted.leader
    adding, removing = wanted.adding_replicas, wanted.removing_replicas
    isr = tuple([b for b in wanted.isr if b != distrusted and b in decision.active_brokers])

    if adding or removing:
        target = wanted.target_replicas
        target_isr = tuple(b for b in isr if b in target)
        if set(adding) <= set(target_isr) and len(target_isr) >= min(min_isr, len(target)):
            replicas, isr, adding, removing = target, target_isr, (), ()

    # These had every committed record a moment ago. They keep them all if nothing more is committed.
    complete = [b for b in replicas if b != distrusted and (b in old.isr or b in old.eligible_leaders)]
    if leader not in isr:
        leader, isr = elect_cleanly(decision, replicas, isr, complete)

    eligible: BrokerIds = ()
    last_known: BrokerIds = ()
    if len(isr) < min(min_isr, len(replicas)):
        eligible = tuple([b for b in complete if b not in isr])
        known = old.isr + old.eligible_leaders + old.last_known_eligible
        last_known = tuple([b for b in replicas if b in known and b not in isr + eligible])

    new = PartitionState(
        replicas, isr, leader, old.leader_epoch, old.partition_epoch, eligible, last_known, adding, removing
    )
    if new != old:
        record_change(decision, key, old, new, cause)


def record_change(
    decision: Decision, key: TopicPartition, old: PartitionState, new: PartitionState, cause: str
) -> None:
    """Step 5 alone. An unclean election calls this directly, as it overrides the other steps."""
    new, events = _epochs_and_events(old, new, cause)
    decision.set_partition(key, new)
    for kind, text, why in events:
        decision.report(kind, key, text, why)


@lru_cache(1024)  # In a failover, thousands of partitions go through the same few changes.
def _epochs_and_events(
    old: PartitionState, new: PartitionState, cause: str
) -> tuple[PartitionState, list[tuple[EventKind, str, str]]]:
    starts_epoch = new.leader != old.leader or not set(old.replicas) <= set(new.replicas)
    new = new._replace(leader_epoch=old.leader_epoch + starts_epoch, partition_epoch=old.partition_epoch + 1)
    events = []
    if new.isr and old.isr and set(new.isr) != set(old.isr):
        kind = EventKind.ISR_EXPANDED if set(new.isr) > set(old.isr) else EventKind.ISR_SHRUNK
        events.append((kind, f"ISR {listed(old.isr)} to {listed(new.isr)}", cause))
    if new.leader == NO_LEADER != old.leader:
        events.append((EventKind.PARTITION_OFFLINE, "no leader", f"{cause} and no in-sync replica is left"))
    elif new.leader != old.leader:
        previous = "none" if old.leader == NO_LEADER else old.leader
        events.append((EventKind.LEADER_CHANGED, f"leader {previous} to {new.leader}", cause))
    if old.is_moving and not new.is_moving:
        events.append((EventKind.REASSIGNMENT_ENDED, f"the replicas are now {listed(new.replicas)}", cause))
    return new, events


def follow_settings(decision: Decision) -> None:
    """A lower min.insync.replicas lets commits resume, so replicas outside the ISR stop being eligible."""
    for topic in decision.apply_settings():
        for index in topic.partitions:
            state = decision.partition((topic.name, index))
            if state and (state.eligible_leaders or state.last_known_eligible or state.removing_replicas):
                change_partition(decision, (topic.name, index), state, "its settings changed")


def listed(broker_ids: BrokerIds) -> str:
    return ",".join(map(str, broker_ids))


def no_such_partition(key: TopicPartition) -> Outcome:
    return Outcome(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no partition {key[0]}-{key[1]}.")
