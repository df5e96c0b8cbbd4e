import random
from collections import Counter

import pytest

from mqhost.controller.placement import balanced, place, without_broker


def test_replica_j_of_partition_i_goes_to_broker_i_plus_j():
    assert place([1, 2, 5], 0, 4, 2) == [[1, 2], [2, 5], [5, 1], [1, 2]]
    assert place([1, 2, 5], 2, 1, 3) == [[5, 1, 2]]


def test_a_leaving_brokers_replicas_go_to_the_least_loaded():
    current = {("t", 0): [1, 2], ("t", 1): [2, 1], ("t", 2): [2, 3]}
    assert without_broker(current, 1, [2, 3, 4]) == {("t", 0): [4, 2], ("t", 1): [2, 3]}


def test_a_replica_with_nowhere_to_go_is_dropped():
    assert without_broker({("t", 0): [1, 2]}, 1, [2]) == {("t", 0): [2]}


@pytest.mark.parametrize("seed", range(30))
def test_balancing_evens_out_replicas_and_then_has_nothing_left_to_do(seed):
    chance = random.Random(seed)
    brokers = list(range(1, chance.randint(4, 9)))
    current = {
        ("t", i): chance.sample(brokers[:3], chance.randint(1, 3)) for i in range(chance.randint(1, 40))
    }
    after = current | balanced(current, brokers)
    assert all(len(set(after[key])) == len(current[key]) for key in current)
    load = Counter(broker_id for replicas in after.values() for broker_id in replicas)
    assert max(load.values()) - min(load[broker_id] for broker_id in brokers) <= 1
    assert balanced(after, brokers) == {}


def test_balancing_spreads_preferred_leaders_without_moving_data():
    current = {("t", index): [1, 2, 3] for index in range(6)}
    after = current | balanced(current, [1, 2, 3])
    assert Counter(replicas[0] for replicas in after.values()) == {1: 2, 2: 2, 3: 2}
