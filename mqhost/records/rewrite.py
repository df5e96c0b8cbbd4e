"""Making a changed copy of a batch. Compaction drops records, and validation sometimes renumbers them.

Keys, values and headers are copied as bytes, never parsed. One batch can hold millions of records and one
record 100 MiB, so each function takes a `Pacer`. `data` is a batch's records, decompressed.
"""

from itertools import compress, pairwise

from mqhost.pacing import Pacer
from mqhost.records.batch import CODEC_MASK, DELETE_HORIZON_FLAG, NO_TIMESTAMP, BatchHeader, assemble_batch
from mqhost.records.compression import Bytes
from mqhost.records.keys import record_bounds, work_of
from mqhost.records.record import encode_front, quick_to_index, read_varint, record_spans

_RECORD_WORK = 16  # More than a record costs, so that compaction holds the loop for about a millisecond.
_COPIED_AT_ONCE_BYTES = 1024 * 1024
_INLINE_COMPRESSION_BYTES = 8 * 1024  # The highest levels take a microsecond for each byte.


async def select(
    header: BatchHeader, data: Bytes, is_kept: Bytes, pacer: Pacer
) -> tuple[BatchHeader, bytearray]:
    """The records whose byte in `is_kept` is not 0. They keep their offset deltas, so no offset moves."""
    data = quick_to_index(data, header.record_count)
    kept, index, count = bytearray(), 0, 0
    highest_delta, last_timestamp = -(2**63), -1
    for bounds in record_bounds(data, header.record_count):
        for start, end in compress(pairwise(bounds), is_kept[index : (index := index + len(bounds) - 1)]):
            count += 1
            at = start
            while data[at] >= 0x80:  # Skip the length.
                at += 1
            if (timestamp := data[at + 2]) != last_timestamp:  # Neighbours mostly share one, of one byte.
                highest_delta = max(highest_delta, read_varint(data, at + 2, 64)[0])
                last_timestamp = timestamp if timestamp < 0x80 else -1
            if end - start <= _COPIED_AT_ONCE_BYTES:
                kept += data[start:end]
            else:
                await _copy(data, start, end, kept, pacer)
        await pacer.spend(work_of(bounds))
    return header._replace(record_count=count, max_timestamp=header.timestamp_of(highest_delta)), kept


async def set_delete_horizon(
    header: BatchHeader, data: Bytes, horizon_ms: int, pacer: Pacer
) -> tuple[BatchHeader, bytearray]:
    """The horizon replaces the base timestamp (KIP-534), so every timestamp delta shifts to match."""
    shifted, shift_ms = bytearray(), header.base_timestamp - horizon_ms
    for span in record_spans(data, header.record_count):
        shifted += encode_front(
            span.timestamp_delta + shift_ms, span.offset_delta, span.end - span.key_position
        )
        await _copy(data, span.key_position, span.end, shifted, pacer)
    attributes = header.attributes | DELETE_HORIZON_FLAG
    return header._replace(attributes=attributes, base_timestamp=horizon_ms), shifted


async def renumber(header: BatchHeader, data: Bytes, pacer: Pacer) -> bytearray:
    """The same records with offset deltas from 0, and with the timestamps that a reader would give them."""
    renumbered = bytearray()
    for index, span in enumerate(record_spans(data, header.record_count)):
        timestamp_delta = header.timestamp_of(span.timestamp_delta) - header.base_timestamp
        renumbered += encode_front(timestamp_delta, index, span.end - span.key_position)
        await _copy(data, span.key_position, span.end, renumbered, pacer)
    return renumbered


def without_records(header: BatchHeader) -> bytearray:
    """A batch that is only a header. It still tells the last offset, and the producer's sequence."""
    attributes = header.attributes & ~(CODEC_MASK | DELETE_HORIZON_FLAG)
    return assemble_batch(
        header._replace(attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0), b""
    )


async def assemble(header: BatchHeader, data: Bytes, pacer: Pacer, level: int | None = None) -> bytearray:
    """Like `assemble_batch`, but any slow compression runs in a thread."""
    if header.codec and len(data) > _INLINE_COMPRESSION_BYTES:
        return await pacer.in_thread(assemble_batch, header, data, level)
    await pacer.spend(len(data) >> (3 if header.codec else 10))
    return assemble_batch(header, data, level)


async def _copy(data: Bytes, start: int, end: int, target: bytearray, pacer: Pacer) -> None:
    for position in range(start, end, _COPIED_AT_ONCE_BYTES):
        target += (piece := data[position : min(position + _COPIED_AT_ONCE_BYTES, end)])
        if pacer.is_due_after(_RECORD_WORK + (len(piece) >> 9)):
            await pacer.give_way()
