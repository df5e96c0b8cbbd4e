"""Share groups: membership, the admin calls, their settings, and the share coordinator's own requests."""

from base64 import urlsafe_b64encode

from mqhost.config.group import GroupConfig
from tests.interop.judge import rights
from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer
from tests.interop.judge.session import GROUP_RESOURCE
from tests.interop.judge.share_members import ACCEPT, RELEASE, Sharer, configure, describe_offsets, start_at
from tests.interop.judge.steps import (
    batch,
    commit,
    delete_group,
    delete_offsets,
    delete_topics,
    describe_configs,
    describe_group,
    fetch_offsets,
    fill,
    offsets,
)

SHARE_PARTITION = 2


def delete_share_offsets(s, *topics, group="group", **arguments):
    fields = {"group_id": s.name(group), "topics": [{"topic_name": topic.name} for topic in topics]}
    return s.ask("DeleteShareGroupOffsets", **{"to": s.coordinator(s.name(group))} | fields | arguments)


def state_key(s, topic):
    return f"{s.name('group')}:{urlsafe_b64encode(topic.id).decode().rstrip('=')}:0"


@scenario(once=True)
def members_join_share_a_partition_and_leave(s):
    topic = s.topic()
    a, b = Sharer(s, topic, "a"), Sharer(s, topic, "b")
    a.describe()
    a.subscribe(topic, rack_id="left")
    a.wait_for_partitions(1)
    a.heartbeat()
    b.subscribe(topic)
    a.describe(include_authorized_operations=True)
    a.heartbeat()
    for epoch in (a.member_epoch - 1, a.member_epoch - 2, a.member_epoch + 1, 0):
        a.subscribe(topic, member_epoch=epoch)
    s.ask("ListGroups", to=a.coordinator, types_filter=["share"], states_filter=["stable"])
    b.subscribe()
    b.heartbeat(member_epoch=-1)
    a.heartbeat()
    a.heartbeat(member_epoch=-1)
    a.describe()


@scenario(once=True)
def share_heartbeats_that_are_refused(s):
    topic = s.topic()
    a = Sharer(s, topic)
    a.heartbeat(member_epoch=1)
    a.heartbeat(member_epoch=-1)
    a.heartbeat()
    a.subscribe()
    for wrong in [
        {"member_id": ""},
        {"member_id": "x" * 37},
        {"group_id": ""},
        {"rack_id": " "},
        {"member_epoch": -2},
        {"to": s.other_than(s.coordinator(a.group))},
    ]:
        a.subscribe(topic, **wrong)
    a.subscribe(s.no_topic())
    a.heartbeat(member_id="stranger")
    a.heartbeat(member_id="stranger", member_epoch=-1)
    a.describe(group_ids=[""])
    a.describe(to=s.other_than(s.coordinator(a.group)))


@scenario(once=True)
def a_share_groups_topics_grow_and_go(s):
    topic = s.topic()
    a = Sharer(s, topic).join()
    more = {"name": topic.name, "count": 2, "assignments": [{"broker_ids": [1]}]}
    s.arrange("CreatePartitions", topics=[more], timeout_ms=15_000)
    a.wait_for_partitions(2)
    describe_offsets(s)
    delete_topics(s, topic.name, noted=False)
    a.wait_for_partitions(0)
    describe_offsets(s)


@scenario
def a_share_groups_id_and_the_other_types(s):
    topic = s.topic()
    start_at(s, topic, 0)
    group = s.name("group")
    commit(s, group, offsets(topic, 1))
    fetch_offsets(s, group, topic)
    delete_offsets(s, group, topic)
    describe_group(s, group)
    consumer, classic = Consumer(s), ClassicMember(s)
    consumer.join(topic)
    consumer.describe()
    classic.ask_to_join()
    classic.heartbeat(member_id="m")
    classic.leave(member_id="m")
    commit(s, s.name("other"), offsets(topic, 1), noted=False)
    other = Sharer(s, topic, group="other")
    other.subscribe(topic)
    other.describe()
    start_at(s, topic, 0, group="other")
    describe_offsets(s, group="other")
    delete_share_offsets(s, topic, group="other")


@scenario
def resetting_and_deleting_a_share_groups_offsets(s):
    topic, unread, missing = s.topic(replicas=[[1], [1]]), s.topic("unread"), s.no_topic()
    fill(s, topic, batch(s, b"0", b"1", b"2"), batch(s, b"3"))
    describe_offsets(s)
    describe_offsets(s, topic)
    delete_share_offsets(s, topic)
    start_at(s, topic, 1, 0, 5)
    start_at(s, missing, 0)
    start_at(s, topic, 1, to=s.other_than(s.coordinator(s.name("group"))))
    start_at(s, topic, 1, group_id="")
    describe_offsets(s, topic, [0, 1])
    describe_offsets(s, missing)
    describe_offsets(s, groups=[{"group_id": ""}])
    a = Sharer(s, topic)
    a.subscribe(topic)
    a.fetch()
    a.acknowledge((1, 3, ACCEPT, RELEASE, ACCEPT))
    describe_offsets(s)
    start_at(s, topic, 0)
    delete_share_offsets(s, topic)
    delete_group(s, a.group)
    a.heartbeat(member_epoch=-1)
    start_at(s, topic, 0)
    a.fetch()
    a.acknowledge((2, 2, ACCEPT))  # The leader's copy is from before the reset.
    a.fetch()
    delete_share_offsets(s, topic, unread, missing)
    describe_offsets(s, topic)
    start_at(s, unread, 0)
    delete_group(s, a.group)
    describe_offsets(s, unread)
    a.describe()


