"""What offsets and admin calls need of a group, whichever protocol its members speak."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import ClassVar, NamedTuple

from mqhost.protocol.schema import Message


class Client(NamedTuple):
    """Who sent a request, and in which version."""

    id: str
    host: str
    version: int
    software_name: str = ""  # From ApiVersions, if the client gave one.


class Committer(NamedTuple):
    """Who claims the right to commit. One that is no member, like an admin tool, has a negative epoch."""

    member_id: str
    instance_id: str | None
    epoch: int  # In a classic group, the generation.
    is_transactional: bool
    version: int

    @property
    def is_anonymous(self) -> bool:
        return self.epoch < 0 and not self.member_id and self.instance_id is None


class Group(ABC):
    TYPE: ClassVar[str]
    id: str
    protocol_type: str
    members: Mapping[str, object]

    @property
    @abstractmethod
    def state(self) -> StrEnum: ...

    @property
    @abstractmethod
    def is_empty(self) -> bool: ...

    @abstractmethod
    def is_subscribed_to(self, topic: str) -> bool: ...

    @abstractmethod
    def check_commit(self, committer: Committer, partitions: Iterable[tuple[bytes, int]]) -> None:
        """Raise unless the committer may commit offsets for these partitions, given by topic id."""

    @abstractmethod
    def check_fetch(self, member_id: str | None, member_epoch: int) -> None: ...

    @abstractmethod
    def retention_start_ms(self, commit_ms: int) -> int | None:
        """When the retention of an offset of an unsubscribed topic began, if it has."""

    @abstractmethod
    def record_keys(self) -> list[Message]:
        """The keys that it is stored under, in the order in which to delete them."""
