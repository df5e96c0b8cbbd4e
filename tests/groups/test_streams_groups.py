import random
from collections import Counter

import pytest

from mqhost.config.broker import BrokerConfig
from mqhost.config.checks import check_broker_config, check_group_settings
from mqhost.errors import ConfigError
from mqhost.groups import disturbances
from mqhost.groups.group import Client
from mqhost.groups.streams.assignor import Candidate, assign
from mqhost.groups.streams.heartbeat import heartbeat
from mqhost.groups.streams.tasks import Role, Task
from mqhost.groups.streams.topology import Status
from mqhost.metadata.nodes import GROUP_CONFIGS
from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import GROUP, Classic, Consumer, Desk, code_of
from tests.support.streams import StreamsMember, request, statuses, subtopology, topology, word_count

STATEFUL = topology(subtopology(0, reads=["orders"], logs=["log"]))


def thread(desk, member_id, **arguments):
    def send(**fields):
        client = Client(member_id, "/host", 1, desk.may_describe)
        outcome = desk.run(lambda machine: heartbeat(machine, request(**fields), client))
        return getattr(outcome, "response", outcome)

    return StreamsMember(send, GROUP, member_id, **arguments)


def stateful_desk(**settings):
    return Desk({name.replace("_", "."): value for name, value in settings.items()}, orders=4, log=4)


def settle(desk, *members):
    for member in members * 5:
        assert not code_of(member.acknowledge())
    assert desk.group.state == "Stable"


def joined(desk, *member_ids):
    members = [thread(desk, member_id) for member_id in member_ids]
    for member in members:
        member.join(STATEFUL)
    settle(desk, *members)
    return members


def test_an_app_gets_no_task_until_every_topic_exists_with_its_size():
    desk = Desk(other=1)
    member = thread(desk, "a")
    assert statuses(member.join(word_count("lines"))) == [Status.MISSING_SOURCE_TOPICS]
    desk.set_topic("lines", 3)
    assert statuses(member.heartbeat()) == [Status.MISSING_INTERNAL_TOPICS]
    missing = {topic.name: topic.partitions for topic in desk.group.sizing.missing}
    assert (missing, desk.group.state) == ({"app-repartition": 3, "app-changelog": 3}, "NotReady")
    for name, width in missing.items():
        desk.set_topic(name, width)
    assert statuses(member.heartbeat()) == []
    assert member.held("active") == {"0_0", "0_1", "0_2", "1_0", "1_1", "1_2"}

    desk.set_topic("lines", 4)
    assert statuses(member.heartbeat()) == [Status.INCORRECTLY_PARTITIONED_TOPICS]
    assert member.held("active") == set()


def test_joined_topics_are_sized_alike():
    desk = Desk(wide=6, narrow=2)
    writer = subtopology(1, reads=["wide"], writes=["again"])
    join = subtopology(0, reads=["narrow"], rereads=["again"], logs=["log"], joins=[([0], [0])])
    member = thread(desk, "a")
    member.join(topology(join, writer))
    member.heartbeat()
    assert desk.group.sizing.internal_widths == {"again": 2, "log": 2}

    uneven = topology(subtopology(0, reads=["wide", "narrow"], joins=[([0, 1], [])]))
    assert statuses(thread(desk, "a").join(uneven, group_id="b")) == [Status.INCORRECTLY_PARTITIONED_TOPICS]


def test_a_refused_join_leaves_nothing_behind():
    desk = stateful_desk()
    loop = topology(subtopology(0, rereads=["again"], writes=["again"]))
    assert thread(desk, "a").join(loop) == ErrorCode.STREAMS_INVALID_TOPOLOGY
    assert (desk.group, desk.log) == (None, [])
    joined(desk, "a")
    before = list(desk.log)
    assert thread(desk, "b").join(word_count("orders")) == ErrorCode.INVALID_REQUEST
    assert desk.log == before


