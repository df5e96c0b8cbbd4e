"""Who leads when no replica is sure to have every committed record, and what that loses."""

import pytest

from mqhost.metadata.nodes import NO_LEADER
from tests.simulation.cluster import SESSION_MS

MIN_2 = {"min.insync.replicas": 2}
UNCLEAN = {"unclean.leader.election.enable": "true"}


@pytest.mark.parametrize("damaged", [1, 2])
def test_when_every_replica_crashed_the_longest_log_wins(story, damaged):
    orders = story.create_partition([1, 2], MIN_2)
    orders.produce(b"paid")
    story.do("kill", 1, 2)
    story.cut_power(damaged)
    story.do("start", damaged)
    assert orders.leader == NO_LEADER
    story.do("start", 3 - damaged)
    assert orders.consume() == [b"paid"] and not story.events_of("unclean_election")


def strand_records_on_broker_1(story, orders, *values):
    story.checker.is_strict = False
    orders.produce(b"0", b"1")
    story.do("stop", 2)
    for value in values:
        orders.produce(value)
    story.do("kill", 1)
    story.do("start", 2)


def test_an_unclean_election_says_which_offsets_are_lost(story):
    orders = story.create_partition([1, 2], UNCLEAN)
    strand_records_on_broker_1(story, orders, b"2", b"3", b"4")
    (event,) = story.events_of("unclean_election")
    assert event.text == "orders-0: broker 2 leads though out of sync: offsets 2 to 4, on broker 1, are lost"
    assert orders.consume() == [b"0", b"1"]


def test_an_unclean_election_says_so_if_it_loses_nothing(story):
    orders = story.create_partition([1, 2], UNCLEAN)
    strand_records_on_broker_1(story, orders)
    assert story.events_of("unclean_election")[0].text.endswith("it has every record of broker 1")


def test_the_loss_begins_where_the_logs_diverge_and_not_where_the_winners_ends(story):
    story.checker.is_strict = False
    orders = story.create_partition([1, 2], UNCLEAN)
    orders.produce(b"shared")
    story.do("isolate", 1)
    orders.produce(b"stale", b"stale", b"stale", acks=1)
    orders.wait_for_isr(2)
    orders.produce(b"paid", b"paid")
    story.do("kill", 2)
    story.do("heal", 1)
    assert "offsets 1 to 2, on broker 2, are lost" in story.events_of("unclean_election")[0].text


def test_without_unclean_elections_the_partition_waits_until_one_is_asked_for(story):
    orders = story.create_partition([1, 2])
    strand_records_on_broker_1(story, orders, b"2")
    story.advance(3 * SESSION_MS)
    assert orders.leader == NO_LEADER
    story.wait(story.elect([orders.key], unclean=True))
    assert orders.leader == 2
    assert "offset 2, on broker 1, is lost" in story.events_of("unclean_election")[0].text


def test_after_every_process_is_killed_equal_logs_go_to_the_preferred_leader(story):
    orders = story.create_partition([3, 1, 2])
    orders.produce(b"paid")
    story.crash_all()
    story.wait(story.up())
    assert (orders.leader, orders.consume()) == (3, [b"paid"])


def test_a_log_that_retention_emptied_outranks_one_that_lost_its_tail(story):
    orders = story.create_partition([1, 2], MIN_2 | {"retention.ms": 5000})
    orders.produce(b"flushed")
    story.do("stop", 1)
    story.do("start", 1)
    orders.wait_for_isr(1, 2)
    orders.produce(b"unflushed")
    story.checker.history(orders.key).deletable_offset = 2
    story.kill_and_lose_unflushed(1)
    story.until(lambda: orders.log(2).log_start_offset == 2)
    story.wait(story.alter_topic("orders", {"retention.ms": -1}))
    story.do("kill", 2)
    story.do("start", 1, 2)
    orders.wait_for_isr(1, 2)
    assert orders.produce(b"next") == 2
