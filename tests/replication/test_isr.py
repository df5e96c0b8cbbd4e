"""Who is in sync, and what the high watermark waits for."""

from mqhost.bus.bus import CONTROLLER
from mqhost.protocol.error_codes import ErrorCode
from tests.simulation.cluster import LAG_MS, SESSION_MS
from tests.simulation.stories import with_cluster

MIN_2 = {"min.insync.replicas": 2}


def test_a_stalled_follower_delays_acks_all_until_it_leaves_the_isr(story):
    orders = story.create_partition([1, 2, 3], MIN_2)
    story.stall(3, 1, 10 * LAG_MS)
    write = orders.send(b"paid")
    story.advance(LAG_MS // 2)
    assert write.is_waiting and orders.consume() == []
    story.advance(LAG_MS)
    assert orders.isr == {1, 2} and write.is_acknowledged
    assert "broker 3 had not caught up for 1 s" in story.events_of("isr_shrunk")[-1].cause
    orders.wait_for_isr(1, 2, 3)


def test_a_quiet_follower_at_the_log_end_stays_in_sync(story):
    orders = story.create_partition([1, 2, 3])
    orders.produce(b"first")
    story.advance(10 * LAG_MS)
    orders.produce(b"second")
    assert not story.events_of("isr_shrunk")


@with_cluster(settings={"replica.lag.max.messages": 3, "replica.lag.time.max.ms": 60_000})
def test_a_follower_leaves_the_isr_by_message_count(story):
    orders = story.create_partition([1, 2, 3])
    story.stall(3, 1, 5000)
    orders.produce(b"1", b"2", b"3", acks=1)
    story.advance(1000)
    assert orders.isr == {1, 2, 3}
    orders.produce(b"4", acks=1)
    story.advance(1000)
    assert orders.isr == {1, 2}
    assert story.events_of("isr_shrunk")[-1].cause == "broker 3 was 4 records behind"
    orders.wait_for_isr(1, 2, 3)


def test_a_leader_that_was_paused_blames_no_follower(story):
    orders = story.create_partition([1, 2, 3])
    for follower in (2, 3):
        story.stall(follower, 1, LAG_MS + 200)
    write = orders.send(b"paid")
    story.do("pause", 1)
    story.advance(LAG_MS - 150)
    story.do("resume", 1)
    assert write.is_acknowledged and not story.events_of("isr_shrunk")


def test_below_min_isr_acks_all_is_refused_and_other_writes_stay_invisible(story):
    orders = story.create_partition([1, 2], MIN_2)
    story.do("kill", 2)
    assert orders.send(b"refused").result.error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    orders.produce(b"hidden", acks=1)
    assert orders.consume() == []
    story.do("start", 2)
    assert orders.consume() == [b"hidden"]


def test_a_follower_counts_until_the_controller_confirms_its_removal(story):
    orders = story.create_partition([1, 2, 3])
    story.wait(story.pause_controller())
    orders.produce(b"the controller is not needed")
    story.do("pause", 3)
    write = orders.send(b"paid")
    story.advance(3 * LAG_MS)
    assert write.is_waiting
    story.wait(story.pause_controller(False))
    orders.wait_for_isr(1, 2)
    assert write.is_acknowledged


def propose_broker_3_unheard(story, orders):
    story.do("kill", 3)
    orders.produce(b"before")
    story.act("start", 3)
    story.until(lambda: story.replica(3, orders.key))
    story.stall(1, CONTROLLER, SESSION_MS // 2)
    story.until(lambda: story.replica(1, orders.key).leader.proposal)


@with_cluster(settings={"replica.lag.time.max.ms": 200})
def test_a_follower_counts_as_soon_as_it_is_proposed(story):
    orders = story.create_partition([1, 2, 3])
    propose_broker_3_unheard(story, orders)
    story.stall(1, 3, SESSION_MS)
    write = orders.send(b"paid")
    story.advance(400)
    assert orders.isr == {1, 2} and write.is_waiting


def test_a_late_proposal_cannot_admit_a_follower_that_restarted_empty(story):
    orders = story.create_partition([1, 2, 3])
    propose_broker_3_unheard(story, orders)
    story.stall(1, 3, SESSION_MS)
    story.lose_directory(3)
    story.advance(SESSION_MS - 200)
    assert story.image.brokers[3].is_active and orders.isr == {1, 2}
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == [b"before"]


def test_a_repeated_batch_waits_for_the_first_to_be_committed(story):
    orders = story.create_partition([1, 2])
    story.stall(2, 1, LAG_MS // 2)
    writes = [orders.send(b"paid", producer_id=7, producer_epoch=0, base_sequence=0) for _ in range(2)]
    assert all(write.is_waiting for write in writes)
    story.advance(LAG_MS // 2)
    assert all(write.is_acknowledged for write in writes) and orders.consume() == [b"paid"]