@pytest.mark.parametrize(
    ("settings", "while_missing_ms", "later_ms"),
    [
        ({}, 5000, 200),
        ({"group.streams.heartbeat.interval.ms": 300}, 300, 300),
        ({"group.streams.min.session.timeout.ms": 1, "group.streams.session.timeout.ms": 2000}, 1000, 200),
    ],
)
def test_the_short_heartbeat_does_not_shorten_the_wait_for_a_source_topic(
    settings, while_missing_ms, later_ms
):
    desk = Desk(settings, log=4)
    member = thread(desk, "a")
    assert member.join(STATEFUL).heartbeat_interval_ms == while_missing_ms
    desk.set_topic("orders", 4)
    assert member.heartbeat().heartbeat_interval_ms == later_ms


def test_the_first_assignment_and_the_next_wait_as_long_as_they_are_told():
    desk = stateful_desk(
        group_streams_initial_rebalance_delay_ms=3000, group_streams_assignment_interval_ms=500
    )
    first, second = thread(desk, "a"), thread(desk, "b")
    assert statuses(first.join(STATEFUL)) == [Status.ASSIGNMENT_DELAYED]
    desk.advance(2999)
    assert (statuses(first.heartbeat()), first.held("active")) == ([Status.ASSIGNMENT_DELAYED], set())
    desk.advance(1)
    assert (statuses(first.heartbeat()), len(first.held("active"))) == ([], 4)
    assert statuses(second.join(STATEFUL)) == [Status.ASSIGNMENT_DELAYED]
    desk.advance(500)
    assert statuses(second.heartbeat()) == []


def test_a_standby_takes_over_when_the_owner_misses_its_session():
    desk = stateful_desk(group_streams_num_standby_replicas=1)
    first, second, third = joined(desk, "a", "b", "c")
    orphans, copies = first.held("active"), {member: member.held("standby") for member in (second, third)}
    desk.advance(44_000)
    settle(desk, second, third)
    desk.advance(1000)
    settle(desk, second, third)
    assert first.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID
    assert second.held("active") | third.held("active") == {"0_0", "0_1", "0_2", "0_3"}
    assert any(member.held("active") & orphans & copies[member] for member in copies)


def test_a_member_that_keeps_its_tasks_too_long_is_removed():
    desk = stateful_desk()
    (first,) = joined(desk, "a")
    thread(desk, "b").join(STATEFUL)
    first.heartbeat()
    desk.fail_over()
    desk.advance(30_000)
    assert list(desk.group.members) == ["b"]


def test_a_static_member_comes_back_to_its_tasks_with_no_rebalance():
    desk = stateful_desk(group_streams_max_size=1)
    old, new = (thread(desk, name, process_id="p", instance_id="one") for name in "ab")
    old.join(STATEFUL)
    assert new.join(STATEFUL) == ErrorCode.UNRELEASED_INSTANCE_ID
    assert thread(desk, "c").join(STATEFUL) == ErrorCode.GROUP_MAX_SIZE_REACHED
    epoch = old.epoch
    old.heartbeat(member_epoch=-2)
    desk.fail_over()
    new.join(STATEFUL)
    assert (new.epoch, new.tasks, list(desk.group.members)) == (epoch, old.tasks, ["b"])


def test_an_older_epoch_commits_only_for_tasks_that_the_member_has_had_since():
    desk = stateful_desk()
    (first,) = joined(desk, "a")
    epoch, second = first.epoch, thread(desk, "b")
    second.join(STATEFUL)
    settle(desk, first, second)
    kept, lost = (int(min(member.held("active"))[-1]) for member in (first, second))
    assert desk.commit(5, "a", epoch, partition=kept, producer_id=7) == ErrorCode.NONE
    assert desk.commit(5, "a", epoch, partition=lost, producer_id=7) == ErrorCode.STALE_MEMBER_EPOCH
    assert desk.commit(5, "a", first.epoch, version=8) == ErrorCode.UNSUPPORTED_VERSION
    desk.end_transaction(7, committed=True)
    assert (desk.committed(partition=kept), desk.committed(partition=lost)) == (5, -1)


