"""The group coordinator on real brokers, one request at a time."""

import pytest

from mqhost import Cluster
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from mqhost.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from tools.waiting import until
from tools.wire import Client, make

pytestmark = pytest.mark.processes

GROUP_RESOURCE = 32


@pytest.fixture(scope="module")
def cluster():
    config = {
        "min.insync.replicas": 2,
        "group.consumer.min.session.timeout.ms": 300,
        "group.consumer.assignors": "uniform",
        "group.min.session.timeout.ms": 1000,
        "group.max.session.timeout.ms": 2000,
    }
    with Cluster(2, topics=["orders"], config=config) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster.bootstrap_servers) as connected:
        yield connected


def joining(group, **fields):
    usual = {"member_id": "ann", "rebalance_timeout_ms": 30_000, "subscribed_topic_names": ["orders"]}
    return ConsumerGroupHeartbeatRequest(group_id=group, **usual | {"topic_partitions": []} | fields)


def commit(coordinator, group, offset):
    topics = [{"name": "orders", "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
    return list(error_codes(coordinator.call(make(OffsetCommitRequest, group_id=group, topics=topics), 9)))


def fetch(coordinator, group):
    reply = coordinator.call(OffsetFetchRequest(group_id=group, topics=None), 7)
    return reply.error_code or reply.topics[0].partitions[0].committed_offset


@pytest.mark.parametrize(
    "fields",
    [
        {"member_id": " "},
        {"instance_id": ""},
        {"rebalance_timeout_ms": -1},
        {"topic_partitions": None},
        {"subscribed_topic_names": None},
        {"member_epoch": -2},
        {"member_epoch": -3},
        {"server_assignor": "range"},
    ],
    ids=str,
)
def test_a_malformed_heartbeat_is_explained_and_makes_no_group(client, fields):
    coordinator = client.coordinator("malformed")
    reply = coordinator.call(joining("malformed", **fields))
    expected = ErrorCode.UNSUPPORTED_ASSIGNOR if "server_assignor" in fields else ErrorCode.INVALID_REQUEST
    assert (reply.error_code, bool(reply.error_message)) == (expected, True)
    (described,) = coordinator.call(ConsumerGroupDescribeRequest(group_ids=["malformed"])).groups
    assert described.error_code == ErrorCode.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize("timeout_ms", [999, 2001])
def test_a_classic_session_must_be_within_the_brokers_bounds(client, timeout_ms):
    request = JoinGroupRequest(group_id="bounds", session_timeout_ms=timeout_ms)
    assert client.coordinator("bounds").call(request).error_code == ErrorCode.INVALID_SESSION_TIMEOUT


def test_a_groups_own_session_timeout_removes_a_silent_member(cluster, client):
    settings = [{"name": "consumer.session.timeout.ms", "value": "300"}]
    resources = [{"resource_type": GROUP_RESOURCE, "resource_name": "hasty", "configs": settings}]
    assert not list(error_codes(client.call(make(IncrementalAlterConfigsRequest, resources=resources))))
    assert not client.coordinator("hasty").call(joining("hasty")).error_code
    expected = "hasty became empty, because a member missed its 300 ms session timeout"
    until(lambda: expected in map(str, cluster.events()))


def test_without_enough_replicas_commits_are_refused_and_reads_go_on(cluster, client):
    coordinator = client.coordinator("careful")
    assert commit(coordinator, "careful", 1) == []
    follower = cluster.broker(3 - client.coordinator_id("careful"))
    follower.kill()
    assert commit(coordinator, "careful", 2) == [ErrorCode.COORDINATOR_NOT_AVAILABLE]
    assert fetch(coordinator, "careful") == 1
    follower.start()
    cluster.wait_until_healthy()
    assert commit(coordinator, "careful", 3) == []


def test_offsets_outlive_a_restart_and_the_consumer_protocol_can_be_turned_off(tmp_path):
    with Cluster(1, topics=["orders"], data_dir=tmp_path) as first, Client(first.bootstrap_servers) as client:
        assert commit(client.any_broker(), "billing", 7) == []
    config = {"group.coordinator.rebalance.protocols": "classic"}
    with Cluster(data_dir=tmp_path, config=config) as second, Client(second.bootstrap_servers) as client:
        assert fetch(client.any_broker(), "billing") == 7
        assert client.call(joining("billing")).error_code == ErrorCode.UNSUPPORTED_VERSION
