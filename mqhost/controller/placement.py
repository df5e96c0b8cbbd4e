"""Which brokers hold a partition's replicas.

A partition's replicas must be on different brokers, and its first replica is its preferred leader. So both
the replicas and the first replicas should spread evenly. Dealing them out in turn does that.

Example: with brokers 1, 2 and 3 and two replicas, partitions 0, 1 and 2 get 1,2 and 2,3 and 3,1. The next
topic goes on where this one stopped, or every topic of one partition would be led by broker 1. Kafka starts
at a random broker for the same reason. Going on in order gives a test the same placement in every run.

These functions only compute. `topics.py` and `reassignments.py` carry the result out.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from mqhost.metadata.nodes import TopicPartition

Assignments = dict[TopicPartition, list[int]]


def place(broker_ids: Sequence[int], first_index: int, partitions: int, replicas: int) -> list[list[int]]:
    """Replica j of partition i goes to broker (i + j) mod n."""
    return [
        [broker_ids[(i + j) % len(broker_ids)] for j in range(replicas)]
        for i in range(first_index, first_index + partitions)
    ]


def without_broker(
    current: Mapping[TopicPartition, Sequence[int]], leaving: int, staying: list[int]
) -> Assignments:
    """Give each of a broker's replicas to the least loaded broker that lacks one, if any does."""
    load = Counter(broker_id for replicas in current.values() for broker_id in replicas)
    moved = {}
    for key, replicas in current.items():
        if leaving in replicas:
            heirs = sorted((b for b in staying if b not in replicas), key=load.__getitem__)[:1]
            load.update(heirs)
            at = replicas.index(leaving)
            moved[key] = [*replicas[:at], *heirs, *replicas[at + 1 :]]
    return moved


def balanced(current: Mapping[TopicPartition, Sequence[int]], broker_ids: list[int]) -> Assignments:
    """The changes that even out replicas, and then preferred leaders, moving little."""
    wanted = {key: list(replicas) for key, replicas in current.items()}
    load = Counter(broker_id for replicas in wanted.values() for broker_id in replicas)
    while _even_out_replicas(wanted, load, broker_ids):
        pass
    leads = Counter(replicas[0] for replicas in wanted.values())
    while _even_out_leaders(wanted, leads):
        pass
    return {key: replicas for key, replicas in wanted.items() if replicas != list(current[key])}


def _even_out_replicas(wanted: Assignments, load: Counter[int], broker_ids: list[int]) -> bool:
    has_moved = False
    for replicas in wanted.values():
        busiest = max(replicas, key=load.__getitem__)
        idlest = min((b for b in broker_ids if b not in replicas), key=load.__getitem__, default=busiest)
        if load[busiest] > load[idlest] + 1:
            replicas[replicas.index(busiest)] = idlest
            load.update({busiest: -1, idlest: 1})
            has_moved = True
    return has_moved


def _even_out_leaders(wanted: Assignments, leads: Counter[int]) -> bool:
    has_moved = False
    for replicas in wanted.values():
        idlest = min(replicas, key=leads.__getitem__)
        if leads[replicas[0]] > leads[idlest] + 1:
            leads.update({replicas[0]: -1, idlest: 1})
            replicas.remove(idlest)
            replicas.insert(0, idlest)
            has_moved = True
    return has_moved
