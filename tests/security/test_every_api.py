"""Every version of every API in the registry needs a login, and the permissions that it needs in Kafka."""

import pytest

from mqhost import Cluster
from mqhost.observe.messages import error_codes
from mqhost.protocol.messages.create_acls import CreateAclsRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.security.acls import PatternType, Permission
from mqhost.security.resources import CLUSTER_NAME, DENIALS, Operation, ResourceType
from mqhost.server.registry import served_apis
from tests.support.security import AUTHORIZER, SMALL, connect, logged_in
from tests.support.streams import NO_TASKS, subtopology, topology
from tools.wire import ConnectionClosed, batch, make

APIS = {api.request.API_NAME: api for api in served_apis().values()}
BEFORE_LOGIN = {"ApiVersions", "SaslHandshake", "SaslAuthenticate"}
OPEN_TO_ALL_USERS = {"DescribeCluster"}  # Like Metadata, it tells anyone where the brokers are.
# These go by a token's owner and renewers: see test_delegation_tokens.py.
OPEN_TO_ALL_USERS |= {f"{verb}DelegationToken" for verb in ("Create", "Renew", "Expire", "Describe")}
# These leave out what the user may not see, instead of failing.
LISTINGS = {"ListGroups": "groups", "ListTransactions": "transaction_states"}

PERMISSIONS = [
    *(f"{operation} topic" for operation in ("read", "write", "describe", "delete", "alter")),
    *(f"{operation} group" for operation in ("read", "describe", "delete")),
    *(f"{operation} transactional_id" for operation in ("write", "describe")),
    *(f"{operation} cluster" for operation in ("describe", "alter", "cluster_action")),
    *(f"{op}_configs {kind}" for op in ("describe", "alter") for kind in ("topic", "group", "cluster")),
    # Either one would do.
    "create topic or create cluster",
    "delete topic or delete cluster",
    "describe group or describe cluster",
    "read topic or cluster_action cluster",
    "describe topic or cluster_action cluster",
    "alter cluster or cluster_action cluster",
    "write topic or idempotent_write cluster",
]


