"""Groups under the consumer protocol of KIP-848."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer, assignment, subscription
from tests.interop.judge.session import GROUP_RESOURCE
from tests.interop.judge.steps import (
    SET,
    change_configs,
    commit,
    delete_group,
    delete_offsets,
    delete_topics,
    describe_group,
    fetch_offsets,
    offsets,
)

LEAVE, LEAVE_FOR_NOW = -1, -2


def has_partitions(reply):
    return bool(reply.error_code or (reply.assignment and reply.assignment.topic_partitions))


def has_assignment(reply):
    return bool(reply.error_code or reply.assignment)


def alone(s, topic, **arguments):
    consumer = Consumer(s, **arguments)
    consumer.join(topic)
    consumer.acknowledge()
    return consumer


def classic_consumer(s, topic, client_id="c", owned=()):
    partitions = [{"topic": topic.name, "partitions": list(owned)}] if owned else []
    metadata = subscription(topic, version=1, owned_partitions=partitions)
    return ClassicMember(s, client_id, protocols=[{"name": "range", "metadata": metadata}])


@scenario
def the_life_of_one_member(s):
    topic, consumer = s.topic(replicas=[[1]] * 2), Consumer(s)
    consumer.describe()
    consumer.join(topic, rack_id="rack")
    consumer.describe(include_authorized_operations=True)
    consumer.acknowledge()
    consumer.heartbeat()
    consumer.join(topic, member_epoch=consumer.epoch, topic_partitions=consumer.assigned)
    s.ask("ListGroups", to=consumer.connection)
    describe_group(s, consumer.group)
    delete_group(s, consumer.group)
    consumer.heartbeat(member_epoch=LEAVE)
    consumer.describe()
    delete_group(s, consumer.group)
    consumer.describe(group_ids=[consumer.group, ""])


@scenario
def heartbeats_that_are_refused(s):
    topic, consumer = s.topic(), Consumer(s)
    for fields in [
        {"group_id": ""},
        {"group_id": " "},
        {"instance_id": ""},
        {"rack_id": ""},
        {"rebalance_timeout_ms": -1},
        {"topic_partitions": None},
        {"topic_partitions": [{"topic_id": topic.id, "partitions": [0]}]},
        {"subscribed_topic_names": None},
        {"server_assignor": "sticky"},
        {"member_epoch": -3},
        {"member_epoch": LEAVE_FOR_NOW},
        {"member_epoch": LEAVE},
        {"member_epoch": 1},
        {"member_epoch": 1, "member_id": ""},
        {"to": s.other_than(s.coordinator(consumer.group))},
    ]:
        consumer.join(topic, **fields)
    consumer.describe()


@scenario
def a_member_that_brings_no_id(s):
    Consumer(s, member_id="").join(s.topic())


@scenario
def a_partition_is_given_up_before_it_is_handed_over(s):
    topic = s.topic(replicas=[[1]] * 2)
    first, second = alone(s, topic), Consumer(s, "b")
    second.join(topic)
    first.describe(blur=("partitions",))
    for step in (first.heartbeat, second.heartbeat, first.heartbeat, first.acknowledge, second.heartbeat):
        step(blur=("partitions",))
    first.describe(blur=("partitions",))
    second.heartbeat(member_epoch=LEAVE)
    first.heartbeat()


@scenario
def wrong_members_and_epochs(s):
    topic, other = s.topic(), s.topic("other")
    consumer = alone(s, topic)
    consumer.heartbeat(member_id="stranger")
    consumer.heartbeat(member_id="stranger", member_epoch=LEAVE)
    consumer.heartbeat(member_epoch=consumer.epoch + 1)
    previous, owned = consumer.epoch, consumer.assigned
    consumer.heartbeat(subscribed_topic_names=[topic.name, other.name])
    consumer.heartbeat(member_epoch=previous, topic_partitions=owned)
    consumer.heartbeat(member_epoch=previous)
    consumer.heartbeat(member_epoch=previous, topic_partitions=[{"topic_id": topic.id, "partitions": [0, 1]}])
    consumer.join(topic, other)


@scenario
def the_assignment_follows_the_topics(s):
    consumer = Consumer(s)
    consumer.join(s.no_topic()._replace(name=s.name("topic")))
    topic = s.topic()
    consumer.heartbeat(wait_for=has_partitions)
    consumer.acknowledge()
    s.arrange(
        "CreatePartitions", topics=[{"name": topic.name, "count": 3, "assignments": None}], timeout_ms=15_000
    )
    consumer.heartbeat(wait_for=has_assignment)
    consumer.acknowledge()
    delete_topics(s, topic.name)
    consumer.heartbeat(wait_for=has_assignment)
    consumer.acknowledge()
    consumer.describe()


@scenario
def unsubscribing(s):
    consumer = alone(s, s.topic())
    consumer.heartbeat(subscribed_topic_names=[])
    consumer.acknowledge()
    consumer.describe()


@scenario
def the_uniform_assignor(s):
    topics, consumer = [s.topic(suffix, [[1]] * 2) for suffix in "ab"], Consumer(s)
    consumer.join(*topics, server_assignor=None)
    consumer.describe()
    consumer.heartbeat(server_assignor="range")
    consumer.describe()


@scenario(once=True)
def subscribing_by_pattern(s):
    s.topic("match-1"), s.topic("no-match-2")
    consumer = Consumer(s)
    for pattern in ("(", r"(a)\1", "(?=a)b"):
        consumer.join(subscribed_topic_names=None, subscribed_topic_regex=pattern)
    consumer.join(subscribed_topic_names=None, subscribed_topic_regex=s.name(r"match-\d"), noted=False)
    if not consumer.assigned:  # Kafka resolves a pattern in the background, under a further epoch.
        consumer.heartbeat(wait_for=has_partitions, noted=False)
    consumer.describe(blur=("group_epoch", "assignment_epoch", "member_epoch"))


@scenario
def a_static_member_leaves_and_returns(s):
    topic = s.topic()
    old, new = alone(s, topic, instance="one"), Consumer(s, "b", instance="one")
    new.join(topic)
    new.heartbeat(member_epoch=old.epoch)
    old.heartbeat(instance_id="two")
    old.heartbeat(member_epoch=LEAVE_FOR_NOW)
    old.describe()
    new.join(topic)
    old.heartbeat(member_epoch=new.epoch)
    new.describe()
    new.heartbeat(member_epoch=LEAVE)
    new.describe()


@scenario(once=True)
def an_administrator_removes_a_member(s):
    consumer = alone(s, s.topic(), instance="one")
    members = [{"group_instance_id": "one"}, {"member_id": "stranger"}]
    s.ask("LeaveGroup", to=consumer.connection, group_id=consumer.group, members=members)
    consumer.heartbeat()


@scenario(once=True)
def a_member_that_keeps_a_revoked_partition_is_fenced(s):
    topic, consumer = s.topic(), Consumer(s)
    consumer.join(topic, rebalance_timeout_ms=200)
    consumer.heartbeat(subscribed_topic_names=[])
    consumer.heartbeat(wait_for=lambda reply: reply.error_code)


@scenario(once=True)
def a_group_with_its_own_timeouts(s):
    changes = [(SET, "consumer.session.timeout.ms", "500"), (SET, "consumer.heartbeat.interval.ms", "300")]
    change_configs(s, s.name("group"), *changes, kind=GROUP_RESOURCE)
    consumer = Consumer(s)
    consumer.join(s.topic())
    consumer.describe(wait_for=lambda reply: not reply.groups[0].members)
    consumer.heartbeat()


@scenario(once=True)
def committing_and_fetching_as_a_member(s):
    topic, later = s.topic(), s.topic("later")
    consumer = alone(s, topic)
    consumer.heartbeat(subscribed_topic_names=[topic.name, later.name])
    consumer.commit(offsets(topic, 1), version=8)
    for epoch in (consumer.epoch, consumer.epoch - 1, consumer.epoch + 1, -1):
        consumer.commit(offsets(topic, epoch), generation_id_or_member_epoch=epoch)
        consumer.commit(offsets(later, epoch), generation_id_or_member_epoch=epoch)
        fetch_offsets(s, consumer.group, topic, member={"member_id": consumer.id, "member_epoch": epoch})
    consumer.commit(offsets(topic, 1), member_id="stranger")
    fetch_offsets(s, consumer.group, topic, member={"member_id": "stranger", "member_epoch": 1})
    fetch_offsets(s, consumer.group, topic)
    commit(s, consumer.group, offsets(topic, 9))
    delete_offsets(s, consumer.group, topic)
    consumer.heartbeat(member_epoch=LEAVE)
    commit(s, consumer.group, offsets(topic, 9))


@scenario
def an_empty_group_changes_protocol_and_keeps_its_offsets(s):
    topic = s.topic()
    commit(s, s.name("group"), offsets(topic, 4))
    consumer = alone(s, topic)
    consumer.heartbeat(member_epoch=LEAVE)
    classic = classic_consumer(s, topic).settle()
    consumer.describe()
    consumer.heartbeat(member_epoch=1)
    classic.leave()
    consumer.join(topic)
    fetch_offsets(s, consumer.group, topic)


@scenario
def a_live_classic_group_is_upgraded_and_downgraded(s):
    topic, other = s.topic(), s.topic("other")
    classic = classic_consumer(s, topic).settle(assignment(topic, 0))
    consumer = Consumer(s)
    consumer.join(other)
    consumer.describe()
    classic.heartbeat()
    classic.commit(offsets(topic, 1))
    classic.join()
    classic.sync()
    classic.heartbeat()
    consumer.heartbeat(member_epoch=LEAVE)
    describe_group(s, classic.group)
    classic.heartbeat()


@scenario
def a_classic_member_joins_a_consumer_group(s):
    topic, other = s.topic(), s.topic("other")
    consumer, classic = alone(s, topic), classic_consumer(s, other)
    classic.ask_to_join(protocol_type="connect")
    classic.join()
    classic.sync(generation_id=classic.generation + 1)
    classic.sync(protocol_name="sticky")
    classic.sync()
    classic.heartbeat()
    classic.heartbeat(member_id=consumer.id)
    consumer.describe()
    classic.leave()
    consumer.heartbeat()


@scenario
def a_group_that_cannot_be_upgraded(s):
    topic = s.topic()
    ClassicMember(s, protocol_type="connect").settle()
    Consumer(s).join(topic)
    ClassicMember(s, group="opaque").settle(b"\0")
    Consumer(s, group="opaque").join(topic)
