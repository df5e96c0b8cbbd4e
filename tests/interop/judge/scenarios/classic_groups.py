"""Finding a coordinator, and groups under the classic protocol."""

from mqhost.protocol.error_codes import ErrorCode
from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, add_second_member, stable_pair, subscription
from tests.interop.judge.steps import (
    delete_group,
    delete_offsets,
    describe_group,
    fetch_offsets,
    offsets,
)

ANY_BROKER = ("node_id", "port")


def protocols(*names):
    return [{"name": name, "metadata": subscription(user_data=name.encode())} for name in names]


def is_in_state(state):
    return lambda reply: reply.groups[0].group_state == state


def exists(reply):
    """Kafka answers a first join before the new group can be described."""
    return reply.groups[0].group_state != "Dead"


def list_groups(s, group, **arguments):
    s.ask("ListGroups", to=s.coordinator(group), **arguments)


@scenario(once=True)
def finding_coordinators_at_every_version(s):
    for version in s.versions["FindCoordinator"]:
        for key_type in (0, 1, 9):
            keys = [s.name("key"), ""]
            fields = {"key": keys[0], "coordinator_keys": keys, "key_type": key_type}
            s.ask("FindCoordinator", version=version, blur=ANY_BROKER, **fields)
    s.ask("FindCoordinator", coordinator_keys=[])
    s.ask("FindCoordinator", coordinator_keys=["same", "same"], blur=ANY_BROKER)
    s.ask("FindCoordinator", coordinator_keys=["share"], key_type=2)


@scenario(once=True)
def joining_at_every_version(s):
    for version in s.versions["JoinGroup"]:
        member = ClassicMember(s, group=f"group{version}")
        member.ask_to_join(version=version, session_timeout_ms=1)
        member.join(version=version)
        member.sync({member: b"share"}, version=min(version, s.version("SyncGroup")))
        describe_group(s, member.group, version=min(version, s.version("DescribeGroups")))
        member.leave(version=min(version, s.version("LeaveGroup")))


@scenario
def the_life_of_one_member(s):
    member = ClassicMember(s)
    describe_group(s, member.group)
    for step in (member.join, lambda: member.sync({member: b"share"}), member.leave):
        step()
        member.heartbeat()
        describe_group(s, member.group, include_authorized_operations=True, wait_for=exists)
        list_groups(s, member.group)
    delete_group(s, member.group)
    describe_group(s, member.group)


@scenario
def joins_that_are_refused(s):
    member = ClassicMember(s)
    for fields in [
        {"group_id": ""},
        {"session_timeout_ms": 99},
        {"session_timeout_ms": 1_800_001},
        {"member_id": "stranger"},
    ]:
        member.ask_to_join(**fields)
        describe_group(s, member.group)
    member.ask_to_join(protocol_type="")
    member.ask_to_join(protocols=[])


@scenario
def joins_that_do_not_fit_the_group(s):
    leader, newcomer = ClassicMember(s).settle(), ClassicMember(s, "b")
    newcomer.ask_to_join(protocol_type="connect")
    newcomer.ask_to_join(protocols=protocols("sticky"))
    newcomer.ask_to_join(member_id="stranger")
    leader.ask_to_join(protocol_type="connect")
    leader.heartbeat()


@scenario
def the_wrong_coordinator(s):
    member, topic = ClassicMember(s).settle(), s.topic()
    elsewhere = {"to": s.other_than(s.coordinator(member.group))}
    for step in (member.ask_to_join, member.sync, member.heartbeat, member.leave):
        step(**elsewhere)
    member.commit(offsets(topic, 1), **elsewhere)
    fetch_offsets(s, member.group, topic, **elsewhere)
    describe_group(s, member.group, **elsewhere)
    delete_group(s, member.group, **elsewhere)
    delete_offsets(s, member.group, topic, **elsewhere)
    s.ask("ConsumerGroupDescribe", group_ids=[member.group], **elsewhere)


@scenario
def a_group_that_does_not_exist(s):
    member = ClassicMember(s)
    member.id, member.generation = "stranger", 1
    for step in (member.sync, member.heartbeat, member.leave):
        step()
        step(group_id="")
    describe_group(s, "")
    delete_group(s, member.group)
    delete_group(s, "")


@scenario
def a_second_member(s):
    leader, follower = ClassicMember(s).settle(), ClassicMember(s, "b")
    follower.start_joining()
    leader.notice_rebalance()
    describe_group(s, leader.group)
    leader.sync()
    leader.join()
    follower.finish()
    follower.heartbeat()
    follower.start_syncing()
    leader.sync({leader: b"first", follower: b"second"})
    follower.finish()
    describe_group(s, leader.group)


@scenario
def members_vote_on_the_protocol(s):
    leader = ClassicMember(s, protocols=protocols("sticky", "range", "roundrobin")).settle()
    add_second_member(leader, ClassicMember(s, "b", protocols=protocols("other", "roundrobin")))


@scenario
def a_group_of_another_protocol_type(s):
    member = ClassicMember(
        s, protocol_type="connect", protocols=[{"name": "x", "metadata": b"opaque"}]
    ).settle()
    describe_group(s, member.group)
    list_groups(s, member.group)
    delete_offsets(s, member.group, s.topic())


