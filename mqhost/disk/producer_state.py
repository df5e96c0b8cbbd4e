"""What one partition remembers of its producers: enough to spot a retry, a gap, a zombie or a transaction.

The state is a function of the batches in the log, so every replica has the same. Only a leader checks a batch
before it is applied.
"""

import struct
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import SEQUENCE_MASK, TRANSACTIONAL_FLAG, BatchHeader, crc32c
from mqhost.records.markers import Marker

REMEMBERED_BATCHES = 5  # As many as an idempotent producer may have in flight.

_SNAPSHOT_VERSION = 1
_SNAPSHOT_PREFIX = struct.Struct(">hI")
_SNAPSHOT_ENTRY = struct.Struct(">qhiqiqiq")


class WrittenBatch(NamedTuple):
    last_sequence: int
    last_offset: int
    offset_delta: int
    timestamp: int


class Producer:
    __slots__ = (
        "batches",
        "coordinator_epoch",
        "epoch",
        "last_marker_offset",
        "last_timestamp",
        "producer_id",
        "stored_ms",
        "transaction_first_offset",
    )

    def __init__(self, producer_id: int, epoch: int) -> None:
        self.producer_id = producer_id
        self.epoch = epoch
        self.batches: list[WrittenBatch] = []  # The latest of this epoch, oldest first.
        self.last_timestamp = -1
        self.stored_ms: int | None = None  # When this broker appended its last batch. No snapshot has it.
        self.coordinator_epoch = -1
        self.transaction_first_offset = -1  # Of the open transaction, if there is one.
        self.last_marker_offset = -1

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else -1


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int
    marker_offset: int
    last_stable_offset: int
    """Every transaction that began below this had ended by the marker."""


