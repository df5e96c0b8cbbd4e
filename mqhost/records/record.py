"""One record inside a batch: how it is laid out, read and written.

    length             varint   of all that follows
    attributes         1 byte   unused
    timestamp delta    varint   from the batch's base timestamp
    offset delta       varint   from the batch's base offset
    key                varint length (-1 for null), then the bytes
    value              the same. A null value is a *tombstone*: it tells compaction to delete the key
    headers            varint count, then a name and a value for each, laid out like the key

A varint holds seven bits in each byte, lowest first, and sets the top bit of every byte but the last.
The number is *zigzagged* first (0, -1, 1, -2 become 0, 1, 2, 3), so that small negative ones are short too.

`record_spans` is the plain reader of this layout. Tuned ones check produced records (`scan.py`) and serve
compaction (`keys.py`, `rewrite.py`), and tests hold them to the plain one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from mqhost.records.compression import Bytes

NULL_LENGTH = 1  # -1, in zigzag form.
UNUSUAL = 2**40  # In `field_sizes`. It is larger than any batch, so adding it to a position cannot go unseen.

_ONE_BYTE_VALUES = [(zigzag >> 1) ^ -(zigzag & 1) for zigzag in range(0x80)]
_LARGEST_COPIED_BYTES = 2 * 1024 * 1024  # Bytes parse faster than a view, but a longer copy delays others.
_LARGEST_COPIED_RECORD_BYTES = 1024  # Copying larger records costs more than it saves.


class MalformedRecordError(ValueError):
    """The records inside a batch do not follow the layout."""


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class RecordSpan(NamedTuple):
    """Where a record lies, and its fields up to the key. The rest can be of any size, and is left unread."""

    start: int
    key_position: int  # Of the key's length.
    value_position: int  # Of the value's length.
    end: int
    length: int
    timestamp_delta: int
    offset_delta: int
    key: Bytes | None
    is_tombstone: bool


@dataclass(slots=True)
class Run:
    """Consecutive records that a shortcut of `scan.py` found well formed and correctly numbered."""

    record_count: int
    end: int
    lowest_delta: int  # Of the timestamps.
    highest_delta: int
    has_null_key: bool


def record_spans(data: Bytes, count: int) -> Iterator[RecordSpan]:
    """Each record in a batch's decompressed bytes. Raises MalformedRecordError."""
    if not isinstance(data, bytes):
        data = bytes(data) if len(data) <= _LARGEST_COPIED_BYTES else memoryview(data)
    end = 0
    try:
        for _ in range(count):
            start = end
            length, position = read_varint(data, start)
            end = position + length
            timestamp_delta, position = read_varint(data, position + 1, 64)
            offset_delta, key_position = read_varint(data, position)
            key_bytes, position = read_varint(data, key_position)
            key = None if key_bytes < 0 else data[position : (position := position + key_bytes)]
            is_tombstone = data[position] & 1 == 1  # Zigzag keeps the sign of a length in its lowest bit.
            yield tuple.__new__(
                RecordSpan,
                (
                    start,
                    key_position,
                    position,
                    end,
                    length,
                    timestamp_delta,
                    offset_delta,
                    key,
                    is_tombstone,
                ),
            )
    except IndexError:
        raise MalformedRecordError("a record is cut short") from None
    if end != len(data):
        raise MalformedRecordError("bytes follow the last record")


def parse_records(
    decompressed: Bytes, count: int, base_offset: int, timestamp_of: Callable[[int], int]
) -> Iterator[Record]:
    """Each record in full. Raises MalformedRecordError."""
    data = bytes(decompressed)
    try:
        for _, _, position, end, _, timestamp_delta, offset_delta, key, _ in record_spans(data, count):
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
            yield tuple.__new__(
                Record,
                (base_offset + offset_delta, timestamp_of(timestamp_delta), key, value, tuple(headers)),
            )
    except IndexError:
        raise MalformedRecordError("a record is cut short") from None


def encode_front(timestamp_delta: int, offset_delta: int, rest_bytes: int) -> bytes:
    """A record up to its key. `rest_bytes` is the size of the encoded key, value and headers."""
    deltas = encode_varint(timestamp_delta) + encode_varint(offset_delta)
    return encode_varint(1 + len(deltas) + rest_bytes) + b"\x00" + deltas


def encode_records(records: Iterable[Record], base_offset: int, base_timestamp: int) -> bytes:
    parts: list[bytes] = []
    for offset, timestamp, key, value, headers in records:
        fields = [_encode_bytes(key), _encode_bytes(value), encode_varint(len(headers))]
        for name, content in headers:
            fields += (_encode_bytes(name.encode()), _encode_bytes(content))
        rest = b"".join(fields)
        parts += (encode_front(timestamp - base_timestamp, offset - base_offset, len(rest)), rest)
    return b"".join(parts)


def read_varint(data: Bytes, position: int, max_bits: int = 32) -> tuple[int, int]:
    """Return a zigzag varint and the position after it. Raises IndexError at the end of the data."""
    value = data[position]
    if value < 0x80:
        return _ONE_BYTE_VALUES[value], position + 1
    value, shift = value & 0x7F, 7
    while (byte := data[position := position + 1]) >= 0x80:
        value |= (byte & 0x7F) << shift
        if (shift := shift + 7) >= max_bits:
            raise MalformedRecordError("a varint is too long")
    value |= byte << shift
    if value >> max_bits:
        raise MalformedRecordError("a varint is too large")
    return (value >> 1) ^ -(value & 1), position + 1


@cache
def field_sizes() -> list[list[int]]:
    """`field_sizes()[first byte][second byte]`: the size of a varint length plus the bytes that it counts.

    Python looks this up several times faster than it decodes a varint. It fits a key, a value or a whole
    record. The size is `UNUSUAL` if the length is negative or takes over two bytes, which it does from 8 KiB.
    """
    sizes = [[UNUSUAL] * 0x100] * 0x100
    for low in range(0x40):
        sizes[2 * low] = [1 + low] * 0x100
        sizes[0x80 + 2 * low] = [2 + low + 0x40 * high for high in range(0x80)] + [UNUSUAL] * 0x80
    return sizes


def quick_to_index(data: Bytes, count: int) -> Bytes:
    """The same `count` records, as `bytes` if that is worth the copy."""
    is_small = len(data) <= min(count * _LARGEST_COPIED_RECORD_BYTES, _LARGEST_COPIED_BYTES)
    return bytes(data) if is_small else data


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


def _read_bytes(data: bytes, position: int) -> tuple[bytes | None, int]:
    length, position = read_varint(data, position)
    return (None, position) if length < 0 else (data[position : position + length], position + length)


def _encode_bytes(data: bytes | None) -> bytes:
    return b"\x01" if data is None else encode_varint(len(data)) + data
