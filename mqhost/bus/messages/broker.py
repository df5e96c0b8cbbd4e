"""What a broker answers as a part of Kafka: to the controller, and to other brokers."""

from typing import Any, NamedTuple

from mqhost.bus.calls import Call
from mqhost.metadata.nodes import TopicPartition


class ConfirmPartition(Call[None]):
    """From a leader, before a transaction's first write to it: will this partition get a marker?"""

    transactional_id: str
    producer_id: int
    producer_epoch: int
    partition: tuple[str, int]
    add: bool  # Add it to the transaction, rather than check that the producer did.


class WriteMarkers(Call[list[int]]):
    """The reply has an error code for each partition. 0 means that the marker there is replicated."""

    producer_id: int
    producer_epoch: int
    committed: bool
    coordinator_epoch: int
    transaction_version: int
    partitions: list[tuple[str, int]]


class CatchUp(Call[None]):
    """To a broker whose heartbeat shows that it has missed changes."""

    version: int


class MetadataChanged(Call[None]):
    """Answered once the broker serves clients by this version."""

    version: int
    changes: dict[str, Any]


class LogEnd(NamedTuple):
    latest_epoch: int
    offset: int
    epoch_starts: tuple[tuple[int, int], ...] = ()  # Each leader epoch, and its first offset.


class GetLogEnds(Call[list[LogEnd]]):
    partitions: list[TopicPartition]


class CheckReplica(Call[bool]):
    """To a broker: read your whole replica, and say whether it is sound. An error means "ask again"."""

    topic_id: bytes
    partition: int
    leader_epoch: int
