"""Streams groups (KIP-1071). All but one need only one broker, so they run on the secured stage."""

from functools import partial

from mqhost.config.group import GroupConfig
from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer
from tests.interop.judge.rights import CREATE, DESCRIBE, GROUP, PREFIXED, READ, TOPIC, acl, as_alice
from tests.interop.judge.scenarios.authorization import each_grant
from tests.interop.judge.scenarios.walks import SEEDS, walk
from tests.interop.judge.session import GROUP_RESOURCE, configs, succeeded
from tests.interop.judge.steps import (
    SET,
    Producer,
    change_configs,
    commit,
    delete_group,
    delete_offsets,
    delete_topics,
    describe_configs,
    describe_group,
    fetch_offsets,
    offsets,
)
from tests.support.streams import StreamsMember, statuses, subtopology, topology, word_count

LEAVE, LEAVE_FOR_NOW = -1, -2
on_one_broker = scenario(secured=True)


class Thread(StreamsMember):
    def __init__(self, s, member_id="a", group="group", **arguments):
        self.s, group = s, s.name(group)
        self.connection = s.connect(s.coordinator(group), member_id)
        send = partial(s.ask, "StreamsGroupHeartbeat", to=self.connection, blur=("status_detail",))
        super().__init__(send, group, member_id, **arguments)

    def describe(self, **arguments):
        return self.s.ask(
            "StreamsGroupDescribe", **{"to": self.connection, "group_ids": [self.group]} | arguments
        )

    def commit(self, *topics, **arguments):
        own = {"group_id": self.group, "member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        return self.s.ask("OffsetCommit", **{"to": self.connection, "topics": list(topics)} | own | arguments)


def wide(s, suffix, partitions):
    return s.topic(suffix, replicas=[[1]] * partitions)


def stateful(s, partitions=2):
    """A source topic, and a topology whose changelog exists already."""
    topic, log = wide(s, "topic", partitions), wide(s, "log", partitions)
    return topic, topology(subtopology(0, reads=[topic.name], logs=[log.name]))


def configure(s, **settings):
    resource = {
        "resource_type": GROUP_RESOURCE,
        "resource_name": s.name("group"),
        "configs": configs(settings),
    }
    s.arrange("IncrementalAlterConfigs", resources=[resource])


def wait_for_topics(s, *names):
    s.arrange(
        "Metadata",
        lambda reply: not any(topic.error_code for topic in reply.topics),
        topics=[{"name": s.name(name)} for name in names],
        allow_auto_topic_creation=False,
    )
    s.let_metadata_spread()


def note_width(s, name):
    reply = s.arrange("Metadata", topics=[{"name": s.name(name)}], allow_auto_topic_creation=False)
    s.note(name, len(reply.topics[0].partitions))


@on_one_broker
def the_life_of_an_app(s):
    app, member = word_count(s.name("lines"), s.name("")), Thread(s)
    member.describe()
    member.join(app, rack_id="rack", client_tags=[{"key": "zone", "value": "a"}])
    member.describe(include_authorized_operations=True)
    lines = wide(s, "lines", 3)
    member.heartbeat()
    wait_for_topics(s, "repartition", "changelog")
    note_width(s, "changelog")
    describe_configs(s, s.name("changelog"), "cleanup.policy")
    member.heartbeat()
    member.acknowledge(
        task_offsets=[{"subtopology_id": "1", "partition": 2, "offset": 5}], task_end_offsets=[]
    )
    member.describe(include_topology_description=True)
    s.ask("ListGroups", version=5, types_filter=["Streams"], states_filter=["stable"])
    s.ask("StreamsGroupTopologyDescriptionUpdate", group_id=member.group, member_id=member.id)
    describe_group(s, member.group)
    delete_group(s, member.group)
    s.arrange(
        "CreatePartitions", topics=[{"name": lines.name, "count": 4, "assignments": None}], timeout_ms=30_000
    )
    for step in (member.heartbeat, member.describe, member.acknowledge):
        step()
    delete_topics(s, lines.name)
    member.heartbeat()
    member.heartbeat(member_epoch=LEAVE)
    member.describe()
    delete_group(s, member.group)
    member.describe(group_ids=[member.group, ""])


@scenario
def the_wrong_coordinator(s):
    member = Thread(s)
    other = s.other_than(s.coordinator(member.group))
    member.join(word_count(s.name("lines"), s.name("")), to=other)
    member.describe(to=other)


@on_one_broker
def heartbeats_that_are_refused(s):
    (topic, app), member = stateful(s), Thread(s)
    task = [{"subtopology_id": "0", "partitions": [0]}]
    for fields in [
        {"group_id": ""},
        {"member_id": " "},
        {"instance_id": ""},
        {"rack_id": ""},
        {"rebalance_timeout_ms": -1},
        {"active_tasks": None},
        {"warmup_tasks": task},
        {"member_epoch": 1},
    ]:
        member.join(app, **fields)
    for wrong in [
        None,
        topology(subtopology(0, reads=["__consumer_offsets"])),
        topology(subtopology(0, reads=[topic.name], writes=["no spaces"])),
        topology(subtopology(0, reads=[topic.name], logs=[{"name": s.name("log"), "partitions": 2}])),
        topology(subtopology(0, reads=[topic.name], rereads=[s.name("unwritten")])),
        topology(subtopology(0, rereads=[s.name("loop")], writes=[s.name("loop")])),
        topology(subtopology(0)),
        topology(subtopology(0, reads=[topic.name]) | {"source_topic_regex": ["a.*"]}),
        topology(subtopology(0, reads=[topic.name]), subtopology(0, reads=[topic.name])),
        topology(subtopology(0, reads=[topic.name], joins=[([1], [])])),
    ]:
        member.join(wrong)
    for epoch in (1, LEAVE, LEAVE_FOR_NOW, -3):
        member.heartbeat(member_epoch=epoch)
    member.describe()
    member.join(app)
    for fields in [
        {"member_id": "stranger"},
        {"member_id": "stranger", "member_epoch": LEAVE},
        {"member_epoch": member.epoch + 1},
        {"member_epoch": member.epoch - 1},
        {"instance_id": "unknown"},
        {"standby_tasks": None},
        {"active_tasks": [{"subtopology_id": "0", "partitions": [2]}]},
        {"standby_tasks": [{"subtopology_id": "9", "partitions": []}]},
        {"task_offsets": [{"subtopology_id": "0"}] * 2},
    ]:
        member.acknowledge(**fields)
    member.describe()


@on_one_broker
def a_topology_cannot_change(s):
    topic, app = stateful(s, 1)
    other = topology(subtopology(0, reads=[topic.name]))
    first, second = Thread(s), Thread(s, "b")
    first.join(app | {"epoch": 1})
    for offered in (other | {"epoch": 1}, app | {"epoch": 2}, other):
        second.join(offered)
    first.describe()
    for member in (first, second):
        member.heartbeat(member_epoch=LEAVE)
    first.join(other | {"epoch": 2})


@on_one_broker
def sizing_internal_topics(s):
    two, three = wide(s, "two", 2).name, wide(s, "three", 3).name

    def size(name, *subtopologies, made=()):
        member = Thread(s, group=name)
        if statuses(member.join(topology(*subtopologies))) == [3]:
            wait_for_topics(s, *made)
            member.heartbeat()
        member.describe()

    a, b, c, d, e, f = (s.name(letter) for letter in "abcdef")
    size("uneven", subtopology(0, reads=[two, three], joins=[([0, 1], [])]))
    size("merged", subtopology(0, reads=[two, three]))
    size("narrow-log", subtopology(0, reads=[three], logs=[two]))
    joins = subtopology(1, reads=[two], rereads=[a], logs=[b], joins=[([0], [0])])
    size("follows", subtopology(0, reads=[three], writes=[a]), joins, made="ab")
    writers = subtopology(0, reads=[two], writes=[c]), subtopology(1, reads=[three], writes=[d])
    size("largest", *writers, subtopology(2, rereads=[c, d], joins=[([], [0, 1])]), made="cd")
    fixed = {"name": e, "partitions": 4, "replication_factor": 1}
    writer = subtopology(1, reads=[two], writes=[e, f])
    size("clash", writer, subtopology(0, reads=[two], rereads=[fixed], joins=[([0], [0])]))
    size("fixed", writer, subtopology(0, rereads=[fixed, f], joins=[([], [0, 1])]), made="ef")


@on_one_broker
def a_topic_that_cannot_be_created(s):
    log = {"name": s.name("log"), "replication_factor": 5}
    member = Thread(s)
    member.join(topology(subtopology(0, reads=[s.topic().name], logs=[log])))
    # The status names it once as missing, and again with the failure.
    member.heartbeat(wait_for=lambda reply: reply.status[0].status_detail.count(log["name"]) > 1)


@on_one_broker
def tasks_are_given_up_before_they_are_handed_over(s):
    configure(s, streams_num_standby_replicas=1)
    _, app = stateful(s, 4)
    first, second = Thread(s), Thread(s, "b")
    first.join(app, user_endpoint={"host": "a", "port": 1})
    first.acknowledge()
    second.join(app, user_endpoint={"host": "b", "port": 2})
    for step in (first.heartbeat, second.heartbeat, first.describe, first.heartbeat, first.acknowledge):
        step()
    for step in (second.acknowledge, first.acknowledge, second.acknowledge, first.describe):
        step()
    first.heartbeat(member_epoch=LEAVE, shutdown_application=True)
    second.heartbeat()
    second.heartbeat(user_endpoint={"host": "c", "port": 3})
    second.join(app)
    second.heartbeat(member_epoch=LEAVE)
    first.join(app)


@on_one_broker
def threads_of_one_process_get_no_standby(s):
    configure(s, streams_num_standby_replicas=2)
    _, app = stateful(s)
    threads = [Thread(s, name, process_id="p") for name in "ab"]
    for member in threads:
        member.join(app)
    for member in threads * 3:
        member.acknowledge()


@on_one_broker
def static_members(s):
    _, app = stateful(s)
    old, new = (Thread(s, name, process_id="p", instance_id="one") for name in "ab")
    old.join(app)
    new.join(app)
    new.heartbeat(member_epoch=old.epoch)
    old.heartbeat(member_epoch=LEAVE_FOR_NOW, shutdown_application=True)
    old.describe()
    new.join(app)
    old.heartbeat(member_epoch=2)
    new.heartbeat(rebalance_timeout_ms=5000)
    new.heartbeat(process_id="q")
    new.describe()
    new.heartbeat(member_epoch=LEAVE)
    new.describe()


@on_one_broker
def a_refused_claim_to_an_instance_id(s):
    _, app = stateful(s)
    owner, rival = (Thread(s, name, instance_id="one") for name in "ab")
    owner.join(app)
    Thread(s, "c").join(app)
    rival.join(app)
    owner.heartbeat()


@scenario(secured=True, once=True)
def delays_and_timeouts(s):
    configure(
        s,
        streams_initial_rebalance_delay_ms=2000,
        streams_assignment_interval_ms=15_000,
        streams_session_timeout_ms=2500,
        streams_rack_aware_assignment_tags="zone",
    )
    (_, app), first, second = stateful(s), Thread(s), Thread(s, "b")
    first.join(app)
    first.describe()
    first.heartbeat(wait_for=lambda reply: reply.active_tasks)
    second.join(app, client_tags=[{"key": "zone", "value": "a"}])
    first.describe(wait_for=lambda reply: not reply.groups[0].members)


@on_one_broker
def offsets_of_a_streams_group(s):
    (topic, app), other = stateful(s), s.topic("other")
    first, second = Thread(s), Thread(s, "b")
    first.join(app)
    old = first.epoch
    second.join(app)
    for member in (first, first, second):
        member.acknowledge()
    for version in (8, 9, 10):
        first.commit(offsets(topic, 1), version=version)
    for epoch in (old - 1, old, first.epoch + 1):
        for member, partition in ((first, 0), (first, 1), (second, 1)):
            member.commit(offsets(topic, 2, partition), version=9, generation_id_or_member_epoch=epoch)
    first.commit(offsets(other, 3), version=9, generation_id_or_member_epoch=old)
    first.commit(offsets(other, 3), version=9)
    commit(s, first.group, offsets(topic, 4))
    producer = Producer(s).init()
    for member_id, epoch in (("a", old), ("b", old), ("a", 9), ("stranger", old), ("", -1)):
        claim = {"member_id": member_id, "generation_id_or_member_epoch": epoch}
        producer.commit_offsets(first.group, offsets(topic, 5), **claim)
    producer.end(True)
    fetch_offsets(s, first.group, topic, version=7, require_stable=True, wait_for=succeeded)
    for member_id, epoch in (("a", first.epoch), ("a", old), ("stranger", old)):
        group = {"group_id": first.group, "member_id": member_id, "member_epoch": epoch, "topics": None}
        s.ask("OffsetFetch", version=9, groups=[group])
    for each in (topic, other):
        delete_offsets(s, first.group, each)


@on_one_broker
def other_types_of_group(s):
    (topic, app), member = stateful(s), Thread(s)
    classic, consumer = ClassicMember(s, "c"), Consumer(s, "d")
    commit(s, member.group, offsets(topic, 5))
    member.describe()
    member.join(app)
    classic.ask_to_join(version=3)
    classic.heartbeat(member_id="a")
    classic.sync(member_id="a")
    s.ask("LeaveGroup", version=5, group_id=member.group, members=[{"member_id": "a"}])
    consumer.join(topic)
    consumer.describe()
    member.heartbeat(member_epoch=LEAVE)
    consumer.join(topic)
    classic.join()
    member.join(app)
    fetch_offsets(s, member.group, topic)
    emptied = Consumer(s, group="emptied")
    emptied.join(topic)
    emptied.heartbeat(member_epoch=LEAVE)
    Thread(s, group="emptied").join(app)


@on_one_broker
def settings_of_a_streams_group(s):
    for settings in [
        {"streams_num_standby_replicas": 3},
        {"streams_num_warmup_replicas": 21},
        {"streams_task_offset_interval_ms": 14_999},
        {"streams_session_timeout_ms": 60_001},
        {"streams_session_timeout_ms": 1000, "streams_heartbeat_interval_ms": 1000},
        {"streams_assignor_name": "range"},
        {"streams_assignor_name": ""},
        {"streams_rack_aware_assignment_tags": "a,a"},
        {"streams_assignor_name": "sticky", "streams_acceptable_recovery_lag": 5},
    ]:
        changes = [(SET, each["name"], each["value"]) for each in configs(settings)]
        change_configs(s, s.name("group"), *changes, kind=GROUP_RESOURCE)
    for group in ("group", "plain"):
        names = [name for name in GroupConfig.DECLARED if name.startswith("streams.")]
        describe_configs(s, s.name(group), *names, kind=GROUP_RESOURCE)
    Thread(s).join(stateful(s)[1])


@on_one_broker
def rights(s):
    topic, group = s.topic(), s.name("group")
    app = topology(subtopology(0, reads=[topic.name], logs=[s.name("log")]))
    member = Thread(s)
    member.send = partial(member.send, to=1)
    topics = acl(DESCRIBE, TOPIC, s.name(""), resource_pattern_type=PREFIXED)
    for _ in each_grant(s, acl(READ, GROUP, group), topics):
        reply = member.join(app)
        s.ask("StreamsGroupTopologyDescriptionUpdate", group_id=group, member_id=member.id)
    s.note("says so", "CREATE" in reply.status[0].status_detail)
    for _ in each_grant(s, acl(DESCRIBE, GROUP, group), topics):
        member.describe(to=1, group_ids=[group, s.name("other")], include_authorized_operations=True)
    with as_alice(s, acl(READ, GROUP, group), acl(CREATE, TOPIC, s.name("log"))):
        member.heartbeat()
        wait_for_topics(s, "log")
        member.heartbeat()


def threads_that_come_and_go(s, seed):
    """Kafka's assignor breaks ties by the hashes of process ids. These two hash in alphabetical order."""
    configure(s, streams_num_standby_replicas=seed % 2)
    topic, app = stateful(s, 3)
    threads = [Thread(s, process_id="b"), Thread(s, "b", process_id="c", instance_id="one")]
    group = threads[0].group
    for member in threads:
        member.join(app)

    def moves(chance):
        member = chance.choice(threads)
        position, earlier = offsets(topic, chance.randrange(100)), max(1, member.epoch - 1)
        endpoint = chance.choice([None, {"host": member.id, "port": 1}])

        def restart():
            if not member.heartbeat(member_epoch=LEAVE_FOR_NOW).error_code:
                member.id += "b"
            member.join(app)

        def acknowledge():
            return member.acknowledge() if member.epoch > 0 else member.join(app)

        return [
            *[partial(member.join, app, user_endpoint=endpoint), member.heartbeat] * 2,
            *[acknowledge] * 6,
            restart,
            partial(member.acknowledge, member_epoch=earlier),
            partial(member.heartbeat, member_epoch=chance.choice([LEAVE, LEAVE_FOR_NOW])),
            partial(member.heartbeat, member_epoch=LEAVE, shutdown_application=chance.random() < 0.3),
            partial(member.commit, position, version=9, generation_id_or_member_epoch=earlier),
            partial(delete_offsets, s, group, topic),
            partial(delete_group, s, group),
            member.describe,
        ]

    for lap in range(2):
        walk(2 * seed + lap, moves)


for seed in SEEDS:
    seeded = partial(threads_that_come_and_go, seed=seed)
    seeded.__module__, seeded.__name__ = __name__, f"threads_that_come_and_go_{seed}"
    on_one_broker(seeded)
