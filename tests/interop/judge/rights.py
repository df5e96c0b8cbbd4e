"""ACLs as they are written on the wire, for the user alice."""

from contextlib import contextmanager

ANY = 1
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
MATCH, LITERAL, PREFIXED = 2, 3, 4
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION = range(2, 10)
DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE = range(10, 13)


def acl(operation, kind, name="kafka-cluster", **fields):
    resource = {"resource_type": kind, "resource_name": name, "resource_pattern_type": LITERAL}
    entry = {"principal": "User:alice", "host": "*", "operation": operation, "permission_type": ALLOW}
    return resource | entry | fields


def acl_filter(**fields):
    anything = dict.fromkeys(["resource_name_filter", "principal_filter", "host_filter"])
    kinds = ["resource_type_filter", "pattern_type_filter", "operation", "permission_type"]
    return anything | dict.fromkeys(kinds, ANY) | fields


@contextmanager
def as_alice(s, *acls):
    """Ask as alice, with these ACLs and no others."""
    if acls:
        s.arrange("CreateAcls", creations=list(acls))
    s.user = "alice"
    try:
        yield
    finally:
        s.user = "admin"
        if acls:
            s.arrange("DeleteAcls", filters=[acl_filter()])
