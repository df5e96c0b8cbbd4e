"""What transaction coordinators and partition leaders ask of each other."""

from dataclasses import dataclass

from mqhost.bus.calls import Call


@dataclass(frozen=True)
class ConfirmPartition(Call[None]):
    """From a leader, before a transaction's first write to it: will this partition get a marker?"""

    transactional_id: str
    producer_id: int
    producer_epoch: int
    partition: tuple[str, int]
    add: bool  # Add it to the transaction, rather than check that the producer did.


@dataclass(frozen=True)
class WriteMarkers(Call[list[int]]):
    """The reply has an error code for each partition. With none, its marker is committed."""

    producer_id: int
    producer_epoch: int
    committed: bool
    coordinator_epoch: int
    transaction_version: int
    partitions: list[tuple[str, int]]
