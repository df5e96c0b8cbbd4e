"""The `simple` assignor: which members of a share group fetch from which partitions.

Unlike in a consumer group, several members may have one partition, so nobody is idle. Each partition goes to
ceil(members / partitions) members. With 3 members and 2 partitions, that is 4 places:

    A: 0, 1     B: 0     C: 1

Invariant: members' numbers of partitions differ by at most one, and members keep what they can. If their
subscriptions differ, that holds for each topic by itself.
"""

import heapq
from collections.abc import Collection, Mapping

from mqhost.groups.modern.partitions import Partition

Assignment = dict[str, set[Partition]]


def assign(
    subscriptions: Mapping[str, Collection[bytes]],
    partitions: Mapping[bytes, Collection[int]],
    current: Mapping[str, Collection[Partition]],
) -> Assignment:
    """`subscriptions` has each member's topic ids, and `partitions` those that may be assigned."""
    topic_sets = {frozenset(topic_ids) for topic_ids in subscriptions.values()}
    pools = topic_sets if len(topic_sets) == 1 else {frozenset([t]) for topics in topic_sets for t in topics}
    assignment: Assignment = {member_id: set() for member_id in subscriptions}
    for pool in pools:
        members = sorted(m for m, topic_ids in subscriptions.items() if not pool.isdisjoint(topic_ids))
        if pooled := sorted((topic_id, index) for topic_id in pool for index in partitions.get(topic_id, ())):
            for member_id, share in _share_out(members, pooled, current).items():
                assignment[member_id] |= share
    return assignment


def _share_out(
    members: list[str], partitions: list[Partition], current: Mapping[str, Collection[Partition]]
) -> Assignment:
    sharing = -(-len(members) // len(partitions))
    room = dict.fromkeys(partitions, sharing)
    held = {m: sorted(each for each in current.get(m, ()) if each in room) for m in members}
    least, extra = divmod(sharing * len(partitions), len(members))
    members = sorted(members, key=lambda member_id: -len(held[member_id]))
    quotas = {member_id: least + (place < extra) for place, member_id in enumerate(members)}
    shares: Assignment = {member_id: set() for member_id in members}
    for member_id, share in shares.items():
        for partition in held[member_id]:
            if room[partition] and len(share) < quotas[member_id]:
                share.add(partition)
                room[partition] -= 1
    emptiest = [(-places, partition) for partition, places in room.items() if places]
    heapq.heapify(emptiest)
    for member_id, share in shares.items():
        while len(share) < quotas[member_id]:
            places, partition = heapq.heappop(emptiest)
            if places < -1:
                heapq.heappush(emptiest, (places + 1, partition))
            if partition in share:  # Give it to a member that lacks it, and take one of that member's.
                other = next(each for each in shares.values() if partition not in each and each - share)
                other.add(partition)
                other.remove(partition := min(other - share))
            share.add(partition)
    return shares