@scenario(once=True)
def a_share_groups_settings(s):
    for name, values in {
        "share_record_lock_duration_ms": [999, 60_001, 2000],
        "share_delivery_count_limit": [1, 11, 3],
        "share_partition_max_record_locks": [99, 4001, 100],
        "share_session_timeout_ms": [499, 500],
        "share_heartbeat_interval_ms": [500, 499],
        "share_auto_offset_reset": [
            "none",
            "EARLIEST",
            "by_duration:",
            "by_duration:-PT1H",
            "by_duration:P1DT2S",
        ],
        "share_isolation_level": ["READ_COMMITTED", "read_committed"],
        "errors_deadletterqueue_topic_name": ["__dlq", "any name"],
    }.items():
        for value in values:
            s.ask(
                "IncrementalAlterConfigs",
                validate_only=value != values[-1],
                resources=[
                    {
                        "resource_type": GROUP_RESOURCE,
                        "resource_name": s.name("group"),
                        "configs": [{"name": name.replace("_", "."), "value": str(value)}],
                    }
                ],
            )
    configure(s, share_renew_acknowledge_enable="false", noted=True)
    names = [name for name in GroupConfig.DECLARED if name.startswith(("share.", "errors."))]
    describe_configs(s, s.name("group"), *names, kind=GROUP_RESOURCE)


@scenario
def the_share_coordinators_requests(s):
    topic, missing = s.topic(), s.no_topic()
    to = s.coordinator(state_key(s, topic), SHARE_PARTITION)
    s.ask("FindCoordinator", version=6, key_type=SHARE_PARTITION, coordinator_keys=["group", "a:b:c"])
    s.ask("FindCoordinator", version=5, key_type=SHARE_PARTITION, coordinator_keys=[f"g:{'A' * 22}:0"])

    def ask(api, *batches, to=to, topic=topic, **fields):
        names = ("first_offset", "last_offset", "delivery_state", "delivery_count")
        if batches:
            fields["state_batches"] = [dict(zip(names, each, strict=True)) for each in batches]
        s.ask(api, to=to, group_id=s.name("group"), topics=[{"topic_id": topic.id, "partitions": [fields]}])

    apis = [
        "ReadShareGroupState",
        "WriteShareGroupState",
        "ReadShareGroupStateSummary",
        "DeleteShareGroupState",
    ]
    for api in apis:
        ask(api)
    ask("InitializeShareGroupState", state_epoch=3, start_offset=5)
    ask("InitializeShareGroupState", state_epoch=2)
    ask("InitializeShareGroupState", state_epoch=-1)
    ask("InitializeShareGroupState", topic=missing, to=s.coordinator(state_key(s, missing), SHARE_PARTITION))
    ask("ReadShareGroupState", leader_epoch=4)
    ask("ReadShareGroupState", leader_epoch=3)
    current = {"state_epoch": 3, "leader_epoch": 4}
    ask(
        "WriteShareGroupState",
        (5, 9, 0, 1),
        (12, 12, 4, 2),
        start_offset=5,
        delivery_complete_count=1,
        **current,
    )
    ask(
        "WriteShareGroupState",
        (7, 8, 2, 2),
        (10, 11, 0, 1),
        start_offset=6,
        delivery_complete_count=3,
        **current,
    )
    ask("WriteShareGroupState", start_offset=2, delivery_complete_count=9, **current)
    ask("WriteShareGroupState", state_epoch=2, leader_epoch=4)
    ask("WriteShareGroupState", state_epoch=3, leader_epoch=3)
    for api in [*apis, "InitializeShareGroupState"]:
        ask(api, to=s.other_than(to))
        s.ask(api, to=to, group_id=s.name("group"))
    ask("ReadShareGroupState", leader_epoch=4)
    ask("ReadShareGroupStateSummary")
    ask("DeleteShareGroupState")
    ask("ReadShareGroupStateSummary")
    describe_configs(s, "__share_group_state", "cleanup.policy", "retention.ms", "segment.bytes")


@scenario(secured=True)
def share_groups_with_too_few_rights_and_just_enough(s):
    topic, group = s.topic(), s.name("group")
    fill(s, topic, batch(s))
    for name in ("group", "idle"):
        start_at(s, topic, 0, group=name, noted=False)
    groups = [
        [rights.acl(right, rights.GROUP, s.name(name)) for name in ("group", "idle")]
        for right in (rights.DESCRIBE, rights.ALL)
    ]
    state = {"group_id": group, "topics": [{"topic_id": topic.id, "partitions": [{}]}]}
    for acls in (*groups, [*groups[1], rights.acl(rights.READ, rights.TOPIC, topic.name)]):
        with rights.as_alice(s, *acls):
            a = Sharer(s, topic)
            a.subscribe(topic)
            a.describe()
            a.fetch()
            a.acknowledge((0, 0, RELEASE))
            describe_offsets(s, group="idle")
            describe_offsets(s, topic, group="idle")
            start_at(s, topic, 0, group="idle")
            delete_share_offsets(s, topic, group="idle")
            for verb in ("Initialize", "Read", "Write", "Delete"):
                s.ask(f"{verb}ShareGroupState", **state)
            s.ask("ReadShareGroupStateSummary", **state)
            s.ask(
                "FindCoordinator", version=6, key_type=SHARE_PARTITION, coordinator_keys=[f"g:{'A' * 22}:0"]
            )
