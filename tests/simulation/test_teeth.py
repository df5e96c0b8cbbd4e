"""The simulation must notice when a rule is broken on purpose.

Each case names a seed that finds its fault. A change in the order of events can make that seed miss. The
search then goes on through later seeds, so the test gets slow but stays right: `--durations` shows it, and
`-s` prints the seed to write here.
"""

import asyncio

import pytest

from mqhost.controller import isr
from mqhost.disk.duplicate_detection import ProducerStateEntry
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.offsets.table import OffsetTable
from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.replication import truncation
from mqhost.replication.isr import LeaderState
from mqhost.replication.links.follower import FollowerEnd
from mqhost.replication.links.protocol import DIVERGED
from mqhost.replication.refills import Refills
from mqhost.replication.replica import Replica
from mqhost.share.window import Window
from tests.simulation.groups import ClassicMember, ConsumerMember
from tests.simulation.nemesis import Promise
from tests.simulation.run import simulate

pytestmark = pytest.mark.simulated

LOST = "lacks the committed record"


def ignore_proposed_additions(patch):
    patch.setattr(LeaderState, "maximal_isr", property(lambda leader: leader.state.isr))


def trust_proposed_removals(patch):
    patch.setattr(LeaderState, "maximal_isr", property(lambda leader: (leader.proposal or leader.state).isr))


def ignore_broker_epochs(patch):
    patch.setattr(
        isr, "is_same_active_incarnation", lambda decision, broker, epoch: broker in decision.active_brokers
    )


def truncate_to_the_high_watermark_for_each_new_leader(patch):
    follow = FollowerEnd.follow

    def truncate_and_follow(link, replica):
        replica.log.truncate_to(replica.log.high_watermark)
        follow(link, replica)

    patch.setattr(FollowerEnd, "follow", truncate_and_follow)


def truncate_to_the_high_watermark_on_divergence(patch):
    truncate = truncation.truncate_to_match_leader

    def truncate_too_far(replica, response):
        if response.kind == DIVERGED:
            replica.log.truncate_to(replica.log.high_watermark)
        truncate(replica, response)

    patch.setattr(truncation, "truncate_to_match_leader", truncate_too_far)


def take_a_retry_for_a_gap(patch):
    patch.setattr(ProducerStateEntry, "find_duplicate", lambda producer, header: None)


def go_on_past_a_removed_marker_or_tombstone(patch):
    patch.setattr(Refills, "may_continue", lambda *arguments: True)


def acknowledge_offsets_before_they_are_replicated(patch):
    wait = Replica.wait_until_committed

    async def wait_unless_offsets(replica, *arguments):
        if replica.log.topic != OFFSETS_TOPIC:
            await wait(replica, *arguments)

    patch.setattr(Replica, "wait_until_committed", wait_unless_offsets)


def forget_offsets_when_the_coordinator_moves(patch):
    """Only the first coordinator keeps what is committed."""
    put, tables = OffsetTable.put, {}

    def put_in_first_table(table, group_id, *arguments, **options):
        if tables.setdefault(asyncio.get_running_loop().world, table) is table:
            put(table, group_id, *arguments, **options)

    patch.setattr(OffsetTable, "put", put_in_first_table)


def rebalance_within_one_generation(patch):
    start = ClassicGroup.start_generation

    def start_the_same_generation(group, *arguments):
        start(group, *arguments)
        group.epoch = 1

    patch.setattr(ClassicGroup, "start_generation", start_the_same_generation)


def give_every_member_the_whole_target(patch):
    """And give it at once, without waiting for the partitions' owners to revoke them."""
    target_of = ConsumerGroup.target_of

    def whole_target(group, member_id):
        group.held.clear()
        return frozenset().union(*(target_of(group, each) for each in group.members))

    patch.setattr(ConsumerGroup, "target_of", whole_target)


def let_zombies_commit(patch):
    for kind in (ClassicGroup, ConsumerGroup):
        patch.setattr(kind, "check_commit", lambda *arguments: None)


def expire_locks_early(patch):
    lock = Window.lock
    patch.setattr(
        Window, "lock", lambda window, held, member, due_ms: lock(window, held, member, due_ms - 900)
    )


def forget_acknowledgements_when_the_leader_moves(patch):
    start = Window.__init__
    patch.setattr(Window, "__init__", lambda window, start_offset, stored: start(window, start_offset))


def take_unacknowledged_records_for_finished(patch):
    """Those that lie between the ranges that the last leader stored."""
    start = Window.__init__

    def start_after_the_stored(window, start_offset, stored):
        start(window, stored[-1][1] + 1 if stored else start_offset)

    patch.setattr(Window, "__init__", start_after_the_stored)


JOINER, LEADER = {"faults": ["ambush_joiner"]}, {"faults": ["ambush_leader"]}
LEDGER = {"promise": Promise.PROCESSES, "faults": ["ambush_transaction"], "has_ledger": True}
CLASSIC, CONSUMER = {"member_class": ClassicMember}, {"member_class": ConsumerMember}
SHARES = {"shares": True, "faults": ["kill", "move", "elect"]}
CASES = [
    (ignore_proposed_additions, JOINER, LOST, 3),
    (trust_proposed_removals, {"faults": ["pause", "isolate"]}, LOST, 0),
    (ignore_broker_epochs, JOINER, LOST, 1),
    (truncate_to_the_high_watermark_for_each_new_leader, LEADER, LOST, 0),
    (truncate_to_the_high_watermark_on_divergence, LEADER, LOST, 1),
    (take_a_retry_for_a_gap, {}, "was told OUT_OF_ORDER_SEQUENCE_NUMBER", 0),
    (go_on_past_a_removed_marker_or_tombstone, LEDGER, "which was aborted", 2),
    (go_on_past_a_removed_marker_or_tombstone, LEDGER, "which was deleted", 7),
    (acknowledge_offsets_before_they_are_replicated, CONSUMER, "before it was replicated", 0),
    (forget_offsets_when_the_coordinator_moves, CLASSIC, "lost the acknowledged commit", 0),
    (rebalance_within_one_generation, CLASSIC, "has two owners", 0),
    (give_every_member_the_whole_target, CONSUMER, "has two owners", 6),
    (let_zombies_commit, CLASSIC, "a former owner", 3),
    (let_zombies_commit, CONSUMER, "a former owner", 6),
    (expire_locks_early, SHARES, "held by two members", 0),
    (forget_acknowledgements_when_the_leader_moves, SHARES, "came back after it was finished", 0),
    (take_unacknowledged_records_for_finished, SHARES, "the share group has lost", 0),
]


@pytest.mark.parametrize(
    ("sabotage", "options", "complaint", "seed"), CASES, ids=[case[0].__name__ for case in CASES]
)
def test_the_simulation_catches(sabotage, options, complaint, seed):
    def run(seed):
        return simulate(seed, **{"promise": Promise.ONE_DISK} | options)

    with pytest.MonkeyPatch.context() as patch:
        sabotage(patch)
        caught = next((each for each in map(run, range(seed, seed + 300)) if complaint in each.failure), None)
        assert caught, "no seed noticed"
        print(f"seed {caught.seed}")
        assert f"--seed {caught.seed}" in str(caught)
        if complaint == LOST:  # These are enough to show that a failure replays exactly.
            assert run(caught.seed) == caught
    assert not run(caught.seed).failure
