import random
from collections import Counter

import pytest

from mqhost.controller.placement import balanced, place, without_broker


def assert_spread(assignments, racks):
    """No rack has two more of a partition's replicas than a rack with a broker to spare."""
    sizes = Counter(racks.values())
    for replicas in assignments:
        used = Counter(racks[broker_id] for broker_id in replicas)
        assert len(set(replicas)) == len(replicas)
        assert all(max(used.values()) <= used[rack] + 1 for rack in sizes if used[rack] < sizes[rack])


def test_a_lone_broker_in_its_rack_holds_every_partition():
    assert place([1, 2, 3], 0, 4, 2, {1: "a", 2: "a", 3: "b"}.get) == [[1, 3], [3, 1], [2, 3], [3, 2]]


def test_equal_racks_share_leaders_and_replicas_evenly():
    racks = dict(enumerate("abcabc"))
    placed = place(list(racks), 5, 12, 3, racks.get)
    assert set(Counter(replicas[0] for replicas in placed).values()) == {2}
    assert set(Counter(each for replicas in placed for each in replicas).values()) == {6}


@pytest.mark.parametrize("seed", range(30))
def test_placing_removing_and_balancing_all_spread_over_racks(seed):
    chance = random.Random(seed)
    racks = {broker_id: chance.choice("abc") for broker_id in range(chance.randint(2, 9))}
    brokers, count = list(racks), chance.randint(1, len(racks) - 1)
    placed = dict(enumerate(place(brokers, chance.randrange(20), 20, count, racks.get)))
    assert_spread(placed.values(), racks)
    drained = placed | without_broker(placed, 0, brokers[1:], racks.get)
    assert_spread(drained.values(), {each: racks[each] for each in brokers[1:]})
    careless = {index: chance.sample(brokers, count) for index in range(20)}
    mended = careless | balanced(careless, brokers, racks.get)
    assert_spread(mended.values(), racks)
    assert {len(each) for each in [*placed.values(), *drained.values(), *mended.values()]} == {count}


def test_a_rack_that_is_down_gets_its_replicas_and_leads_none():
    racks = dict(enumerate("abcabc", 1))
    assert place([1, 2, 4, 5], 0, 3, 3, racks.get, down=[3, 6]) == [[1, 2, 3], [2, 3, 1], [1, 3, 2]]
    assert all(3 not in replicas for replicas in place([1, 2, 4, 5, 6], 0, 6, 3, racks.get, down=[3]))
    assert place([1, 2], 0, 3, 3, down=[3]) == [[1, 2, 3], [2, 1, 3], [1, 2, 3]]


@pytest.mark.parametrize("seed", range(30))
def test_brokers_that_are_down_come_last_in_their_rack(seed):
    chance = random.Random(seed)
    racks = {broker_id: chance.choice("abc") for broker_id in range(chance.randint(2, 9))}
    down = chance.sample(list(racks), chance.randint(1, len(racks) - 1))
    up = [each for each in racks if each not in down]
    placed = place(up, chance.randrange(20), 20, chance.randint(1, len(racks)), racks.get, down)
    assert_spread(placed, racks)
    for replicas in placed:
        passed_over = {racks[each] for each in up if each not in replicas}
        assert replicas[0] in up and passed_over.isdisjoint(racks[each] for each in replicas if each in down)