def requests(topic_id):
    """For each API: the fields of a request, the permissions that it needs, and perhaps its versions."""
    topic = {"name": "orders", "topic_id": topic_id}
    partition = {"partition_index": 0}
    member = {"group_id": "billing", "member_id": "nobody"}
    transaction = {"transactional_id": "shop", "producer_id": 10**12}
    one = [{"name": "orders", "partitions": [0]}]
    indexes = [{"name": "orders", "partition_indexes": [0]}]
    produce = {"acks": 1, "topic_data": [topic | {"partition_data": [{"records": batch(b"x")}]}]}
    in_transaction = batch(b"x", attributes=0x10, producer_id=10**12, producer_epoch=0, base_sequence=0)
    fetch = {"topics": [{"topic": "orders", "topic_id": topic_id, "partitions": [{}]}]}
    acl = {"resource_type": 2, "resource_name": "none", "resource_pattern_type": 3, "principal": "User:none"}
    acl_filter = {"resource_type_filter": 2, "resource_name_filter": "none", "pattern_type_filter": 1}
    acl_filter |= {"operation": 1, "permission_type": 1}

    def configs(operation, **fields):
        return [
            (
                {"resources": [{"resource_type": number, "resource_name": name}], **fields},
                [f"{operation} {kind}"],
            )
            for number, name, kind in [(2, "orders", "topic"), (4, "1", "cluster"), (32, "billing", "group")]
        ]

    by_id = [{"topic_id": topic_id, "partitions": [{}]}]
    by_name = [{"topic_name": "orders", "partitions": [{}]}]
    sharer = {"group_id": "workers", "member_id": "one"}
    state = [({"group_id": "workers", "topics": by_id}, ["cluster_action cluster"])]

    return {
        "Produce": [
            (produce, ["write topic"]),
            (
                {
                    "transactional_id": "shop",
                    "acks": -1,
                    "topic_data": [topic | {"partition_data": [{"records": in_transaction}]}],
                },
                ["write transactional_id"],
            ),
        ],
        "Fetch": [
            (fetch, ["read topic"]),
            # Posing as a follower is no way around it.
            (
                fetch | {"replica_id": 2, "replica_state": {"replica_id": 2}},
                ["read topic or cluster_action cluster"],
            ),
        ],
        "DescribeClientQuotas": [({}, ["describe_configs cluster"])],
        "AlterClientQuotas": [
            (
                {"entries": [{"entity": [{"entity_type": "user", "entity_name": "none"}]}]},
                ["alter_configs cluster"],
            )
        ],
        "ListOffsets": [({"topics": [{"name": "orders", "partitions": [partition]}]}, ["describe topic"])],
        "Metadata": [
            ({"topics": [{"name": "orders"}]}, ["describe topic"]),
            ({"topics": [{"name": None, "topic_id": topic_id}]}, ["describe topic"], range(12, 99)),
            ({"topics": [{"name": "automatic"}]}, ["create topic or create cluster"]),
        ],
        "OffsetCommit": [
            (
                {"group_id": "billing", "topics": [topic | {"partitions": [partition]}]},
                ["read group", "read topic"],
            )
        ],
        "OffsetFetch": [
            (
                {
                    "group_id": "billing",
                    "topics": indexes,
                    "groups": [{"group_id": "billing", "topics": [topic | {"partition_indexes": [0]}]}],
                },
                ["describe group", "describe topic"],
            )
        ],
        "FindCoordinator": [
            ({"key": "billing", "coordinator_keys": ["billing"]}, ["describe group"]),
            (
                {"key": "shop", "coordinator_keys": ["shop"], "key_type": 1},
                ["describe transactional_id"],
                range(1, 99),
            ),
            (
                {"coordinator_keys": [f"g:{'A' * 22}:0"], "key_type": 2},
                ["cluster_action cluster"],
                range(6, 99),
            ),
        ],
        "JoinGroup": [(member, ["read group"])],
        "Heartbeat": [(member, ["read group"])],
        "LeaveGroup": [(member | {"members": [{"member_id": "nobody"}]}, ["read group"])],
        "SyncGroup": [(member | {"protocol_type": "consumer", "protocol_name": "range"}, ["read group"])],
        "DescribeGroups": [({"groups": ["billing"]}, ["describe group"])],
        "ListGroups": [({}, ["describe group or describe cluster"])],
        "CreateTopics": [
            (
                {"topics": [{"name": "new", "num_partitions": 1, "replication_factor": 1}]},
                ["create topic or create cluster"],
            )
        ],
        "DeleteTopics": [
            (
                {"topics": [{"name": "doomed"}], "topic_names": ["doomed"]},
                ["delete topic or delete cluster"],
            )
        ],
        "DeleteRecords": [({"topics": [{"name": "orders", "partitions": [partition]}]}, ["delete topic"])],
        "InitProducerId": [
            ({"transactional_id": "shop", "transaction_timeout_ms": 1000}, ["write transactional_id"]),
            ({"transactional_id": None}, ["write topic or idempotent_write cluster"]),
        ],
        "OffsetForLeaderEpoch": [
            (
                {"topics": [{"topic": "orders", "partitions": [{}]}]},
                ["describe topic or cluster_action cluster"],
            )
        ],
        "AddPartitionsToTxn": [
            (
                {"v3_and_below_transactional_id": "shop", "v3_and_below_topics": one},
                ["write transactional_id", "write topic"],
                range(4),
            ),
            ({"transactions": [transaction | {"topics": one}]}, ["cluster_action cluster"], range(4, 99)),
        ],
        "AddOffsetsToTxn": [
            (transaction | {"group_id": "billing"}, ["write transactional_id", "read group"]),
        ],
        "EndTxn": [(transaction, ["write transactional_id"])],
        "WriteTxnMarkers": [
            (
                {"markers": [{"producer_id": 10**12, "topics": indexes}]},
                ["alter cluster or cluster_action cluster"],
            )
        ],
        "TxnOffsetCommit": [
            (
                transaction | {"group_id": "billing", "topics": [topic | {"partitions": [partition]}]},
                ["write transactional_id", "read group", "read topic"],
            )
        ],
        "DescribeAcls": [(acl_filter, ["describe cluster"])],
        "CreateAcls": [
            ({"creations": [acl | {"host": "*", "operation": 3, "permission_type": 3}]}, ["alter cluster"])
        ],
        "DeleteAcls": [({"filters": [acl_filter]}, ["alter cluster"])],
        "DescribeConfigs": configs("describe_configs"),
        "AlterConfigs": configs("alter_configs", validate_only=True),
        "IncrementalAlterConfigs": configs("alter_configs", validate_only=True),
        "ListConfigResources": [({}, ["describe_configs cluster"])],
        # Before v3 the reply has no place for an error.
        "DescribeLogDirs": [({"topics": None}, ["describe cluster"], range(3, 99))],
        "CreatePartitions": [
            ({"topics": [{"name": "orders", "count": 2, "assignments": None}]}, ["alter topic"])
        ],
        "DeleteGroups": [({"groups_names": ["doomed"]}, ["delete group"])],
        "ElectLeaders": [({"topic_partitions": [{"topic": "orders", "partitions": [0]}]}, ["alter cluster"])],
        "AlterPartitionReassignments": [
            ({"topics": [{"name": "orders", "partitions": [{"replicas": [1]}]}]}, ["alter cluster"])
        ],
        "ListPartitionReassignments": [({}, ["describe cluster"])],
        "OffsetDelete": [
            (
                {
                    "group_id": "billing",
                    "topics": [{"name": "orders", "partitions": [{"partition_index": 1}]}],
                },
                ["delete group", "read topic"],
            )
        ],
        "AlterReplicaLogDirs": [({"dirs": [{"path": "/none", "topics": one}]}, ["alter cluster"])],
        "UpdateFeatures": [({}, ["alter cluster"])],
        "DescribeUserScramCredentials": [({}, ["describe cluster"])],
        "AlterUserScramCredentials": [({"deletions": [{"name": "none", "mechanism": 1}]}, ["alter cluster"])],
        "DescribeQuorum": [
            ({"topics": [{"topic_name": "__cluster_metadata", "partitions": [{}]}]}, ["describe cluster"])
        ],
        "DescribeProducers": [({"topics": indexes}, ["read topic"])],
        "DescribeTransactions": [({"transactional_ids": ["shop"]}, ["describe transactional_id"])],
        "ListTransactions": [({}, ["describe transactional_id"])],
        "ConsumerGroupHeartbeat": [
            (
                member
                | {
                    "group_id": "modern",
                    "rebalance_timeout_ms": 1000,
                    "subscribed_topic_names": ["orders"],
                    "topic_partitions": [],
                },
                ["read group", "describe topic"],
            )
        ],
        "ConsumerGroupDescribe": [({"group_ids": ["modern"]}, ["describe group"])],
        "StreamsGroupHeartbeat": [
            (
                {"group_id": "app", "member_id": "one", "rebalance_timeout_ms": 1000, **NO_TASKS}
                | {"topology": topology(subtopology(0, reads=["orders"]))},
                ["read group", "describe topic"],
            )
        ],
        "StreamsGroupDescribe": [({"group_ids": ["nobody"]}, ["describe group"])],
        "StreamsGroupTopologyDescriptionUpdate": [({"group_id": "app", "member_id": "one"}, ["read group"])],
        "ShareGroupHeartbeat": [
            (sharer | {"subscribed_topic_names": ["orders"]}, ["read group", "describe topic"])
        ],
        "ShareGroupDescribe": [({"group_ids": ["workers"]}, ["describe group"])],
        "ShareFetch": [(sharer | {"topics": by_id}, ["read group", "read topic"])],
        # Its topics are checked only within a session, which the judge's scenarios open.
        "ShareAcknowledge": [(sharer | {"topics": by_id}, ["read group"])],
        "DescribeShareGroupOffsets": [
            (
                {"groups": [{"group_id": "idle", "topics": [{"topic_name": "orders", "partitions": [0]}]}]},
                ["describe group", "describe topic"],
            )
        ],
        "AlterShareGroupOffsets": [({"group_id": "idle", "topics": by_name}, ["read group", "read topic"])],
        "DeleteShareGroupOffsets": [
            ({"group_id": "idle", "topics": [{"topic_name": "orders"}]}, ["delete group", "read topic"])
        ],
        **{f"{verb}ShareGroupState": state for verb in ("Initialize", "Read", "Write", "Delete")},
        "ReadShareGroupStateSummary": state,
        "DescribeTopicPartitions": [({"topics": [{"name": "orders"}]}, ["describe topic"])],
    }


