import random

import pytest

from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import (
    REBALANCE_MS,
    Classic,
    Consumer,
    Desk,
    code_of,
    form_classic_group,
    settle,
)

EVERYTHING = {("orders", index) for index in range(4)}


@pytest.fixture
def desk():
    return Desk()


def mixed_group(desk):
    (old,) = form_classic_group(desk, Classic(desk, "old"))
    new = Consumer(desk, "new")
    new.join()
    settle(old, new)
    return old, new


def test_the_first_member_of_the_new_protocol_upgrades_a_live_group(desk):
    (old,) = form_classic_group(desk, Classic(desk, "old"))
    old.commit(5)
    new = Consumer(desk, "new")
    new.join()
    desk.fail_over()
    assert (desk.group.TYPE, new.owned, desk.committed()) == ("consumer", set(), 5)
    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert old.commit(6) == ErrorCode.NONE

    old.join()  # Cooperative: it says that it still has everything.
    old.sync()
    new.heartbeat()
    assert (len(old.owned), new.owned) == (2, set())
    settle(old, new)
    assert (new.owned, desk.group.state) == (EVERYTHING - old.owned, "Stable")
    assert [member.member_type for member in desk.describe().members if member.member_id == old.id] == [0]


def test_the_last_member_of_the_new_protocol_downgrades_it_by_leaving(desk):
    old, new = mixed_group(desk)
    new.commit(5)
    new.leave()
    assert (desk.group.TYPE, old.heartbeat()) == ("classic", ErrorCode.REBALANCE_IN_PROGRESS)
    assert old.join().leader == old.id
    old.sync({old: range(4)})
    desk.fail_over()
    assert (old.heartbeat(), desk.committed()) == (ErrorCode.NONE, 5)
    assert desk.events[-2:] == [
        "billing moved to the classic protocol, because only classic members were left",
        "billing rebalanced, because a member left (client 'new')",
    ]


def test_a_static_member_changes_protocol_both_ways_without_a_rebalance(desk):
    ann, bob = form_classic_group(desk, Classic(desk, "ann"), Classic(desk, "bob", "pod-1"))
    upgraded = Consumer(desk, "upgraded", "pod-1")
    upgraded.join()
    assert (upgraded.owned, ann.heartbeat()) == (bob.owned, ErrorCode.NONE)

    upgraded.leave(epoch=-2)
    downgraded = Classic(desk, "downgraded", "pod-1")
    downgraded.join()
    desk.fail_over()
    downgraded.sync()
    assert (desk.group.TYPE, downgraded.owned, ann.heartbeat()) == ("classic", bob.owned, ErrorCode.NONE)


def test_members_can_still_commit_when_a_downgrade_starts_a_rebalance(desk):
    ann, _ = form_classic_group(desk, Classic(desk, "ann"), Classic(desk, "bob", "pod-1"))
    Consumer(desk, "upgraded", "pod-1").join()
    downgraded = Classic(desk, "downgraded", "pod-1")
    downgraded.topics = ["refunds"]
    downgraded.join()
    assert (ann.heartbeat(), ann.commit(5)) == (ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.NONE)


def test_an_upgrade_answers_the_joins_that_were_waiting(desk):
    ann, bob = form_classic_group(desk, Classic(desk, "ann"), Classic(desk, "bob"))
    ann.join()
    new = Consumer(desk, "new")
    new.join()
    assert code_of(ann.joined) == ErrorCode.REBALANCE_IN_PROGRESS
    settle(ann, bob, new)
    assert sorted([*ann.owned, *bob.owned, *new.owned]) == sorted(EVERYTHING)


