"""Things that a test makes happen to groups, transactions and leaders.

The supervisor answers the first kind of call, and asks brokers the second. Each `cause` completes an
event's sentence: "..., because CAUSE".
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mqhost.bus.calls import Call
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.events import Event
from mqhost.observe.snapshot import TransactionInfo

MAX_REDELIVERED = 2**31 - 1
TIMEOUT_SECONDS = 90  # For a caller. The supervisor may wait for several leaders in turn.


class PartitionOffset(NamedTuple):
    topic: str
    partition: int
    offset: int


# To the supervisor


class RebalanceGroup(Call[None]):
    group: str
    cause: str


class EvictMembers(Call[list[str]]):
    """The reply has the ids of the evicted members. It is empty if the group was."""

    group: str
    members: list[str]  # Member, instance or client ids. With none, every member.
    cause: str
    only_settled: bool = False  # Spare those of these member ids that were just given partitions.


class Redeliver(Call[list[PartitionOffset]]):
    """The reply has each committed offset that was moved back."""

    group: str
    count: int  # Records in each partition.
    cause: str


class AbortTransaction(Call[None]):
    transactional_id: str
    cause: str


class FenceProducer(Call[None]):
    transactional_id: str
    cause: str


class MoveLeaders(Call[list[int]]):
    """The reply has the new leaders. If one partition cannot move, none does."""

    partitions: list[TopicPartition]
    cause: str
    to: int | None = None


class MoveCoordinator(Call[int]):
    """The reply is the new coordinator."""

    of: Literal["group", "transaction"]
    key: str  # The group's id, or the transactional id.
    cause: str


class ListTransactions(Call[list[TransactionInfo]]):
    """Every transactional id, idle ones too. A broker answers it as well, for those that it coordinates."""


# To a broker


@dataclass
class Disturbed:
    """What a coordinator did. The supervisor records the events, so they are there when its call returns."""

    events: list[Event]
    evicted: list[str] = field(default_factory=list)


class DisturbGroup(Call[Disturbed]):
    group: str
    action: Literal["rebalance", "evict", "evict_if_settled", "rewind"]
    cause: str
    members: tuple[str, ...] = ()  # To evict.
    offsets: tuple[PartitionOffset, ...] = ()  # To rewind to.


class DisturbTransaction(Call[Disturbed]):
    transactional_id: str
    action: Literal["abort", "fence"]
    cause: str


class GetCommits(Call[list[PartitionOffset]]):
    group: str


class PartitionReader(NamedTuple):
    client_id: str
    topic: str
    partition: int


class GetUncommittedReaders(Call[list[PartitionReader]]):
    """Who is assigned each partition in which the group has committed nothing."""

    group: str


class GetFirstOffset(Call[int | None]):
    """To a leader: where auto.offset.reset made this client begin."""

    reader: PartitionReader


class ListGroupIds(Call[list[str]]):
    pass


class StepBack(Call[int]):
    """To a leader: the offset from which a consumer gets the last `count` records before `end` again."""

    end: PartitionOffset
    count: int
