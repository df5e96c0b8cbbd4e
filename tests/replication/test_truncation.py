"""How a follower comes to have its leader's log."""

import pytest

from mqhost.bus.bus import CONTROLLER
from mqhost.protocol.error_codes import ErrorCode
from tests.simulation.cluster import LAG_MS
from tests.simulation.stories import MOMENT_MS, with_cluster


def test_a_stale_leader_acknowledges_no_acks_all_write_and_truncates_when_healed(story):
    orders = story.create_partition([1, 2, 3])
    orders.produce(b"shared")
    story.do("isolate", 1)
    write = orders.send(b"never")
    orders.wait_for_isr(2, 3)
    orders.produce(b"doomed", acks=1, to=1)
    orders.produce(b"kept")
    assert write.is_waiting
    story.do("heal", 1)
    orders.wait_for_isr(1, 2, 3)
    assert write.result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert orders.stored_on(1) == [b"shared", b"kept"]
    assert "offsets 1 to 2" in story.events_of("log_truncated")[-1].text


def test_a_stale_leader_sees_a_gap_in_a_sequence_that_went_on_at_its_successor(story):
    orders = story.create_partition([1, 2, 3])
    producer = {"producer_id": 7, "producer_epoch": 0}
    orders.produce(b"first", base_sequence=0, **producer)
    story.do("isolate", 1)
    orders.wait_for_isr(2, 3)
    orders.produce(b"second", base_sequence=1, **producer)
    astray = orders.send(b"third", to=1, base_sequence=2, **producer)
    assert astray.result.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [story.is_out_of_date(broker_id, orders.key) for broker_id in (1, 2, 3)] == [True, False, False]
    assert orders.produce(b"third", base_sequence=2, **producer) == 2
    story.do("heal", 1)
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(1) == [b"first", b"second", b"third"]


def test_a_follower_keeps_the_records_above_its_own_high_watermark(story):
    orders = story.create_partition([1, 2, 3])
    story.stall(3, 1, 2 * MOMENT_MS)
    write = orders.send(b"paid")
    for follower in (2, 3):
        story.stall(1, follower, LAG_MS)
    story.until(lambda: write.is_acknowledged)
    assert orders.log(2).high_watermark == orders.log(3).high_watermark == 0
    story.do("kill", 1)
    assert not story.events_of("log_truncated") and orders.consume() == [b"paid"]


def test_logs_that_diverged_over_several_epochs_come_to_agree(story):
    story.checker.is_strict = False
    orders = story.create_partition([1, 2], {"unclean.leader.election.enable": "true"})
    orders.produce(b"shared")
    story.do("kill", 2)
    for leader, successor in ((1, 2), (2, 1), (1, 2), (2, 1)):
        orders.produce(b"from %d" % leader)
        story.do("kill", leader)
        story.do("start", successor)
    story.do("start", 2)
    orders.wait_for_isr(1, 2)
    assert orders.stored_on(2) == [b"shared", b"from 1", b"from 1"]


@with_cluster(ring_bytes=256)
def test_a_replica_that_lost_its_directory_refills_through_a_ring_smaller_than_a_batch(story):
    orders = story.create_partition([1, 2])
    values = [bytes([size % 256]) * size for size in (1, 190, 256, 5000, 3)]
    for value in values:
        orders.produce(value)
    story.lose_directory(2)
    orders.wait_for_isr(1)
    orders.wait_for_isr(1, 2)
    assert orders.stored_on(2) == values


@with_cluster(ring_bytes=256)
def test_a_batch_that_leaves_a_former_leader_late_is_not_called_committed(story):
    orders = story.create_partition([1, 2, 3])
    orders.produce(b"shared")
    story.advance(MOMENT_MS)
    story.stall(CONTROLLER, 3, 10 * LAG_MS)  # It goes on following broker 1.
    story.stall(3, 1, 5 * LAG_MS)  # The rest of a large batch waits for room in its ring.
    story.stall(1, 2, 2 * MOMENT_MS)
    orders.produce(bytes(1000), acks=1)
    story.do("pause", 1)
    orders.wait_for_isr(2)
    story.do("resume", 1)
    orders.produce(b"kept")
    story.until(lambda: orders.log(1).high_watermark == 2)
    story.until(lambda: orders.stored_on(3) == [b"shared", bytes(1000)])
    assert orders.log(3).high_watermark == 1
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == [b"shared", b"kept"]


def test_a_follower_behind_the_log_start_begins_there(story):
    orders = story.create_partition([1, 2])
    orders.produce(b"0")
    story.do("stop", 2)
    orders.produce(b"1", b"2", b"3")
    orders.trim(3)
    story.do("start", 2)
    orders.wait_for_isr(1, 2)
    assert orders.stored_on(2) == [b"3"]


@pytest.mark.parametrize("stale_records", [1, 2, 3])
def test_a_follower_forgets_divergent_records_that_lie_below_its_leaders_log_start(story, stale_records):
    orders = story.create_partition([1, 2])
    producer = {"producer_id": 7, "producer_epoch": 0}
    story.do("isolate", 1)
    for sequence in range(stale_records):
        orders.send(b"unsure", base_sequence=sequence, **producer)
    orders.wait_for_isr(2)
    orders.produce(b"one", b"other")
    orders.trim(2)
    story.do("heal", 1)
    orders.wait_for_isr(1, 2)
    story.do("stop", 2)
    assert orders.produce(b"unsure", base_sequence=0, **producer) == 2
    assert orders.consume(2) == [b"unsure"]


def test_a_follower_in_sync_still_knows_retries_of_deleted_batches_after_a_failover(story):
    orders = story.create_partition([1, 2, 3])
    producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    orders.produce(b"paid", **producer)
    orders.trim(1)
    story.do("kill", 1)
    story.do("kill", orders.leader)
    assert orders.produce(b"paid", **producer) == 0


def test_a_late_fetch_on_a_broken_link_does_not_starve_the_link_that_replaced_it(story):
    orders = story.create_partition([1, 2], {"min.insync.replicas": 2})
    story.stall(2, 1, LAG_MS // 2)
    orders.send(b"first")
    story.network.mend()
    for channel in [each for each in story.network.channels if each.process.name == 2]:
        channel.process.call_soon(channel.close)
    story.advance(LAG_MS)
    assert orders.send(b"second").is_acknowledged


def test_replication_waits_for_room_on_the_disk_and_in_shared_memory(story):
    orders = story.create_partition([1, 2], {"min.insync.replicas": 2})
    story.network.is_shared_memory_full = story.disks[2].full = True
    write = orders.send(b"paid")
    story.network.mend()
    story.advance(LAG_MS // 2)
    assert write.is_waiting
    assert {event.broker for event in story.events_of("storage_failed")} == {1, 2}
    story.disks[2].full = False
    story.until(lambda: write.is_acknowledged)
    assert orders.stored_on(2) == [b"paid"]
