"""The leader's window and the stored state, with no broker around them."""

import random

import pytest

from mqhost.bus.messages.share import StateAction
from mqhost.config.group import GroupConfig
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_fetch import AcknowledgementBatch
from mqhost.share.acquisition import Demand, acquire, has_room, last_offset_wanted
from mqhost.share.ranges import RecordState
from mqhost.share.summary import summarize
from mqhost.share.window import Window
from tests.support.share import ACCEPT, REJECT, RELEASE, RENEW, StateDesk


class Leader:
    """A window over a log of batches of these sizes."""

    def __init__(self, *sizes, **settings):
        self.batches = [(sum(sizes[:n]), sum(sizes[: n + 1]) - 1) for n in range(len(sizes))]
        self.aborted, self.settings, self.now_ms, self.window = [], GroupConfig(**settings), 0, Window(0)

    def fetch(self, member="a", max_records=500, batch_size=500, exact=False):
        window = self.window
        if not has_room(window, self.settings):
            return []
        last = last_offset_wanted(window, max_records, self.settings)
        ahead = [batch for batch in self.batches if batch[1] >= window.next_offset()]
        read = [batch for batch in ahead if batch[0] <= last] or ahead[:1]
        demand = Demand(member, max_records, batch_size, exact)
        return acquire(window, demand, read, self.aborted, self.settings, self.now_ms) if read else []

    def begin(self, *acknowledgements, member="a"):
        batches = [
            AcknowledgementBatch(first_offset=first, last_offset=last, acknowledge_types=types)
            for first, last, *types in acknowledgements
        ]
        return self.window.acknowledge(member, batches, self.settings, self.now_ms)

    def acknowledge(self, *acknowledgements, member="a"):
        try:
            self.window.settle(self.begin(*acknowledgements, member=member), is_stored=True)
        except ApiError as error:
            return error.code

    def wait(self, time_ms):
        self.now_ms += time_ms
        expired = self.window.expire(self.settings, self.now_ms)
        self.window.settle([], is_stored=True)
        return expired


def test_the_start_offset_passes_only_an_unbroken_run_of_finished_records():
    leader = Leader(4, 4)
    assert leader.fetch(max_records=1) == [(0, 3, 1)]
    assert not leader.acknowledge((1, 3, ACCEPT, REJECT, RELEASE))
    assert (leader.window.start_offset, leader.window.finished_count) == (0, 2)
    assert leader.fetch("b") == [(3, 3, 2), (4, 7, 1)]
    assert not leader.acknowledge((0, 0, ACCEPT))
    summary = summarize("g", ("t", 0), leader.window)
    assert (summary.start_offset, summary.finished_count) == (3, 0)
    assert [(d.delivery_count, d.records, d.member_id) for d in summary.deliveries] == [
        (1, 4, "b"),
        (2, 1, "b"),
    ]


def test_the_exact_mode_stops_inside_a_batch_and_the_other_cuts_lots_between_batches():
    assert Leader(3, 3, 3, 3).fetch(max_records=10, batch_size=4) == [(0, 5, 1), (6, 11, 1)]
    leader = Leader(10, 10)
    assert [leader.fetch(max_records=4, exact=True) for _ in range(3)] == [
        [(0, 3, 1)],
        [(4, 7, 1)],
        [(8, 9, 1), (10, 11, 1)],
    ]


def test_a_failing_lot_is_handed_out_in_ever_smaller_parts_and_then_archived():
    leader, fetches = Leader(8), []
    while (acquired := leader.fetch())[0].first_offset == 0:
        fetches += acquired
        leader.wait(30_000)
    assert fetches == [(0, 7, 1), (0, 7, 2), (0, 7, 3), (0, 3, 4), (0, 0, 5)]
    assert (leader.window.start_offset, acquired) == (1, [(1, 1, 5)])


def test_one_stuck_record_stops_new_deliveries_but_not_its_own_redelivery():
    leader = Leader(*[50] * 4, share_partition_max_record_locks=100)
    assert leader.fetch() == [(0, 99, 1)]
    assert not leader.acknowledge((1, 99, ACCEPT))
    assert leader.fetch() == []
    assert not leader.acknowledge((0, 0, RELEASE))
    assert leader.fetch() == [(0, 0, 2)]
    assert not leader.acknowledge((0, 0, ACCEPT))
    assert leader.fetch() == [(100, 199, 1)]