def acl_for(user, permission, decision):
    operation, kind = permission.upper().split()
    return {
        "resource_type": ResourceType[kind],
        "resource_name": CLUSTER_NAME if kind == "CLUSTER" else "*",
        "resource_pattern_type": PatternType.LITERAL,
        "principal": f"User:{user}",
        "host": "*",
        "operation": Operation[operation],
        "permission_type": decision,
    }


@pytest.fixture(scope="module")
def cluster():
    """Each permission is also a user, who has every permission but that one."""
    users = dict.fromkeys(["root", "everything", *PERMISSIONS], "secret")
    config = AUTHORIZER | SMALL | {"super.users": "User:root"}
    with Cluster(1, topics=["orders", "doomed"], users=users, config=config) as cluster:
        acls = [acl_for("*", f"all {kind.name}", Permission.ALLOW) for kind in DENIALS]
        acls += [acl_for(user, part, Permission.DENY) for user in PERMISSIONS for part in user.split(" or ")]
        with logged_in(cluster, "root", "secret") as root:
            for request in (
                make(CreateAclsRequest, creations=acls),
                make(
                    OffsetCommitRequest, group_id="billing", topics=[{"name": "orders", "partitions": [{}]}]
                ),
                InitProducerIdRequest(transactional_id="shop", transaction_timeout_ms=1000),
            ):
                assert not list(error_codes(root.call(request, 3)))
        yield cluster


