"""Moving replicas between brokers."""

import pytest

from mqhost.bus.messages.supervisor import BalancePartitions
from mqhost.protocol.error_codes import ErrorCode
from tests.simulation.cluster import LAG_MS

MIN_2 = {"min.insync.replicas": 2}


def test_a_move_copies_the_log_and_then_deletes_the_old_replicas(story):
    orders = story.create_partition([1, 2])
    orders.produce(b"paid")
    orders.move([3, 4])
    orders.wait_for_isr(3, 4)
    assert orders.state.replicas == (3, 4) and orders.consume() == [b"paid"]
    assert not any("orders-0" in path for path in story.disks[1].contents)


@pytest.mark.parametrize("victim", [1, 2, 3, 4, "everything"])
def test_a_move_survives_a_crash_in_its_middle(story, victim):
    orders = story.create_partition([1, 2], MIN_2)
    orders.produce(b"before")
    story.stall(1, 4, LAG_MS)
    orders.move([3, 4])
    orders.produce(b"during")
    assert orders.isr == {1, 2, 3}
    if victim == "everything":
        story.crash_all()
        story.wait(story.up())
    else:
        story.crash(victim)
    orders.wait_for_isr(3, 4)
    assert orders.consume() == [b"before", b"during"]


def test_balancing_moves_leaders_without_waiting_for_the_imbalance_check(story):
    partitions = [story.create_partition([1, 2], topic=name) for name in "abcd"]
    story.wait(story._ask(BalancePartitions()))
    story.until(lambda: len({each.leader for each in partitions}) == 4, within_ms=5000)


def start_a_move_that_cannot_end(story, settings=None):
    orders = story.create_partition([1, 2], settings)
    story.do("stop", 4)
    orders.move([3, 4])
    orders.wait_for_isr(1, 2, 3)
    return orders


def test_cancelling_a_move_brings_back_the_old_replicas(story):
    orders = start_a_move_that_cannot_end(story)
    assert orders.move(None) == ErrorCode.NONE
    assert orders.state.replicas == (1, 2) and story.replica(3, orders.key) is None
    assert orders.move(None) == ErrorCode.NO_REASSIGNMENT_IN_PROGRESS


def test_a_move_is_not_cancelled_while_only_a_new_replica_is_sure_to_have_the_records(story):
    orders = start_a_move_that_cannot_end(story, MIN_2)
    story.do("stop", 2)
    orders.produce(b"paid")
    story.kill_and_lose_unflushed(1)
    story.stall(3, 1, LAG_MS)
    story.do("start", 1)
    assert orders.move(None) == ErrorCode.INVALID_REPLICA_ASSIGNMENT
    orders.wait_for_isr(1, 3)
    assert orders.consume() == [b"paid"]


def test_a_move_is_not_cancelled_if_that_leaves_fewer_copies_than_min_isr(story):
    orders = start_a_move_that_cannot_end(story, MIN_2)
    story.do("stop", 2)
    orders.produce(b"on brokers 1 and 3")
    assert orders.move(None) == ErrorCode.INVALID_REPLICA_ASSIGNMENT
    story.do("start", 2)
    assert orders.move(None) == ErrorCode.NONE


def test_removing_a_broker_rebuilds_its_replicas_elsewhere(story):
    orders = story.create_partition([1, 2, 3])
    orders.produce(b"paid")
    story.wait(story.run.create_task(story.run.lifecycle.remove_broker(1)))
    assert 1 not in story.image.brokers and len(orders.isr) == 3
    assert all(orders.stored_on(broker_id) == [b"paid"] for broker_id in orders.state.replicas)
