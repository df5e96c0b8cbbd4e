"""Reading a log for a share fetch: no more than the fetch can acquire, and which batches were aborted."""

from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import NamedTuple

from mqhost.disk.log import Log
from mqhost.records.batch import LOG_OVERHEAD_BYTES, BatchHeader, iter_batches, offset_after, read_header
from mqhost.records.markers import read_marker
from mqhost.share.acquisition import Span


class Batches(NamedTuple):
    data: bytes
    spans: list[Span]  # The offsets of each batch.
    positions: list[int]  # Where each batch begins in `data`, and then where the last one ends.
    marker_offsets: list[int]

    def holding(self, first_offset: int, last_offset: int) -> memoryview:
        start = bisect_left(self.spans, first_offset, key=itemgetter(1))
        end = bisect_right(self.spans, last_offset, key=itemgetter(0))
        return memoryview(self.data)[self.positions[start] : self.positions[end]]


def read_batches(log: Log, wanted: Span, end_offset: int, max_bytes: int, *, at_least_one: bool) -> Batches:
    """The batches that hold the wanted offsets, as far as they lie below `end_offset` and fit."""
    first, last = wanted[0], min(wanted[1], end_offset - 1)
    data = log.read(first, max_bytes, end_offset=last + 1, at_least_one_batch=at_least_one, for_consumer=True)
    # That read leaves out a batch that reaches beyond the last offset.
    if (offset := offset_after(data) if data else first) <= last:
        straddling = log.read(offset, 0, end_offset=end_offset, at_least_one_batch=True, for_consumer=True)
        if len(data) + len(straddling) <= max_bytes or (at_least_one and not data):
            data += straddling
    spans, positions, marker_offsets = [], [position := 0], []
    while position < len(data):
        header = read_header(data, position)
        spans.append((header.base_offset, header.base_offset + header.last_offset_delta))
        positions.append(position := position + LOG_OVERHEAD_BYTES + header.length)
        if header.is_control:
            marker_offsets.append(header.base_offset)
    return Batches(data, spans, positions, marker_offsets)


def aborted_batches(log: Log, batches: Batches) -> list[Span]:
    """What a `read_committed` consumer works out for itself from a Fetch's list of aborted transactions."""
    transactions = log.aborted_transactions(batches.spans[0][0], batches.spans[-1][1] + 1)
    if not transactions:
        return []
    transactions.sort(key=itemgetter(1), reverse=True)
    aborted, aborting_producers = [], set()
    for header, batch in iter_batches(batches.data):
        while transactions and transactions[-1][1] <= header.last_offset:
            aborting_producers.add(transactions.pop()[0])
        if _is_abort_marker(header, batch):
            aborting_producers.discard(header.producer_id)
        elif header.is_transactional and header.producer_id in aborting_producers:
            aborted.append((header.base_offset, header.last_offset))
    return aborted


def _is_abort_marker(header: BatchHeader, batch: memoryview) -> bool:
    return header.is_control and header.record_count > 0 and not read_marker(batch).committed