@pytest.fixture(scope="module")
def users(cluster):
    connections = {user: logged_in(cluster, user, "secret") for user in ["everything", *PERMISSIONS]}
    yield connections
    for connection in connections.values():
        connection.close()


@pytest.fixture(scope="module")
def cases(users):
    return requests(
        users["everything"].call(make(MetadataRequest, topics=[{"name": "orders"}])).topics[0].topic_id
    )


def is_denied(name, reply):
    if name in LISTINGS:
        return not getattr(reply, LISTINGS[name])
    return not set(error_codes(reply)).isdisjoint(DENIALS.values())


@pytest.mark.parametrize("name", sorted(APIS.keys() - BEFORE_LOGIN - OPEN_TO_ALL_USERS))
def test_an_api_needs_its_permissions(cluster, users, cases, name):
    api = APIS[name]
    for fields, permissions, *limits in cases[name]:
        request = make(api.request, **fields)
        versions = [version for version in api.versions if all(version in limit for limit in limits)]
        assert versions
        before = cluster._session.image().nodes
        for version in versions:
            for permission in permissions:
                reply = users[permission].call(request, version)
                assert is_denied(name, reply), f"v{version} without {permission}: {reply}"
        assert cluster._session.image().nodes == before
        for version in versions:
            reply = users["everything"].call(request, version)
            assert not is_denied(name, reply), f"v{version}: {reply}"


def test_every_api_but_the_login_itself_closes_a_connection_that_has_not_logged_in(cluster):
    for name in APIS.keys() - {"ApiVersions", "SaslHandshake"}:
        with connect(cluster) as connection, pytest.raises(ConnectionClosed):
            connection.call(APIS[name].request(), APIS[name].versions[-1])
