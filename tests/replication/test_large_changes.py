"""A change of very many partitions reaches a broker's replicas a few in each turn of its loop."""

import gc
import weakref
from collections import Counter

import pytest

from mqhost.replication.manager import ReplicaManager
from tests.simulation.stories import Partition, with_cluster

PARTITIONS = 200
ASSIGNMENTS = [[1 + (index + n) % 3 for n in range(3)] for index in range(PARTITIONS)]
LAST = ("big", PARTITIONS - 1)

pytestmark = with_cluster(brokers=3)


@pytest.fixture
def work(story, monkeypatch):
    """How many replicas were made, changed or removed in each step of a loop."""
    counts, update = Counter(), ReplicaManager._update

    def counted(manager, key):
        counts[story.world.steps] += 1
        return update(manager, key)

    monkeypatch.setattr(ReplicaManager, "_update", counted)
    return counts


def logs_of(story, broker_id, topic):
    return [log for log in story.process(broker_id).broker.logs.logs.values() if log.topic == topic]


def test_creation_failover_restart_and_deletion_are_done_in_portions(story, work):
    story.wait(story.create_topic("big", ASSIGNMENTS))
    assert all(len(logs_of(story, b, "big")) == PARTITIONS for b in (1, 2, 3)), "made before the reply"
    last = Partition(story, LAST)
    last.produce(b"first")
    leader = last.leader
    story.do("kill", leader)
    last.produce(b"second")
    story.do("start", leader)
    last.wait_for_isr(1, 2, 3)
    assert last.stored_on(leader) == [b"first", b"second"]
    assert max(work.values()) <= 128

    work.clear()
    story.wait(story.delete_topic(story.image.topics["big"].id))
    assert not any(logs_of(story, b, "big") for b in (1, 2, 3))
    assert 0 < max(work.values()) <= 16


@pytest.fixture
def slow_disks(story, monkeypatch):
    """Each update of a replica takes a millisecond."""
    update = ReplicaManager._update

    def slow(manager, key):
        story.world.now_ms += 1
        return update(manager, key)

    monkeypatch.setattr(ReplicaManager, "_update", slow)


def test_a_small_topic_is_not_made_to_wait_for_a_large_one(story, slow_disks):
    story.create_topic("big", ASSIGNMENTS * 3)
    story.until(lambda: "big" in story.image.topics)
    story.wait(story.create_topic("small", [[1, 2, 3]]))
    assert all(story.replica(b, ("small", 0)) for b in (1, 2, 3))
    assert len(logs_of(story, 1, "big")) < 3 * PARTITIONS


def test_a_topic_made_again_while_its_old_replicas_wait_to_go_starts_empty(story, slow_disks):
    story.wait(story.create_topic("big", ASSIGNMENTS))
    last = Partition(story, LAST)
    story.checker.unfollowed.update(("big", index) for index in range(PARTITIONS))
    last.produce(b"old")
    story.delete_topic(story.image.topics["big"].id)
    story.until(lambda: "big" not in story.process(1).broker.environment.image.topics)
    assert story.replica(1, LAST) is None, "hidden at once"
    assert logs_of(story, 1, "big"), "though still on the disk"
    story.wait(story.create_topic("big", ASSIGNMENTS))
    assert last.produce(b"new") == 0
    assert [last.stored_on(b) for b in (1, 2, 3)] == [[b"new"]] * 3


def test_a_deleted_replica_is_freed_without_the_garbage_collector(story):
    """A large broker freezes its objects, and the collector never frees a frozen cycle."""
    orders = story.create_partition([1, 2, 3])
    story.checker.unfollowed.add(orders.key)
    orders.produce(b"paid")
    logs = [weakref.ref(orders.log(b)) for b in (1, 2, 3)]
    gc.disable()
    try:
        story.wait(story.delete_topic(story.image.topics["orders"].id))
        story.advance(2000)
        for copies in story.checker._copies.values():  # The checker keeps each log that it has seen.
            del copies[orders.key]
        assert [log() for log in logs] == [None] * 3
    finally:
        gc.enable()
