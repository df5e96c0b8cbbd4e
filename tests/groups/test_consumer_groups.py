import gc
import random
import sys
import weakref

import pytest

from mqhost.metadata.nodes import GROUP_CONFIGS
from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import (
    CONSUMER_SESSION_MS,
    GROUP,
    REBALANCE_MS,
    Classic,
    Consumer,
    Desk,
    form_classic_group,
    settle,
)


@pytest.fixture
def desk():
    return Desk(orders=4, refunds=2)


@pytest.fixture
def ann(desk):
    member = Consumer(desk, "ann")
    member.join()
    return member


@pytest.fixture
def bob(desk, ann):
    """It has joined, and ann has not heard of it yet."""
    member = Consumer(desk, "bob")
    member.join()
    return member


def test_a_partition_moves_only_after_its_owner_reports_it_gone(desk, ann, bob):
    assert (ann.epoch, ann.indexes, bob.epoch, bob.indexes) == (2, [0, 1, 2, 3], 3, [])
    ann.heartbeat()
    assert (ann.epoch, ann.indexes) == (2, [0, 1])
    ann.send()  # No list of partitions confirms nothing.
    bob.heartbeat()
    assert (ann.epoch, bob.indexes, desk.group.state) == (2, [], "Reconciling")
    ann.heartbeat()
    bob.heartbeat()
    assert (ann.epoch, bob.indexes, desk.group.state) == (3, [2, 3], "Stable")
    assert desk.events[-1] == "billing rebalanced, because a member joined (client 'bob')"


def test_a_quiet_heartbeat_writes_nothing_and_only_a_full_one_repeats_the_assignment(desk, ann):
    written = len(desk.log)
    ann.heartbeat()
    assert ann.reply.assignment is None
    ann.heartbeat(rebalance_timeout_ms=REBALANCE_MS, subscribed_topic_names=["orders"])
    assert ann.reply.assignment.topic_partitions[0].partitions == [0, 1, 2, 3]
    assert len(desk.log) == written


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_member_that_will_not_let_go_is_removed_after_its_rebalance_timeout(desk, ann, bob, fails_over):
    ann.send()
    if fails_over:
        desk.fail_over()
    desk.advance(REBALANCE_MS - 1)
    assert ann.send() == ErrorCode.NONE
    desk.advance(1)
    assert ann.send() == ErrorCode.UNKNOWN_MEMBER_ID
    bob.heartbeat()
    assert bob.indexes == [0, 1, 2, 3]
    assert (
        desk.events[-1] == "billing rebalanced, because a member did not give up its partitions within 30 s"
    )


def test_the_previous_epoch_passes_only_with_no_claim_to_others_partitions(desk, ann, bob):
    everything = ann.held
    settle(ann, bob)
    assert ann.heartbeat(member_epoch=2) == ErrorCode.NONE
    assert ann.epoch == 3
    assert ann.heartbeat(member_epoch=1) == ann.heartbeat(member_epoch=4) == ErrorCode.FENCED_MEMBER_EPOCH
    ann.held = everything
    assert ann.heartbeat(member_epoch=2) == ann.send(member_epoch=2) == ErrorCode.FENCED_MEMBER_EPOCH
    assert (ann.join(), ann.indexes) == (ErrorCode.NONE, [0, 1])


def test_an_older_epoch_may_commit_for_partitions_held_since_then(desk, ann, bob):
    settle(ann, bob)
    assert desk.commit(1, "ann", 2, partition=0) == ErrorCode.NONE
    for member_id, epoch, partition in [("ann", 2, 3), ("bob", 2, 3), ("ann", 4, 0)]:
        assert desk.commit(1, member_id, epoch, partition=partition) == ErrorCode.STALE_MEMBER_EPOCH
    assert ann.commit(1, version=8) == ErrorCode.UNSUPPORTED_VERSION


def test_a_static_member_that_is_away_keeps_its_partitions_for_its_successor(desk, ann):
    bob, successor = Consumer(desk, "bob", "pod-1"), Consumer(desk, "bob-2", "pod-1")
    bob.join()
    settle(ann, bob)
    assert successor.join() == ErrorCode.UNRELEASED_INSTANCE_ID
    bob.leave(epoch=-2)
    desk.fail_over()
    settle(ann)
    successor.join()
    assert (ann.epoch, ann.indexes, successor.epoch, successor.indexes) == (3, [0, 1], 3, [2, 3])
    assert bob.heartbeat(member_epoch=3) == ErrorCode.FENCED_INSTANCE_ID


