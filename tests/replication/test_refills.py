"""A follower never keeps a record whose tombstone or marker was compacted away before it could copy that."""

import pytest

from mqhost.disk.removals import REMOVALS_FILE
from mqhost.records.markers import build_marker
from mqhost.replication.refills import HOLD_MS
from tests.simulation.compacted import latest_values
from tests.simulation.stories import MOMENT_MS, with_cluster
from tests.support.logs import batch, committed_records


class Table:
    """A compacted partition on brokers 1, 2 and 3, which is cleaned only when a test says so."""

    def __init__(self, story):
        self.story = story
        story.checker.unfollowed.add(("orders", 0))
        settings = {"cleanup.policy": "compact", "delete.retention.ms": 0, "min.cleanable.dirty.ratio": 1}
        self.partition = story.create_partition([1, 2, 3], settings | {"min.insync.replicas": 1})

    def _append(self, data):
        story, leader = self.story, self.partition.leader

        async def append():
            replica = story.replica(leader, self.partition.key)
            replica.append(memoryview(bytearray(data)), acks_all=False, from_client=False)

        story.wait(story.process(leader).create_task(append()))
        story.advance(MOMENT_MS)

    def put(self, key, value, in_transaction=False):
        producer = {"producer": 7, "transactional": True} if in_transaction else {}
        self._append(batch((key, value), at=self.story.world.wall_ms, **producer))

    def end_transaction(self, committed):
        self._append(build_marker(7, 0, committed, 0, self.story.world.wall_ms))

    def clean(self, *broker_ids):
        """One pass removes the records, the next marks their markers, and the third removes those."""
        for broker_id in broker_ids * 3:
            process = self.story.process(broker_id)
            self.story.wait(
                process.create_task(process.broker.logs.run_cleanup(self.partition.log(broker_id)))
            )

    def values_on(self, broker_id):
        log = self.partition.log(broker_id)
        assert log.last_stable_offset == log.log_end_offset
        return latest_values(log)

    def refills(self):
        return [event.broker for event in self.story.events_of("log_truncated") if "anew" in event.text]


@pytest.fixture
def table(story):
    return Table(story)


def miss_an_abort_marker(table):
    table.put(b"a", b"aborted", in_transaction=True)
    table.story.do("stop", 3)
    table.end_transaction(committed=False)
    table.put(b"b", b"kept", in_transaction=True)
    table.end_transaction(committed=True)


def miss_a_commit_marker(table):
    table.put(b"b", b"replaced", in_transaction=True)
    table.story.do("stop", 3)
    table.end_transaction(committed=True)
    table.put(b"x", b"aborted", in_transaction=True)
    table.end_transaction(committed=False)
    table.put(b"b", b"kept")


def miss_a_tombstone(table):
    table.put(b"a", b"deleted")
    table.story.do("stop", 3)
    table.put(b"a", None)
    table.put(b"b", b"kept")


def come_back(table, isr=(1, 2, 3)):
    table.story.do("start", 3)
    table.partition.wait_for_isr(*isr)
    assert table.values_on(3) == {b"b": b"kept"}


@pytest.mark.parametrize("miss", [miss_an_abort_marker, miss_a_commit_marker, miss_a_tombstone])
def test_a_follower_that_missed_a_removed_record_copies_the_log_anew(table, miss):
    miss(table)
    table.clean(1)
    come_back(table)
    assert table.refills() == [3]


def test_a_new_leader_knows_what_it_removed_as_a_follower(story, table):
    miss_a_tombstone(table)
    table.clean(2)
    story.do("stop", 1)
    come_back(table, isr=(2, 3))


@pytest.mark.parametrize("mishap", ["power cut", "damaged file", "no file"])
def test_a_restarted_leader_knows_what_it_removed(story, table, mishap):
    miss_a_tombstone(table)
    story.do("stop", 2)
    table.clean(1)
    path = f"{table.partition.log(1).directory}/{REMOVALS_FILE}"
    if mishap == "power cut":
        story.kill_and_lose_unflushed(1)
    else:
        story.do("stop", 1)
        story.disks[1].write(path, 0, b"?") if mishap == "damaged file" else story.disks[1].remove(path)
    story.do("start", 1, 2)
    come_back(table)


def test_a_leader_that_was_filled_from_a_compacted_log_knows_what_that_lacked(story, table):
    miss_a_tombstone(table)
    table.clean(1)
    table.partition.move([4, 3, 2])
    story.until(lambda: 4 in table.partition.isr)
    story.do("stop", 1, 2)
    assert table.partition.leader == 4
    story.do("start", 3)
    story.until(lambda: 3 in table.partition.isr)
    story.advance(MOMENT_MS)
    assert table.values_on(3) == {b"b": b"kept"}


def test_a_follower_that_missed_only_replaced_values_keeps_its_log(story, table):
    table.put(b"a", None)
    table.put(b"b", b"first")
    story.do("stop", 3)
    table.put(b"b", b"second")
    table.put(b"b", b"kept")
    table.clean(1)
    story.do("stop", 1, 2)
    story.do("start", 2, 1)
    story.until(lambda: 1 in table.partition.isr)
    story.do("stop", 2)
    come_back(table, isr=(1, 3))
    assert table.refills() == []


def test_a_replica_that_is_down_does_not_keep_tombstones_alive(table):
    miss_a_tombstone(table)
    table.clean(1)
    assert [record.key for record in committed_records(table.partition.log(1))] == [b"b"]


@with_cluster(ring_bytes=256)
@pytest.mark.parametrize(("stall_ms", "refills"), [(0, [3]), (HOLD_MS, [3, 3])])
def test_removals_wait_for_a_refill_but_not_for_ever(story, table, stall_ms, refills):
    table.put(b"c", b"deleted during the refill")
    table.put(b"b", bytes(200))
    miss_a_tombstone(table)
    for key in (b"d", b"e", b"f"):
        table.put(key, bytes(200))
    table.put(b"g", None)
    table.clean(1)
    story.act("start", 3)
    story.until(lambda: table.refills() and table.partition.log(3).log_end_offset > 0)
    story.process(3).pause()
    assert table.partition.log(3).log_end_offset < table.partition.log(1).removals.end_offset
    table.put(b"c", None)
    story.advance(stall_ms)
    table.clean(1)
    story.process(3).resume()
    table.partition.wait_for_isr(1, 2, 3)
    assert sorted(table.values_on(3)) == [b"b", b"d", b"e", b"f"]
    assert table.refills() == refills
    table.clean(1)
    assert b"c" not in [record.key for record in committed_records(table.partition.log(1))]


def test_a_follower_gets_back_what_it_compacted_away_for_records_that_an_unclean_election_lost(story, table):
    table.put(b"a", b"old")
    table.put(b"c", b"shared")
    story.do("stop", 3)
    table.put(b"a", b"lost")
    table.clean(1)
    story.do("stop", 2, 1)
    story.do("start", 3)
    story.wait(story.elect([table.partition.key], unclean=True))
    table.put(b"b", b"new")
    story.do("start", 1)
    table.partition.wait_for_isr(1, 3)
    assert table.values_on(1) == table.values_on(3) == {b"a": b"old", b"b": b"new", b"c": b"shared"}
