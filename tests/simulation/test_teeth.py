"""The simulation must notice when a rule of replication is broken on purpose."""

import pytest

from mqhost.controller import isr
from mqhost.disk.producer_state import Producers
from mqhost.replication import truncation
from mqhost.replication.isr import LeaderState
from mqhost.replication.links import follower
from mqhost.replication.links.protocol import DIVERGED
from mqhost.replication.refills import Refills
from tests.simulation.nemesis import Promise
from tests.simulation.run import simulate


def ignore_proposed_additions(patch):
    patch.setattr(LeaderState, "maximal_isr", property(lambda leader: leader.state.isr))


def trust_proposed_removals(patch):
    patch.setattr(LeaderState, "maximal_isr", property(lambda leader: (leader.proposal or leader.state).isr))


def ignore_broker_epochs(patch):
    patch.setattr(
        isr, "is_same_active_incarnation", lambda decision, broker, epoch: broker in decision.active_brokers
    )


def truncate_to_the_high_watermark_for_each_new_leader(patch):
    follow = follower.FollowerEnd.follow

    def truncate_and_follow(link, replica):
        replica.log.truncate_to(replica.log.high_watermark)
        follow(link, replica)

    patch.setattr(follower.FollowerEnd, "follow", truncate_and_follow)


def truncate_to_the_high_watermark_on_divergence(patch):
    truncate = truncation.truncate_to_match_leader

    def truncate_too_far(replica, response):
        if response.kind == DIVERGED:
            replica.log.truncate_to(replica.log.high_watermark)
        truncate(replica, response)

    patch.setattr(truncation, "truncate_to_match_leader", truncate_too_far)


@pytest.mark.parametrize(
    ("sabotage", "faults"),
    [
        (ignore_proposed_additions, ["ambush_joiner"]),
        (trust_proposed_removals, ["pause", "isolate"]),
        (ignore_broker_epochs, ["ambush_joiner"]),
        (truncate_to_the_high_watermark_for_each_new_leader, ["ambush_leader"]),
        (truncate_to_the_high_watermark_on_divergence, ["ambush_leader"]),
    ],
)
def test_the_simulation_catches(sabotage, faults):
    def run(seed):
        return simulate(seed, promise=Promise.ONE_DISK, faults=faults)

    with pytest.MonkeyPatch.context() as patch:
        sabotage(patch)
        caught = next((outcome for outcome in map(run, range(300)) if outcome.failure), None)
        assert caught, "no seed noticed"
        assert "lacks the committed record" in caught.failure
        assert f"--seed {caught.seed}" in str(caught)
        assert run(caught.seed) == caught
    assert not run(caught.seed).failure


def test_the_simulation_catches_a_leader_that_takes_a_retry_for_a_gap(monkeypatch):
    monkeypatch.setattr(Producers, "find_duplicate", lambda producers, header: None)
    outcomes = (simulate(seed, promise=Promise.ONE_DISK) for seed in range(50))
    failure = next((outcome.failure for outcome in outcomes if outcome.failure), "no seed noticed")
    assert "was told OUT_OF_ORDER_SEQUENCE_NUMBER" in failure


@pytest.mark.parametrize("complaint", ["which was aborted", "which was deleted"])
def test_the_simulation_catches_a_follower_that_goes_on_past_a_removed_marker_or_tombstone(complaint):
    def run(seed):
        return simulate(seed, promise=Promise.PROCESSES, faults=["ambush_transaction"], has_ledger=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Refills, "may_continue", lambda *arguments: True)
        caught = next((outcome for outcome in map(run, range(50)) if complaint in outcome.failure), None)
        assert caught, "no seed noticed"
    assert not run(caught.seed).failure
