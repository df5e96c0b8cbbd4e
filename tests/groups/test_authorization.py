"""Every group API under ACLs. All is allowed, but for the group "closed" and the topic "secret"."""

import pytest

from mqhost import Cluster
from mqhost.config.broker import STANDARD_AUTHORIZER
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from mqhost.protocol.messages.create_acls import CreateAclsRequest
from mqhost.protocol.messages.delete_groups import DeleteGroupsRequest
from mqhost.protocol.messages.describe_groups import DescribeGroupsRequest
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.leave_group import LeaveGroupRequest
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.offset_delete import OffsetDeleteRequest
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from mqhost.protocol.messages.sync_group import SyncGroupRequest
from mqhost.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from mqhost.security.acls import PatternType, Permission
from mqhost.security.resources import Operation, ResourceType
from tools.wire import Connection, make

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def broker():
    config = {"authorizer.class.name": STANDARD_AUTHORIZER, "allow.everyone.if.no.acl.found": True}
    with (
        Cluster(1, topics=["open", "opening", "secret"], config=config) as cluster,
        Connection(cluster.bootstrap_servers) as connection,
    ):
        deny(connection, ResourceType.GROUP, "closed")
        deny(connection, ResourceType.TOPIC, "secret")
        yield connection


def deny(broker, kind, name):
    acl = {
        "resource_type": kind,
        "resource_name": name,
        "resource_pattern_type": PatternType.LITERAL,
        "principal": "User:*",
        "host": "*",
        "operation": Operation.ALL,
        "permission_type": Permission.DENY,
    }
    assert not set(error_codes(broker.call(make(CreateAclsRequest, creations=[acl]))))


def partition_of(topic):
    return [{"name": topic, "partitions": [{"partition_index": 0}]}]


def joining(group, **subscription):
    usual = {"member_id": "ann", "rebalance_timeout_ms": 30_000, "topic_partitions": []}
    return make(ConsumerGroupHeartbeatRequest, group_id=group, **usual, **subscription)


def naming_a_topic(group, topic):
    return [
        (joining(group, subscribed_topic_names=[topic]), 1),
        (make(OffsetCommitRequest, group_id=group, topics=partition_of(topic)), 9),
        (make(TxnOffsetCommitRequest, transactional_id="t", group_id=group, topics=partition_of(topic)), 5),
        (make(OffsetFetchRequest, group_id=group, topics=[{"name": topic, "partition_indexes": [0]}]), 7),
        (make(OffsetDeleteRequest, group_id=group, topics=partition_of(topic)), 0),
    ]


def api_name(value):
    return getattr(value, "API_NAME", value)


@pytest.mark.parametrize(
    ("message", "version"),
    [
        *naming_a_topic("closed", "open"),
        (FindCoordinatorRequest(key="closed"), 3),
        (JoinGroupRequest(group_id="closed"), 9),
        (SyncGroupRequest(group_id="closed"), 4),
        (HeartbeatRequest(group_id="closed"), 4),
        (LeaveGroupRequest(group_id="closed"), 5),
        (DescribeGroupsRequest(groups=["closed"]), 6),
        (ConsumerGroupDescribeRequest(group_ids=["closed"]), 1),
        (DeleteGroupsRequest(groups_names=["closed"]), 2),
    ],
    ids=api_name,
)
def test_a_closed_group_is_refused(broker, message, version):
    assert set(error_codes(broker.call(message, version))) == {ErrorCode.GROUP_AUTHORIZATION_FAILED}


@pytest.mark.parametrize(("message", "version"), naming_a_topic("plain", "secret"), ids=api_name)
def test_a_secret_topic_is_refused(broker, message, version):
    broker.call(make(OffsetCommitRequest, group_id="plain", topics=partition_of("open")), 9)
    assert set(error_codes(broker.call(message, version))) == {ErrorCode.TOPIC_AUTHORIZATION_FAILED}


def test_a_pattern_and_a_description_keep_to_the_topics_that_the_client_may_know(broker):
    request = joining("matching", subscribed_topic_regex="open.*|secret")
    assert len(broker.call(request).assignment.topic_partitions) == 2
    deny(broker, ResourceType.TOPIC, "opening")
    (described,) = broker.call(ConsumerGroupDescribeRequest(group_ids=["matching"])).groups
    assert (described.error_code, described.members) == (ErrorCode.TOPIC_AUTHORIZATION_FAILED, [])
    assert len(broker.call(request).assignment.topic_partitions) == 1
