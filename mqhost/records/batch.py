"""The record batch: the one layout that producers send, segments store, followers copy and consumers read.

Because the layout is the same everywhere, a broker passes bytes along without building a single record.
It works from the 61-byte header, which the records follow, perhaps compressed (KIP-98 calls this magic 2):

    base offset, length, leader epoch, magic, checksum
    attributes (codec and flags), last offset delta, base timestamp, max timestamp
    producer id, producer epoch, base sequence, record count

A record holds only its distance from the base offset and the base timestamp (`record.py`). A producer sends
three records with base offset 0 and offset deltas 0, 1, 2. If the log ends at offset 100, the leader writes
100 over the base offset, and the records are at 100, 101 and 102 without having been touched or decompressed.

Invariant: the checksum covers everything from the attributes on, and nothing before them. So a leader sets
the base offset and its epoch without computing the checksum again, and a consumer checks the very checksum
that the producer wrote. Any other change must be followed by `seal`.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastcrc import crc32

from mqhost.records.compression import Bytes, DecompressionError, compress, decompress
from mqhost.records.record import MalformedRecordError, Record, encode_records, parse_records

crc32c = crc32.iscsi

MAGIC = 2
HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = HEADER.size
LOG_OVERHEAD_BYTES = 12  # The base offset and length fields. A batch's length counts only what follows them.
MAGIC_POSITION = 16
CRC_POSITION = 17
ATTRIBUTES_POSITION = 21
MAX_TIMESTAMP_POSITION = 35

CODEC_MASK = 0x07
LOG_APPEND_TIME_FLAG = 0x08
TRANSACTIONAL_FLAG = 0x10
CONTROL_FLAG = 0x20
DELETE_HORIZON_FLAG = 0x40

NO_TIMESTAMP = -1
NO_PRODUCER_ID = -1
SEQUENCE_MASK = 0x7FFFFFFF  # Sequences wrap from 2^31 - 1 to 0.

_LENGTH = struct.Struct(">8xI")


class BatchHeader(NamedTuple):
    base_offset: int = 0
    length: int = 0
    leader_epoch: int = -1
    magic: int = MAGIC
    crc: int = 0
    attributes: int = 0
    last_offset_delta: int = 0  # Stays when compaction removes the last record, so no offset is used twice.
    base_timestamp: int = NO_TIMESTAMP
    max_timestamp: int = NO_TIMESTAMP
    producer_id: int = NO_PRODUCER_ID
    producer_epoch: int = -1
    base_sequence: int = -1
    record_count: int = 0

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def has_gaps(self) -> bool:
        """Whether compaction has removed some of its records."""
        return self.record_count <= self.last_offset_delta

    @property
    def last_sequence(self) -> int:
        return -1 if self.base_sequence < 0 else (self.base_sequence + self.last_offset_delta) & SEQUENCE_MASK

    @property
    def size_bytes(self) -> int:
        return self.length + LOG_OVERHEAD_BYTES

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK

    @property
    def has_log_append_time(self) -> bool:
        return bool(self.attributes & LOG_APPEND_TIME_FLAG)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL_FLAG)

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & CONTROL_FLAG)

    @property
    def delete_horizon_ms(self) -> int | None:
        """When compaction may drop this batch's tombstones or marker. Stored as the base timestamp."""
        return self.base_timestamp if self.attributes & DELETE_HORIZON_FLAG else None

    def timestamp_of(self, timestamp_delta: int) -> int:
        """A record's timestamp. With LogAppendTime, the leader's one stamp overrides every record's own."""
        if self.attributes & LOG_APPEND_TIME_FLAG:
            return self.max_timestamp
        return self.base_timestamp + timestamp_delta


def read_header(buffer: Bytes, position: int = 0) -> BatchHeader:
    # Every batch passes here, and `tuple.__new__` takes half the time of a named tuple's constructor.
    return tuple.__new__(BatchHeader, HEADER.unpack_from(buffer, position))


def iter_batches(buffer: Bytes) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Yield each whole batch, and stop at the first that is cut short or has an impossible length."""
    view = memoryview(buffer)
    position = 0
    while position + HEADER_BYTES <= len(view):
        header = read_header(view, position)
        end = position + LOG_OVERHEAD_BYTES + header.length
        if not position + HEADER_BYTES <= end <= len(view):
            return
        yield header, view[position:end]
        position = end


def offset_after(batches: Bytes) -> int:
    """The offset that follows the last of one or more whole batches."""
    position = 0
    while (end := position + LOG_OVERHEAD_BYTES + _LENGTH.unpack_from(batches, position)[0]) < len(batches):
        position = end
    return read_header(batches, position).last_offset + 1


def checksum(batch: Bytes) -> int:
    return crc32c(memoryview(batch)[ATTRIBUTES_POSITION:])


def seal(batch: bytearray | memoryview) -> None:
    """Write the checksum, after a change to anything that it covers."""
    struct.pack_into(">I", batch, CRC_POSITION, checksum(batch))


def set_max_timestamp(batch: bytearray | memoryview, timestamp_ms: int, *, log_append_time: bool) -> None:
    flags = batch[ATTRIBUTES_POSITION + 1] & ~LOG_APPEND_TIME_FLAG
    batch[ATTRIBUTES_POSITION + 1] = flags | LOG_APPEND_TIME_FLAG if log_append_time else flags
    struct.pack_into(">q", batch, MAX_TIMESTAMP_POSITION, timestamp_ms)
    seal(batch)


def iter_records(batch: Bytes) -> Iterator[Record]:
    """Parse one batch in full, which costs microseconds a record. Raises MalformedRecordError."""
    header = read_header(batch)
    try:
        data = decompress(header.codec, memoryview(batch)[HEADER_BYTES:]) if header.record_count > 0 else b""
    except DecompressionError as error:
        raise MalformedRecordError(str(error)) from None
    return parse_records(data, header.record_count, header.base_offset, header.timestamp_of)


def assemble_batch(header: BatchHeader, records: Bytes, compression_level: int | None = None) -> bytearray:
    """Join a header and encoded records, compressed as the header says, and fill in length and checksum."""
    body = compress(header.codec, records, compression_level)
    batch = bytearray(HEADER.pack(*header._replace(length=HEADER_BYTES - LOG_OVERHEAD_BYTES + len(body))))
    batch += body
    seal(batch)
    return batch


def build_batch(
    records: Sequence[tuple[bytes | None, bytes | None]],
    timestamp_ms: int,
    *,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    transactional: bool = False,
    codec: int = 0,
) -> bytearray:
    """A batch of (key, value) pairs, not yet stamped with offsets."""
    header = BatchHeader(
        attributes=codec | (TRANSACTIONAL_FLAG if transactional else 0),
        last_offset_delta=len(records) - 1,
        base_timestamp=timestamp_ms,
        max_timestamp=timestamp_ms,
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    numbered = (Record(index, timestamp_ms, key, value) for index, (key, value) in enumerate(records))
    return assemble_batch(header, encode_records(numbered, 0, timestamp_ms))
