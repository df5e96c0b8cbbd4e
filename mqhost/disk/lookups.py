"""Finding things in a log's segments: batches by offset, and aborted transactions.

Nothing here changes a log. The segments are in order, and there is at least one.
"""

import bisect
from collections.abc import Sequence
from operator import attrgetter

from mqhost.disk.segment import Segment

_BASE_OFFSET = attrgetter("base_offset")


def segment_number(segments: Sequence[Segment], offset: int) -> int:
    if offset >= segments[-1].base_offset:
        return len(segments) - 1
    return max(bisect.bisect_right(segments, offset, key=_BASE_OFFSET) - 1, 0)


def read(
    segments: Sequence[Segment],
    offset: int,
    end_offset: int,
    max_bytes: int,
    at_least_one_batch: bool,
    for_consumer: bool = False,
) -> bytes:
    if offset >= end_offset:
        return b""
    segment = segments[segment_number(segments, offset)]
    start, end = segment.position_of(offset), segment.position_of(end_offset)
    if end - start > max(max_bytes, 0):
        end = segment.boundary_at_or_before(start + max_bytes) if max_bytes > 0 else start
        if end == start and at_least_one_batch:
            end += next(segment.headers(start))[1].size_bytes
    if end <= start:
        return b""
    if for_consumer:
        return segment.read_for_consumer(start, end)
    return segment.read_checked(start, end, may_stop_early=True)


def bytes_between(segments: Sequence[Segment], offset: int, end_offset: int) -> int:
    if offset >= end_offset:
        return 0
    first, last = segment_number(segments, offset), segment_number(segments, end_offset)
    whole_bytes = sum(segment.size_bytes for segment in segments[first:last]) if first < last else 0
    return whole_bytes + segments[last].position_of(end_offset) - segments[first].position_of(offset)


def aborted_transactions(
    segments: Sequence[Segment], start_offset: int, end_offset: int
) -> list[tuple[int, int]]:
    """The producer id and first offset of each aborted transaction that overlaps a range of offsets."""
    found = []
    for number in range(segment_number(segments, start_offset), len(segments)):
        index = segments[number].abort_index
        if not index.count:
            continue
        entries = index.entries_from(index.count_up_to(3, start_offset - 1))
        for _, producer_id, first_offset, _, stable_offset in entries:
            if first_offset < end_offset:
                found.append((producer_id, first_offset))
            if stable_offset >= end_offset:
                return found
    return found
