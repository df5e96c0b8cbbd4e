"""The server-side assignors. Each gives every partition to exactly one subscriber of its topic."""

import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from mqhost.groups.modern.partitions import Partition


class Subscriber(NamedTuple):
    id: str
    instance_id: str | None
    topic_ids: Collection[bytes]
    previous: Collection[Partition]  # Its last target.


Assignment = dict[str, list[Partition]]
Assignor = Callable[[Sequence[Subscriber], Mapping[bytes, int]], Assignment]  # Given partition counts.
_Pool = dict[str, list[Partition]]  # The partitions of topics with the same subscribers, by owner.


def assign_range(members: Sequence[Subscriber], partition_counts: Mapping[bytes, int]) -> Assignment:
    """Cut each topic into runs, so that partition n of every like-sized topic goes to the same member."""
    # A static member keeps its place in the line, and so its partitions, under a new member id.
    line = sorted(members, key=lambda member: (member.instance_id is None, member.instance_id or member.id))
    assignment: Assignment = {member.id: [] for member in members}
    for topic_id, member_ids in _subscribers_by_topic(line).items():
        share, extras = divmod(partition_counts[topic_id], len(member_ids))
        for place, member_id in enumerate(member_ids):
            start = place * share + min(place, extras)
            end = start + share + (place < extras)
            assignment[member_id] += [(topic_id, index) for index in range(start, end)]
    return assignment


def assign_uniform(members: Sequence[Subscriber], partition_counts: Mapping[bytes, int]) -> Assignment:
    """Even out the members' loads, and move few partitions: the fewest possible, if all subscribe alike.

    It ends when no partition could go to a subscriber that has two fewer than its owner.
    """
    pools: dict[tuple[str, ...], tuple[_Pool, list[Partition]]] = {}  # The list holds unowned partitions.
    owners = {partition: member.id for member in members for partition in member.previous}
    loads = {member.id: 0 for member in members}
    for topic_id, member_ids in sorted(_subscribers_by_topic(members).items()):
        if (key := tuple(member_ids)) not in pools:
            pools[key] = {member_id: [] for member_id in member_ids}, []
        pool, spare = pools[key]
        for index in range(partition_counts[topic_id]):
            if (owner := owners.get((topic_id, index))) in pool:
                pool[owner].append((topic_id, index))
                loads[owner] += 1
            else:
                spare.append((topic_id, index))

    # Topics with few takers go first, so that those with many can make up the differences.
    ordered = sorted(pools.values(), key=lambda entry: len(entry[0]))
    for pool, spare in ordered:
        _hand_out(pool, spare, loads)
    while sum(_even_out(pool, loads) for pool, _ in ordered):
        pass

    assignment: Assignment = {member.id: [] for member in members}
    for pool, _ in ordered:
        for member_id, partitions in pool.items():
            assignment[member_id] += partitions
    return assignment


ASSIGNORS: Mapping[str, Assignor] = {"uniform": assign_uniform, "range": assign_range}


def _subscribers_by_topic(members: Sequence[Subscriber]) -> dict[bytes, list[str]]:
    subscribers: dict[bytes, list[str]] = {}
    for member in members:
        for topic_id in member.topic_ids:
            subscribers.setdefault(topic_id, []).append(member.id)
    return subscribers


def _hand_out(pool: _Pool, spare: list[Partition], loads: dict[str, int]) -> None:
    lightest = sorted((loads[member_id], member_id) for member_id in pool)  # Sorted, so a heap.
    for partition in spare:
        taker = lightest[0][1]
        pool[taker].append(partition)
        loads[taker] += 1
        heapq.heapreplace(lightest, (loads[taker], taker))


def _even_out(pool: _Pool, loads: dict[str, int]) -> int:
    """Move partitions from the most to the least loaded, and return how many moved.

    A member that gives never takes in the same call, so its stale entry in the other heap does no harm.
    """
    lightest = sorted((loads[member_id], member_id) for member_id in pool)
    heaviest = sorted((-loads[member_id], member_id) for member_id in pool if pool[member_id])
    moves = 0
    while heaviest and -heaviest[0][0] >= lightest[0][0] + 2:
        giver, taker = heapq.heappop(heaviest)[1], lightest[0][1]
        pool[taker].append(pool[giver].pop())
        loads[giver] -= 1
        loads[taker] += 1
        moves += 1
        heapq.heapreplace(lightest, (loads[taker], taker))
        if pool[giver]:
            heapq.heappush(heaviest, (-loads[giver], giver))
    return moves