def test_a_classic_member_can_join_a_consumer_group_if_it_shares_an_assignor_with_its_kind(desk):
    old, new = mixed_group(desk)
    assert code_of(Classic(desk, "odd", protocols=["other"]).join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    late = Classic(desk, "late")
    late.join()
    late.sync()
    settle(old, new, late)
    assert late.owned
    assert sorted([*old.owned, *new.owned, *late.owned]) == sorted(EVERYTHING)


def test_a_classic_member_that_heartbeats_but_does_not_rejoin_is_removed(desk):
    (old,) = form_classic_group(desk, Classic(desk, "old"))
    new = Consumer(desk, "new")
    new.join()
    for _ in range(REBALANCE_MS // 5000):
        assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
        desk.advance(5000)
    settle(new)
    assert new.owned == EVERYTHING


def test_a_group_whose_assignor_keeps_data_of_its_own_is_not_upgraded(desk):
    (old,) = form_classic_group(desk, Classic(desk, "old"))
    old.join()
    old.sync({old: range(4)}, user_data=b"tasks")
    assert Consumer(desk, "new").join() == ErrorCode.GROUP_ID_NOT_FOUND
    assert (desk.group.TYPE, old.heartbeat()) == ("classic", ErrorCode.NONE)


@pytest.mark.parametrize("policy", ["downgrade", "disabled"])
def test_a_policy_can_forbid_an_upgrade_but_an_empty_group_always_converts(policy):
    desk = Desk({"group.consumer.migration.policy": policy})
    (old,) = form_classic_group(desk, Classic(desk, "old"))
    new = Consumer(desk, "new")
    assert new.join() == ErrorCode.GROUP_ID_NOT_FOUND
    old.commit(5)
    old.leave()
    assert new.join() == ErrorCode.NONE
    new.leave()
    form_classic_group(desk, Classic(desk, "old"))
    desk.fail_over()
    assert (desk.group.TYPE, desk.group.state, desk.committed()) == ("classic", "Stable", 5)


def test_a_policy_can_keep_classic_members_out():
    desk = Desk({"group.consumer.migration.policy": "disabled"})
    Consumer(desk, "new").join()
    assert code_of(Classic(desk, "old").join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL


def test_a_group_that_may_not_downgrade_goes_on_serving_its_classic_members():
    desk = Desk({"group.consumer.migration.policy": "upgrade"})
    old, new = mixed_group(desk)
    new.leave()
    settle(old)
    assert (desk.group.TYPE, old.owned) == ("consumer", EVERYTHING)


def take_a_step(member, everyone):
    """What a well-behaved client does next."""
    if isinstance(member, Consumer):
        if member.epoch <= 0 or member.heartbeat():
            member.join()
    elif member.is_waiting:
        return
    elif member.has_joined:
        member.has_joined = False
        ids = [each.member_id for each in member.joined.members]
        known = [other for other in everyone if other.id in ids]
        member.sync({other: range(place, 4, len(known)) for place, other in enumerate(known)})
    elif (code := member.heartbeat()) or member.synced is None or code_of(member.synced):
        if code == ErrorCode.UNKNOWN_MEMBER_ID:
            member.id = ""
        member.owned = set()
        member.join()


@pytest.mark.parametrize("seed", range(8))
def test_a_mixed_group_settles_after_any_arrivals_crashes_and_failovers(desk, seed):
    chance, members = random.Random(seed), []
    for step in range(200):
        roll = chance.random()
        if not members or roll < 0.06:
            kind = chance.choice([Classic, Classic, Consumer])
            members.append(kind(desk, f"member-{step}", chance.choice([None, f"pod-{step}"])))
        elif roll < 0.11:
            leaver = members.pop(chance.randrange(len(members)))
            if chance.random() < 0.5:  # Else it crashes.
                leaver.leave()
        elif roll < 0.14:
            desk.fail_over()
        else:
            take_a_step(chance.choice(members), members)
        desk.advance(chance.choice([0, 100, 100, 5000]))

    members.append(Classic(desk, "last"))
    for _ in range(100):
        for member in members:
            take_a_step(member, members)
        desk.advance(1000)
    assert (desk.group.state, len(desk.group.members)) == ("Stable", len(members))
    assert sorted(partition for member in members for partition in member.owned) == sorted(EVERYTHING)