@scenario
def a_member_that_the_leader_forgets(s):
    leader, follower = ClassicMember(s).settle(), ClassicMember(s, "b")
    add_second_member(leader, follower)
    stranger = ClassicMember(s, "c")
    stranger.id = "stranger"
    leader.sync({leader: b"all", stranger: b"more"})
    follower.sync()
    follower.sync({follower: b"mine"})


@scenario
def wrong_members_and_generations(s):
    member = ClassicMember(s).settle()
    for step in (member.heartbeat, member.sync):
        step(generation_id=0)
        step(generation_id=2)
        step(member_id="stranger", generation_id=9)
        step(member_id="")
    member.sync(protocol_type="connect")
    member.sync(protocol_name="sticky")
    member.sync(protocol_type=None, protocol_name=None)


@scenario
def rejoining_a_stable_group(s):
    leader, follower = stable_pair(s)
    follower.join()
    leader.heartbeat()
    leader.start_joining()
    follower.notice_rebalance()
    follower.join()
    leader.finish()
    leader.join()


@scenario
def rejoining_with_a_new_subscription(s):
    leader, follower = stable_pair(s)
    follower.start_joining(protocols=protocols("range"))
    leader.notice_rebalance()
    leader.join()
    follower.finish()


@scenario
def the_leader_leaves(s):
    leader, follower = stable_pair(s)
    leader.leave()
    leader.leave()
    follower.heartbeat()
    follower.join()


@scenario
def a_rebalance_interrupts_a_parked_sync(s):
    leader, follower = ClassicMember(s).settle(), ClassicMember(s, "b")
    add_second_member(leader, follower)
    follower.start_syncing()
    leader.leave()
    follower.finish()


@scenario(once=True)
def several_members_leave_at_once(s):
    leader, follower = stable_pair(s)
    leader.leave(members=[])
    members = [{"member_id": name} for name in (follower.id, "stranger", "", leader.id)]
    leader.leave(members=[*members, {"group_instance_id": "unknown"}])
    describe_group(s, leader.group)
    ClassicMember(s, "c").join()


@scenario(once=True)
def a_member_that_has_only_its_id(s):
    member = ClassicMember(s)
    member.ask_to_join()
    describe_group(s, member.group, wait_for=exists)
    member.heartbeat()
    member.leave()
    member.ask_to_join()


@scenario
def a_silent_member_is_dropped(s):
    member = ClassicMember(s, session_timeout_ms=300)
    member.join()
    describe_group(s, member.group, wait_for=is_in_state("Empty"))
    member.heartbeat()
    ClassicMember(s, "b").join()


@scenario(once=True)
def a_member_that_does_not_rejoin_is_dropped(s):
    leader = ClassicMember(s, rebalance_timeout_ms=1000).settle()
    ClassicMember(s, "b", rebalance_timeout_ms=1000).join()
    leader.heartbeat()


@scenario(once=True)
def a_member_that_never_syncs_is_dropped(s):
    member = ClassicMember(s, rebalance_timeout_ms=300)
    member.join()
    member.heartbeat(wait_for=lambda reply: reply.error_code == ErrorCode.UNKNOWN_MEMBER_ID)


@scenario(once=True)
def a_static_leader_returns(s):
    for version in (5, 9):
        old = ClassicMember(s, group=f"group{version}", instance="one").settle()
        new = ClassicMember(s, "b", group=f"group{version}", instance="one")
        new.join(version=version)
        new.sync()
        for step in (old.heartbeat, old.sync, old.ask_to_join, old.leave):
            step()
        describe_group(s, new.group)


@scenario(once=True)
def a_static_follower_returns(s):
    leader, follower = ClassicMember(s).settle(), ClassicMember(s, "b", instance="two")
    add_second_member(leader, follower)
    leader.sync({leader: b"first", follower: b"second"})
    successor = ClassicMember(s, "c", instance="two")
    successor.join()
    successor.sync()
    leader.heartbeat()
    follower.commit(offsets(s.topic(), 1))
    successor.heartbeat(group_instance_id="three")
    successor.heartbeat(group_instance_id=None)
    successor.leave(member_id="")
    leader.heartbeat()


@scenario(once=True)
def a_static_member_outlasts_a_rebalance_that_it_missed(s):
    absent = ClassicMember(s, instance="one", rebalance_timeout_ms=1000).settle()
    ClassicMember(s, "b", rebalance_timeout_ms=1000).join()
    absent.heartbeat()


@scenario(once=True)
def listing_groups_by_state_and_type(s):
    member = ClassicMember(s).settle()
    for states in (["Stable"], ["stable "], ["Empty"], ["nonsense"]):
        list_groups(s, member.group, states_filter=states)
    for types in (["classic"], ["CLASSIC"], ["consumer"], ["nonsense"]):
        list_groups(s, member.group, types_filter=types)


@scenario
def deleting_a_group(s):
    member, topic = ClassicMember(s).settle(), s.topic()
    member.commit(offsets(topic, 5))
    delete_group(s, member.group)
    member.leave()
    delete_group(s, member.group, groups_names=[member.group] * 2)
    fetch_offsets(s, member.group, topic)
    ClassicMember(s, "b").join()
