"""Finds the nearest record that every consumer would get, passing over markers and aborted records.

Findings need this because offsets alone mislead: a group that has read all of a transaction stands one short
of the end, where the marker is. The searches run on the event loop, so each gives up after a little work.
"""

from contextlib import suppress
from typing import NamedTuple

from mqhost.disk.deletions import Deletion
from mqhost.disk.log import Log
from mqhost.records.batch import HEADER_BYTES, BatchHeader, read_header
from mqhost.records.compression import DecompressionError, decompress
from mqhost.records.paced_compression import ORDINARY_BATCH_BYTES
from mqhost.records.record import MalformedRecordError, record_spans

_MAX_BATCHES = 32
_MAX_BYTES = 2 * 1024 * 1024
_MAX_RECORDS = 10_000  # A full batch of librdkafka's.


class Found(NamedTuple):
    offset: int
    key: bytes | None
    is_key_known: bool = True


def first_record_from(log: Log, offset: int) -> Found | None:
    if offset < log.log_start_offset:
        return None
    read_bytes = 0
    for _ in range(_MAX_BATCHES):
        if read_bytes > _MAX_BYTES or not (batch := _batch_at(log, offset)):
            break
        header, read_bytes = read_header(batch), read_bytes + len(batch)
        if _has_records(log, header):
            with suppress(MalformedRecordError, DecompressionError):
                data = decompress(header.codec, memoryview(batch)[HEADER_BYTES:], ORDINARY_BATCH_BYTES)
                for _, span in zip(
                    range(_MAX_RECORDS), record_spans(data, header.record_count), strict=False
                ):
                    if (found := header.base_offset + span.offset_delta) >= offset:
                        return Found(found, None if span.key is None else bytes(span.key))
            return Found(max(offset, header.base_offset), None, is_key_known=False)
        offset = header.last_offset + 1
    return None


def end_of_records_before(log: Log, offset: int) -> int | None:
    """Just past the last record that lies before an offset."""
    read_bytes = 0
    for _ in range(_MAX_BATCHES):
        if offset <= log.log_start_offset or read_bytes > _MAX_BYTES:
            break
        if not (batch := _batch_at(log, offset - 1)):
            break
        header, read_bytes = read_header(batch), read_bytes + len(batch)
        if header.base_offset < offset and _has_records(log, header):
            return offset
        offset = min(header.base_offset, offset - 1)
    return None


def _batch_at(log: Log, offset: int) -> bytes:
    """Empty past the high watermark, and where the log cannot be read."""
    with suppress(OSError):
        if offset < log.high_watermark:
            return log.read(offset, 0, end_offset=log.high_watermark, at_least_one_batch=True)
    return b""


def _has_records(log: Log, header: BatchHeader) -> bool:
    if header.is_control or not header.record_count:
        return False
    first = header.base_offset
    aborted = log.aborted_transactions(first, first + 1) if header.is_transactional else ()
    return all(producer_id != header.producer_id for producer_id, _ in aborted)


def deletion_before(log: Log, offset: int, time_ms: int, cause: str) -> Deletion | None:
    """Call before the log start moves to `offset`. None if no record will go."""
    end_offset = end_of_records_before(log, offset)
    return None if end_offset is None else Deletion(time_ms, log.log_start_offset, end_offset, cause)
