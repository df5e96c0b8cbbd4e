"""What the controller answers: brokers' sessions, and changes to topics and partitions.

A change is answered only after every reachable broker has applied it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mqhost.bus.calls import Call
from mqhost.metadata.nodes import Endpoint, TopicPartition
from mqhost.observe.events import Event


class Outcome(NamedTuple):
    error_code: int = 0
    message: str | None = None


@dataclass
class NewTopic:
    name: str
    partitions: int = -1  # -1 takes the cluster's default, here and below.
    replication_factor: int = -1
    assignments: list[tuple[int, list[int]]] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)


class CreatedTopic(NamedTuple):
    outcome: Outcome
    id: bytes = bytes(16)
    partitions: int = -1
    replication_factor: int = -1


class CreateTopics(Call[list[CreatedTopic]]):
    topics: list[NewTopic]
    cause: str
    validate_only: bool = False


class DeleteTopics(Call[list[Outcome]]):
    topic_ids: list[bytes]
    cause: str


class NewPartitions(NamedTuple):
    topic: str
    total: int
    assignments: list[list[int]] | None


class CreatePartitions(Call[list[Outcome]]):
    topics: list[NewPartitions]
    cause: str
    validate_only: bool = False


class Admission(NamedTuple):
    admitted: int  # How many topics, from the first on.
    throttle_ms: int


class ChargeMutations(Call[Admission]):
    """Pay for partitions that are about to be created or deleted: see `quotas/mutations.py`."""

    account: str
    rate: float
    partitions: list[int]  # For each topic.
    may_refuse: bool


class ElectLeaders(Call[list[Outcome]]):
    partitions: list[TopicPartition]
    unclean: bool
    cause: str


class Reassignment(NamedTuple):
    topic: str
    partition: int
    replicas: list[int] | None  # None cancels the one under way.


class Reassign(Call[list[Outcome]]):
    reassignments: list[Reassignment]
    cause: str
    allow_replication_factor_change: bool = True


@dataclass
class FullCopy:
    version: int
    nodes: dict[str, Any]


class RegisterBroker(Call[FullCopy]):
    broker_id: int
    address: str
    listeners: dict[str, Endpoint]
    clean_shutdown_epoch: int  # The broker epoch saved at the last clean shutdown, or -1 after a crash.
    logs: list[TopicPartition]


class BrokerHeartbeat(Call[int]):
    """The reply is the latest metadata version. Routine heartbeats ask for no reply, to save a wake-up."""

    broker_id: int
    broker_epoch: int
    metadata_version: int


class GetMetadataVersions(Call[tuple[int, dict[int, tuple[int, int]]]]):
    """The latest metadata version, and by broker: the last version that it reported, and how many ms ago."""


class GetFullCopy(Call[FullCopy]):
    pass


class IsrProposal(NamedTuple):
    topic_id: bytes
    partition: int
    leader_epoch: int
    partition_epoch: int
    broker_epochs: dict[int, int]  # Of each proposed member, as the leader last saw it.
    cause: str


class AlterIsr(Call[list[int]]):
    """The reply has an error code for each proposal. The new ISRs come as metadata."""

    broker_id: int
    broker_epoch: int
    proposals: list[IsrProposal]


class RecordEvent(Call[None]):
    PASSES_ISOLATION = True
    event: Event


class WriteNodes(Call[bool]):
    """Compare and set: apply `changes` only if each node in `expected` has that value (None: absent)."""

    changes: dict[str, Any]
    expected: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)


class GiveUpReplica(Call[None]):
    """The sender's replica is damaged: take it out of the ISR, and let the sound replica lead.

    The outcome comes as metadata. Nothing happens if the leader epoch has changed since the check.
    """

    broker_id: int
    topic_id: bytes
    partition: int
    leader_epoch: int
    sound_broker_id: int
    has_whole_log: bool = False  # The sound replica is outside the ISR, but has all that the sender had.
