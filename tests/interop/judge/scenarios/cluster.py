"""The cluster as a whole: its brokers, their disks, elections and reassignments."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.session import succeeded
from tests.interop.judge.steps import (
    LATEST,
    SET,
    batch,
    change_configs,
    elect,
    fetch,
    fill,
    list_offsets,
    metadata,
    new_topic,
    produce,
    reassign,
)

UNCLEAN = 1


def finish_reassignments(s):
    s.ask("ListPartitionReassignments", wait_for=lambda reply: not reply.topics)
    if s.stage.is_kafka:
        s.let_metadata_spread()


@scenario
def describing_the_cluster(s):
    metadata(s, version=2)
    s.ask("DescribeCluster")
    s.ask("DescribeCluster", include_cluster_authorized_operations=True, include_fenced_brokers=True)
    s.ask("DescribeCluster", endpoint_type=2)
    s.ask("DescribeCluster", endpoint_type=9)


@scenario
def describing_the_quorum(s):
    def ask(name, partitions):
        topics = [{"topic_name": name, "partitions": [{"partition_index": index} for index in partitions]}]
        s.ask("DescribeQuorum", topics=topics, blur=("leader_id", "leader_epoch", "high_watermark"))

    ask("__cluster_metadata", [0])
    ask("__cluster_metadata", [1])
    ask("__cluster_metadata", [0, 1])
    ask("another", [0])
    s.ask("DescribeQuorum", topics=[])


@scenario
def describing_log_directories(s):
    topic = s.topic(replicas=[[1, 2], [2, 3]])
    fill(s, topic, batch(s))
    asked = [{"topic": topic.name, "partitions": [0, 1, 2]}, {"topic": s.name("missing"), "partitions": [0]}]
    for broker_id in (1, 2):
        s.ask("DescribeLogDirs", topics=asked, to=broker_id, blur=("log_dir",))
    s.ask("DescribeLogDirs", topics=[], blur=("log_dir",))
    s.ask("DescribeLogDirs", topics=[{"topic": topic.name}], blur=("log_dir",))


@scenario
def electing_the_preferred_leader(s):
    topic = s.topic(replicas=[[1, 2], [1, 2]])
    reassign(s, topic, [2, 1])
    metadata(s, topic.name)
    elect(s, topic, [0, 1, 2])
    metadata(s, topic.name)


@scenario
def elections_that_are_not_needed_or_not_possible(s):
    topic = s.topic()
    elect(s, topic, election_type=UNCLEAN)
    elect(s, topic, election_type=9)
    elect(s, topic, [])
    elect(s, s.no_topic())
    s.ask("ElectLeaders", topic_partitions=[])
    s.ask(
        "ElectLeaders", topic_partitions=None, election_type=UNCLEAN, version=s.version("ElectLeaders") or 1
    )


@scenario
def moving_a_partition(s):
    topic = s.topic(replicas=[[1, 2]])
    fill(s, topic, batch(s))
    for replicas in ([1, 2, 3], [3], [2]):
        reassign(s, topic, replicas)
        finish_reassignments(s)
        metadata(s, topic.name)
    fetch(s, topic, to=2)
    fetch(s, topic, to=1)


@scenario
def moves_that_are_refused(s):
    topic = s.topic(replicas=[[1, 2]])
    for replicas in ([], [1, 1], [1, 9], [-1], None, [1, 2]):
        reassign(s, topic, replicas)
    reassign(s, topic, [1], partition=1)
    reassign(s, s.no_topic(), [1])
    reassign(s, topic, [1], allow_replication_factor_change=False)
    asked = [{"name": name, "partition_indexes": [0, 5]} for name in (topic.name, s.name("missing"))]
    s.ask("ListPartitionReassignments", topics=asked)
    metadata(s, topic.name)


@scenario(once=True)
def a_broker_stops_and_returns(s):
    """One long scenario, since a Kafka node takes many seconds to restart."""
    led, lonely = s.topic("led", [[3, 1]]), s.topic("lonely", [[3]])
    strict, moving = s.topic("strict", [[1, 3]], min_insync_replicas=2), s.topic("moving")
    shared = s.topic("shared", [[3, 1, 2]] * 24)
    fill(s, led, batch(s), to=3)
    fill(s, strict, batch(s))
    s.stop_broker(3)
    s.arrange("Metadata", lambda reply: len(reply.brokers) == 2, topics=[])
    change_configs(s, led.name, (SET, "retention.ms", "-1"))

    heirs = {partition.leader_id for partition in metadata(s, shared.name, noted=False).topics[0].partitions}
    s.note("new leaders", sorted(heirs))
    for version in (0, 1, 5, s.version("Metadata")):
        metadata(s, led.name, lonely.name, strict.name, version=version)
    s.ask("DescribeTopicPartitions", topics=[{"name": topic.name} for topic in (led, lonely, strict)])
    s.ask("DescribeCluster")
    s.ask("DescribeCluster", include_fenced_brokers=True)

    produce(s, led, batch(s))
    fetch(s, led)
    produce(s, lonely, batch(s))
    fetch(s, lonely)
    list_offsets(s, lonely, LATEST)

    produce(s, strict, batch(s))
    produce(s, strict, batch(s), acks=1)
    for offset in (0, 1, 2):
        fetch(s, strict, offset)
    list_offsets(s, strict, LATEST)

    elect(s, led)
    elect(s, lonely)
    elect(s, lonely, election_type=UNCLEAN)
    placed = [
        new_topic(s.name(suffix), -1, -1, {0: ids}) for suffix, ids in [("half", [3, 1]), ("none", [3])]
    ]
    s.ask("CreateTopics", topics=[*placed, new_topic(s.name("three"), 1, 3), new_topic(s.name("four"), 1, 4)])
    metadata(s, s.name("half"))

    for replicas in ([3], None, [2, 3], None):
        reassign(s, moving, replicas)
        s.ask("ListPartitionReassignments")
    metadata(s, moving.name)

    s.start_broker(3)
    metadata(s, led.name, lonely.name, strict.name, wait_for=all_in_sync)
    list_offsets(s, strict, LATEST, wait_for=lambda reply: reply.topics[0].partitions[0].offset == 2)
    elect(s, led)
    fetch(s, led, to=3, wait_for=succeeded)
    s.arrange("Metadata", all_in_sync, topics=None)


def all_in_sync(reply):
    partitions = [partition for topic in reply.topics for partition in topic.partitions]
    return all(len(p.isr_nodes) == len(p.replica_nodes) and p.leader_id > 0 for p in partitions)
