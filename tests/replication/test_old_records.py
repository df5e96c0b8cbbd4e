"""While old records come from a slow disk, the leader serves everyone else, and its log may change."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest
from mqhost.records.batch import build_batch
from tests.simulation.cluster import PATIENCE_MS
from tests.simulation.stories import MOMENT_MS
from tests.support.requests import fetch_request, fetched
from tools.wire import make, read_records

VALUES = [b"0", b"1", b"2"]


class SlowDisk:
    """Broker 1 has nothing of `orders` in its page cache, and no load of it ends before `finish`."""

    def __init__(self, story):
        self._story, self.loads = story, []
        self._disk = disk = story.disks[1]
        load = disk.page_cache.load

        async def held(miss):
            self.loads.append(story.process(1).create_future())
            await self.loads[-1]
            await load(miss)

        disk.is_cached, disk.page_cache.load = lambda path: "/orders-" not in path, held

    def finish(self):
        assert self.loads
        self._disk.is_cached = lambda path: True
        for each in self.loads:
            each.set_result(None)
        self._story.advance(MOMENT_MS)


@pytest.fixture
def orders(story):
    """Broker 3 is down, and has missed every record."""
    partition = story.create_partition([1, 2, 3], {"internal.segment.bytes": 100, "min.insync.replicas": 1})
    story.do("stop", 3)
    for value in VALUES:
        partition.produce(value)
    return partition


def start_fetch(story, **fields):
    reply = story.request(1, fetch_request("orders", 0, **fields), 12, PATIENCE_MS)
    story.advance(MOMENT_MS)
    return reply


def values_in(reply):
    return [record.value for record in read_records(fetched(reply.result())[0].records)]


def test_a_follower_that_waits_for_the_disk_holds_up_no_other_partition(story, orders):
    other = story.create_partition([1, 3], {"min.insync.replicas": 1}, topic="other")
    disk = SlowDisk(story)
    story.do("start", 3)
    other.wait_for_isr(1, 3)
    assert other.send(b"a").is_acknowledged and orders.send(b"3").is_acknowledged
    assert len(disk.loads) == 1 and orders.stored_on(3) == []
    disk.finish()
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == [*VALUES, b"3"]


def test_a_follower_starts_further_on_if_the_segment_goes_while_it_loads(story, orders):
    disk = SlowDisk(story)
    story.do("start", 3)
    story.until(lambda: disk.loads)
    orders.trim(2)
    story.wait(story.process(1).create_task(story.process(1).broker.logs.run_cleanup(orders.log(1))))
    assert orders.log(1).segments[0].base_offset == 2
    disk.finish()
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == [b"2"] and not story.events_of("log_damaged")


def test_a_follower_catches_up_though_nothing_stays_cached(story, orders):
    story.disks[1].is_cached = lambda path: False
    story.do("start", 3)
    orders.wait_for_isr(1, 2, 3)
    assert orders.stored_on(3) == VALUES


@pytest.mark.parametrize("min_bytes", [1, 50])
def test_a_fetch_that_waits_for_the_disk_holds_up_no_write(story, orders, min_bytes):
    disk = SlowDisk(story)
    reply = start_fetch(story, min_bytes=min_bytes, max_wait_ms=5000)
    assert orders.send(b"3").is_acknowledged and not reply.done()
    disk.finish()
    assert values_in(reply) == [b"0"]


def test_a_fetch_gets_no_record_that_was_deleted_while_it_loaded(story, orders):
    disk = SlowDisk(story)
    reply = start_fetch(story)
    orders.trim(2)
    disk.finish()
    assert fetched(reply.result())[0].error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_a_fetch_gets_no_record_of_a_topic_that_was_replaced_while_it_loaded(story, orders):
    story.checker.unfollowed.add(orders.key)
    disk = SlowDisk(story)
    reply = start_fetch(story)
    story.wait(story.delete_topic(story.image.topics["orders"].id))
    story.create_partition([1, 2]).produce(b"new")
    disk.finish()
    assert values_in(reply) == [b"new"]


def test_a_fetch_reads_the_rewrite_of_a_segment_that_was_compacted_while_it_loaded(story):
    story.checker.unfollowed.add(("orders", 0))
    settings = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1, "min.insync.replicas": 1}
    partition, process = story.create_partition([1], settings), story.process(1)

    async def put(value):
        batch = bytearray(build_batch([(b"key", value)], story.world.wall_ms))
        story.replica(1, partition.key).append(memoryview(batch), acks_all=False, from_client=False)

    for value in VALUES:
        story.wait(process.create_task(put(value)))
    disk = SlowDisk(story)
    reply = start_fetch(story)
    story.wait(process.create_task(process.broker.logs.run_cleanup(partition.log(1))))
    disk.finish()
    assert values_in(reply) == [b"2"]


@pytest.mark.parametrize(("timestamp", "offset"), [(0, 0), (-3, 2)], ids=["by time", "the latest"])
def test_a_look_up_that_waits_for_the_disk_holds_up_no_write(story, orders, timestamp, offset):
    other = story.create_partition([1, 2], topic="other")
    disk = SlowDisk(story)
    asked = [{"name": "orders", "partitions": [{"timestamp": timestamp}]}]
    reply = story.request(1, make(ListOffsetsRequest, replica_id=-1, topics=asked), 7, PATIENCE_MS)
    assert other.send(b"a").is_acknowledged and not reply.done()
    disk.finish()
    assert reply.result().topics[0].partitions[0].offset == offset
