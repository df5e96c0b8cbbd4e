import pytest

from mqhost.groups.classic.group import ClassicGroup
from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import (
    GROUP,
    REBALANCE_MS,
    SESSION_MS,
    Classic,
    Desk,
    code_of,
    form_classic_group,
)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def pair(desk):
    return form_classic_group(desk, Classic(desk, "ann"), Classic(desk, "bob"))


@pytest.fixture
def static_pair(desk):
    return form_classic_group(desk, Classic(desk, "ann", "pod-0"), Classic(desk, "bob", "pod-1"))


def keep_alive(desk, time_ms, *members):
    for _ in range(time_ms // 1000):
        desk.advance(1000)
        for member in members:
            member.heartbeat()


def test_only_the_leader_learns_the_members_and_everyone_gets_its_share(desk, pair):
    ann, bob = pair
    assert [member.member_id for member in ann.joined.members] == [ann.id, bob.id]
    assert (bob.joined.leader, bob.joined.members) == (ann.id, [])
    assert (ann.owned, bob.owned) == ({("orders", 0), ("orders", 2)}, {("orders", 1), ("orders", 3)})
    assert desk.events == ["billing rebalanced, because a member joined (client 'ann')"]


def test_an_id_that_was_handed_out_holds_up_the_join_phase_until_its_session_ends(desk, pair):
    ann, bob = pair
    assert code_of(Classic(desk, "ghost").join(come_back=False)) == ErrorCode.MEMBER_ID_REQUIRED
    ann.join()
    bob.join()
    desk.advance(SESSION_MS - 1)
    assert ann.joined is None
    desk.advance(1)
    assert (ann.generation, len(ann.joined.members)) == (2, 2)


def test_an_old_client_gets_its_id_without_a_first_round(desk):
    ann = Classic(desk, "ann")
    assert ann.join(version=3, come_back=False) is None
    desk.advance(0)
    assert ann.generation == 1


def test_the_initial_delay_is_extended_while_members_arrive():
    desk = Desk({"group.initial.rebalance.delay.ms": 3000})
    ann, bob = Classic(desk, "ann"), Classic(desk, "bob")
    ann.join()
    desk.advance(2000)
    bob.join()
    desk.advance(3999)
    assert ann.joined is None
    desk.advance(1)
    assert ann.generation == bob.generation == 1


def test_a_follower_that_rejoins_unchanged_is_told_the_same_generation(desk, pair):
    ann, bob = pair
    bob.owned = set()  # As in its first request.
    assert bob.join().generation_id == 1
    assert ann.heartbeat() == ErrorCode.NONE


def test_a_cooperative_member_starts_the_second_round_by_rejoining_with_less(desk, pair):
    ann, bob = pair
    bob.owned = {("orders", 1)}
    assert bob.join() is None
    assert ann.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert [member.metadata for member in ann.join().members] == [ann.subscription, bob.subscription]


def test_a_group_that_is_rebalancing_describes_the_last_assignment_but_no_subscriptions(desk, pair):
    ann, bob = pair
    bob.leave()
    (member,) = desk.run(lambda machine: machine.group_of_type(GROUP, ClassicGroup).describe()).members
    assert (member.member_metadata, member.member_assignment) == (b"", ann.synced.assignment)


def test_a_silent_member_is_removed_and_the_event_says_why(desk, pair):
    ann, bob = pair
    keep_alive(desk, SESSION_MS, ann)
    assert (ann.heartbeat(), bob.heartbeat()) == (
        ErrorCode.REBALANCE_IN_PROGRESS,
        ErrorCode.UNKNOWN_MEMBER_ID,
    )
    ann.join()
    ann.sync({ann: range(4)})
    assert desk.events[-1] == "billing rebalanced, because a member missed its 10 s session timeout"


def test_the_join_phase_lasts_the_longest_timeout_and_then_keeps_only_static_absentees(desk):
    ann, bob, cat = form_classic_group(
        desk, Classic(desk, "ann"), Classic(desk, "bob", rebalance_ms=60_000), Classic(desk, "cat", "pod-0")
    )
    ann.join()
    keep_alive(desk, 59_000, bob, cat)  # Far past the session of the one that waits.
    assert ann.joined is None
    desk.advance(1000)
    assert [member.member_id for member in ann.joined.members] == [ann.id, cat.id]


def test_a_member_that_heartbeats_but_never_syncs_is_removed(desk, pair):
    ann, bob = pair
    ann.join()
    bob.join()
    ann.sync({ann: [0], bob: [1]})
    keep_alive(desk, REBALANCE_MS, ann, bob)
    assert list(desk.group.members) == [ann.id]


def test_commits_pass_while_members_rejoin_and_heartbeats_pass_while_they_sync(desk, pair):
    ann, bob = pair
    ann.join()
    assert (bob.heartbeat(), bob.commit(1)) == (ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.NONE)
    bob.join()
    assert (bob.heartbeat(), bob.commit(2)) == (ErrorCode.NONE, ErrorCode.REBALANCE_IN_PROGRESS)
    bob.generation -= 1
    assert bob.heartbeat() == bob.commit(3) == ErrorCode.ILLEGAL_GENERATION
    assert desk.committed() == 1


def test_a_new_rebalance_fails_the_syncs_that_wait_for_the_leader(desk, pair):
    ann, bob = pair
    ann.join()
    bob.join()
    assert bob.sync() is None
    Classic(desk, "cat").join()
    assert code_of(bob.synced) == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_member_that_the_leader_leaves_out_gets_empty_bytes(desk, pair):
    ann, bob = pair
    ann.join()
    bob.join()
    bob.sync()
    ann.sync({ann: range(4)})
    assert (code_of(bob.synced), bob.synced.assignment) == (ErrorCode.NONE, b"")


def test_members_vote_among_the_protocols_that_all_support(desk):
    offers = [("mine", "range", "sticky"), ("sticky", "range"), ("sticky", "range")]
    ann, *_ = form_classic_group(desk, *(Classic(desk, "member", protocols=offer) for offer in offers))
    assert ann.joined.protocol_name == "sticky"
    assert code_of(Classic(desk, "odd", protocols=["mine"]).join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL


def test_the_generation_rises_as_the_last_member_leaves(desk, pair):
    assert [member.leave() for member in pair] == [ErrorCode.NONE] * 2
    assert (desk.group.state, desk.group.epoch) == ("Empty", 2)
    assert desk.events[-1] == "billing became empty, because a member left (client 'ann')"


def test_a_full_group_refuses_newcomers():
    desk = Desk({"group.max.size": 1})
    (ann,) = form_classic_group(desk, Classic(desk, "ann"))
    assert code_of(Classic(desk, "bob").join()) == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert ann.heartbeat() == ErrorCode.NONE


def test_a_restarted_static_member_takes_over_quietly_and_fences_its_old_self(desk, static_pair):
    ann, bob = static_pair
    successor = Classic(desk, "bob", "pod-1")
    assert successor.join().generation_id == 1
    desk.fail_over()
    successor.sync()
    assert successor.owned == bob.owned
    assert (ann.heartbeat(), bob.heartbeat()) == (ErrorCode.NONE, ErrorCode.FENCED_INSTANCE_ID)


def test_a_restarted_static_leader_is_kept_from_assigning_anew(desk, static_pair):
    second, third = Classic(desk, "ann", "pod-0"), Classic(desk, "ann", "pod-0")
    reply = second.join(version=9)
    assert (reply.leader, reply.skip_assignment) == (second.id, True)
    assert third.join(version=8).leader == second.id != third.id


def test_an_instance_id_of_the_greatest_length_can_be_stored(desk):
    (ann,) = form_classic_group(desk, Classic(desk, "ann", "x" * 32_767))
    desk.fail_over()
    assert ann.heartbeat() == ErrorCode.NONE


def test_a_failover_causes_no_rebalance_and_starts_sessions_afresh(desk, pair):
    ann, bob = pair
    desk.advance(SESSION_MS - 1)
    desk.fail_over()
    desk.advance(SESSION_MS - 1)
    assert ann.heartbeat() == ErrorCode.NONE
    desk.advance(1)
    assert bob.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID
