"""Duplicate detection: how a leader stores each batch of an idempotent producer exactly once (KIP-98).

A producer that gets no reply cannot know whether its batch was stored, so it sends the batch again. To let
the leader tell a retry from new data, each batch carries a producer id, a producer epoch and a *sequence*
number, which counts that producer's records in this partition. The leader remembers each producer's last five
batches, because a producer may have five requests in flight. With producer 7 and a log that ends at 40:

    sequences 0-2   the next in order: stored at offsets 40-42, but the reply is lost
    sequences 3-4   the next in order: stored at offsets 43-44
    sequences 0-2   a duplicate: nothing is stored, and the reply is a success with offset 40
    sequences 8-9   OUT_OF_ORDER_SEQUENCE_NUMBER: 5-7 are missing, and must be stored first

A retry that is older than the five is refused as out of order too. A batch with no producer id is never
checked, so its retry is stored twice.

The producer epoch rises when a producer starts afresh under the same id, as after an error or when a new
process takes over its transactional id. A higher epoch starts again at sequence 0. From then on the lower
epochs are shut out, or *fenced*: their batches get INVALID_PRODUCER_EPOCH.

The id, epoch and sequence stay in the stored batch. Followers `remember` each batch that they copy, and a
restart remembers them again from a snapshot and the log. So a new leader knows the same retries as the old.
A producer that is idle for `producer.id.expiration.ms` is forgotten (`producer_state.py` holds them all).

Invariant: while a producer is remembered, the log has its sequences of one epoch in order, each once.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import CONTROL_FLAG, SEQUENCE_MASK, BatchHeader

REMEMBERED_BATCHES = 5


class WrittenBatch(NamedTuple):
    last_sequence: int
    last_offset: int
    offset_delta: int  # The last offset less the first.
    timestamp: int


@dataclass(slots=True)
class ProducerStateEntry:
    """What one partition remembers of one producer id."""

    producer_id: int
    epoch: int
    batches: list[WrittenBatch] = field(default_factory=list)  # The latest of this epoch, oldest first.
    # The rest is for expiry and transactions, in `producer_state.py`.
    last_timestamp: int = -1
    stored_ms: int | None = None  # When this broker appended the last batch. No snapshot has it.
    coordinator_epoch: int = -1
    transaction_first_offset: int = -1  # Of the open transaction, if there is one.
    last_marker_offset: int = -1

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else -1

    def remember(self, header: BatchHeader) -> None:
        """Take note of a batch or a transaction's marker that the log has stored."""
        if header.producer_epoch != self.epoch:
            self.epoch, self.batches = header.producer_epoch, []
        self.last_timestamp = timestamp = header.max_timestamp
        if not header.attributes & CONTROL_FLAG:  # A marker has no sequence.
            delta = header.last_offset_delta
            self.batches.append(
                WrittenBatch(header.last_sequence, header.base_offset + delta, delta, timestamp)
            )
            del self.batches[:-REMEMBERED_BATCHES]

    def find_duplicate(self, header: BatchHeader) -> WrittenBatch | None:
        """The remembered batch that has the same first and last sequence. Contents are not compared."""
        last_sequence = header.last_sequence
        for batch in self.batches:
            if batch.last_sequence == last_sequence and batch.offset_delta == header.last_offset_delta:
                return batch
        return None

    def require_epoch(self, header: BatchHeader, lowest_epoch: int) -> None:
        if header.producer_epoch < lowest_epoch:
            raise ApiError(
                ErrorCode.INVALID_PRODUCER_EPOCH,
                f"Producer {self.producer_id} sent epoch {header.producer_epoch}, but is at {self.epoch}.",
            )


class FirstAttempt(NamedTuple):
    """A transaction's first batch, not stored until its coordinator confirms that the transaction is open."""

    epoch: int
    sequence: int
    time_ms: int


def check_sequence(
    header: BatchHeader,
    producer: ProducerStateEntry | None,
    attempt: FirstAttempt | None,
    transaction_version: int,
) -> WrittenBatch | None:
    """Judge a client's batch: return the stored batch that it repeats, None if it is next, or raise."""
    sequence, expected = header.base_sequence, 0
    if producer is None:
        # An unknown producer may be one that this log has forgotten, so it may start at any sequence.
        # In a transaction of version 2 it must start at 0 (KIP-890).
        if not (transaction_version >= 2 and header.is_transactional):
            expected = sequence
    elif header.producer_epoch == producer.epoch:
        if duplicate := producer.find_duplicate(header):
            return duplicate
        expected = (producer.last_sequence + 1) & SEQUENCE_MASK  # Sequences wrap around to 0.
    else:
        producer.require_epoch(header, producer.epoch)
    if attempt and attempt.epoch == header.producer_epoch and sequence > attempt.sequence:
        expected = attempt.sequence  # This batch must not overtake the transaction's first.
    if sequence != expected:
        raise ApiError(
            ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
            f"Producer {header.producer_id} sent sequence {sequence}, where {expected} comes next.",
        )
    return None