def test_a_shutdown_is_asked_of_everyone_until_the_group_is_empty():
    desk = stateful_desk()
    first, second = joined(desk, "a", "b")
    first.heartbeat(member_epoch=-1, shutdown_application=True)
    assert statuses(second.heartbeat()) == [Status.SHUTDOWN_APPLICATION]
    second.heartbeat(member_epoch=-1)
    assert statuses(first.join(STATEFUL)) == []


def test_an_empty_group_changes_protocol_and_keeps_its_offsets():
    desk = stateful_desk()
    desk.commit(5)
    (member,) = joined(desk, "a")
    assert code_of(Classic(desk, "old").join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    member.heartbeat(member_epoch=-1)
    assert (
        code_of(Consumer(desk, "new").send(subscribed_topic_names=["orders"])) == ErrorCode.GROUP_ID_NOT_FOUND
    )
    Classic(desk, "old").join()
    desk.fail_over()
    assert (desk.group.TYPE, desk.committed()) == ("classic", 5)


def test_a_rebalance_on_demand_takes_every_task_away_and_gives_it_back():
    desk = stateful_desk()
    (member,) = joined(desk, "a")
    tasks = member.held("active")
    desk.run(lambda _: disturbances.rebalance(desk.group, "a test asked"))
    member.acknowledge()
    assert member.held("active") == set()
    settle(desk, member)
    assert member.held("active") == tasks


def test_chaos_spares_a_member_until_it_has_asked_for_its_offsets():
    desk = stateful_desk()
    (member,) = joined(desk, "a")

    def evict():
        return desk.run(lambda _: disturbances.evict_if_settled(desk.group, ["a"], "chaos"))

    assert evict() == []
    desk.group.check_fetch("a", member.epoch)
    assert evict() == ["a"]


def test_a_groups_own_settings_reach_its_members():
    desk = stateful_desk(
        group_streams_task_offset_interval_ms=20_000, group_streams_acceptable_recovery_lag=7
    )
    first, second = joined(desk, "a", "b")
    reply = first.heartbeat()
    assert (reply.task_offset_interval_ms, reply.acceptable_recovery_lag) == (20_000, 7)
    own = {
        "streams.num.standby.replicas": "1",
        "streams.rack.aware.assignment.tags": "zone",
        "streams.task.offset.interval.ms": "30000",
        "streams.acceptable.recovery.lag": "9",
        "streams.heartbeat.interval.ms": "400",
    }
    desk.change({GROUP_CONFIGS + GROUP: own})
    settle(desk, first, second)
    reply = first.heartbeat()
    assert (reply.task_offset_interval_ms, reply.acceptable_recovery_lag, reply.heartbeat_interval_ms) == (
        30_000,
        9,
        400,
    )
    assert (statuses(reply), first.held("standby")) == ([Status.MISSING_CLIENT_TAGS], second.held("active"))
    assert statuses(first.heartbeat(client_tags=[{"key": "zone", "value": "a"}])) == []


def test_the_brokers_tags_apply_to_every_group():
    desk = stateful_desk(group_streams_rack_aware_assignment_tags="zone")
    assert statuses(thread(desk, "a").join(STATEFUL)) == [Status.MISSING_CLIENT_TAGS]


@pytest.mark.parametrize(
    ("name", "bound", "limit", "beyond"),
    [
        ("streams.session.timeout.ms", "group.streams.max.session.timeout.ms", 50_000, 50_001),
        ("streams.heartbeat.interval.ms", "group.streams.min.heartbeat.interval.ms", 100, 99),
        ("streams.heartbeat.interval.ms", "group.streams.max.heartbeat.interval.ms", 6000, 6001),
        ("streams.assignment.interval.ms", "group.streams.min.assignment.interval.ms", 5, 4),
        ("streams.assignment.interval.ms", "group.streams.max.assignment.interval.ms", 5, 6),
        ("streams.num.standby.replicas", "group.streams.max.standby.replicas", 3, 4),
        ("streams.num.warmup.replicas", "group.streams.max.warmup.replicas", 3, 4),
        ("streams.task.offset.interval.ms", "group.streams.min.task.offset.interval.ms", 10, 9),
        ("streams.initial.rebalance.delay.ms", None, 0, -1),
        ("streams.rack.aware.assignment.tags", None, "a,b", "a, a"),
        ("streams.assignor.name", None, "sticky", "range"),
    ],
)
def test_a_groups_settings_stay_within_the_brokers_bounds(name, bound, limit, beyond):
    broker = BrokerConfig.resolve({bound: str(limit)} if bound else {})
    check_group_settings({name: str(limit)}, broker)
    with pytest.raises(ConfigError, match=name):
        check_group_settings({name: str(beyond)}, broker)
    if bound:
        assert getattr(broker.group_config({name: str(beyond)}), name.replace(".", "_")) == limit


@pytest.mark.parametrize("seed", range(10))
def test_no_task_is_ever_active_twice_or_held_twice_by_one_process(seed):
    chance, desk = random.Random(seed), stateful_desk(group_streams_num_standby_replicas=1)
    threads = [thread(desk, name, process_id=name[0]) for name in ("a1", "a2", "b1", "c1")]
    live = {}  # What each really holds: it lets go of a task only with its next acknowledgement.
    for _ in range(60):
        member, roll = chance.choice(threads), chance.random()
        if member not in live:
            member.join(STATEFUL)
            live[member] = set()
        elif roll < 0.15 and len(live) > 1:
            member.heartbeat(member_epoch=-1)
            del live[member]
            continue
        elif roll < 0.25:
            before = desk.group.describe().members
            desk.fail_over()
            assert {m.member_id: m for m in desk.group.describe().members} == {m.member_id: m for m in before}
        elif roll < 0.5:
            assert not code_of(member.heartbeat())
        else:
            live[member] = {(role, task) for role in ("active", "standby") for task in member.held(role)}
            assert not code_of(member.acknowledge())
        live[member] |= {(role, task) for role in ("active", "standby") for task in member.held(role)}
        active = [task for held in live.values() for role, task in held if role == "active"]
        in_process = [(m.process_id, task) for m, held in live.items() for task in {task for _, task in held}]
        assert len(active) == len(set(active)) and len(in_process) == len(set(in_process))
    settle(desk, *live)
    assert sum(len(member.held("active")) for member in live) == 4


@pytest.mark.parametrize("seed", range(20))
def test_an_assignment_is_even_and_sticky_and_keeps_copies_apart(seed):
    chance = random.Random(seed)
    tasks = [Task(name, partition) for name in "01" for partition in range(chance.randrange(1, 9))]
    stateful, standbys = [task for task in tasks if task.subtopology == "1"], chance.randrange(3)
    processes = {f"m{n}": f"p{chance.randrange(3)}" for n in range(chance.randrange(1, 6))}

    def again(duties):
        candidates = [Candidate(m, process, duties.get(m, ()), {}) for m, process in processes.items()]
        return assign(candidates, tasks, stateful, standbys)

    def active(duties):
        return {m: {duty.task for duty in own if duty.role is Role.ACTIVE} for m, own in duties.items()}

    duties = again({})
    sizes = [len(own) for own in active(duties).values()]
    assert sum(sizes) == len(tasks) and set().union(*active(duties).values()) == set(tasks)
    assert max(sizes) - min(sizes) <= 1
    copies = Counter(task for _, task in {(processes[m], d.task) for m, own in duties.items() for d in own})
    expected = min(standbys + 1, len(set(processes.values())))
    assert copies == {task: expected if task in stateful else 1 for task in tasks}
    assert copies.total() == sum(map(len, duties.values()))
    assert active(again(duties)) == active(duties)


def test_the_brokers_own_warmup_count_stays_within_its_bound():
    with pytest.raises(ConfigError, match=r"group\.streams\.max\.warmup\.replicas"):
        check_broker_config(BrokerConfig.resolve({"group.streams.num.warmup.replicas": "21"}))