def test_a_request_with_one_wrong_offset_changes_nothing():
    leader = Leader(2, 2)
    leader.fetch("a", 1), leader.fetch("b", 1)
    assert leader.acknowledge((0, 1, ACCEPT), (2, 2, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE
    assert leader.acknowledge((0, 1, ACCEPT), (1, 1, RELEASE)) == ErrorCode.INVALID_RECORD_STATE
    assert leader.acknowledge((0, 2**62, ACCEPT)) == ErrorCode.INVALID_REQUEST
    assert not leader.acknowledge((0, 1, ACCEPT))
    assert not leader.acknowledge((0, 1, RELEASE))  # Below the start offset by now.


def test_a_release_frees_nothing_until_it_is_stored_and_is_undone_if_that_fails():
    leader = Leader(2)
    leader.fetch()
    writing = leader.begin((0, 1, RELEASE))
    assert (leader.fetch("b"), leader.wait(30_000)) == ([], [])
    leader.window.settle(writing, is_stored=False)
    assert (leader.fetch("b"), leader.window.next_expiry_ms) == ([], 30_000)
    leader.wait(0)
    assert leader.fetch("b") == [(0, 1, 2)]


def test_a_renewal_restarts_the_lock_of_just_its_records():
    leader = Leader(2, share_record_lock_duration_ms=1000)
    leader.fetch()
    leader.wait(900)
    assert leader.begin((1, 1, RENEW)) == []
    assert [each.first for each in leader.wait(100)] == [0]
    assert (leader.wait(899), len(leader.wait(1))) == ([], 1)
    leader = Leader(1, share_renew_acknowledge_enable=False)
    leader.fetch()
    assert leader.acknowledge((0, 0, RENEW)) == ErrorCode.INVALID_RECORD_STATE


def test_aborted_and_compacted_records_are_passed_over_even_if_they_fill_the_window():
    leader = Leader(
        150, 2, 2, 2, 2, share_partition_max_record_locks=100, share_isolation_level="read_committed"
    )
    leader.aborted = [(0, 149), (152, 153)]
    assert (leader.fetch(), leader.fetch()) == ([], [(150, 151, 1), (154, 157, 1)])
    assert not leader.acknowledge((150, 151, ACCEPT), (154, 157, RELEASE))
    leader.batches = [(156, 157), (170, 170)]
    assert leader.fetch(max_records=1) == [(156, 157, 2)]
    assert leader.fetch() == [(170, 170, 1)]
    assert not leader.acknowledge((156, 157, ACCEPT), (170, 170, ACCEPT))
    assert leader.window.start_offset == 171


@pytest.mark.parametrize("seed", range(20))
def test_no_record_is_lost_held_twice_or_back_after_its_acceptance(seed):
    """Members fetch and acknowledge, while writes are late or fail, locks expire and the leader changes."""
    chance = random.Random(seed)
    leader = Leader(*chance.choices([1, 2, 7], k=40), share_partition_max_record_locks=25)
    desk, epoch = StateDesk(), 0
    desk.do(StateAction.INITIALIZE, start_offset=0)
    holders, accepted, given_up, writes = {}, set(), set(), []
    end_offset = leader.batches[-1][1] + 1

    def write(changed):
        if not changed:
            return
        stored = [each.as_stored() for each in changed]
        for first, last, state, count in stored:
            for offset in range(first, last + 1):
                del holders[offset]
                if state is RecordState.ARCHIVED:
                    assert count == 5
                    given_up.add(offset)
        fields = {"leader_epoch": epoch, "start_offset": leader.window.start_offset, "batches": stored}
        writes.append((leader.window, [each for each in changed if each.is_writing], fields))

    def finish_write():
        window, unsettled, fields = writes.pop(chance.randrange(len(writes)))
        is_stored = chance.random() < 0.9 and not desk.do(StateAction.WRITE, **fields).error_code
        window.settle(unsettled, is_stored=is_stored)
        for each in unsettled:
            offsets = range(each.first, each.last + 1)
            if is_stored and each.state is RecordState.ACKNOWLEDGED:
                accepted.update(offsets)
            elif not is_stored and window is leader.window:
                holders.update(dict.fromkeys(offsets, each.member_id))

    while leader.window.start_offset < end_offset:
        member, dice = chance.choice("abc"), chance.random()
        if dice < 0.3:
            for first, last, count in leader.fetch(member, *chance.choices([1, 4, 50], k=2), dice < 0.15):
                offsets = range(first, last + 1)
                assert accepted.isdisjoint(offsets) and holders.keys().isdisjoint(offsets) and count <= 5
                holders.update(dict.fromkeys(offsets, member))
        elif dice < 0.6:
            own = [
                offset for offset in sorted(holders) if holders[offset] == member and chance.random() < 0.8
            ]
            write(
                leader.begin(*[(o, o, chance.choice([ACCEPT, ACCEPT, RELEASE])) for o in own], member=member)
            )
        elif dice < 0.92 and writes:
            finish_write()
        elif dice > 0.99:
            stored = desk.do(StateAction.READ, leader_epoch=(epoch := epoch + 1))
            leader.window = Window(stored.start_offset, stored.batches)
            holders.clear()
        elif dice > 0.97:
            write(leader.window.release_all(member, leader.settings))
        elif dice > 0.92:
            write(leader.wait(11_000))
    assert accepted | given_up == set(range(end_offset))
