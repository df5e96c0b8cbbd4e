"""Calls between brokers and the controller that keep the metadata moving."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mqhost.bus.calls import Call
from mqhost.metadata.nodes import Endpoint, TopicPartition
from mqhost.observe.events import Event


@dataclass
class FullCopy:
    version: int
    nodes: dict[str, Any]


@dataclass
class RegisterBroker(Call[FullCopy]):
    broker_id: int
    address: str
    listeners: dict[str, Endpoint]
    clean_shutdown_epoch: int  # The broker epoch saved after the last life's final flush, or -1.
    logs: list[TopicPartition]


@dataclass
class BrokerHeartbeat(Call[int]):
    """The reply is the latest metadata version. Routine ones ask for none, which spares both a wake-up."""

    broker_id: int
    broker_epoch: int
    metadata_version: int


@dataclass
class CatchUp(Call[None]):
    """To a broker whose heartbeat shows that it has missed changes."""

    version: int


@dataclass
class GetMetadataVersions(Call[tuple[int, dict[int, tuple[int, int]]]]):
    """The latest version; and for each broker the one that it last reported, and how many ms ago."""


@dataclass
class GetFullCopy(Call[FullCopy]):
    pass


@dataclass
class MetadataChanged(Call[None]):
    """Answered once the broker serves clients by this version."""

    version: int
    changes: dict[str, Any]


class IsrProposal(NamedTuple):
    topic_id: bytes
    partition: int
    leader_epoch: int
    partition_epoch: int
    broker_epochs: dict[int, int]  # Of each proposed member, as the leader last saw it.
    cause: str


@dataclass
class AlterIsr(Call[list[int]]):
    """The reply has an error code for each proposal. The new ISRs come as metadata."""

    broker_id: int
    broker_epoch: int
    proposals: list[IsrProposal]


class LogEnd(NamedTuple):
    latest_epoch: int
    offset: int
    epoch_starts: tuple[tuple[int, int], ...] = ()  # Each leader epoch, and its first offset.


@dataclass
class GetLogEnds(Call[list[LogEnd]]):
    partitions: list[TopicPartition]


@dataclass
class RecordEvent(Call[None]):
    PASSES_ISOLATION = True
    event: Event


@dataclass
class WriteNodes(Call[bool]):
    """Change nodes if those in `expected` still hold these values (None: absent), and say whether."""

    changes: dict[str, Any]
    expected: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