class Producers:
    def __init__(self) -> None:
        self._producers: dict[int, Producer] = {}
        self._open: dict[int, int] = {}  # First offset by producer id, oldest first.
        # (first offset, marker offset) of ended transactions whose markers are not yet committed.
        self.unreplicated: deque[tuple[int, int]] = deque()
        self.earliest_ms = -1  # No producer's last batch is older, so expiry can pass most logs by.
        self._first_attempts: dict[int, tuple[int, int, int]] = {}  # Epoch, lowest sequence and time.

    def __iter__(self) -> Iterator[Producer]:
        return iter(self._producers.values())

    def __len__(self) -> int:
        return len(self._producers)

    def get(self, producer_id: int) -> Producer | None:
        return self._producers.get(producer_id)

    def has_open_transaction(self, producer_id: int, producer_epoch: int) -> bool:
        return producer_id in self._open and self._producers[producer_id].epoch == producer_epoch

    def last_marker_offset(self, producer_id: int) -> int:
        """A token to compare before and after a verification: it changes with each marker."""
        producer = self._producers.get(producer_id)
        return producer.last_marker_offset if producer else -1

    def begin_verification(self, header: BatchHeader, wall_ms: int) -> None:
        """Note a transaction's first batch, so that no later one overtakes it if it has to be sent again."""
        epoch, sequence, _ = self._first_attempts.get(header.producer_id, (-1, 0, 0))
        if (header.producer_epoch, -header.base_sequence) > (epoch, -sequence):
            self._first_attempts[header.producer_id] = header.producer_epoch, header.base_sequence, wall_ms
            self.earliest_ms = min(self.earliest_ms, wall_ms)

    def first_unstable_offset(self, otherwise: int) -> int:
        """The start of the oldest transaction that is open or whose marker could still be lost."""
        if self._open:
            otherwise = min(otherwise, next(iter(self._open.values())))
        if self.unreplicated:
            otherwise = min(otherwise, min(self.unreplicated)[0])
        return otherwise

    def on_high_watermark(self, high_watermark: int) -> None:
        while self.unreplicated and self.unreplicated[0][1] < high_watermark:
            self.unreplicated.popleft()

    def find_duplicate(self, header: BatchHeader) -> WrittenBatch | None:
        producer = self._producers.get(header.producer_id)
        if producer and producer.epoch == header.producer_epoch:
            last_sequence = header.last_sequence
            for batch in producer.batches:
                if batch.last_sequence == last_sequence and batch.offset_delta == header.last_offset_delta:
                    return batch
        return None

    def check_data(self, header: BatchHeader, from_client: bool, transaction_version: int) -> None:
        producer = self._producers.get(header.producer_id)
        if producer and header.producer_epoch < producer.epoch:
            raise _stale_epoch(header, producer)
        if from_client:
            self._check_sequence(header, producer, transaction_version)
        if not header.attributes & TRANSACTIONAL_FLAG and header.producer_id in self._open:
            raise ApiError(
                ErrorCode.INVALID_TXN_STATE,
                f"Producer {header.producer_id} has an open transaction, and this batch is outside it.",
            )

    def _check_sequence(
        self, header: BatchHeader, producer: Producer | None, transaction_version: int
    ) -> None:
        sequence = header.base_sequence
        attempt = self._first_attempts.get(header.producer_id)
        if attempt and attempt[0] == header.producer_epoch and sequence > attempt[1]:
            expected = attempt[1]
        elif producer and producer.epoch == header.producer_epoch:
            expected = (producer.last_sequence + 1) & SEQUENCE_MASK
        elif producer or (transaction_version >= 2 and header.is_transactional):
            expected = 0
        else:
            return  # Its state may have expired, so a stranger may start anywhere.
        if sequence != expected:
            raise ApiError(
                ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
                f"Producer {header.producer_id} sent sequence {sequence}, where {expected} comes next.",
            )

    def check_marker(self, header: BatchHeader, marker: Marker, transaction_version: int) -> None:
        producer = self._producers.get(header.producer_id)
        if producer is None:
            return
        # From version 2 each ending bumps the epoch, so a marker without a bump belongs to an earlier one.
        needs_bump = transaction_version >= 2 and header.producer_id in self._open
        if header.producer_epoch < producer.epoch + needs_bump:
            raise _stale_epoch(header, producer)
        if marker.coordinator_epoch < producer.coordinator_epoch:
            raise ApiError(
                ErrorCode.TRANSACTION_COORDINATOR_FENCED,
                f"Coordinator epoch {marker.coordinator_epoch} is older than {producer.coordinator_epoch}.",
            )

    def apply_data(self, header: BatchHeader) -> None:
        producer = self._advance(header)
        producer.batches.append(
            WrittenBatch(
                header.last_sequence, header.last_offset, header.last_offset_delta, header.max_timestamp
            )
        )
        del producer.batches[:-REMEMBERED_BATCHES]
        if header.attributes & TRANSACTIONAL_FLAG and producer.transaction_first_offset < 0:
            producer.transaction_first_offset = self._open[header.producer_id] = header.base_offset

    def apply_marker(self, header: BatchHeader, marker: Marker) -> AbortedTransaction | None:
        """Return the transaction that the marker aborted, if it did."""
        producer = self._advance(header)
        producer.coordinator_epoch = marker.coordinator_epoch
        producer.last_marker_offset = offset = header.base_offset
        producer.transaction_first_offset = -1
        first_offset = self._open.pop(header.producer_id, None)
        if first_offset is None:
            return None
        self.unreplicated.append((first_offset, offset))
        if marker.committed:
            return None
        stable_offset = next(iter(self._open.values()), offset + 1)
        return AbortedTransaction(header.producer_id, first_offset, offset, stable_offset)

    def _advance(self, header: BatchHeader) -> Producer:
        producer = self._producers.get(header.producer_id)
        if producer is None:
            producer = Producer(header.producer_id, header.producer_epoch)
            self._producers[header.producer_id] = producer
        elif producer.epoch != header.producer_epoch:
            producer.epoch = header.producer_epoch
            producer.batches = []
        producer.last_timestamp = header.max_timestamp
        if header.max_timestamp < self.earliest_ms:
            self.earliest_ms = header.max_timestamp
        if self._first_attempts:
            self._first_attempts.pop(header.producer_id, None)
        return producer

    def note_append(self, producer_id: int, wall_ms: int) -> None:
        if producer := self._producers.get(producer_id):
            producer.stored_ms = wall_ms

    def expire(self, cutoff_ms: int, wall_ms: int, grace_ms: int) -> None:
        """Forget producers whose last batch is stamped at or before the cutoff, unless in a transaction.

        That batch must also have been here for `grace_ms`. Otherwise a producer that writes old timestamps
        would be forgotten between a batch and its retry, and the batch would be stored twice.
        """
        kept = {}
        for producer_id, producer in self._producers.items():
            if producer.stored_ms is None:  # It was rebuilt from disk, after a restart or a truncation.
                producer.stored_ms = wall_ms
            is_in_grace = grace_ms > 0 and wall_ms < producer.stored_ms + grace_ms
            if producer.last_timestamp > cutoff_ms or is_in_grace or producer_id in self._open:
                kept[producer_id] = producer
        self._producers = kept
        self._first_attempts = {
            producer_id: attempt
            for producer_id, attempt in self._first_attempts.items()
            if attempt[2] > cutoff_ms
        }
        times_ms = [producer.last_timestamp for producer in self]
        self.earliest_ms = min(
            times_ms + [attempt[2] for attempt in self._first_attempts.values()], default=2**63
        )

    def encode(self) -> bytes:
        """Kafka's snapshot layout, with an entry for each remembered batch, not only the last."""
        entries = []
        for producer in self:
            batches = producer.batches
            if not batches or batches[-1].timestamp != producer.last_timestamp:  # A marker came last.
                batches = [*batches, WrittenBatch(-1, -1, 0, producer.last_timestamp)]
            tail = producer.coordinator_epoch, producer.transaction_first_offset
            for batch in batches:
                entries.append(_SNAPSHOT_ENTRY.pack(producer.producer_id, producer.epoch, *batch, *tail))
        body = len(entries).to_bytes(4, "big") + b"".join(entries)
        return _SNAPSHOT_PREFIX.pack(_SNAPSHOT_VERSION, crc32c(body)) + body

    @classmethod
    def decode(cls, data: bytes) -> "Producers | None":
        """None for a snapshot that is missing, torn or damaged."""
        body = data[_SNAPSHOT_PREFIX.size :]
        if not body or _SNAPSHOT_PREFIX.unpack_from(data) != (_SNAPSHOT_VERSION, crc32c(body)):
            return None
        state = cls()
        for producer_id, epoch, *batch, coordinator_epoch, first_offset in _SNAPSHOT_ENTRY.iter_unpack(
            body[4:]
        ):
            producer = state._producers.setdefault(producer_id, Producer(producer_id, epoch))
            written = WrittenBatch(*batch)
            if written.last_offset >= 0:
                producer.batches.append(written)
            producer.last_timestamp = written.timestamp
            producer.coordinator_epoch = coordinator_epoch
            producer.transaction_first_offset = first_offset
        for producer in sorted(state, key=lambda producer: producer.transaction_first_offset):
            if producer.transaction_first_offset >= 0:
                state._open[producer.producer_id] = producer.transaction_first_offset
        return state


def _stale_epoch(header: BatchHeader, producer: Producer) -> ApiError:
    return ApiError(
        ErrorCode.INVALID_PRODUCER_EPOCH,
        f"Producer {header.producer_id} sent epoch {header.producer_epoch}, but is at {producer.epoch}.",
    )
