"""ACLs, the filters that find them, and how they are stored."""

import hashlib
import ipaddress
from enum import IntEnum
from typing import Any, NamedTuple

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.security.resources import CLUSTER_NAME, Operation, ResourceType

ACLS = "/security/acls/"  # One node each, named by its content: making an ACL twice makes one.

WILDCARD = "*"
ANY = 1  # In a filter, for any of the four numbered fields.
MATCH = 2  # As a filter's pattern type: every pattern that applies to the named resource.


class PatternType(IntEnum):
    LITERAL = 3
    PREFIXED = 4


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


class Acl(NamedTuple):
    resource_type: ResourceType
    name: str
    pattern_type: PatternType
    principal: str
    host: str
    operation: Operation
    permission: Permission

    @classmethod
    def checked(
        cls, kind: int, name: str, pattern: int, principal: str, host: str, operation: int, permission: int
    ) -> "Acl":
        """The ACL that a client asks for, or INVALID_REQUEST."""
        try:
            acl = cls(
                ResourceType(kind),
                name,
                PatternType(pattern),
                principal,
                host,
                Operation(operation),
                Permission(permission),
            )
            if not name:
                raise ValueError("the resource's name is empty")
            if acl.resource_type is ResourceType.CLUSTER and name != CLUSTER_NAME:
                raise ValueError(f"the only cluster resource is {CLUSTER_NAME}")
            if ":" not in principal:
                raise ValueError("write the principal as User:NAME")
            if "/" in host:
                ipaddress.ip_network(host, strict=False)
        except ValueError as error:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"Invalid ACL: {error}.") from None
        return acl

    def covers(self, name: str) -> bool:
        """Whether the pattern applies to this resource of its type."""
        if self.pattern_type is PatternType.PREFIXED:
            return name.startswith(self.name)
        return self.name in (name, WILDCARD)

    def concerns(self, principal: str, host: str) -> bool:
        if self.principal not in (principal, "User:*"):
            return False
        if self.host in (host, WILDCARD):
            return True
        try:
            return ipaddress.ip_address(host) in ipaddress.ip_network(self.host, strict=False)
        except ValueError:
            return False  # Kafka stores a host name, and never resolves it.

    def __str__(self) -> str:
        names = "names starting with " * (self.pattern_type is PatternType.PREFIXED) + repr(self.name)
        origin = "" if self.host == WILDCARD else f" from {self.host}"
        grant = f"{word(self.permission)} {self.principal}{origin} to {word(self.operation)}"
        return f"{grant} {word(self.resource_type)} {names}"

    @property
    def path(self) -> str:
        # Lengths keep one field from running into the next.
        content = "".join(f"{len(str(value))}:{value}" for value in self)
        return ACLS + hashlib.sha256(content.encode()).hexdigest()[:24]

    def to_node(self) -> dict[str, Any]:
        return {name: v.name if isinstance(v, IntEnum) else v for name, v in self._asdict().items()}

    @classmethod
    def from_node(cls, node: dict[str, Any]) -> "Acl":
        return cls(
            ResourceType[node["resource_type"]],
            node["name"],
            PatternType[node["pattern_type"]],
            node["principal"],
            node["host"],
            Operation[node["operation"]],
            Permission[node["permission"]],
        )


class AclFilter(NamedTuple):
    """None and ANY match everything."""

    resource_type: int = ANY
    name: str | None = None
    pattern_type: int = ANY
    principal: str | None = None
    host: str | None = None
    operation: int = ANY
    permission: int = ANY

    @property
    def is_understood(self) -> bool:
        return (
            self.resource_type in (ANY, *ResourceType)
            and self.pattern_type in (ANY, MATCH, *PatternType)
            and self.operation in (ANY, *Operation)
            and self.permission in (ANY, *Permission)
        )

    def matches(self, acl: Acl) -> bool:
        if self.pattern_type == MATCH:
            pattern_matches = self.name is None or acl.covers(self.name)
        else:
            pattern_matches = self.pattern_type in (ANY, acl.pattern_type) and self.name in (None, acl.name)
        return (
            pattern_matches
            and self.resource_type in (ANY, acl.resource_type)
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
        )


def word(member: IntEnum) -> str:
    """How people read and type an operation or the like: describe-configs."""
    return member.name.lower().replace("_", "-")
