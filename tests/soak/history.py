"""What the soak's clients did and saw. Every value is unique, so a read names the write that made it."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Partition = tuple[str, int]


@dataclass
class Send:
    partition: Partition
    value: str
    offset: int | None = None  # Known once a broker acknowledges it.
    key: str | None = None
    source: str | None = None  # The value that this one is the result of.


class Read(NamedTuple):
    partition: Partition
    value: str
    offset: int
    stint: int = 0  # A rebalance or a seek begins another. Within one, a consumer may skip or repeat nothing.


@dataclass
class Delivery:
    """A record in the hands of a share group's member. The times are in seconds."""

    client: str
    read: Read
    received_at: float
    is_accepted: bool = False  # And otherwise released.
    let_go_at: float = math.inf
    is_confirmed: bool = False  # The broker said that it had stored the acknowledgement.


@dataclass(eq=False)
class Operation:
    """One write, one poll or one transaction. Only `failed` promises that its writes will never be read."""

    client: str
    outcome: Literal["ok", "failed", "unknown"] = "unknown"
    sends: list[Send] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)


@dataclass
class History:
    operations: list[Operation] = field(default_factory=list)  # Each client's are in the order it began them.
    final_reads: list[Read] = field(default_factory=list)  # Every partition from its start, after the faults.
    start_offsets: dict[Partition, int] = field(default_factory=dict)  # Only where retention may delete.
    producer_epochs: dict[tuple[Partition, int], int] = field(default_factory=dict)  # Outside transactions.
    compacted_topics: tuple[str, ...] = ()
    processed_topics: tuple[str, ...] = ()  # Each of their records must have exactly one result.
    shared_topics: tuple[str, ...] = ()  # Each of their records must be accepted in the share group.
    deliveries: list[Delivery] = field(default_factory=list)

    def begin(self, client):
        operation = Operation(client)
        self.operations.append(operation)
        return operation


class Anomaly(NamedTuple):
    kind: str
    detail: str
