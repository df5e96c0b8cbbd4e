"""`Cluster`'s calls on access rules, in the words of `mqhost acl`."""

from collections.abc import Iterable
from dataclasses import dataclass

from mqhost.client.acls import OPERATIONS, ROLES, AclAdmin
from mqhost.cluster.arguments import expect
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError
from mqhost.security.acls import ANY, Acl, AclFilter, PatternType, Permission, word
from mqhost.security.authorizer import OPERATIONS_ON
from mqhost.security.resources import CLUSTER_NAME, Operation, ResourceType
from mqhost.text import did_you_mean, known_spelling

Resources = dict[ResourceType, str]


@dataclass(frozen=True, order=True)
class AclInfo:
    """One access rule, with the fields of `mqhost acl list --json`."""

    principal: str
    permission: str
    operation: str
    resource_type: str
    resource_name: str
    pattern_type: str
    host: str


def resources(topic: str | None, group: str | None, transactional_id: str | None, cluster: bool) -> Resources:
    named = {
        ResourceType.TOPIC: topic,
        ResourceType.GROUP: group,
        ResourceType.TRANSACTIONAL_ID: transactional_id,
        ResourceType.CLUSTER: CLUSTER_NAME if expect("cluster", cluster, bool, "True or False") else None,
    }
    return {kind: expect(word(kind), name, str, "a name") for kind, name in named.items() if name is not None}


def create(
    session: Session, principal: str, operation: str, named: Resources, prefixed: bool, deny: bool, host: str
) -> list[AclInfo]:
    if not named:
        raise ConfigError("Name a topic=, group= or transactional_id=, or give cluster=True.")
    is_prefix = expect("prefixed", prefixed, bool, "True or False")
    permission = Permission.DENY if expect("deny", deny, bool, "True or False") else Permission.ALLOW
    acls = []
    for kind, name in named.items():
        pattern = PatternType.PREFIXED if is_prefix and kind != ResourceType.CLUSTER else PatternType.LITERAL
        acls += [
            Acl(
                kind,
                name,
                pattern,
                _principal(principal),
                expect("host", host, str, "text"),
                each,
                permission,
            )
            for each in _operations(operation, kind)
        ]
    with AclAdmin(session.owner_settings()) as admin:
        admin.create_acls(acls)
    return _described(acls)


def find(session: Session) -> list[AclInfo]:
    with AclAdmin(session.owner_settings()) as admin:
        return _described(admin.find_acls([AclFilter()]))


def delete(session: Session, principal: str, operation: str | None, named: Resources) -> list[AclInfo]:
    if operation in ROLES and not named:
        raise ConfigError(f"Name the topic=, group= or transactional_id= of the {operation}'s ACLs.")
    places: list[tuple[ResourceType | None, str | None]] = [*named.items()] or [(None, None)]
    filters = [
        AclFilter(kind or ANY, name, ANY, _principal(principal), operation=each)
        for kind, name in places
        for each in ([ANY] if operation is None else _operations(operation, kind))
    ]
    with AclAdmin(session.owner_settings()) as admin:
        return _described(admin.delete_acls(filters))


def _principal(given: str) -> str:
    return (
        given if ":" in expect("A principal", given, str, 'a name, such as "User:ada"') else f"User:{given}"
    )


def _operations(given: str, kind: ResourceType | None) -> list[Operation]:
    known = [*OPERATIONS, *ROLES]
    if not (name := known_spelling(expect("An operation", given, str, 'a name, such as "read"'), known)):
        advice = did_you_mean(given, known, f"Use one of {', '.join(known)}.")
        raise ConfigError(f"There is no operation {given!r}. {advice}")
    if kind is None:
        return [OPERATIONS[name]]
    found = ROLES[name].get(kind, []) if name in ROLES else [OPERATIONS[name]]
    if not found or found[0] not in (Operation.ALL, *OPERATIONS_ON[kind]):
        raise ConfigError(f"'{name}' means nothing on a {word(kind)}.")
    return found


def _described(acls: Iterable[Acl]) -> list[AclInfo]:
    return sorted(
        AclInfo(principal, word(permission), word(operation), word(kind), name, word(pattern), host)
        for kind, name, pattern, principal, host, operation, permission in acls
    )
