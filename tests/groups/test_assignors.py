import random

import pytest

from mqhost.groups.consumer.assignors import Subscriber, assign_range, assign_uniform

TOPICS = [b"a", b"b", b"c", b"d"]


def every_partition(counts):
    return sorted((topic, index) for topic, count in counts.items() for index in range(count))


def test_range_keeps_like_numbered_partitions_together_with_static_members_first():
    members = [
        Subscriber(member_id, instance_id, [b"a", b"b"], ())
        for member_id, instance_id in [("1", None), ("2", "pod-1"), ("3", "pod-0")]
    ]
    assignment = assign_range(members, {b"a": 4, b"b": 4})
    assert assignment == {
        "3": [(b"a", 0), (b"a", 1), (b"b", 0), (b"b", 1)],
        "2": [(b"a", 2), (b"b", 2)],
        "1": [(b"a", 3), (b"b", 3)],
    }


@pytest.mark.parametrize("seed", range(20))
def test_uniform_balances_like_subscribers_with_the_fewest_moves(seed):
    chance = random.Random(seed)
    counts = {topic: chance.randint(1, 12) for topic in TOPICS}
    assignment = {}
    for _ in range(10):
        ids = [str(number) for number in chance.sample(range(12), chance.randint(1, 12))]
        before = {member_id: assignment.get(member_id, []) for member_id in ids}
        assignment = assign_uniform([Subscriber(i, None, TOPICS, before[i]) for i in ids], counts)

        assert sorted(p for share in assignment.values() for p in share) == every_partition(counts)
        share, extras = divmod(sum(counts.values()), len(ids))
        quotas = [share + 1] * extras + [share] * (len(ids) - extras)
        assert sorted(map(len, assignment.values()), reverse=True) == quotas
        most_kept = sum(map(min, quotas, sorted(map(len, before.values()), reverse=True)))
        assert sum(len(set(before[i]) & set(assignment[i])) for i in ids) == most_kept


@pytest.mark.parametrize("seed", range(20))
def test_uniform_leaves_no_move_that_would_help_unlike_subscribers(seed):
    chance = random.Random(seed)
    counts = {topic: chance.randint(1, 12) for topic in TOPICS}
    assignment = {}
    for _ in range(10):
        topics = {str(number): chance.sample(TOPICS, chance.randint(0, 4)) for number in range(6)}

        def assign(previous, topics=topics):
            return assign_uniform(
                [Subscriber(i, None, topics[i], previous.get(i, ())) for i in topics], counts
            )

        assignment = assign(assignment)
        wanted = {topic: counts[topic] for subscription in topics.values() for topic in subscription}
        assert sorted(p for share in assignment.values() for p in share) == every_partition(wanted)
        for owner, share in assignment.items():
            for topic, _ in share:
                assert topic in topics[owner]
                assert all(len(assignment[i]) >= len(share) - 1 for i in topics if topic in topics[i])
        assert {i: set(share) for i, share in assign(assignment).items()} == {
            i: set(share) for i, share in assignment.items()
        }
