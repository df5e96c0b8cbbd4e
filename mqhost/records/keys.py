"""The keys and offsets of a stored batch, for compaction, which reads millions and wants nothing else.

This is `record.record_spans` tuned for speed. It hands over lists, a piece of a batch at a time, and it
trusts the layout, because a stored batch has passed `scan.py` and its checksum.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from mqhost.records.batch import BatchHeader
from mqhost.records.compression import Bytes
from mqhost.records.record import UNUSUAL, MalformedRecordError, field_sizes, quick_to_index, read_varint

# What a record says about its key. A record with no key says nothing, and nor does one that was superseded.
NOTHING, VALUE, TOMBSTONE = range(3)

_RECORDS_PER_PIECE = 256
_RECORD_WORK = 8  # More than a record costs, so that compaction holds the loop for under a millisecond.


class KeyedRecords(NamedTuple):
    """Consecutive records, as one list for each of their fields."""

    keys: list[bytes]
    offsets: Sequence[int]
    kinds: bytearray  # NOTHING, VALUE or TOMBSTONE.

    def after(self, count: int) -> "KeyedRecords":
        return KeyedRecords(self.keys[count:], self.offsets[count:], self.kinds[count:])


def record_bounds(data: Bytes, count: int) -> Iterator[list[int]]:
    """For each piece of a batch, where its records start, and then where the last ends.

    A piece is little work: it has few records, and only its last can be large. Raises MalformedRecordError.
    """
    sizes, position = field_sizes(), 0
    try:
        while count > 0:
            bounds = [position]
            for _ in range(min(count, _RECORDS_PER_PIECE)):
                size = sizes[data[position]][data[position + 1]]
                if size == UNUSUAL:
                    length, position = read_varint(data, position)
                    bounds.append(position := position + length)
                    break
                bounds.append(position := position + size)
            count -= len(bounds) - 1
            yield bounds
    except IndexError:
        raise MalformedRecordError("a record is cut short") from None
    if position != len(data):
        raise MalformedRecordError("the records do not end where their batch does")


def work_of(bounds: list[int]) -> int:
    """What to tell a pacer after hashing or copying a piece."""
    return _RECORD_WORK * (len(bounds) - 1) + ((bounds[-1] - bounds[0]) >> 9)


def keyed_records(header: BatchHeader, data: Bytes) -> Iterator[tuple[KeyedRecords, int]]:
    """Each piece of a batch's decompressed records, and the work that it stands for."""
    data = quick_to_index(data, header.record_count)
    next_offset = header.base_offset
    for bounds in record_bounds(data, header.record_count):
        starts = bounds[:-1]
        keys, kinds = _read_keys(data, starts)
        offsets: Sequence[int]
        if header.has_gaps:
            offsets = _read_offsets(data, starts, header.base_offset)
        else:
            offsets = range(next_offset, next_offset := next_offset + len(starts))
        yield KeyedRecords(keys, offsets, kinds), work_of(bounds)


def _read_keys(data: Bytes, starts: list[int]) -> tuple[list[bytes], bytearray]:
    keys: list[Bytes] = []
    kinds = bytearray([VALUE]) * len(starts)
    for at in starts:
        # Skip three varints. Each ends at its first byte below 0x80.
        while data[at] >= 0x80:  # The length.
            at += 1
        at += 2  # The attributes too.
        while data[at] >= 0x80:  # The timestamp.
            at += 1
        at += 1
        while data[at] >= 0x80:  # The offset.
            at += 1
        size = data[at + 1]
        if size & 0x81:  # The key is long, or null.
            size, at = read_varint(data, at + 1)
            if size < 0:
                kinds[len(keys)] = NOTHING
                keys.append(b"")
                continue
        else:
            size, at = size >> 1, at + 2
        end = at + size
        if data[end] & 1:  # Zigzag keeps the sign of the value's length in its lowest bit.
            kinds[len(keys)] = TOMBSTONE
        keys.append(data[at:end])
    return cast(list[bytes], keys) if isinstance(data, bytes) else list(map(bytes, keys)), kinds


def _read_offsets(data: Bytes, starts: list[int], base_offset: int) -> list[int]:
    offsets = []
    for at in starts:
        while data[at] >= 0x80:  # The length.
            at += 1
        at += 2
        while data[at] >= 0x80:  # The timestamp.
            at += 1
        offsets.append(base_offset + read_varint(data, at + 1)[0])
    return offsets
