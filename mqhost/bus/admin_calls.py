"""Changes to topics and partitions, which a broker or a `Cluster` asks of the controller.

Each is answered once every reachable broker has applied it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.bus.calls import Call
from mqhost.metadata.nodes import TopicPartition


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


@dataclass
class CreateTopics(Call[list[CreatedTopic]]):
    topics: list[NewTopic]
    cause: str
    validate_only: bool = False


@dataclass
class DeleteTopics(Call[list[Outcome]]):
    topic_ids: list[bytes]
    cause: str


class NewPartitions(NamedTuple):
    topic: str
    total: int
    assignments: list[list[int]] | None


@dataclass
class CreatePartitions(Call[list[Outcome]]):
    topics: list[NewPartitions]
    cause: str
    validate_only: bool = False


@dataclass
class ElectLeaders(Call[list[Outcome]]):
    partitions: list[TopicPartition]
    unclean: bool
    cause: str


class Reassignment(NamedTuple):
    topic: str
    partition: int
    replicas: list[int] | None  # None cancels the one under way.


@dataclass
class Reassign(Call[list[Outcome]]):
    reassignments: list[Reassignment]
    cause: str
    allow_replication_factor_change: bool = True
