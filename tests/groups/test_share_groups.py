import random
from collections import Counter

import pytest

from mqhost.groups.group import Client
from mqhost.groups.share.assignor import assign
from mqhost.groups.share.heartbeat import heartbeat
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from tests.support.group_desk import GROUP, Classic, Consumer, Desk, code_of


class Sharer:
    def __init__(self, desk, member_id):
        self.desk, self.id, self.epoch, self.indexes = desk, member_id, 0, []

    def heartbeat(self, topics=None, epoch=None):
        request = ShareGroupHeartbeatRequest(
            group_id=GROUP,
            member_id=self.id,
            member_epoch=self.epoch if epoch is None else epoch,
            subscribed_topic_names=topics,
        )
        client = Client(self.id, "/host", 1, self.desk.may_describe)
        reply = self.desk.run(lambda machine: heartbeat(machine, request, client, lambda: None))
        if not code_of(reply):
            self.epoch = reply.member_epoch
            if reply.assignment:
                self.indexes = [i for topic in reply.assignment.topic_partitions for i in topic.partitions]
        return code_of(reply)


def initialize(desk):
    """Return the start offsets, by partition."""
    _, start_offsets = desk.run(lambda _: desk.group.begin_initializing())
    desk.run(lambda _: desk.group.finish_initializing(start_offsets))
    return {index: offset for (_, index), offset in start_offsets.items()}


def test_a_partition_is_assigned_only_once_it_has_a_state_and_an_added_one_starts_at_0():
    desk = Desk(orders=1)
    a = Sharer(desk, "a")
    a.heartbeat(["orders"]), a.heartbeat()
    assert (a.epoch, a.indexes, initialize(desk)) == (2, [], {0: -1})
    desk.fail_over()
    a.heartbeat()
    assert (a.epoch, a.indexes) == (3, [0])
    desk.set_topic("orders", 2)
    a.heartbeat()
    assert (a.indexes, initialize(desk)) == ([0], {1: 0})
    a.heartbeat()
    assert a.indexes == [0, 1]
    desk.delete_topic("orders")
    assert not desk.group.initialized


def test_the_present_and_the_previous_epoch_are_accepted_and_a_full_group_takes_nobody():
    desk = Desk({"group.share.max.size": 1})
    a = Sharer(desk, "a")
    a.heartbeat(["orders"]), initialize(desk), a.heartbeat()
    fenced = ErrorCode.FENCED_MEMBER_EPOCH
    assert [a.heartbeat(epoch=epoch) for epoch in (1, 2, 3, 4)] == [fenced, 0, 0, fenced]
    assert Sharer(desk, "b").heartbeat(["orders"]) == ErrorCode.GROUP_MAX_SIZE_REACHED


def test_an_empty_share_group_never_expires_and_keeps_its_id_from_other_types():
    desk = Desk()
    Sharer(desk, "a").heartbeat(["orders"])
    desk.advance(45_000)
    assert desk.group.state == "Empty"
    desk.advance(11 * 60_000)
    assert Consumer(desk, "c").join() == desk.commit(5) == ErrorCode.GROUP_ID_NOT_FOUND
    assert code_of(Classic(desk, "d").join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    desk.run(lambda machine: machine.delete_group(GROUP, ""))
    desk.fail_over()
    assert desk.group is None


@pytest.mark.parametrize("seed", range(10))
def test_the_assignor_shares_evenly_leaves_nobody_idle_and_moves_nothing_needlessly(seed):
    chance, current = random.Random(seed), {}
    for _ in range(40):
        members = dict.fromkeys(chance.sample("abcdefghijkl", chance.randint(1, 12)), (b"t", b"u"))
        partitions = {b"t": range(chance.randint(1, 6)), b"u": range(chance.randrange(3))}
        current = assign(members, partitions, current)
        count, sizes = sum(map(len, partitions.values())), [len(share) for share in current.values()]
        sharers = Counter(partition for share in current.values() for partition in share)
        assert list(sharers.values()) == [-(-len(members) // count)] * count
        assert 1 <= min(sizes) >= max(sizes) - 1
        assert assign(members, partitions, current) == current


def test_members_with_different_subscriptions_get_only_their_own_topics():
    assignment = assign({"a": [b"t"], "b": [b"t", b"u"]}, {b"t": [0], b"u": [0, 1]}, {})
    assert assignment == {"a": {(b"t", 0)}, "b": {(b"t", 0), (b"u", 0), (b"u", 1)}}
