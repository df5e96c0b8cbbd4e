"""Who may do what: Kafka's ACLs (KIP-11), with prefixed patterns (KIP-290).

An ACL allows or denies one principal, from some hosts, an operation on the resources that match a pattern:

    allow User:alice to read topics whose names start with "orders."
    deny  User:*     to read the topic "orders.audit"

Alice may read "orders.eu", and also describe it, since reading implies that. She may not read "orders.audit",
because a deny beats every allow. She may not read "payments", because no ACL allows it.

The rules, in order: with no authorizer configured, everyone may do everything, and so may super users with
one. Otherwise a matching deny refuses, a matching allow permits, and anything else is refused. The exception
is allow.everyone.if.no.acl.found, which opens the resources that no ACL at all covers.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

from mqhost.config.broker import BrokerConfig
from mqhost.metadata.image import Delta, MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.security.acls import ACLS, ANY, WILDCARD, Acl, AclFilter, PatternType, Permission, word
from mqhost.security.refusals import Refusals
from mqhost.security.resources import Operation, ResourceType
from mqhost.text import shell_command

K = TypeVar("K")
_Pattern = tuple[ResourceType, PatternType, str]

# Every other principal is of type User, so no login or certificate can pass for this one.
OWNER = "Owner:mqhost"

# An allow of any operation on the right also allows the one on the left. A deny implies nothing.
IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}
_EVERYWHERE = "DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS"
OPERATIONS_ON = {
    kind: [Operation[name] for name in names.split()]
    for kind, names in {
        ResourceType.TOPIC: f"{_EVERYWHERE} READ WRITE CREATE DELETE ALTER",
        ResourceType.GROUP: f"{_EVERYWHERE} READ DELETE",
        ResourceType.CLUSTER: f"{_EVERYWHERE} CREATE ALTER CLUSTER_ACTION IDEMPOTENT_WRITE",
        ResourceType.TRANSACTIONAL_ID: "DESCRIBE WRITE TWO_PHASE_COMMIT",
    }.items()
}


class Authorizer:
    def __init__(
        self, image: MetadataImage, config: Callable[[], BrokerConfig], emit: Callable[[Event], None]
    ) -> None:
        self._image = image
        self._config = config
        self._refusals = Refusals(image, emit)
        self._by_path: dict[str, Acl] = {}
        self._by_pattern: dict[_Pattern, dict[Acl, None]] = {}
        self._by_principal: dict[str, dict[Acl, None]] = {}
        self._prefix_lengths: Counter[int] = Counter()
        self._index(image.nodes)

    @property
    def is_enabled(self) -> bool:
        return bool(self._config().authorizer_class_name)

    def apply(self, delta: Delta) -> None:
        self._index(delta.paths)

    def _index(self, paths: Iterable[str]) -> None:
        """Take up the ACLs at these paths. A check then reads only the ACLs that cover its resource."""
        for path in paths:
            if not path.startswith(ACLS):
                continue
            node, known = self._image.nodes.get(path), self._by_path.get(path)
            if node and not known:  # A path is a hash of its ACL, so no ACL ever changes in place.
                acl = self._by_path[path] = Acl.from_node(node)
                self._by_pattern.setdefault(_pattern_of(acl), {})[acl] = None
                self._by_principal.setdefault(acl.principal, {})[acl] = None
                if acl.pattern_type is PatternType.PREFIXED:
                    self._prefix_lengths[len(acl.name)] += 1
            elif known and not node:
                del self._by_path[path]
                _discard(self._by_pattern, _pattern_of(known), known)
                _discard(self._by_principal, known.principal, known)
                if known.pattern_type is PatternType.PREFIXED:
                    self._prefix_lengths -= Counter([len(known.name)])

    def acls_for(self, wanted: AclFilter) -> list[Acl]:
        """Candidates for a filter, sorted. They include every ACL that it matches, and perhaps others."""
        if (name := wanted.name) is None:
            if wanted.principal is None:
                return sorted(self._by_path.values())
            return sorted(self._by_principal.get(wanted.principal, ()))
        # A name covers itself, whether its pattern is literal or prefixed.
        kinds = [kind for kind in ResourceType if wanted.resource_type in (ANY, kind)]
        return sorted({acl for kind in kinds for acl in self._covering(kind, name)})

    def allows(
        self,
        principal: str,
        host: str,
        operation: Operation,
        kind: ResourceType,
        name: str,
        *,
        quietly: bool = False,
    ) -> bool:
        config = self._config()
        if not config.authorizer_class_name or principal in _super_users(config.super_users):
            return True
        on_resource = list(self._covering(kind, name))
        relevant = [acl for acl in on_resource if _bears_on(acl, operation) and acl.concerns(principal, host)]
        deny = min((acl for acl in relevant if acl.permission is Permission.DENY), default=None)
        if deny is None and (relevant or (config.allow_everyone_if_no_acl_found and not on_resource)):
            return True
        if not quietly:
            self._refusals.report(_denial(principal, operation, kind, name, deny))
        return False

    def allows_any(self, principal: str, host: str, operation: Operation, kind: ResourceType) -> bool:
        """Whether some resource of this type, existing or not, would allow the operation."""
        # A name that only wildcards cover stands for every resource without ACLs of its own.
        if self.allows(principal, host, operation, kind, "\0", quietly=True):
            return True
        return any(
            # A prefix is tried with a longer name, since a deny of the prefix as a literal leaves the rest.
            self.allows(
                principal,
                host,
                operation,
                kind,
                name + "\0" * (pattern is PatternType.PREFIXED),
                quietly=True,
            )
            for acl_kind, pattern, name in self._by_pattern
            if acl_kind is kind
        )

    def authorized_operations(self, principal: str, host: str, kind: ResourceType, name: str) -> int:
        """A bit for each allowed operation, by its number."""
        return sum(
            1 << operation
            for operation in OPERATIONS_ON[kind]
            if self.allows(principal, host, operation, kind, name, quietly=True)
        )

    def _covering(self, kind: ResourceType, name: str) -> Iterator[Acl]:
        yield from self._by_pattern.get((kind, PatternType.LITERAL, name), ())
        yield from self._by_pattern.get((kind, PatternType.LITERAL, WILDCARD), ())
        for length in self._prefix_lengths:
            if length <= len(name):
                yield from self._by_pattern.get((kind, PatternType.PREFIXED, name[:length]), ())


@cache
def _super_users(setting: str) -> frozenset[str]:
    return frozenset([OWNER, *(principal.strip() for principal in setting.split(";"))])


def _pattern_of(acl: Acl) -> _Pattern:
    return acl.resource_type, acl.pattern_type, acl.name


def _discard(index: dict[K, dict[Acl, None]], key: K, acl: Acl) -> None:
    del index[key][acl]
    if not index[key]:
        del index[key]


def _bears_on(acl: Acl, operation: Operation) -> bool:
    if acl.operation in (operation, Operation.ALL):
        return True
    return acl.permission is Permission.ALLOW and acl.operation in IMPLIED_BY.get(operation, ())


def _denial(principal: str, operation: Operation, kind: ResourceType, name: str, deny: Acl | None) -> Event:
    if deny is None:
        options = {"--allow-principal": principal, "--operation": word(operation)}
        if kind is ResourceType.CLUSTER:
            command = shell_command("mqhost acl create --cluster", options=options)
        else:
            command = shell_command("mqhost acl create", options=options | {f"--{word(kind)}": name})
        cause = f"no ACL allows it; this would: {command}" if command else "no ACL allows it"
    else:
        cause = f"of the ACL: {deny}"
    return Event(
        EventKind.ACCESS_DENIED,
        f"{principal} was denied {word(operation)} on {word(kind)} {name!r}",
        cause,
        topic=name if kind is ResourceType.TOPIC else None,
        group=name if kind is ResourceType.GROUP else None,
    )
