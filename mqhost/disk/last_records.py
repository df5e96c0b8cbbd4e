"""Counting records backward from an offset.

Subtracting would not do: markers and aborted records take offsets, and compaction leaves gaps.

    offset   5        6          7        8               9
             record   a marker   record   (aborted)       a marker

The last record before 10 is at 7, and the last two begin at 5.
"""

from collections import deque

from mqhost.disk.log import Log
from mqhost.records.batch import iter_batches, iter_records, offset_after
from mqhost.tasks import let_others_run

_SLICE_BYTES = 64 * 1024  # Other requests are served between slices.


async def start_of_last_records(log: Log, end_offset: int, count: int) -> int:
    """The offset of the `count`th record before `end_offset`, or of the first. With none, `end_offset`."""
    found, window_end, width = end_offset, min(end_offset, log.high_watermark), count
    while count > 0 and window_end > log.log_start_offset:
        window_start = max(window_end - width, log.log_start_offset)
        if offsets := await _last_offsets(log, window_start, window_end, count):
            found, count = offsets[0], count - len(offsets)
        window_end, width = window_start, 2 * width
    return found


async def _last_offsets(log: Log, start_offset: int, end_offset: int, count: int) -> deque[int]:
    """Of the records in a range that a `read_committed` consumer gets."""
    offsets: deque[int] = deque(maxlen=count)
    offset = start_offset
    while (offset := max(offset, log.log_start_offset)) < end_offset:
        batches = log.read(offset, _SLICE_BYTES, end_offset=log.log_end_offset, at_least_one_batch=True)
        if not batches:
            break
        for header, batch in iter_batches(batches):
            base = header.base_offset
            if base >= end_offset:
                break
            aborted = log.aborted_transactions(base, base + 1) if header.is_transactional else []
            if not header.is_control and all(producer != header.producer_id for producer, _ in aborted):
                offsets.extend(r.offset for r in iter_records(batch) if offset <= r.offset < end_offset)
        offset = offset_after(batches)
        await let_others_run()
    return offsets
