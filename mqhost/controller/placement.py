"""Which brokers hold a partition's replicas.

A partition's replicas must be on different brokers, and its first replica is its preferred leader. So both
the replicas and the first replicas should spread evenly. Dealing them out in turn does that.

Example: with brokers 1, 2 and 3 and two replicas, partitions 0, 1 and 2 get 1,2 and 2,3 and 3,1. The next
topic goes on where this one stopped, or every topic of one partition would be led by broker 1. Kafka starts
at a random broker for the same reason. Going on in order gives a test the same placement in every run.

A whole rack can fail at once, so spreading over racks outranks an even load (KIP-36). With brokers 1 and 2 in
rack a and broker 3 in rack b, two replicas go to 1,3 and 3,1 and 2,3 and 3,2: broker 3 holds every partition.
It does so even if it is down when the topic is made, since a placement outlasts an outage.

These functions only compute. `topics.py` and `reassignments.py` carry the result out.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import TypeVar

from mqhost.metadata.nodes import TopicPartition

T = TypeVar("T")
Assignments = dict[TopicPartition, list[int]]
RackOf = Callable[[int], str | None]


def no_rack(broker_id: int) -> None:
    return None


def place(
    broker_ids: Sequence[int],
    first_index: int,
    partitions: int,
    replicas: int,
    rack_of: RackOf = no_rack,
    down: Sequence[int] = (),
) -> list[list[int]]:
    """Partition i starts at rack i, and takes a broker from each rack before any rack gives a second.

    With one rack or none, replica j of partition i goes to broker (i + j) mod n. The brokers that are `down`
    are not among `broker_ids`. They come last in their rack, and are never a partition's first replica.
    """
    indexes = range(first_index, first_index + partitions)
    # The same result in fewer calls, for 10,000 partitions may be one decision.
    if rack_of is no_rack and replicas <= (count := len(broker_ids)):
        return [[broker_ids[(i + j) % count] for j in range(replicas)] for i in indexes]
    by_rack: dict[str | None, tuple[list[int], list[int]]] = {}  # Those that are up, and the others.
    for broker_id in (*broker_ids, *down):
        by_rack.setdefault(rack_of(broker_id), ([], []))[broker_id in down].append(broker_id)
    assignments = []
    for index in indexes:
        lap = index // len(by_rack)
        racks = [_rotated(up, lap) + _rotated(others, lap) for up, others in by_rack.values()]
        in_turn = [b for row in zip_longest(*_rotated(racks, index)) for b in row if b is not None]
        in_turn.remove(leader := next(b for b in in_turn if b not in down))
        assignments.append([leader, *in_turn[: replicas - 1]])
    return assignments


def _rotated(items: list[T], steps: int) -> list[T]:
    first = steps % len(items) if items else 0
    return items[first:] + items[:first]


def extended(replicas: Sequence[int], candidates: Sequence[int], count: int, rack_of: RackOf) -> list[int]:
    """Add candidates, in order but from the least used racks first, until there are `count` replicas."""
    chosen = list(replicas)
    while len(chosen) < count and (unused := [b for b in candidates if b not in chosen]):
        chosen.append(min(unused, key=partial(_rack_mates, chosen, rack_of)))
    return chosen


def _rack_mates(replicas: Sequence[int], rack_of: RackOf, broker_id: int) -> int:
    return sum(rack_of(each) == rack_of(broker_id) for each in replicas)


def without_broker(
    current: Mapping[TopicPartition, Sequence[int]],
    leaving: int,
    staying: list[int],
    rack_of: RackOf = no_rack,
) -> Assignments:
    """Give each of a broker's replicas to the least loaded broker of the least used rack that lacks one."""
    load = Counter(broker_id for replicas in current.values() for broker_id in replicas)
    moved = {}
    for key, replicas in current.items():
        if leaving in replicas:
            others = [b for b in replicas if b != leaving]
            heirs = extended(others, sorted(staying, key=load.__getitem__), len(replicas), rack_of)[
                len(others) :
            ]
            load.update(heirs)
            at = replicas.index(leaving)
            moved[key] = [*replicas[:at], *heirs, *replicas[at + 1 :]]
    return moved


def balanced(
    current: Mapping[TopicPartition, Sequence[int]], broker_ids: list[int], rack_of: RackOf = no_rack
) -> Assignments:
    """The changes that spread replicas over racks, even them out, and then even out preferred leaders."""
    wanted = {key: list(replicas) for key, replicas in current.items()}
    load = Counter(broker_id for replicas in wanted.values() for broker_id in replicas)
    # Without racks, no other replica of a partition can move if its busiest cannot.
    tries = None if len(set(map(rack_of, broker_ids))) > 1 else 1
    while sum(_move_one(replicas, load, broker_ids, rack_of, tries) for replicas in wanted.values()):
        pass
    leads = Counter(replicas[0] for replicas in wanted.values())
    while _even_out_leaders(wanted, leads):
        pass
    return {key: replicas for key, replicas in wanted.items() if replicas != list(current[key])}


def _move_one(
    replicas: list[int], load: Counter[int], broker_ids: list[int], rack_of: RackOf, tries: int | None
) -> bool:
    """Move a replica to a less used rack, or else to a clearly idler broker of an equally used rack."""
    unused = [b for b in broker_ids if b not in replicas]
    for busy in sorted(replicas, key=load.__getitem__, reverse=True)[:tries] if unused else ():
        used = Counter(rack_of(b) for b in replicas if b != busy)
        idle = min(unused, key=lambda b: (used[rack_of(b)], load[b]))
        if (used[rack_of(idle)], load[idle] + 1) < (used[rack_of(busy)], load[busy]):
            replicas[replicas.index(busy)] = idle
            load.update({busy: -1, idle: 1})
            return True
    return False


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
