"""Finding an offset by time, for ListOffsets (KIP-33).

Each segment knows its highest timestamp, and its time index says where to begin reading batches. The
first batch whose highest timestamp reaches the time is inflated, and its records are read up to the one that
is wanted. With timestamps 10, 30, 20 at offsets 0, 1, 2, a look-up of 15 finds offset 1: the first record at
or after the time, and not the closest.

Retention and compaction replace segments while a look-up waits for its next turn. So it remembers only an
offset between turns, and finds that offset's segment again.
"""

from functools import partial
from itertools import islice
from typing import NamedTuple

from mqhost.disk.log import Log
from mqhost.pacing import WORK_PER_TURN, Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import BatchHeader
from mqhost.records.compression import Bytes
from mqhost.records.paced_compression import with_inflated
from mqhost.records.record import record_spans

_RECORD_WORK = 2  # See `pacing.py`.
_BATCH_WORK = 8


class TimestampedOffset(NamedTuple):
    timestamp: int
    offset: int
    leader_epoch: int


class _Scanned(NamedTuple):
    candidate: tuple[BatchHeader, memoryview] | None
    next_offset: int
    work: int


async def offset_for_timestamp(log: Log, timestamp_ms: int, pacer: Pacer) -> TimestampedOffset | None:
    """The first record from the log start on that is stamped at or after a time."""
    return await _search(log, timestamp_ms, log.log_start_offset, pacer)


async def first_offset_within(log: Log, age_ms: int, wall_ms: int, pacer: Pacer) -> int | None:
    """The first record that is at most this old, counting what `advance_time` has added to its age."""
    since_ms, offsets = wall_ms + log.aging.ahead_ms - age_ms, range(log.log_start_offset, log.log_end_offset)
    searches = list(log.aging.searches_since(since_ms, offsets))
    found = [
        await _search(log, max(0, ms), max(first, log.log_start_offset), pacer) for ms, first in searches
    ]
    return min((each.offset for each in found if each), default=None)


async def offset_of_max_timestamp(log: Log, pacer: Pacer) -> TimestampedOffset | None:
    """The first record with the highest timestamp. As in Kafka, it may lie below a moved log start."""
    latest = await log.files.page_cache.without_waiting(_latest_batch, log, log.truncations)
    return None if latest is None else await _search(log, *latest, pacer)


def _latest_batch(log: Log, truncations: int) -> tuple[int, int] | None:
    """The highest timestamp, and the base offset of the first batch that has it."""
    _require_unchanged(log, truncations)
    segment = max(log.segments, key=lambda segment: segment.max_timestamp)
    if segment.max_timestamp < 0:
        return None
    _, first = next(segment.headers(segment.position_of(segment.max_timestamp_offset)))
    return segment.max_timestamp, first.base_offset


async def _search(log: Log, timestamp_ms: int, offset: int, pacer: Pacer) -> TimestampedOffset | None:
    without_waiting, truncations = log.files.page_cache.without_waiting, log.truncations
    while scanned := await without_waiting(_scan, log, truncations, timestamp_ms, offset):
        if scanned.candidate:
            header, batch = scanned.candidate
            search = partial(_first_in_batch, header, timestamp_ms, offset, pacer)
            await pacer.spend(len(batch) >> 10)  # For its checksum, since a find returns at once.
            if found := await with_inflated(header, batch, pacer, search):
                return found
        await pacer.spend(scanned.work)
        offset = scanned.next_offset
    return None


def _scan(log: Log, truncations: int, timestamp_ms: int, offset: int) -> _Scanned | None:
    """Read up to the next batch that reaches the time, for one turn at most. None if none does."""
    _require_unchanged(log, truncations)
    later = islice(log.segments, log.segment_number(offset), None)
    segment = next((s for s in later if s.max_timestamp >= timestamp_ms and s.next_offset > offset), None)
    if segment is None:
        return None
    entry = segment.time_index.floor("timestamp", timestamp_ms)
    start = segment.position_of(max(offset, segment.base_offset + entry.relative_offset if entry else 0))
    work = 0
    for header, batch in segment.checked_batches(start):
        work += _BATCH_WORK + (len(batch) >> 10)
        if header.record_count and header.max_timestamp >= timestamp_ms:
            return _Scanned((header, batch), header.last_offset + 1, work)
        if work >= WORK_PER_TURN:
            return _Scanned(None, header.last_offset + 1, work)
    return _Scanned(None, segment.next_offset, work)


def _require_unchanged(log: Log, truncations: int) -> None:
    if log.is_deleted or log.truncations != truncations:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)


async def _first_in_batch(
    header: BatchHeader, timestamp_ms: int, first_offset: int, pacer: Pacer, data: Bytes
) -> TimestampedOffset | None:
    for span in record_spans(data, header.record_count):
        record_ms, offset = header.timestamp_of(span.timestamp_delta), header.base_offset + span.offset_delta
        if record_ms >= timestamp_ms and offset >= first_offset:
            return TimestampedOffset(record_ms, offset, header.leader_epoch)
        if pacer.is_due_after(_RECORD_WORK):
            await pacer.give_way()
    return None
