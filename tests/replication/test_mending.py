"""A damaged replica is copied again from a sound one, and is left alone while there is none."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from tests.simulation.cluster import LAG_MS, PATIENCE_MS
from tests.support.requests import fetch_request

VALUES = [b"first", b"second", b"third"]


def filled_partition(story, replicas):
    orders = story.create_partition(replicas)
    story.checker.unfollowed.add(orders.key)  # The checker would be the first to read the damage.
    for value in VALUES:
        orders.produce(value)
    return orders


def damage(story, orders, broker_id, value=b"second"):
    """Flip a bit of a record, and return the file."""
    file = story.disks[broker_id].contents[orders.log(broker_id).segments[0].path]
    file[file.index(value)] ^= 1
    return file


def come_across_damage(story, orders, broker_id):
    process = story.process(broker_id)

    async def read_everything():
        with pytest.raises(OSError, match="is damaged"):
            await process.broker.logs.scrub(orders.log(broker_id))

    story.wait(process.create_task(read_everything()))


def fetch_error(story, orders, offset):
    reply = story.request(orders.leader, fetch_request("orders", offset), 12, PATIENCE_MS)
    return story.wait(reply).responses[0].partitions[0].error_code


def brokers_with(story, kind):
    return [event.broker for event in story.events_of(kind)]


@pytest.mark.parametrize("damaged_id", [1, 2], ids=["leader", "follower"])
def test_a_damaged_replica_is_copied_again(story, damaged_id):
    orders = filled_partition(story, [1, 2, 3])
    damage(story, orders, damaged_id)
    come_across_damage(story, orders, damaged_id)
    story.until(lambda: story.events_of("log_mended"))
    assert brokers_with(story, "log_damaged") == brokers_with(story, "log_mended") == [damaged_id]
    assert orders.isr == {1, 2, 3} and orders.leader != damaged_id
    assert orders.stored_on(damaged_id) == orders.consume() == VALUES


def test_an_emptied_follower_stays_out_of_the_isr_until_it_has_everything(story):
    orders = filled_partition(story, [1, 2])
    damage(story, orders, 2)
    come_across_damage(story, orders, 2)
    story.until(lambda: orders.log(2).log_end_offset == 0)
    story.until(lambda: 2 in orders.isr)
    assert orders.log(2).log_end_offset == len(VALUES)


def test_a_replica_whose_damage_nobody_has_met_yet_is_no_source(story):
    orders = filled_partition(story, [1, 2, 3])
    damage(story, orders, 1)
    damage(story, orders, 2, b"third")
    come_across_damage(story, orders, 1)
    story.until(lambda: len(story.events_of("log_mended")) == 2)
    assert orders.leader == 3
    assert orders.stored_on(1) == orders.stored_on(2) == VALUES


@pytest.mark.parametrize("replicas", [[1], [1, 2]])
def test_with_no_sound_replica_reads_fail_and_nothing_is_deleted(story, replicas):
    orders = filled_partition(story, replicas)
    files = [damage(story, orders, broker_id) for broker_id in replicas]
    before = list(map(bytes, files))
    come_across_damage(story, orders, 1)
    story.advance(3 * LAG_MS)
    assert sorted(brokers_with(story, "log_damaged")) == replicas
    assert any("cannot be mended" in event.text for event in story.events_of("storage_failed"))
    assert [story.disks[each].read_all(orders.log(each).segments[0].path) for each in replicas] == before
    assert orders.consume() == [b"first"]
    assert fetch_error(story, orders, 1) == ErrorCode.KAFKA_STORAGE_ERROR


def test_mending_waits_for_a_sound_replica_to_come_back(story):
    orders = filled_partition(story, [1, 2])
    story.do("stop", 2)
    damage(story, orders, 1)
    come_across_damage(story, orders, 1)
    story.advance(3 * LAG_MS)
    assert orders.log(1).log_end_offset == len(VALUES)
    story.do("start", 2)
    story.until(lambda: story.events_of("log_mended"))
    assert orders.stored_on(1) == VALUES


def test_damage_is_not_copied_and_holds_up_no_other_partition(story):
    orders = filled_partition(story, [1])
    payments = story.create_partition([1, 2], topic="payments")
    damage(story, orders, 1)
    orders.move([1, 2])
    story.until(lambda: story.events_of("log_damaged"))
    story.advance(LAG_MS)
    assert orders.stored_on(2) == [b"first"]
    for number in range(5):  # Each is larger than the ring, so it must be served in turn.
        assert payments.send(bytes([number]) * 5000).is_acknowledged


def test_a_log_that_cannot_be_opened_is_set_aside_once_a_sound_replica_leads(story):
    orders = story.create_partition([1, 2], {"flush.messages": 1})
    story.checker.unfollowed.add(orders.key)
    for value in VALUES:
        orders.produce(value)
    before = bytes(damage(story, orders, 1))
    story.do("kill", 1, 2)
    story.do("start", 1)
    story.advance(3 * LAG_MS)
    assert brokers_with(story, "log_damaged") == [1] and not story.events_of("log_set_aside")
    story.do("start", 2)
    story.until(lambda: story.events_of("log_mended"))
    assert orders.stored_on(1) == VALUES
    assert before in [data for path, data in story.disks[1].contents.items() if "-stray/" in path]


def damage_the_last_in_sync_replica(story, *values_that_only_it_has):
    orders = filled_partition(story, [3, 1, 2])
    story.do("stop", 1, 2)
    for value in values_that_only_it_has:
        orders.produce(value, acks=1)
    file = story.disks[3].contents[orders.log(3).segments[0].path]
    directory = orders.log(3).segments[0].path.rpartition("/")[0]
    story.do("stop", 3)
    file[file.index(b"second")] ^= 1
    story.disks[3].remove(f"{directory}/epochs.checkpoint")  # So that the start reads the batches.
    story.do("start", 3, 1, 2)
    return orders


def test_the_last_in_sync_replica_gives_way_to_a_sound_one_that_has_its_whole_log(story):
    orders = damage_the_last_in_sync_replica(story)
    orders.wait_for_isr(1, 2, 3)
    assert brokers_with(story, "log_set_aside") == brokers_with(story, "log_mended") == [3]
    assert orders.stored_on(3) == orders.consume() == VALUES


def test_the_last_in_sync_replica_gives_way_to_a_shorter_one_only_by_an_unclean_election(story):
    orders = damage_the_last_in_sync_replica(story, b"newest")
    story.advance(3 * LAG_MS)
    assert orders.leader == 3 and not story.events_of("log_set_aside")
    assert "partition elect TOPIC PARTITION --unclean" in story.events_of("storage_failed")[-1].cause
    story.do("stop", 3)
    story.wait(story.elect([orders.key], unclean=True))
    story.do("start", 3)
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == orders.consume() == VALUES
