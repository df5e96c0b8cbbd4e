"""Kafka's rules of authorization, and `mqhost acl` with real clients."""

import shlex

import pytest

from mqhost import Cluster
from mqhost.config.broker import BrokerConfig
from mqhost.metadata.image import MetadataImage
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.security.acls import Acl, PatternType, Permission
from mqhost.security.authorizer import OWNER, Authorizer
from mqhost.security.resources import Operation, ResourceType
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, SMALL, logged_in, new_name, receive, send, try_plain
from tools.wire import Connection, make


def authorizer(*rules, events=None, **settings):
    """Each rule is `allow|deny USER OPERATION TOPIC [HOST]`. A topic that ends in … is a prefix."""
    acls = [
        Acl(
            ResourceType.TOPIC,
            topic.rstrip("…"),
            PatternType.PREFIXED if topic.endswith("…") else PatternType.LITERAL,
            f"User:{user}",
            host[0] if host else "*",
            Operation[operation.upper()],
            Permission[permission.upper()],
        )
        for permission, user, operation, topic, *host in map(str.split, rules)
    ]
    image = MetadataImage()
    image.apply(1, {acl.path: acl.to_node() for acl in acls})
    config = BrokerConfig.resolve(AUTHORIZER | {name.replace("_", "."): v for name, v in settings.items()})
    return Authorizer(image, lambda: config, ([] if events is None else events).append)


def may(judge, operation="read", principal="User:alice", topic="orders"):
    return judge.allows(principal, "10.1.2.3", Operation[operation.upper()], ResourceType.TOPIC, topic)


@pytest.mark.parametrize(
    ("rules", "operation", "expected"),
    [
        ([], "read", False),
        (["allow alice read orders"], "read", True),
        (["allow alice read orders"], "write", False),
        (["allow bob read orders"], "read", False),
        (["allow * read orders"], "read", True),
        (["allow alice read *"], "read", True),
        (["allow alice read ord"], "read", False),
        (["allow alice read ord*"], "read", False),
        (["allow alice read ord…"], "read", True),
        (["allow alice read orders…"], "read", True),
        (["allow alice read orders-eu…"], "read", False),
        (["allow alice read *…"], "read", False),
        (["allow alice all orders"], "alter_configs", True),
        (["allow alice read orders 10.1.2.3"], "read", True),
        (["allow alice read orders 10.1.0.0/16"], "read", True),
        (["allow alice read orders 10.1.2.4"], "read", False),
        (["allow alice read orders localhost"], "read", False),
        (["allow alice all orders", "deny * read o…"], "read", False),
        (["allow alice read orders", "deny alice all *"], "read", False),
        *(
            ([f"allow alice {each} orders"], "describe", True)
            for each in ("read", "write", "delete", "alter")
        ),
        (["allow alice create orders"], "describe", False),
        (["allow alice alter_configs orders"], "describe_configs", True),
        (["allow alice describe orders"], "describe_configs", False),
        (["allow alice write orders", "deny alice read orders"], "describe", True),
        (["allow alice write orders", "deny alice describe orders"], "write", True),
    ],
    ids=str,
)
def test_the_rules(rules, operation, expected):
    assert may(authorizer(*rules), operation) is expected


def test_super_users_and_the_owner_are_above_the_rules():
    judge = authorizer("deny * all *", super_users="User:root; User:CN=a,OU=b")
    principals = ["User:root", "User:CN=a,OU=b", OWNER, "User:Root", f"User:{OWNER}"]
    assert [may(judge, principal=each) for each in principals] == [True, True, True, False, False]


def test_allow_everyone_applies_only_to_resources_without_any_acl():
    judge = authorizer("allow bob write orders", allow_everyone_if_no_acl_found="true")
    assert (may(judge), may(judge, topic="other")) == (False, True)


def test_acls_do_nothing_without_an_authorizer():
    assert may(authorizer("deny * all *", authorizer_class_name=""))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["allow alice read orders"], False),
        (["allow alice write orders"], True),
        (["allow alice write orders", "deny alice write o…"], False),
        (["allow alice write o…", "deny alice write o"], True),
        (["allow alice write *", "deny alice write o…"], True),
    ],
    ids=str,
)
def test_whether_a_user_may_write_to_any_topic(rules, expected):
    assert authorizer(*rules).allows_any("User:alice", "::1", Operation.WRITE, ResourceType.TOPIC) is expected


def test_a_denial_is_reported_once_with_the_acl_behind_it():
    events = []
    judge = authorizer("deny * read ord…", events=events)
    assert not any(may(judge) for _ in range(3))
    assert list(map(str, events)) == [
        "User:alice was denied read on topic 'orders', "
        "because of the ACL: deny User:* to read topic names starting with 'ord'"
    ]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(2, users={"alice": "secret"}, config=AUTHORIZER | SMALL) as cluster:
        yield cluster