def test_a_static_member_that_stays_away_is_removed_with_its_session(desk):
    bob = Consumer(desk, "bob", "pod-1")
    bob.join()
    bob.leave(epoch=-2)
    desk.advance(CONSUMER_SESSION_MS)
    assert desk.events[-1] == "billing became empty, because a member missed its 45 s session timeout"


def test_members_follow_their_topics(desk, ann):
    ann.heartbeat(subscribed_topic_names=["refunds", "later"])
    settle(ann)
    desk.set_topic("later", 1)
    desk.set_topic("refunds", 3)
    settle(ann)
    assert ann.owned == {("later", 0), ("refunds", 0), ("refunds", 1), ("refunds", 2)}
    desk.delete_topic("refunds")
    desk.set_topic("refunds", 1)
    settle(ann)
    assert (len(ann.held), ann.owned) == (2, {("later", 0), ("refunds", 0)})


def test_other_topics_and_failovers_cause_no_rebalance(desk, ann):
    desk.set_topic("unrelated", 1)
    desk.fail_over()
    settle(ann)
    assert (ann.epoch, len(desk.events)) == (2, 1)


def test_the_assignor_that_most_members_ask_for_is_used(desk):
    ann, bob = Consumer(desk, "ann"), Consumer(desk, "bob")
    ann.join(["orders", "refunds"])
    bob.join(["orders", "refunds"])
    assert desk.describe().assignor_name == "uniform"
    bob.heartbeat(server_assignor="range")
    settle(ann, bob)
    assert ann.owned == {("orders", 0), ("orders", 1), ("refunds", 0)}
    assert desk.events[-1] == "billing rebalanced, because its members now prefer the range assignor"


def test_the_brokers_settings_pick_the_assignor_and_bound_the_group():
    desk = Desk({"group.consumer.assignors": "range,uniform", "group.consumer.max.size": 1})
    assert Consumer(desk, "ann").join() == ErrorCode.NONE
    assert Consumer(desk, "bob").join() == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert desk.describe().assignor_name == "range"


def test_a_groups_own_settings_set_its_pace(desk, ann):
    settings = {"heartbeat.interval": "700", "session.timeout": "50000", "assignment.interval": "2000"}
    desk.change({GROUP_CONFIGS + GROUP: {f"consumer.{name}.ms": value for name, value in settings.items()}})
    ann.heartbeat(subscribed_topic_names=["refunds"])
    assert (ann.reply.heartbeat_interval_ms, ann.owned) == (700, set())  # It lets go at once.
    desk.advance(1999)
    settle(ann)
    assert (desk.group.state, ann.owned) == ("Assigning", set())
    desk.advance(1)
    settle(ann)
    assert ann.owned == {("refunds", 0), ("refunds", 1)}
    desk.advance(49_999)
    assert desk.group.state == "Stable"
    desk.advance(1)
    assert desk.group.state == "Empty"


def test_a_pattern_matches_whole_names_that_the_member_may_describe(desk):
    ann = Consumer(desk, "ann")
    desk.hidden_topics = {"secret-eu"}
    ann.join([], subscribed_topic_regex=".*-eu")
    for name in ["orders-eu", "orders-eu-old", "secret-eu"]:
        desk.set_topic(name, 1)
    settle(ann)
    desk.fail_over()
    assert ann.owned == {("orders-eu", 0)}
    assert desk.group.is_subscribed_to("orders-eu")
    ann.heartbeat(subscribed_topic_regex="ref.*")
    settle(ann)
    assert ann.owned == {("refunds", 0), ("refunds", 1)}
    assert not desk.group.is_subscribed_to("orders-eu")


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(?=a)", r"\C", "(a{1000}){1000}", r"\pL{999}" * 20])
def test_a_pattern_that_is_malformed_or_too_large_changes_nothing(desk, pattern):
    code = Consumer(desk, "ann").join([], subscribed_topic_regex=pattern)
    assert (code, desk.log) == (ErrorCode.INVALID_REGULAR_EXPRESSION, [])


