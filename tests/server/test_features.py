"""A feature level that UpdateFeatures accepts takes effect, and a replica stays in its one directory."""

import pytest

from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.alter_replica_log_dirs import AlterReplicaLogDirsRequest
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from mqhost.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from mqhost.protocol.messages.streams_group_describe import StreamsGroupDescribeRequest
from mqhost.protocol.messages.update_features import UpdateFeaturesRequest
from tests.support.share import REJECT, ShareMember, configure_group
from tools.waiting import until
from tools.wire import Client, make


@pytest.fixture
def client(cluster):
    with Client(cluster.bootstrap_servers) as client:
        yield client


def update(client, levels, *, down=True):
    kind = 2 if down else 1
    updates = [
        {"feature": name, "max_version_level": level, "upgrade_type": kind} for name, level in levels.items()
    ]
    return client.call(make(UpdateFeaturesRequest, feature_updates=updates)).error_code


def levels(client):
    reply = client.call(ApiVersionsRequest(client_software_name="a", client_software_version="1"))
    return {each.name: each.max_version_level for each in reply.finalized_features}


@pytest.mark.parametrize("fixed", [{"metadata.version": 32}, {"eligible.leader.replicas.version": 0}])
def test_a_level_that_would_have_no_effect_refuses_the_whole_update(client, fixed):
    before = levels(client)
    assert update(client, {"group.version": 0} | fixed) == ErrorCode.INVALID_UPDATE_VERSION
    assert levels(client) == before


def test_protocols_are_off_at_level_0_until_a_reset(cluster, client):
    def are_off():
        layouts = (ConsumerGroupDescribeRequest, StreamsGroupDescribeRequest)
        replies = [client.call(layout(group_ids=["billing"])) for layout in layouts]
        return [ErrorCode.UNSUPPORTED_VERSION in error_codes(reply) for reply in replies]

    before = levels(client)
    assert not update(client, {"group.version": 0, "transaction.version": 1})
    assert ("group.version" in levels(client), levels(client)["transaction.version"]) == (False, 1)
    assert are_off() == [True, False]
    assert not update(client, {"streams.version": 0})
    assert are_off() == [True, True]
    cluster.reset()
    with Client(cluster.bootstrap_servers) as client:
        assert (levels(client), are_off()) == (before, [False, False])


def test_share_groups_lose_their_dead_letter_queue_at_level_1_and_their_sessions_at_0(cluster, client, topic):
    queue = f"dlq.{topic}"
    cluster.create_topic(topic)
    cluster.create_topic(queue, config={"errors.deadletterqueue.group.enable": True})
    settings = {"errors_deadletterqueue_topic_name": queue, "errors_deadletterqueue_copy_record_enable": True}
    configure_group(cluster, topic, **settings)
    with ShareMember(cluster, topic, topic).join() as member:
        assert not update(client, {"share.version": 1})
        member.produce(b"dropped", b"kept")
        assert member.fetch() == [(0, 1, 1)]
        assert not member.acknowledge((0, 0, REJECT))
        assert not update(client, {"share.version": 0})
        assert member.fetch() == member.heartbeat().error_code == ErrorCode.UNSUPPORTED_VERSION
        assert not update(client, {"share.version": 2}, down=False)
        assert member.fetch() == ErrorCode.SHARE_SESSION_NOT_FOUND
        member.connect()
        assert member.fetch() == [(1, 1, 2)]
        assert not member.acknowledge((1, 1, REJECT))
    assert [each.value for each in until(lambda: cluster.records(queue))] == [b"kept"]


def test_a_replica_can_be_moved_only_to_where_it_is(cluster, client, topic):
    cluster.create_topic(topic, partitions=1)
    leader = client.leader(topic)

    def move(path):
        dirs = [{"path": path, "topics": [{"name": topic, "partitions": [0, 1]}]}]
        reply = leader.call(make(AlterReplicaLogDirsRequest, dirs=dirs))
        return [each.error_code for each in reply.results[0].partitions]

    assert move(leader.call(DescribeLogDirsRequest()).results[0].log_dir) == [
        0,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ]
    assert move("/elsewhere") == [ErrorCode.LOG_DIR_NOT_FOUND] * 2
