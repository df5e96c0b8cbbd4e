"""A streams group on real brokers, as mqhost's own commands see it. Kafka Streams itself is in `interop/`."""

import pytest

from mqhost.client.admin import Admin
from mqhost.client.groups import Groups
from mqhost.explorer.director import Clients
from mqhost.explorer.exploration import direct
from mqhost.faults import ErrorReply
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from tests.support.streams import StreamsMember, request, statuses, subtopology, topology, word_count
from tools.waiting import until
from tools.wire import Client, make

LOADING = (ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, ErrorCode.NOT_COORDINATOR)


def running_app(cluster, client, name):
    coordinator = client.coordinator(name)

    def send(**fields):
        return until(
            lambda: coordinator.call(request(**fields)), lambda reply: reply.error_code not in LOADING
        )

    cluster.create_topic(name, 2)
    member = StreamsMember(send, name, "thread")
    member.join(word_count(name, f"{name}-"))
    until(member.acknowledge, lambda _: member.held("active"))
    return member


def commit(client, member, topic):
    offsets = [{"name": topic, "partitions": [{"partition_index": 0, "committed_offset": 1}]}]
    claim = {"group_id": member.group, "member_id": member.id, "generation_id_or_member_epoch": member.epoch}
    client.coordinator(member.group).call(make(OffsetCommitRequest, topics=offsets, **claim), version=9)


def test_a_streams_group_is_listed_described_disturbed_and_deleted(cluster, mqhost, topic):
    with Client(cluster.bootstrap_servers) as client:
        member = running_app(cluster, client, topic)
        group = cluster.wait_for_group(topic, members=1)
        read = [(name, index) for name in (topic, f"{topic}-repartition") for index in range(2)]
        assert (group.type, group.assignor, group.members[0].assignment) == ("streams", "sticky", read)
        shown = until(
            lambda: [
                each for each in cluster.snapshot().groups if each.name == topic and each.state == "Stable"
            ]
        )
        assert (shown[0].type, sorted(shown[0].members[0].assignment)) == ("streams", read)
        assert topic in [row["name"] for row in mqhost.json("group list")]

        cluster.produce(topic, b"word", partition=0)
        commit(client, member, topic)
        cluster.wait_until_consumed(topic)
        assert [tuple(each) for each in cluster.redeliver(topic)] == [(topic, 0, 0)]
        assert member.heartbeat().error_code == ErrorCode.UNKNOWN_MEMBER_ID

        member.join(word_count(topic, f"{topic}-"))
        with Admin(cluster.client_config()) as admin:
            groups = Groups(admin)
            assert [each.member_id for each in groups.evict(topic)] == [member.id]
            assert groups.describe(topic).state == "Empty"
            groups.delete(topic)
            assert topic not in groups.names()


def test_a_reset_takes_the_group_and_its_internal_topics(cluster, topic):
    with Client(cluster.bootstrap_servers) as client:
        running_app(cluster, client, topic)
    cluster.reset()
    with Admin(cluster.client_config()) as admin:
        assert Groups(admin).names() == []
        assert [name for name in admin.topics() if name.startswith(topic)] == []


def test_faults_and_the_explorer_see_a_streams_groups_requests(cluster, topic):
    director = direct([], Clients())
    director.start(cluster._session)
    try:
        with Client(cluster.bootstrap_servers) as client:
            member = running_app(cluster, client, topic)
            commit(client, member, topic)
            fault = ErrorReply(api="StreamsGroupHeartbeat", topic=topic, error="FENCED_MEMBER_EPOCH", times=1)
            with cluster.inject(fault):
                assert member.heartbeat().error_code == ErrorCode.NONE  # Only a join names topics.
                assert member.join(word_count(topic, f"{topic}-")).error_code == ErrorCode.FENCED_MEMBER_EPOCH
    finally:
        director.stop()
    (trace,) = director.traces
    assigned = {(each.topic, each.partition) for each in trace.assignments[topic, member.id].summary.entries}
    assert assigned == {(name, index) for name in (topic, f"{topic}-repartition") for index in range(2)}
    assert trace.groups == [topic]


def told_of(cluster, group):
    return {each.name: each.evidence for each in cluster.findings() if each.group == group}


def test_the_doctor_says_why_an_app_cannot_start_until_it_does(cluster, topic):
    cluster.create_topic(other := f"{topic}-other", 1)
    with Client(cluster.bootstrap_servers) as client:
        member = running_app(cluster, client, topic)
        assert told_of(cluster, topic) == {}
        member.join(word_count(other, f"{topic}-"))
        assert "has another topology" in until(lambda: told_of(cluster, topic))["streams_app_cannot_start"]
        member.join(word_count(topic, f"{topic}-"))
        until(lambda: not told_of(cluster, topic))

        member = running_app(cluster, client, name := f"{topic}-grown")
        cluster.add_partitions(name, 3)
        until(member.acknowledge, lambda reply: statuses(reply) == [2])
        member.heartbeat(member_epoch=-1)  # As Kafka Streams does at once.
        assert f"{name}-" in until(lambda: told_of(cluster, name))["streams_app_cannot_start"]


@pytest.mark.slow
def test_the_doctor_names_a_topic_that_stays_missing(cluster, topic):
    cluster.reset()  # Another test's fault would excuse the wait.
    with Client(cluster.bootstrap_servers) as client:
        member = running_app(cluster, client, topic)
        cluster.delete_topic(topic)
        until(member.acknowledge, lambda reply: statuses(reply) == [1])
        assert list(until(lambda: told_of(cluster, topic))) == ["missing_topic"]

        cluster.create_topic(topic, 2)
        member.heartbeat(member_epoch=-1)
        member = StreamsMember(
            lambda **fields: client.coordinator("wide").call(request(**fields)), "wide", "a"
        )
        wide = topology(subtopology(0, reads=[topic], logs=[{"name": "wide-log", "replication_factor": 9}]))
        until(lambda: not member.join(wide).error_code)
        assert "wide-log" in until(lambda: told_of(cluster, "wide"))["streams_app_cannot_start"]


def test_the_doctor_sees_a_streams_group_rebalance_again_and_again(cluster, topic):
    cluster.reset()  # Another test's fault would excuse the joins.
    with Client(cluster.bootstrap_servers) as client:
        member = running_app(cluster, client, topic)
        for _ in range(5):
            member.heartbeat(member_epoch=-1)
            member.join(word_count(topic, f"{topic}-"))
        assert list(until(lambda: told_of(cluster, topic))) == ["frequent_rebalances"]
