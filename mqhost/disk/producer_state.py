"""A partition's producers and their open transactions, from which the last stable offset follows (KIP-98).

A `read_committed` consumer must not be given a record whose transaction could still end either way. So it
reads only below the *last stable offset*: the start of the oldest transaction that is undecided.

    offset 10   producer 7 writes, which opens its transaction     the last stable offset stays at 10
    offset 11   producer 8 writes, which opens its transaction
    offset 12   producer 8's commit marker                         still 10, as 7 is undecided
    offset 13   producer 7's abort marker                          14, once the high watermark is 14

A marker counts only when it is below the high watermark, because until then a change of leader can lose it.
An abort also makes an entry for the segment's abort index, from which consumers learn what to skip.

Retries and gaps in a producer's sequence are judged in `duplicate_detection.py`.

Invariant: apart from expiry, this state follows from the log's batches alone, so every replica has the same.
Only a leader checks a batch. Every replica applies it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mqhost.disk.duplicate_detection import FirstAttempt, ProducerStateEntry, WrittenBatch, check_sequence
from mqhost.disk.index import AbortEntry
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import CONTROL_FLAG, TRANSACTIONAL_FLAG, BatchHeader
from mqhost.records.compression import Bytes
from mqhost.records.markers import Marker, read_marker


class EndedTransaction(NamedTuple):
    marker_offset: int
    first_offset: int


class ProducerState:
    def __init__(self, producers: Iterable[ProducerStateEntry] = ()) -> None:
        self._producers = {producer.producer_id: producer for producer in producers}
        self._open = {  # The first offset of each open transaction, by producer id, oldest first.
            producer.producer_id: producer.transaction_first_offset
            for producer in sorted(self, key=lambda producer: producer.transaction_first_offset)
            if producer.transaction_first_offset >= 0
        }
        self._first_attempts: dict[int, FirstAttempt] = {}
        self.unreplicated: deque[EndedTransaction] = deque()  # Their markers are not yet committed.
        self.earliest_ms = -1  # No producer's last batch is older, so expiry can skip most logs.

    def __iter__(self) -> Iterator[ProducerStateEntry]:
        return iter(self._producers.values())

    def __len__(self) -> int:
        return len(self._producers)

    def get(self, producer_id: int) -> ProducerStateEntry | None:
        return self._producers.get(producer_id)

    # The last stable offset

    def first_unstable_offset(self, high_watermark: int) -> int:
        """The start of the oldest transaction that is open, or whose marker could still be lost."""
        offset = high_watermark
        if self._open:
            offset = min(offset, next(iter(self._open.values())))
        if self.unreplicated:
            offset = min(offset, *(ended.first_offset for ended in self.unreplicated))
        return offset

    def on_high_watermark(self, high_watermark: int) -> None:
        while self.unreplicated and self.unreplicated[0].marker_offset < high_watermark:
            self.unreplicated.popleft()

    def inherit_unreplicated(self, earlier: "ProducerState", end_offset: int) -> None:
        """Snapshots omit `unreplicated`, so copy its markers below an offset from the earlier state."""
        inherited = {ended for ended in earlier.unreplicated if ended.marker_offset < end_offset}
        self.unreplicated = deque(sorted(inherited.union(self.unreplicated)))

    # For `transactions/verification.py`

    def has_open_transaction(self, producer_id: int, producer_epoch: int) -> bool:
        return producer_id in self._open and self._producers[producer_id].epoch == producer_epoch

    def last_marker_offset(self, producer_id: int) -> int:
        """If this differs before and after a verification, the transaction ended meanwhile."""
        producer = self._producers.get(producer_id)
        return producer.last_marker_offset if producer else -1

    def begin_verification(self, header: BatchHeader, wall_ms: int) -> None:
        """Note a transaction's first batch, so that no later one overtakes it if it has to be sent again."""
        attempt = FirstAttempt(header.producer_epoch, header.base_sequence, wall_ms)
        known = self._first_attempts.get(header.producer_id)
        if known is None or (attempt.epoch, -attempt.sequence) > (known.epoch, -known.sequence):
            self._first_attempts[header.producer_id] = attempt
            self.earliest_ms = min(self.earliest_ms, wall_ms)

    # What a leader checks before it appends

    def check_data(
        self, header: BatchHeader, from_client: bool, transaction_version: int
    ) -> WrittenBatch | None:
        """Raise if the batch must be refused. Return the stored batch that it repeats, if there is one."""
        producer = self._producers.get(header.producer_id)
        if from_client:
            attempt = self._first_attempts.get(header.producer_id)
            if duplicate := check_sequence(header, producer, attempt, transaction_version):
                return duplicate
        elif producer:  # A coordinator's own batches have no sequences.
            producer.require_epoch(header, producer.epoch)
        if not header.attributes & TRANSACTIONAL_FLAG and header.producer_id in self._open:
            raise ApiError(
                ErrorCode.INVALID_TXN_STATE,
                f"Producer {header.producer_id} has an open transaction, and this batch is outside it.",
            )
        return None

    def check_marker(self, header: BatchHeader, marker: Marker, transaction_version: int) -> None:
        producer = self._producers.get(header.producer_id)
        if producer is None:
            return
        # From version 2, each transaction ends with a higher epoch. A marker without one is a late copy
        # from an earlier transaction, and must not end the open one.
        needs_bump = transaction_version >= 2 and header.producer_id in self._open
        producer.require_epoch(header, producer.epoch + needs_bump)
        if marker.coordinator_epoch < producer.coordinator_epoch:
            raise ApiError(
                ErrorCode.TRANSACTION_COORDINATOR_FENCED,
                f"Coordinator epoch {marker.coordinator_epoch} is older than {producer.coordinator_epoch}.",
            )

    # What every replica does with a stored batch

    def apply(self, header: BatchHeader, batch: Bytes, stored_ms: int | None = None) -> AbortEntry | None:
        """Take in a batch that has a producer id. Return the transaction that it aborts, if it does."""
        producer_id, is_marker = header.producer_id, header.attributes & CONTROL_FLAG
        if is_marker and not header.record_count:
            return None  # Compaction has emptied it.
        producer = self._producers.get(producer_id)
        if producer is None:
            producer = self._producers[producer_id] = ProducerStateEntry(producer_id, header.producer_epoch)
        producer.remember(header)
        producer.stored_ms = stored_ms
        if header.max_timestamp < self.earliest_ms:
            self.earliest_ms = header.max_timestamp
        if self._first_attempts:
            self._first_attempts.pop(producer_id, None)
        if is_marker:
            return self._end_transaction(producer, read_marker(batch), header.base_offset)
        if header.attributes & TRANSACTIONAL_FLAG and producer.transaction_first_offset < 0:
            producer.transaction_first_offset = self._open[producer_id] = header.base_offset
        return None

    def _end_transaction(
        self, producer: ProducerStateEntry, marker: Marker, offset: int
    ) -> AbortEntry | None:
        producer.coordinator_epoch = marker.coordinator_epoch
        producer.last_marker_offset = offset
        producer.transaction_first_offset = -1
        first_offset = self._open.pop(producer.producer_id, None)
        if first_offset is None:
            return None
        self.unreplicated.append(EndedTransaction(offset, first_offset))
        if marker.committed:
            return None
        last_stable_offset = next(iter(self._open.values()), offset + 1)
        return AbortEntry(0, producer.producer_id, first_offset, offset, last_stable_offset)

    def expire(
        self,
        cutoff_ms: int,
        now_ms: int,
        grace_ms: int,
        ahead_for: Callable[[ProducerStateEntry], int] = lambda producer: 0,
    ) -> None:
        """Forget producers whose last batch is stamped at or before the cutoff, unless in a transaction.

        That batch must also have been here for `grace_ms`. Otherwise a producer that writes old timestamps
        would be forgotten between a batch and its retry, and the batch would be stored twice.
        `ahead_for` gives what to add to a producer's real times to get Kafka time: see `aging.py`.
        """
        kept = {}
        for producer_id, producer in self._producers.items():
            ahead_ms = ahead_for(producer)
            if producer.stored_ms is None:  # It was rebuilt from disk, after a restart or a truncation.
                producer.stored_ms = now_ms - ahead_ms
            is_in_grace = grace_ms > 0 and now_ms < producer.stored_ms + ahead_ms + grace_ms
            if producer.last_timestamp + ahead_ms > cutoff_ms or is_in_grace or producer_id in self._open:
                kept[producer_id] = producer
        self._producers = kept
        attempts = {id: each for id, each in self._first_attempts.items() if each.time_ms > cutoff_ms}
        self._first_attempts = attempts
        times_ms = [each.last_timestamp + ahead_for(each) for each in self]
        times_ms += [each.time_ms for each in attempts.values()]
        self.earliest_ms = min(times_ms, default=2**63)
