"""Creating, finding and deleting ACLs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from confluent_kafka.admin import AclBinding, AclBindingFilter  # type: ignore[attr-defined]

from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError, explained
from mqhost.config.broker import STANDARD_AUTHORIZER
from mqhost.security.acls import Acl, AclFilter, PatternType, Permission, word
from mqhost.security.resources import Operation, ResourceType

OPERATIONS = {word(each): each for each in Operation if each <= Operation.IDEMPOTENT_WRITE}
ROLES = {
    "producer": {
        ResourceType.TOPIC: [Operation.WRITE, Operation.DESCRIBE, Operation.CREATE],
        ResourceType.TRANSACTIONAL_ID: [Operation.WRITE, Operation.DESCRIBE],
    },
    "consumer": {
        ResourceType.TOPIC: [Operation.READ, Operation.DESCRIBE],
        ResourceType.GROUP: [Operation.READ],
    },
}


class AclAdmin(Admin):
    def create_acls(self, acls: Sequence[Acl]) -> None:
        with _explained("create the ACLs"):
            for future in self.client.create_acls([AclBinding(*_plain(acl)) for acl in acls]).values():
                self.result(future)

    def find_acls(self, filters: Sequence[AclFilter]) -> list[Acl]:
        def look_up(seconds: float) -> list[Acl]:
            wanted = [AclBindingFilter(*_plain(each)) for each in filters]
            futures = [self.client.describe_acls(each, request_timeout=seconds) for each in wanted]
            return _distinct(map(self.result, futures))

        with _explained("list the ACLs"):
            return self.ask(look_up)

    def delete_acls(self, filters: Sequence[AclFilter]) -> list[Acl]:
        """Return those that matched."""
        with _explained("delete the ACLs"):
            futures = self.client.delete_acls([AclBindingFilter(*_plain(each)) for each in filters])
            return _distinct(map(self.result, futures.values()))


def _plain(fields: Acl | AclFilter) -> list[Any]:
    """The library's classes have the same fields in the same order, and number them as the wire does."""
    return [int(value) if isinstance(value, int) else value for value in fields]


def _distinct(results: Iterable[Iterable[Any]]) -> list[Acl]:
    return sorted(
        {
            Acl(
                ResourceType(binding.restype.value),
                binding.name,
                PatternType(binding.resource_pattern_type.value),
                binding.principal,
                binding.host,
                Operation(binding.operation.value),
                Permission(binding.permission_type.value),
            )
            for bindings in results
            for binding in bindings
        }
    )


@contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        with explained(doing):
            yield
    except ClientError as error:
        if error.code != "SECURITY_DISABLED":
            raise
        raise ClientError(
            f"Cannot {doing}: the cluster has no authorizer. "
            f"Start it with -c authorizer.class.name={STANDARD_AUTHORIZER}",
            error.code,
        ) from None
