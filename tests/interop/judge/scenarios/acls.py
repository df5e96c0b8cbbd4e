"""The three ACL APIs, and how ACLs combine."""

from tests.interop.judge import rights
from tests.interop.judge.cases import scenario
from tests.interop.judge.rights import (
    ALL,
    ANY,
    DENY,
    DESCRIBE,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    acl,
    acl_filter,
    as_alice,
)
from tests.interop.judge.steps import batch, describe_group, fetch, metadata, produce

ALL_OPERATIONS = {"include_topic_authorized_operations": True, "include_cluster_authorized_operations": True}


def try_out(s, topic, *acls):
    with as_alice(s, *acls):
        metadata(s, topic.name, **ALL_OPERATIONS)
        produce(s, topic, batch(s))
        fetch(s, topic, max_bytes=1)


@scenario(secured=True)
def creating_finding_and_deleting(s):
    creations = [
        acl(READ, TOPIC, "orders"),
        acl(READ, TOPIC, "orders"),
        acl(WRITE, TOPIC, "orders", permission_type=DENY, host="10.0.0.1"),
        acl(READ, TOPIC, "ord", resource_pattern_type=PREFIXED),
        acl(ALL, TOPIC, "*", principal="User:*"),
        acl(READ, rights.GROUP, "orders"),
    ]
    s.ask("CreateAcls", creations=creations)
    for fields in [
        {},
        {"resource_name_filter": "orders"},
        {"resource_name_filter": "orders", "resource_type_filter": TOPIC, "pattern_type_filter": MATCH},
        {"pattern_type_filter": PREFIXED},
        {"principal_filter": "User:alice", "operation": READ},
        {"host_filter": "10.0.0.1"},
        {"permission_type": DENY},
        {"resource_name_filter": ""},
    ]:
        s.ask("DescribeAcls", **acl_filter(**fields))
    filters = [acl_filter(operation=READ), acl_filter(resource_name_filter="none"), acl_filter()]
    s.ask("DeleteAcls", filters=filters)
    s.ask("DescribeAcls", **acl_filter())


@scenario(secured=True)
def acls_that_are_refused(s):
    for fields in [
        {"resource_name": ""},
        {"resource_type": rights.CLUSTER},
        {"principal": "alice"},
        {"principal": ""},
        {"host": ""},
        *({name: ANY} for name in ("resource_type", "resource_pattern_type", "operation", "permission_type")),
        *({name: 0} for name in ("resource_type", "resource_pattern_type", "operation", "permission_type")),
        {"resource_pattern_type": MATCH},
        {"operation": 99},
    ]:
        s.ask("CreateAcls", creations=[acl(READ, TOPIC, "bad") | fields, acl(READ, TOPIC, "good")])
    s.ask("CreateAcls", creations=[])
    s.ask("DeleteAcls", filters=[acl_filter()])


@scenario(secured=True)
def filters_that_are_refused(s):
    for name in ("resource_type_filter", "pattern_type_filter", "operation", "permission_type"):
        for value in (0, 99):
            s.ask("DescribeAcls", **acl_filter(**{name: value}))
            s.ask("DeleteAcls", filters=[acl_filter(**{name: value})])
    s.ask("DeleteAcls", filters=[])


@scenario(secured=True, once=True)
def literal_prefixed_and_wildcard_resources(s):
    topic = s.topic()
    try_out(s, topic, acl(WRITE, TOPIC, s.name("top")))
    try_out(s, topic, acl(WRITE, TOPIC, s.name("top"), resource_pattern_type=PREFIXED))
    try_out(s, topic, acl(READ, TOPIC, "*"))
    try_out(s, topic, acl(READ, TOPIC, "*", resource_pattern_type=PREFIXED))
    try_out(s, topic, acl(ALL, rights.GROUP, topic.name))


@scenario(secured=True, once=True)
def principals_and_hosts(s):
    topic = s.topic()
    for fields in [
        {"principal": "User:*"},
        {"principal": "User:Alice"},
        {"principal": "Group:alice"},
        {"host": "127.0.0.1"},
        {"host": "10.0.0.1"},
    ]:
        try_out(s, topic, acl(READ, TOPIC, topic.name, **fields))


@scenario(secured=True, once=True)
def a_denial_beats_any_allowance(s):
    topic = s.topic()
    for denied in (WRITE, DESCRIBE, ALL):
        try_out(s, topic, acl(ALL, TOPIC, topic.name), acl(denied, TOPIC, "*", permission_type=DENY))
    with as_alice(s, acl(ALL, TOPIC, "*", principal="User:*", permission_type=DENY)):
        produce(s, topic, batch(s), user="admin")


@scenario(secured=True, once=True)
def what_each_operation_implies(s):
    topic, group = s.topic(), s.name("group")
    for operation in range(ALL, rights.IDEMPOTENT_WRITE + 1):
        resources = [(TOPIC, topic.name), (rights.GROUP, group), (rights.CLUSTER,)]
        with as_alice(s, *[acl(operation, *resource) for resource in resources]):
            metadata(s, topic.name, version=8, **ALL_OPERATIONS)
            describe_group(s, group, include_authorized_operations=True, version=5)
            s.ask("DescribeCluster", include_cluster_authorized_operations=True)