def test_a_costly_pattern_is_matched_a_slice_at_a_time(desk):
    for number in range(40):
        desk.set_topic("a" * 240 + str(number), 1)
    ann = Consumer(desk, "ann")
    ann.join([], subscribed_topic_regex="(a+)+b|.{1,100}.{1,100}.{1,100}9")  # The first half would backtrack.
    assert (ann.epoch, ann.owned) == (1, set())
    desk.advance(1)
    assert desk.group.epoch == 1  # The timer does one more slice, and not all the rest.
    desk.advance(40)
    ann.heartbeat()
    assert len(ann.owned) == 4


def lines_run(action):
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return lines


def consumer_costs(size):
    desk = Desk(orders=2 * size)
    members = [Consumer(desk, f"member-{number}") for number in range(size)]
    for member in members:
        member.join()
    settle(*members)

    def lose_one():
        members.pop().leave()
        settle(*members)

    return lines_run(members[0].heartbeat), lines_run(lose_one)


def classic_costs(size):
    desk = Desk()
    members = [Classic(desk, "member") for _ in range(size)]
    rebalance = lines_run(lambda: form_classic_group(desk, *members))
    return lines_run(members[0].heartbeat), rebalance


@pytest.mark.parametrize("costs", [classic_costs, consumer_costs])
def test_a_heartbeat_costs_the_same_among_100_members_and_a_rebalance_grows_linearly(costs):
    costs(2)  # Codecs compile on first use.
    (small_heartbeat, small_rebalance), (heartbeat, rebalance) = costs(10), costs(100)
    assert heartbeat == small_heartbeat
    assert rebalance <= 11 * small_rebalance


@pytest.mark.parametrize("seed", range(10))
def test_no_partition_ever_has_two_owners_and_in_the_end_each_has_one(seed):
    chance = random.Random(seed)
    desk = Desk({"group.consumer.assignment.interval.ms": chance.choice([0, 1000])}, a=3, b=5, c=1)
    members, subscriptions = [], {}

    def subscription(member):
        subscriptions[member] = chance.sample("abc", chance.randint(0, 3))
        return subscriptions[member]

    for step in range(150):
        member, roll = chance.choice(members or [None]), chance.random()
        if member is None or roll < 0.1:
            members.append(member := Consumer(desk, f"member-{step}", chance.choice([None, f"pod-{step}"])))
            member.join(subscription(member), server_assignor=chance.choice([None, "range", "uniform"]))
        elif roll < 0.17:
            members.remove(member)
            member.leave()
        elif roll < 0.25:
            assert not member.heartbeat(subscribed_topic_names=subscription(member))
        elif roll < 0.3 and member.instance_id:
            member.leave(epoch=-2)
            member.id = f"member-{step}"
            assert not member.join(subscriptions[member])
        elif roll < 0.33:
            name = chance.choice("abc")
            desk.set_topic(name, len(desk.image.topics[name].partitions) + 1)
        elif roll < 0.38:
            before = desk.describe()
            desk.fail_over()
            after = desk.describe()
            for described in (before, after):
                described.members.sort(key=lambda member: member.member_id)
            assert before == after
        else:
            assert not member.heartbeat()
        desk.advance(100)
        owned = [partition for member in members for partition in member.owned]
        assert len(owned) == len(set(owned))

    for _ in range(2):
        desk.advance(1000)
        settle(*members)
    wanted = {name for member in members for name in subscriptions[member]}
    assert sorted(partition for member in members for partition in member.owned) == sorted(
        (name, index) for name in wanted for index in desk.image.topics[name].partitions
    )
    assert all(name in subscriptions[member] for member in members for name, _ in member.owned)


def test_an_unloaded_partition_is_freed_without_the_garbage_collector(desk):
    ann = Consumer(desk, "ann")
    ann.join()
    ann.commit(5)
    machine = weakref.ref(desk.machine)
    gc.disable()
    try:
        desk.machine.on_unloaded()
        desk.fail_over()
        assert machine() is None
    finally:
        gc.enable()
