import random

import pytest

from mqhost.bus.messages.share import StateAction
from mqhost.metadata import nodes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.share.ranges import RecordState
from tests.support.share import StateDesk

INITIALIZE, INITIALIZE_ONCE, READ, WRITE, DELETE, SUMMARIZE = StateAction
ACCEPTED = [(3, 4, RecordState.ACKNOWLEDGED, 1)]


def test_a_read_fences_the_old_leader_and_a_reset_every_leader():
    desk = StateDesk()
    assert desk.do(READ).error_code == ErrorCode.INVALID_REQUEST
    desk.do(INITIALIZE, state_epoch=2)
    desk.do(READ, leader_epoch=7)
    desk.fail_over()
    assert desk.do(WRITE, state_epoch=2, leader_epoch=6).error_code == ErrorCode.FENCED_LEADER_EPOCH
    desk.do(INITIALIZE, state_epoch=3, start_offset=40)
    assert desk.do(WRITE, state_epoch=2, leader_epoch=7).error_code == ErrorCode.FENCED_STATE_EPOCH
    assert desk.do(SUMMARIZE).start_offset == 40


def test_a_late_copy_of_the_first_initialization_undoes_nothing():
    desk = StateDesk()
    desk.do(INITIALIZE_ONCE, state_epoch=2)
    desk.do(WRITE, state_epoch=2, start_offset=1, batches=ACCEPTED)
    desk.do(INITIALIZE_ONCE, state_epoch=2)
    assert desk.do(READ).batches == ACCEPTED


@pytest.mark.parametrize("seed", range(10))
def test_writes_give_the_same_state_in_any_order_and_after_a_failover(seed):
    chance, writes, latest = random.Random(seed), [], {}
    for _ in range(25):
        first = chance.randrange(40)
        batch = (first, first + chance.randrange(6), chance.choice([0, 0, 3, 2]), chance.randrange(1, 3))
        writes.append({"start_offset": chance.randrange(8), "batches": [batch]})
        for offset in range(batch[0], batch[1] + 1):
            stages = [latest.get(offset, batch[2:]), batch[2:]]
            latest[offset] = max(stages, key=lambda stage: ([0, 3, 2].index(stage[0]), stage[1]))
    states = []
    for updates in (3, 500):
        desk = StateDesk({"share.coordinator.snapshot.update.records.per.snapshot": updates})
        desk.do(INITIALIZE)
        for write in chance.sample(writes, len(writes)):
            desk.do(WRITE, **write)
        assert len(desk.log) == 26 + 25 // updates
        desk.fail_over()
        states.append(state := desk.do(READ))
    assert states[0] == states[1]
    stored = {offset: batch[2:] for batch in state.batches for offset in range(batch[0], batch[1] + 1)}
    assert stored == {offset: stage for offset, stage in latest.items() if offset >= state.start_offset}


def test_after_new_snapshots_the_older_records_are_not_needed():
    desk = StateDesk()
    desk.do(INITIALIZE)
    desk.advance(10**6)
    assert desk.prunings == 0
    desk.do(WRITE, start_offset=1, batches=ACCEPTED)
    desk.advance(10**6)
    assert desk.prunings == 1
    desk.run(lambda machine: machine.write_snapshots(list(machine.states)))
    desk.advance(10**6)
    assert desk.prunings == 1
    del desk.log[0]  # The update that is left has no snapshot before it.
    desk.fail_over()
    assert desk.do(READ).batches == ACCEPTED


def test_the_state_goes_with_its_topic_even_while_it_has_no_coordinator():
    desk = StateDesk()
    desk.do(INITIALIZE)
    desk.image.apply(99, {nodes.TOPICS + "orders": None})
    desk.fail_over()
    assert (desk.machine.states, desk.log[-1][2]) == ({}, None)
