"""The SlowReplica fault delays a follower's fetches, and neither loses nor reorders one."""

from tests.simulation.cluster import LAG_MS
from tests.simulation.stories import MOMENT_MS


def set_delay(story, broker_id, delay_ms):
    process = story.process(broker_id)
    process.call_soon(process.server.faults._links.set_delay, delay_ms)


def test_a_slow_follower_holds_acks_all_up_for_its_delay(story):
    orders = story.create_partition([1, 2])
    set_delay(story, 2, 2 * MOMENT_MS)
    write = orders.send(b"paid")
    assert write.is_waiting and orders.stored_on(2) == [b"paid"]
    story.advance(2 * MOMENT_MS)
    assert write.is_acknowledged and orders.isr == {1, 2}


def test_a_follower_that_is_too_slow_leaves_the_isr_and_rejoins_as_soon_as_it_is_quick(story):
    orders = story.create_partition([1, 2])
    set_delay(story, 2, 1000 * LAG_MS)
    orders.produce(b"paid")
    assert orders.isr == {1}
    set_delay(story, 2, 0)
    story.advance(MOMENT_MS)
    assert orders.isr == {1, 2}


def test_a_slow_broker_is_not_slow_as_a_leader(story):
    orders = story.create_partition([1, 2])
    set_delay(story, 1, 1000 * LAG_MS)
    assert orders.send(b"paid").is_acknowledged
