"""Who leads after a failure, while some replica is sure to have every committed record."""

from collections import Counter
from dataclasses import replace

import pytest

from mqhost.metadata.nodes import NO_LEADER
from mqhost.protocol.error_codes import ErrorCode
from tests.simulation.cluster import SESSION_MS
from tests.simulation.stories import with_cluster

MIN_2 = {"min.insync.replicas": 2}


@pytest.mark.parametrize("failures", [1, 2, 4])
def test_f_plus_one_replicas_survive_f_deaths(story, failures):
    orders = story.create_partition(list(range(1, failures + 2)))
    for death in range(failures):
        orders.produce(b"%d" % death)
        story.do("kill", orders.leader)
    assert orders.produce(b"last") == failures
    assert len(orders.consume()) == failures + 1


def test_a_dead_brokers_leaderships_spread_evenly(story):
    story.wait(story.create_topic("orders", [[5, 3, 4]] * 6))
    story.do("kill", 5)
    leaders = Counter(state.leader for state in story.image.topics["orders"].partitions.values())
    assert leaders == {3: 3, 4: 3}


def test_the_leader_epoch_moves_only_with_the_leader(story):
    orders = story.create_partition([1, 2, 3])
    story.do("kill", 3)
    assert (orders.state.leader_epoch, orders.state.partition_epoch) == (0, 1)
    story.do("kill", 1)
    assert (orders.state.leader_epoch, orders.state.partition_epoch) == (1, 2)


@with_cluster(timings="kafka")
def test_with_kafkas_timings_a_restarted_broker_waits_out_its_old_session(story):
    orders = story.create_partition([1, 2])
    epoch = story.image.brokers[1].epoch
    story.crash(1)
    story.advance(SESSION_MS // 2)
    assert (orders.leader, story.image.brokers[1].epoch) == (1, epoch)
    story.until(lambda: story.image.brokers[1].epoch > epoch)
    assert orders.leader == 2


def test_the_preferred_leader_is_elected_only_once_it_is_in_sync(story):
    orders = story.create_partition([1, 2])
    story.do("stop", 1)
    assert story.wait(story.elect([orders.key]))[0].error_code == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
    story.do("start", 1)
    assert story.wait(story.elect([orders.key]))[0].error_code == ErrorCode.NONE
    assert orders.leader == 1


@with_cluster(settings={"auto.leader.rebalance.enable": "true"})
def test_the_preferred_leader_comes_back_by_itself_but_no_sooner_than_on_kafka(story):
    orders = story.create_partition([1, 2])
    story.do("stop", 1)
    story.do("start", 1)
    assert not story.world.run_until(lambda: orders.leader == 1, 280_000)
    story.until(lambda: orders.leader == 1)


def test_an_eligible_leader_takes_over_from_a_last_replica_that_lost_its_tail(story):
    orders = story.create_partition([1, 2, 3], MIN_2)
    story.do("stop", 3)
    orders.produce(b"paid")
    story.do("stop", 2)
    assert orders.state.eligible_leaders == (2,)
    story.kill_and_lose_unflushed(1)
    story.do("start", 1, 3)
    assert orders.leader == NO_LEADER
    story.do("start", 2)
    orders.wait_for_isr(1, 2, 3)
    assert orders.leader == 2 and orders.consume() == [b"paid"]


def test_with_flush_messages_1_every_broker_may_lose_power_at_once(story):
    orders = story.create_partition([1, 2, 3], {"flush.messages": 1})
    orders.produce(b"paid")
    story.crash_all()
    for broker_id in story.broker_ids:
        story.cut_power(broker_id)
    story.wait(story.up())
    assert orders.consume() == [b"paid"]


@pytest.mark.parametrize("way", ["topic", "up"])
def test_lowering_min_isr_ends_eligibility(story, way):
    story.spec = replace(story.spec, config=story.spec.config | {"min.insync.replicas": "2"})
    story.wait(story.run.create_task(story.run.lifecycle.apply(story.spec)))
    orders = story.create_partition([1, 2])
    story.do("stop", 2)
    assert orders.state.eligible_leaders == (2,)
    if way == "topic":
        story.wait(story.alter_topic("orders", {"min.insync.replicas": 1}))
    else:
        lowered = replace(story.spec, config={"min.insync.replicas": "1"})
        story.wait(story.run.create_task(story.run.lifecycle.apply(lowered)))
    orders.produce(b"only on broker 1")
    assert orders.state.eligible_leaders == ()
