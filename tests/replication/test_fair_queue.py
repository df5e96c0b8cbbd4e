from mqhost.records.batch import build_batch
from mqhost.replication.links.fair_queue import FairQueue
from tests.simulation.stories import Partition, with_cluster
from tests.support.requests import produce_request


def test_topics_take_turns_and_so_do_their_partitions():
    queue = FairQueue()
    for key in [(b"a", 0), (b"a", 1), (b"a", 2), (b"a", 0), (b"b", 0), (b"c", 0), (b"b", 1)]:
        queue.add(key)
    queue.discard((b"c", 0))
    queue.discard((b"c", 0))
    assert queue.pop() == (b"a", 0)
    queue.add((b"a", 0))
    assert [queue.pop() for _ in range(5)] == [(b"b", 0), (b"a", 1), (b"b", 1), (b"a", 2), (b"a", 0)]
    assert not queue


@with_cluster(brokers=2)
def test_one_record_does_not_wait_for_the_backlog_of_another_topic(story):
    small = story.create_partition([1, 2], topic="small")
    story.wait(story.create_topic("wide", [[1, 2]] * 20))
    wide = [Partition(story, ("wide", index)) for index in range(20)]
    story.advance(150)
    story.do("pause", 2)
    for partition in wide:
        story.request(1, _write(story, partition, bytes(500_000)), 12, 10_000)
    story.advance(150)
    small.send(b"x", acks=1)
    story.wait(story.act("resume", 2))
    story.until(lambda: small.log(2).log_end_offset)
    assert sum(partition.log(2).log_end_offset for partition in wide) < 10


def _write(story, partition, value):
    topic, index = partition.key
    return produce_request(
        topic, build_batch([(None, value)], story.world.wall_ms), index, acks=1, timeout_ms=10_000
    )
