"""Record batches (magic 2): the one layout that producers send, segments store and consumers read.

A batch is a 61-byte header and then its records, perhaps compressed. The checksum covers everything from the
attributes on, so a leader stamps the base offset and its epoch without recomputing it.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fastcrc import crc32

from mqhost.records.compression import Bytes, DecompressionError, compress, decompress

crc32c = crc32.iscsi

MAGIC = 2
HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = HEADER.size
LOG_OVERHEAD_BYTES = 12  # The base offset and the length, which the length does not count.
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
_MARKER_KEY = struct.Struct(">hh")
_MARKER_VALUE = struct.Struct(">hi")


class MalformedRecordError(ValueError):
    """The records inside a batch do not follow the layout."""


class BatchHeader(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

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
        """When compaction may drop this batch's tombstones or marker. It takes the base timestamp's place."""
        return self.base_timestamp if self.attributes & DELETE_HORIZON_FLAG else None


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Marker(NamedTuple):
    """The end of a transaction on one partition."""

    committed: bool
    coordinator_epoch: int


def read_header(buffer: Bytes, position: int = 0) -> BatchHeader:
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


def read_varint(data: Bytes, position: int, max_bits: int = 32) -> tuple[int, int]:
    """Return a zigzag varint and the position after it. Raises IndexError at the end of the data."""
    value = data[position]
    position += 1
    if value > 0x7F:
        value &= 0x7F
        for shift in range(7, max_bits, 7):
            byte = data[position]
            position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        else:
            raise MalformedRecordError("a varint is too long")
        if value >> max_bits:
            raise MalformedRecordError("a varint is too large")
    return (value >> 1) ^ -(value & 1), position


def encode_varint(value: int) -> bytes:
    value = ((value << 1) ^ (value >> 63)) & 0xFFFF_FFFF_FFFF_FFFF
    if value < 0x80:
        return bytes((value,))
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def record_bytes(batch: Bytes) -> Bytes:
    """The records of a batch, decompressed."""
    try:
        return decompress(batch[ATTRIBUTES_POSITION + 1] & CODEC_MASK, memoryview(batch)[HEADER_BYTES:])
    except DecompressionError as error:
        raise MalformedRecordError(str(error)) from None


def iter_records(batch: Bytes) -> Iterator[Record]:
    """Parse one batch in full, which costs microseconds a record. Raises MalformedRecordError."""
    header = read_header(batch)
    return parse_records(header, record_bytes(batch) if header.record_count > 0 else b"")


def parse_records(header: BatchHeader, decompressed: Bytes) -> Iterator[Record]:
    data = bytes(decompressed)
    append_time = header.max_timestamp if header.has_log_append_time else None
    position = 0
    try:
        for _ in range(header.record_count):
            length, position = read_varint(data, position)
            end = position + length
            timestamp_delta, position = read_varint(data, position + 1, 64)
            offset_delta, position = read_varint(data, position)
            key, position = _read_bytes(data, position)
            value, position = _read_bytes(data, position)
            header_count, position = read_varint(data, position)
            headers = []
            for _ in range(header_count):
                name, position = _read_bytes(data, position)
                content, position = _read_bytes(data, position)
                if name is None:
                    raise MalformedRecordError("a record header has no name")
                headers.append((name.decode(errors="replace"), content))
            if position != end or end > len(data) or header_count < 0:
                raise MalformedRecordError("a record's fields do not add up to its length")
            timestamp = header.base_timestamp + timestamp_delta if append_time is None else append_time
            yield Record(header.base_offset + offset_delta, timestamp, key, value, tuple(headers))
    except IndexError:
        raise MalformedRecordError("a record is cut short") from None
    if position != len(data):
        raise MalformedRecordError("bytes follow the last record")


def _read_bytes(data: bytes, position: int) -> tuple[bytes | None, int]:
    length, position = read_varint(data, position)
    return (None, position) if length < 0 else (data[position : position + length], position + length)


def _encode_bytes(data: bytes | None) -> bytes:
    return b"\x01" if data is None else encode_varint(len(data)) + data


def encode_records(records: Iterable[Record], base_offset: int, base_timestamp: int) -> bytes:
    parts = []
    for offset, timestamp, key, value, headers in records:
        fields = [b"\x00", encode_varint(timestamp - base_timestamp), encode_varint(offset - base_offset)]
        fields += (_encode_bytes(key), _encode_bytes(value), encode_varint(len(headers)))
        for name, content in headers:
            fields += (_encode_bytes(name.encode()), _encode_bytes(content))
        parts.append(_encode_bytes(b"".join(fields)))
    return b"".join(parts)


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
        base_offset=0,
        length=0,
        leader_epoch=-1,
        magic=MAGIC,
        crc=0,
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


def build_marker(
    producer_id: int, producer_epoch: int, committed: bool, coordinator_epoch: int, timestamp_ms: int
) -> bytearray:
    record = (_MARKER_KEY.pack(0, committed), _MARKER_VALUE.pack(0, coordinator_epoch))
    batch = build_batch(
        [record], timestamp_ms, producer_id=producer_id, producer_epoch=producer_epoch, transactional=True
    )
    batch[ATTRIBUTES_POSITION + 1] |= CONTROL_FLAG
    seal(batch)
    return batch


def read_marker(batch: Bytes) -> Marker:
    """Read a control batch. One that compaction has emptied (record_count 0) holds no marker."""
    for record in iter_records(batch):
        key, value = record.key or b"", record.value or b""
        if len(key) >= _MARKER_KEY.size and len(value) >= _MARKER_VALUE.size:
            return Marker(_MARKER_KEY.unpack_from(key)[1] == 1, _MARKER_VALUE.unpack_from(value)[1])
    raise MalformedRecordError("the control batch holds no transaction marker")
