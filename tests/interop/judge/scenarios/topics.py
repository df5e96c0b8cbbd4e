"""Metadata, and the life of a topic."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.session import succeeded
from tests.interop.judge.steps import (
    LATEST,
    batch,
    delete_topics,
    describe_configs,
    fetch,
    fill,
    list_offsets,
    metadata,
    new_topic,
    produce,
)

PLACEMENT = ("leader_id", "replica_nodes", "isr_nodes")
# How often an internal topic's leader has changed depends on the scenarios that ran before.
HISTORY = (*PLACEMENT, "leader_epoch")


def create(s, *topics, **arguments):
    s.ask("CreateTopics", topics=list(topics), **arguments)


def grow(s, name, count, assignments=None, **arguments):
    given = assignments and [{"broker_ids": ids} for ids in assignments]
    topics = [{"name": name, "count": count, "assignments": given}]
    s.ask("CreatePartitions", **{"topics": topics, "timeout_ms": 15_000} | arguments)


def describe_partitions(s, *names, **arguments):
    return s.ask("DescribeTopicPartitions", topics=[{"name": name} for name in names], **arguments)


@scenario(once=True)
def metadata_at_every_version(s):
    topic = s.topic(replicas=[[1, 2], [3, 1]])
    for version in s.versions["Metadata"]:
        metadata(s, topic.name, "bad name!", version=version, to=2)


@scenario(once=True)
def no_topics_and_all_topics(s):
    s.topic()
    for version in (0, 1, s.version("Metadata")):
        s.ask("Metadata", topics=[], version=version, blur=HISTORY)
        s.ask("Metadata", topics=None, version=version, blur=HISTORY)


@scenario
def metadata_of_a_topic_named_twice(s):
    topic = s.topic()
    metadata(s, topic.name, topic.name)


@scenario(once=True)
def metadata_by_topic_id(s):
    topic, other, missing = s.topic(), s.topic("other"), s.no_topic()
    for version in (10, 12):
        for asked in [
            [{"topic_id": topic.id, "name": None}, {"topic_id": missing.id, "name": None}],
            [{"topic_id": topic.id, "name": other.name}],
            [{"topic_id": topic.id, "name": ""}, {"name": other.name}],
        ]:
            s.ask("Metadata", topics=asked, version=version)
    s.ask("Metadata", topics=[{"name": None}], version=10)


@scenario(once=True)
def authorized_operations_with_no_authorizer(s):
    flags = {"include_cluster_authorized_operations": True, "include_topic_authorized_operations": True}
    topic = s.topic()
    for version in (8, s.version("Metadata")):
        metadata(s, topic.name, s.name("missing"), "bad name!", version=version, **flags)


@scenario
def asking_for_a_topic_creates_it(s):
    name = s.name("topic")
    metadata(s, name, allow_auto_topic_creation=True, blur=PLACEMENT)
    metadata(s, name, wait_for=succeeded, blur=PLACEMENT)


@scenario(once=True)
def asking_for_a_topic_does_not_always_create_it(s):
    metadata(s, s.name("missing"))
    metadata(s, "", ".", "x" * 250, "é", allow_auto_topic_creation=True)
    s.topic("a.b")
    metadata(s, s.name("a_b"), allow_auto_topic_creation=True)
    produce(s, s.no_topic(), batch(s), version=9)
    metadata(s, s.name("missing"))


@scenario
def creating_topics(s):
    names = [s.name(suffix) for suffix in ("given", "default", "placed")]
    given, placed = new_topic(names[0], 4, 2, retention_ms=1000), {0: [3, 1], 1: [2, 3]}
    create(s, given, new_topic(names[1], -1, -1), new_topic(names[2], -1, -1, placed))
    metadata(s, *names[:2], blur=PLACEMENT)
    metadata(s, names[2])


@scenario
def creating_a_topic_only_to_validate_it(s):
    existing = s.topic()
    topics = [new_topic(s.name("new"), 2, 2), new_topic(existing.name), new_topic(s.name("wide"), 1, 4)]
    create(s, *topics, validate_only=True)
    describe_configs(s, s.name("new"))


@scenario
def topic_names(s):
    refused = ["", ".", "..", "a b", "a/b", "é", s.name("x" * 241), "__cluster_metadata"]
    create(s, *map(new_topic, refused), new_topic(s.name("x" * 240)), new_topic(s.name("A-z_0.9")))


@scenario
def topics_that_exist_or_collide(s):
    s.topic("a.b")
    create(s, *[new_topic(s.name(suffix)) for suffix in ("a.b", "a_b", "A.B", "twice", "twice")])
    create(s, new_topic("__consumer_offsets"))
    create(s, new_topic(s.name("a.b"), 0, 9, no_such="setting"))
    create(s)


@scenario
def impossible_counts_of_partitions_and_replicas(s):
    counts = [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 4), (0, 0), (0, 4)]
    create(s, *[new_topic(s.name(f"t{index}"), *pair) for index, pair in enumerate(counts)])
    create(s, new_topic(s.name("huge"), 2**31 - 1), new_topic(s.name("small")))


@scenario
def impossible_placements(s):
    placements = [{0: [9]}, {0: [1, 1]}, {0: []}, {1: [1]}, {0: [1], 2: [1]}, {0: [1], 1: [1, 2]}, {0: [-1]}]
    create(s, *[new_topic(s.name(f"t{index}"), -1, -1, given) for index, given in enumerate(placements)])
    create(s, new_topic(s.name("both"), 1, -1, {0: [1]}), new_topic(s.name("again"), -1, 1, {0: [1]}))
    repeated = [{"partition_index": 0, "broker_ids": [1]}] * 2
    create(s, new_topic(s.name("repeated"), -1, -1) | {"assignments": repeated})


@scenario
def a_new_topic_with_bad_settings(s):
    settings = [
        {"no_such": "1"},
        {"retention_ms": "soon"},
        {"retention_ms": None},
        {"segment_bytes": 1000},
        {"cleanup_policy": "shred"},
        {"min_insync_replicas": 0},
        {"min_compaction_lag_ms": 10, "max_compaction_lag_ms": 5},
        {"remote_storage_enable": "true"},
    ]
    create(s, *[new_topic(s.name(f"t{index}"), **given) for index, given in enumerate(settings)])
    create(s, new_topic(s.name("doubly"), 0, no_such="1"))
    twice = [{"name": "retention.ms", "value": value} for value in ("1000", "2000")]
    create(s, new_topic(s.name("twice")) | {"configs": twice})


@scenario
def deleting_topics(s):
    topic, twice = s.topic(), s.topic("twice")
    delete_topics(s, topic.name, s.name("missing"), "bad name!", twice.name, twice.name)
    delete_topics(s, topic.name)
    delete_topics(s)
    produce(s, topic, batch(s))
    fetch(s, topic)
    list_offsets(s, twice, LATEST)


@scenario(once=True)
def deleting_topics_by_id(s):
    topic, other = s.topic(), s.topic("other")
    for asked in [
        [{"topic_id": s.no_topic().id}, {}],
        [{"topic_id": topic.id, "name": topic.name}],
        [{"topic_id": topic.id}, {"topic_id": topic.id}],
        [{"topic_id": other.id}, {"name": other.name}],
        [{"topic_id": topic.id}],
    ]:
        s.ask("DeleteTopics", topics=asked, timeout_ms=15_000)


@scenario
def a_topic_made_again_starts_afresh(s):
    old = s.topic(retention_bytes=10**6)
    fill(s, old, batch(s))
    delete_topics(s, old.name)
    new = s.topic()
    fetch(s, new)
    fetch(s, old)
    metadata(s, new.name)
    describe_configs(s, new.name, "retention.bytes")


@scenario
def adding_partitions(s):
    topic = s.topic(replicas=[[1, 2]])
    grow(s, topic.name, 9, validate_only=True)
    grow(s, topic.name, 3, [[2, 3], [1, 3]])
    metadata(s, topic.name)
    produce(s, topic, batch(s), partition=2)
    grow(s, topic.name, 5)
    metadata(s, topic.name, blur=PLACEMENT)


@scenario
def partitions_that_cannot_be_added(s):
    topic = s.topic(replicas=[[1, 2], [2, 3]])
    for count in (2, 1, 0, -1):
        grow(s, topic.name, count)
    for assignments in ([], [[1]], [[1, 9]], [[1, 1]], [[]], [[1, 2], [2, 3]]):
        grow(s, topic.name, 3, assignments)
    grow(s, s.name("missing"), 3)
    grow(s, topic.name, 3, topics=[{"name": topic.name, "count": 3, "assignments": None}] * 2)


@scenario(once=True)
def describing_partitions(s):
    topic = s.topic(replicas=[[1, 2], [3, 1]])
    describe_partitions(s, topic.name, s.name("missing"), topic.name, s.name("bad name!"))
    describe_partitions(s, blur=HISTORY)


@scenario(once=True)
def describing_partitions_page_by_page(s):
    names = [s.topic(suffix, [[1]] * 3).name for suffix in "ba"]
    for limit in (2, 3):
        reply = describe_partitions(s, *names, response_partition_limit=limit)
        while reply.next_cursor:
            cursor = dict(vars(reply.next_cursor))
            reply = describe_partitions(s, *names, response_partition_limit=limit, cursor=cursor)
    describe_partitions(s, *names, response_partition_limit=0)
    for name, index in [(s.name("elsewhere"), 0), (names[1], -1), (names[1], 9)]:
        describe_partitions(s, *names, cursor={"topic_name": name, "partition_index": index})