@pytest.fixture
def mqhost(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    yield mqhost
    mqhost("acl delete --all")


def test_a_denial_names_the_command_that_would_lift_it(cluster, mqhost):
    topic, group, alice = new_name(), "-it's $(a group)", cluster.client_config()
    cluster.create_topic(topic)

    def follow_advice(denial):
        event = wait_for_event(cluster, "access_denied", denial)
        program, *words = shlex.split(event.cause.partition("this would: ")[2])
        assert program == "mqhost"
        mqhost("", *words)

    assert send(alice, topic) == "TOPIC_AUTHORIZATION_FAILED"
    follow_advice(f"describe on topic '{topic}'")
    assert send(alice, topic) == "TOPIC_AUTHORIZATION_FAILED"
    follow_advice(f"write on topic '{topic}'")
    assert send(alice, topic, b"paid") == 0
    assert receive(alice, topic, group) == "GROUP_AUTHORIZATION_FAILED"
    follow_advice("describe on group")
    assert receive(alice, topic, group) == "GROUP_AUTHORIZATION_FAILED"
    follow_advice("read on group")
    assert receive(alice, topic, group) == "TOPIC_AUTHORIZATION_FAILED"
    follow_advice(f"read on topic '{topic}'")
    assert receive(alice, topic, group) == b"paid"


def test_the_roles_are_enough_and_a_deny_takes_effect_at_once(cluster, mqhost):
    prefix, alice = new_name(), cluster.client_config()
    topic = f"{prefix}.orders"
    mqhost("acl create --allow-principal alice --producer --prefixed --topic", prefix)
    mqhost("acl create --allow-principal User:alice --consumer --topic", topic, "--group", "*")
    assert send(alice | {"enable.idempotence": True}, topic, b"paid") == 0
    assert receive(alice, topic, prefix) == b"paid"
    cluster.create_topic(new_name())
    with logged_in(cluster, "alice", "secret") as connection:
        assert [each.name for each in connection.call(MetadataRequest(topics=None)).topics] == [topic]

    mqhost("acl create --deny-principal User:* --host 127.0.0.1 --operation write --topic", topic)
    assert send(alice, topic) == "TOPIC_AUTHORIZATION_FAILED"
    cluster.produce(topic, "by the owner")
    assert len(cluster.records(topic)) == 2


@pytest.mark.parametrize("version", [12, 17])
def test_a_fetch_session_outlives_no_permission(cluster, mqhost, version):
    topic = new_name()
    cluster.create_topic(topic)
    mqhost("acl create --allow-principal alice --operation read --topic", topic)
    leader = cluster.bootstrap_servers.split(",")[cluster.partition(topic).leader - 1]
    with Connection(leader) as connection:
        try_plain(connection, "alice", "secret")
        topic_id = connection.call(make(MetadataRequest, topics=[{"name": topic}])).topics[0].topic_id
        wanted = {"topic": topic, "topic_id": topic_id, "partitions": [{"partition_max_bytes": 1000}]}
        first = connection.call(make(FetchRequest, session_epoch=0, topics=[wanted]), version)
        assert (bool(first.session_id), list(error_codes(first))) == (True, [])

        mqhost("acl delete --topic", topic)
        cluster.produce(topic, "not for alice")
        second = connection.call(FetchRequest(session_id=first.session_id, session_epoch=1), version)
        [partition] = second.responses[0].partitions
        assert (partition.error_code, bool(partition.records)) == (
            ErrorCode.TOPIC_AUTHORIZATION_FAILED,
            False,
        )


def test_export_reads_as_the_owner_and_writes_as_a_user(cluster, mqhost):
    topic = new_name()
    login = [f"-X{name}={value}" for name, value in cluster.client_config().items()]
    inherited = {"log.message.timestamp.after.max.ms": 10**15, "log.retention.hours": -1}
    config = AUTHORIZER | SMALL | inherited
    with Cluster(1, topics=[topic], tls=True, users={"bob": "secret"}, config=config) as source:
        from_source = Mqhost("--data-dir", source.data_dir)
        from_source("produce --json", topic, stdin=b'{"value": "paid", "timestamp": 9000000000000}')
        assert "ACLs" in from_source.refusal("export --to", cluster.bootstrap_servers, *login)

        # No more than the manual asks for.
        operations = ("create", "read", "write", "alter", "alter-configs")
        on_topics = [f"--topic={topic}", "--topic=_mqhost_export", *(f"--operation={o}" for o in operations)]
        mqhost("acl create --allow-principal alice", *on_topics)
        mqhost("acl create --allow-principal alice --operation read --group", topic)
        from_source("group seek --to end -t", topic, topic)
        from_source("export --to", cluster.bootstrap_servers, *login)
        assert cluster.records(topic) == source.records(topic)
        assert cluster.group(topic).lag == 0
        assert mqhost.json("topic describe", topic)["config"]["retention.ms"] == "-1"


def test_acls_are_listed_and_deleted_by_filter(mqhost):
    def listed(options=""):
        return [(each["operation"], each["resource_name"]) for each in mqhost.json(f"acl list {options}")]

    for _ in range(2):
        mqhost("acl create --allow-principal bob --operation read --topic orders --topic other")
    mqhost("acl create --deny-principal bob --operation write --topic ord --prefixed")
    mqhost("acl create --allow-principal eve --operation DescribeConfigs --cluster")
    assert len(listed()) == 4
    assert listed("--topic orders") == [("read", "orders")]
    assert listed("--topic orders --resource-pattern-type match") == [("write", "ord"), ("read", "orders")]
    assert listed("--principal eve") == [("describe-configs", "kafka-cluster")]
    assert len(mqhost.json("acl delete --allow-principal bob")) == 2
    assert listed("--principal bob") == [("write", "ord")]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("create --operation read --topic a", "say who"),
        ("create --allow-principal a --topic a", "say what"),
        ("create --allow-principal a --operation read", "name a --topic"),
        ("create --allow-principal a --operation write --group a", "means nothing on a group"),
        ("create --allow-principal a --operation reed --topic a", "Did you mean 'read'?"),
        ("delete", "give --all"),
    ],
)
def test_an_incomplete_command_is_refused(cluster, command, words):
    assert words in Mqhost("--data-dir", cluster.data_dir).refusal(f"acl {command}", status=2)
