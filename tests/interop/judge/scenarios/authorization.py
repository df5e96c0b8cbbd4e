"""Every API, for a user with no rights, with all but one of those that it needs, and with just enough."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer
from tests.interop.judge.rights import (
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    acl,
    acl_filter,
    as_alice,
)
from tests.interop.judge.session import BROKER_RESOURCE, GROUP_RESOURCE, TOPIC_RESOURCE
from tests.interop.judge.steps import (
    LATEST,
    SET,
    Producer,
    batch,
    change_configs,
    commit,
    delete_group,
    delete_offsets,
    delete_records,
    delete_topics,
    describe_configs,
    describe_group,
    describe_producers,
    elect,
    fetch,
    fetch_offsets,
    list_offsets,
    metadata,
    new_topic,
    offsets,
    produce,
    reassign,
    replace_configs,
)


def each_grant(s, *needed, lesser=()):
    """Loop as alice: with no ACLs, the `lesser` ones, all `needed` but each in turn, and all of them."""
    grants = [(), *([lesser] if lesser else [])]
    grants += [needed[:index] + needed[index + 1 :] for index in range(len(needed)) if len(needed) > 1]
    for acls in [*grants, needed]:
        with as_alice(s, *acls):
            yield


def on_topics(operation, *topics):
    return [acl(operation, TOPIC, topic.name) for topic in topics]


@scenario(secured=True)
def describing_topics(s):
    topic, missing = s.topic(), s.no_topic()
    epochs = [{"topic": topic.name, "partitions": [{"partition": 0, "leader_epoch": 0}]}]
    for _ in each_grant(s, acl(DESCRIBE, TOPIC, s.name(""), resource_pattern_type=PREFIXED)):
        metadata(s, topic.name, missing.name)
        s.ask("Metadata", topics=None)
        s.ask("Metadata", topics=[{"topic_id": t.id, "name": None} for t in (topic, missing)], version=12)
        for asked in ([{"name": topic.name}], [{"name": missing.name}], []):
            s.ask("DescribeTopicPartitions", topics=asked)
        list_offsets(s, topic, LATEST)
        list_offsets(s, missing, LATEST)
        s.ask("OffsetForLeaderEpoch", topics=epochs)


@scenario(secured=True)
def producing(s):
    topic, missing = s.topic(), s.no_topic()
    for _ in each_grant(s, *on_topics(WRITE, topic, missing), lesser=on_topics(READ, topic)):
        produce(s, topic, batch(s))
        produce(s, topic, b"")
        produce(s, missing, batch(s))
        s.ask("InitProducerId", transactional_id=None)
    with as_alice(s, acl(IDEMPOTENT_WRITE, CLUSTER)):
        s.ask("InitProducerId", transactional_id=None)


@scenario(secured=True)
def fetching(s):
    topic = s.topic()
    for _ in each_grant(s, *on_topics(READ, topic), lesser=on_topics(WRITE, topic)):
        fetch(s, topic)
        fetch(s, s.no_topic())
        fetch(s, topic, replica_id=2, version=12)
        describe_producers(s, topic)


@scenario(secured=True)
def creating_topics(s):
    existing, name = s.topic(), s.name("new")
    for _ in each_grant(s, acl(CREATE, TOPIC, name), lesser=[acl(DESCRIBE, TOPIC, name)]):
        s.ask("CreateTopics", topics=[new_topic(name), new_topic(existing.name)])
    with as_alice(s, acl(CREATE, CLUSTER), acl(DESCRIBE_CONFIGS, TOPIC, s.name("described"))):
        s.ask("CreateTopics", topics=[new_topic(s.name("described")), new_topic(existing.name)])


@scenario(secured=True)
def creating_topics_by_asking_for_them(s):
    for suffix, right in [("first", (TOPIC, s.name("first"))), ("second", (CLUSTER,))]:
        for _ in each_grant(s, acl(DESCRIBE, TOPIC, s.name(suffix)), acl(CREATE, *right)):
            metadata(s, s.name(suffix), allow_auto_topic_creation=True)


@scenario(secured=True)
def deleting_topics_and_records(s):
    topic, by_id, missing = s.topic(), s.topic("by-id"), s.no_topic()
    needed = acl(DELETE, TOPIC, s.name(""), resource_pattern_type=PREFIXED)
    for _ in each_grant(s, needed, lesser=on_topics(DESCRIBE, topic, by_id, missing)):
        delete_records(s, topic, 0)
        delete_records(s, missing, 0)
        delete_topics(s, topic.name, missing.name)
        s.ask(
            "DeleteTopics",
            topics=[{"topic_id": t.id} for t in (by_id, missing)],
            timeout_ms=15_000,
            version=6,
        )
    other = s.topic("other")
    with as_alice(s, acl(DELETE, CLUSTER)):
        delete_topics(s, other.name)


@scenario(secured=True)
def adding_partitions(s):
    topic = s.topic()
    grown = [{"name": name, "count": 2, "assignments": None} for name in (topic.name, s.name("missing"))]
    for _ in each_grant(s, *on_topics(ALTER, topic), lesser=on_topics(WRITE, topic)):
        s.ask("CreatePartitions", topics=grown, timeout_ms=15_000)


@scenario(secured=True)
def settings(s):
    topic, group = s.topic(), s.name("group")
    for kind, name, key, resource in [
        (TOPIC_RESOURCE, topic.name, "retention.ms", (TOPIC, topic.name)),
        (GROUP_RESOURCE, group, "consumer.session.timeout.ms", (GROUP, group)),
        (BROKER_RESOURCE, "1", "log.retention.ms", (CLUSTER,)),
    ]:
        for _ in each_grant(s, acl(ALTER_CONFIGS, *resource), lesser=[acl(DESCRIBE_CONFIGS, *resource)]):
            describe_configs(s, name, key, kind=kind)
            change_configs(s, name, (SET, key, "50000"), kind=kind, validate_only=True)
            replace_configs(s, name, {key: 50000}, kind=kind, validate_only=True)
            s.ask("ListConfigResources", resource_types=[BROKER_RESOURCE])


@scenario(secured=True)
def administering_the_cluster(s):
    topic = s.topic()
    quorum = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 1}]}]
    for _ in each_grant(s, acl(ALTER, CLUSTER), lesser=[acl(DESCRIBE, CLUSTER)]):
        s.ask("DescribeCluster", include_cluster_authorized_operations=True)
        s.ask("DescribeQuorum", topics=quorum)
        s.ask("DescribeLogDirs", topics=[{"topic": topic.name, "partitions": [0]}], blur=("log_dir",))
        s.ask("ListPartitionReassignments")
        s.ask("ListPartitionReassignments", topics=[{"name": topic.name, "partition_indexes": [0]}])
        reassign(s, topic, [1])
        elect(s, topic)


@scenario(secured=True)
def administering_users_and_acls(s):
    for _ in each_grant(s, acl(ALTER, CLUSTER), lesser=[acl(DESCRIBE, CLUSTER)]):
        s.ask("DescribeAcls", **acl_filter())
        s.ask("CreateAcls", creations=[acl(READ, TOPIC, "orders")])
        s.ask("DeleteAcls", filters=[acl_filter(resource_name_filter="orders")])
        s.ask("DescribeUserScramCredentials", users=[{"name": "alice"}])
        s.ask("AlterUserScramCredentials", deletions=[{"name": "nobody", "mechanism": 1}])


@scenario(secured=True)
def classic_groups(s):
    group = s.name("group")
    for _ in each_grant(s, acl(READ, GROUP, group), lesser=[acl(DESCRIBE, GROUP, group)]):
        s.ask("FindCoordinator", key=group, coordinator_keys=[group])
        member = ClassicMember(s).settle()
        member.heartbeat()
        describe_group(s, group)
        member.leave()


@scenario(secured=True)
def consumer_groups(s):
    topic = s.topic()
    for _ in each_grant(s, acl(READ, GROUP, s.name("group")), acl(DESCRIBE, TOPIC, topic.name)):
        consumer = Consumer(s)
        consumer.join(topic)
    for _ in each_grant(s, acl(DESCRIBE, GROUP, consumer.group), acl(DESCRIBE, TOPIC, topic.name)):
        consumer.describe(to=1)


@scenario(secured=True, once=True)
def a_pattern_matches_only_topics_that_may_be_described(s):
    seen, _ = s.topic("seen"), s.topic("hidden")
    with as_alice(s, acl(READ, GROUP, s.name("group")), *on_topics(DESCRIBE, seen)):
        consumer = Consumer(s)
        consumer.join(subscribed_topic_names=None, subscribed_topic_regex=s.name(".*"), noted=False)
        consumer.heartbeat(wait_for=lambda reply: reply.assignment or consumer.assigned, noted=False)
        s.note("assigned", consumer.assigned)


@scenario(secured=True)
def listing_and_deleting_groups(s):
    group = s.name("group")
    commit(s, group, offsets(s.topic(), 1))
    for acls in [[], [acl(DESCRIBE, CLUSTER)], [acl(READ, GROUP, group)], [acl(DELETE, GROUP, group)]]:
        with as_alice(s, *acls):
            s.ask("ListGroups")
            delete_group(s, group)


@scenario(secured=True)
def committed_offsets(s):
    topic, missing, group = s.topic(), s.no_topic(), s.name("group")
    for _ in each_grant(s, acl(READ, GROUP, group), *on_topics(READ, topic)):
        commit(s, group, offsets(topic, 1), offsets(missing, 1))
    for _ in each_grant(s, acl(DESCRIBE, GROUP, group), *on_topics(DESCRIBE, topic)):
        fetch_offsets(s, group, topic)
        fetch_offsets(s, group, missing)
        fetch_offsets(s, group, None, version=max(2, s.version("OffsetFetch")))
    for _ in each_grant(s, acl(DELETE, GROUP, group), *on_topics(READ, topic)):
        delete_offsets(s, group, topic)


@scenario(secured=True)
def transactional_writes(s):
    topic, producer = s.topic(), Producer(s).init()
    for _ in each_grant(s, acl(WRITE, TRANSACTIONAL_ID, producer.name), *on_topics(WRITE, topic)):
        s.ask("FindCoordinator", key=producer.name, key_type=1, version=1)
        producer.init()
        producer.add(topic)
        producer.write(topic)
        producer.end(False)


@scenario(secured=True)
def transactional_offsets(s):
    topic, group, producer = s.topic(), s.name("group"), Producer(s).init()
    needed = [acl(WRITE, TRANSACTIONAL_ID, producer.name), acl(READ, GROUP, group), *on_topics(READ, topic)]
    for _ in each_grant(s, *needed):
        producer.ask("AddOffsetsToTxn", group_id=group)
        producer.ask("TxnOffsetCommit", group_id=group, topics=[offsets(topic, 1)])


@scenario(secured=True)
def looking_at_transactions(s):
    topic, producer = s.topic(), Producer(s).init()
    producer.write(topic)
    for _ in each_grant(s, acl(DESCRIBE, TRANSACTIONAL_ID, producer.name), *on_topics(DESCRIBE, topic)):
        producer.describe()
        s.ask("ListTransactions")


@scenario(secured=True)
def what_brokers_ask_of_each_other(s):
    topic = s.topic()
    verification = {
        "transactional_id": s.name("transaction"),
        "topics": [{"name": topic.name, "partitions": [0]}],
    }
    marker = {"producer_id": 5, "topics": [{"name": topic.name, "partition_indexes": [0]}]}
    epochs = [{"topic": topic.name, "partitions": [{"partition": 0, "leader_epoch": 0}]}]
    for _ in each_grant(s, acl(CLUSTER_ACTION, CLUSTER), lesser=[acl(ALTER, CLUSTER)]):
        s.ask("WriteTxnMarkers", markers=[marker])
        s.ask("AddPartitionsToTxn", version=4, transactions=[verification])
        s.ask("OffsetForLeaderEpoch", topics=epochs)
