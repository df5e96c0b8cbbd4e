"""What every type of group does, and the store in which all groups of a partition live.

A group id names one group, of one type: classic, consumer, share or streams, each in its own package.
Each type is a subclass of `Group`, so offsets, admin calls and snapshots never ask which type they have.
Committed offsets are kept apart from the groups, so they survive when an id changes its type.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.records import encode_record
from mqhost.coordinator.state_machine import StateMachine
from mqhost.coordinator.timers import Action, Timer
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE
from mqhost.groups.offsets.table import OffsetTable
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from mqhost.protocol.schema import Message
from mqhost.records.batch import NO_PRODUCER_ID

M = TypeVar("M")  # The type of a group's members.
G = TypeVar("G", bound="Group[Any]")


class Client(NamedTuple):
    """Who sent a request, and in which version."""

    id: str
    host: str
    version: int
    may_describe: Callable[[str], bool]  # Whether its ACLs let it know of a topic.
    software_name: str = ""  # From ApiVersions, if the client gave one.


class Committer(NamedTuple):
    """Who claims the right to commit. A non-member, like an admin tool, has a negative epoch."""

    member_id: str
    instance_id: str | None
    epoch: int  # In a classic group, the generation.
    is_transactional: bool
    version: int
    was_member: bool = False  # Its connection has spoken for a member of a group.

    @property
    def is_anonymous(self) -> bool:
        return self.epoch < 0 and not self.member_id and self.instance_id is None


class GroupEnvironment(Protocol):
    """The part of a broker's environment that groups read."""

    config: BrokerConfig
    image: MetadataImage
    random: random.Random


class GroupStore(StateMachine):
    """The groups and offsets of one partition of __consumer_offsets. `state_machine.py` completes it."""

    def __init__(self, environment: GroupEnvironment) -> None:
        super().__init__()
        self.groups: dict[str, Group[Any]] = {}
        self.offsets = OffsetTable()
        self.image = environment.image
        self.random = environment.random
        self._environment = environment

    @property
    def config(self) -> BrokerConfig:
        return self._environment.config

    def group(self, group_id: str) -> "Group[Any]":
        if group_id not in self.groups:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} not found.")
        return self.groups[group_id]

    def group_of_type(self, group_id: str, group_type: type[G]) -> G:
        """For a request that only one type of group has."""
        if isinstance(group := self.group(group_id), group_type):
            return group
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a {group_type.TYPE} group.")

    def write(
        self, key: Message, value: Message | None, version: int = 0, producer_id: int = NO_PRODUCER_ID
    ) -> None:
        self.append(encode_record(key, value, version))
        self.apply(key, value, producer_id)

    @abstractmethod
    def apply(self, key: Message, value: Message | None, producer_id: int) -> None:
        """Change the state as a record says, whether it was just written or is read from the log."""


class Group(ABC, Generic[M]):
    TYPE: ClassVar[str]  # As ListGroups names it.
    # A share group does not. So it never expires for lack of them, and no other type may take its id over.
    COMMITS_OFFSETS: ClassVar[bool] = True
    protocol_type: str
    epoch: int  # Rises with each rebalance. A classic group calls it the generation.

    def __init__(self, store: GroupStore, group_id: str) -> None:
        self.store = store
        self.id = group_id
        self.members: dict[str, M] = {}
        self.static_members: dict[str, str] = {}  # Member ids by instance id (KIP-345).
        # The epoch in which former members may not commit as non-members: see `disturbances.py`.
        self.barred_epoch: int | None = None
        self.offsets_kept_until_ms: dict[str, int] = {}  # By topic: see `offsets/expiry.py`.

    def find_member(self, member_id: str, instance_id: str | None = None) -> M:
        if instance_id is not None:
            owner_id = self.static_members.get(instance_id)
            if owner_id is None:
                raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, f"No member has the instance id {instance_id}.")
            if owner_id != member_id:
                message = f"Member {owner_id} has taken over the instance id {instance_id}."
                raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
        if member_id not in self.members:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, f"Group {self.id} has no member {member_id}.")
        return self.members[member_id]

    @property
    def knows_subscriptions(self) -> bool:
        """The members of a classic group may speak a protocol that the coordinator cannot read."""
        return self.protocol_type == CONSUMER_PROTOCOL_TYPE

    def require_offsets(self) -> None:
        if not self.COMMITS_OFFSETS:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {self.id} is a {self.TYPE} group.")

    def delete(self) -> None:
        """Write the group's tombstones. Its offsets stay."""
        for key in self.record_keys():
            self.store.write(key, None)

    def emit(self, kind: EventKind, what: str, cause: str) -> None:
        self.store.decision.events.append(Event(kind, f"{self.id} {what}", cause, group=self.id))

    def schedule(self, timer: Timer, delay_ms: int, action: Action) -> None:
        """The action is dropped if by then the group has been deleted, or has changed its type."""

        def run() -> None:
            if self.store.groups.get(self.id) is self:
                action()

        self.store.liveness_timers.schedule(timer, self.store.now.liveness_ms + delay_ms, run)

    # Being stored, loaded and kept up to date

    @abstractmethod
    def record_keys(self) -> list[Message]:
        """The keys that it is stored under, in the order in which to delete them."""

    @abstractmethod
    def resume(self) -> None:
        """Start its timers, after this coordinator has loaded it."""

    @abstractmethod
    def on_topics_changed(self) -> None:
        """Topics were created, grown or deleted, or their ACLs changed."""

    # The classic protocol. A join or sync that returns None is answered later, by its ticket.

    @abstractmethod
    def join(self, request: JoinGroupRequest, client: Client, ticket: int) -> JoinGroupResponse | None: ...

    @abstractmethod
    def sync(self, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None: ...

    @abstractmethod
    def heartbeat(self, request: HeartbeatRequest) -> ErrorCode: ...

    @abstractmethod
    def leave(self, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]: ...

    # What offsets, admin calls and snapshots ask

    @property
    @abstractmethod
    def state(self) -> StrEnum: ...

    @property
    @abstractmethod
    def is_empty(self) -> bool: ...

    @property
    @abstractmethod
    def assignor(self) -> str: ...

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
    def member_summaries(self) -> list[MemberInfo]: ...


def duration(time_ms: int) -> str:
    return f"{time_ms / 1000:g} s" if time_ms >= 1000 else f"{time_ms} ms"
