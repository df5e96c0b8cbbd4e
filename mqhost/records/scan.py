"""The hottest loop in a broker: proving that every record of a batch is well formed, without building any.

`record.py` describes the layout and reads it plainly. This file reads it again, tuned for speed, in two ways.
`_walk` checks records one at a time. But a producer's records are often all the same size, and then they
form a table, in which only the timestamp, the offset and the contents differ:

    length  attributes  timestamp  offset  key length  key  value length  value  headers
    17      0           0          0       2           ..   9             ..     0
    17      0           0          1       2           ..   9             ..     0
    17      0           3          2       2           ..   9             ..     0

`_skip_alike` checks such records a column at a time: one strided slice takes the same byte from every record,
and one comparison in C checks them all. Invariant: both ways accept exactly the same records.

The scan goes in steps, so that its caller can give the event loop a turn between them (see `pacing.py`). An
ordinary batch takes one or two. A record can have millions of headers, so a step may end among them.
"""

import sys
from functools import cache

from mqhost.records.compression import Bytes
from mqhost.records.record import MalformedRecordError, read_varint

_SHORTEST_RUN = 24  # For fewer records than this, checking columns costs more than walking.
_LONGEST_RUN = 4096
_MOST_COLUMNS = 48  # A record with many headers has too many lengths to be worth checking by column.
_LONGEST_WALK = 4095
_FIELDS_PER_STEP = 16_384  # Each header has two fields: a name and a value. So this must be even.
_SKIP_WORK = 200
_LARGEST_COPIED_BYTES = 256  # Slicing bytes is far faster than slicing a view, so copy small records first.

# Java reads any negative length as null. librdkafka reads only -1, and hangs on any other, so refuse those.
_NULL = 1  # -1, in zigzag form.
_BELOW_NULL = "a key, value or header has a length below -1"
_WRONG_LENGTH = "a record's fields do not add up to its length"

_FINAL_BYTES = bytes(range(0x80))  # Those that end a varint.
_EVEN_FINAL_BYTES = bytes(range(0, 0x80, 2))  # Zigzag keeps the sign in the lowest bit.
_EVEN_CONTINUED_BYTES = bytes(range(0x80, 0x100, 2))


class Scan:
    """Checks that the data is exactly `count` records. Call `step` until `is_done`, then read the results."""

    def __init__(self, data: Bytes, count: int) -> None:
        self.data, self.count = data, count
        self.is_done = False
        # The results:
        self.lowest_delta, self.highest_delta = 2**63, -(2**63)  # Of the timestamps.
        self.has_null_key = False
        self.is_numbered = True  # Whether the offset deltas count up from 0.
        # How far the scan has come:
        self.index = self.position = 0  # Of the next record.
        self.last_start = 0  # The position of the last record that was walked.
        self.header_fields = 0  # How many the last walk checked.
        self.stride = 1  # How many records to walk before the next try at skipping.
        self.unchecked_headers: tuple[int, int] | None = None  # Their position, and how many fields are left.

    def step(self) -> int:
        """Check some more, and return the work that this took. Raises MalformedRecordError."""
        data, count, first_index = self.data, self.count, self.index
        try:
            if self.unchecked_headers:
                work = _resume_headers(data, self, *self.unchecked_headers)
            else:
                is_short = count - first_index <= _SHORTEST_RUN
                _walk(data, self, count if is_short else min(first_index + self.stride, count))
                work = self.index - first_index + (self.header_fields >> 2)
                if not is_short and not self.unchecked_headers:
                    work += self._try_skipping()
        except IndexError:
            raise MalformedRecordError("a record is cut short") from None
        if self.index >= count and not self.unchecked_headers:
            if self.position != len(data):
                raise MalformedRecordError("bytes follow the last record")
            self.is_done = True
        return work

    def _try_skipping(self) -> int:
        """Each miss doubles the wait for the next try, so records of mixed sizes pay for few tries."""
        if _skip_alike(self.data, self, self.count):
            self.stride = 1
            return _SKIP_WORK
        self.stride = min(self.stride * 2 + 1, _LONGEST_WALK)
        return _SKIP_WORK // 10


def _walk(data: Bytes, scan: Scan, end_index: int) -> None:
    """Varints of one or two bytes are decoded in line and left in zigzag form, which is twice the value."""
    end = start = scan.position
    last_timestamp, header_fields = -1, 0
    for number in range(2 * scan.index, 2 * end_index, 2):
        start = end
        length = data[start]
        if length < 0x80:
            at = start + 2
        elif (byte := data[start + 1]) < 0x80:
            length += (byte << 7) - 0x80
            at = start + 3
        else:
            length, at = _read_zigzag(data, start)
            at += 1
        end = at - 1 + (length >> 1)  # `at` has already skipped the attributes.

        timestamp = data[at]
        if timestamp < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            timestamp += (byte << 7) - 0x80
            at += 2
        else:
            timestamp, at = _read_zigzag(data, at, 64)
        if timestamp != last_timestamp:
            last_timestamp = timestamp
            delta = (timestamp >> 1) ^ -(timestamp & 1)
            if delta > scan.highest_delta:
                scan.highest_delta = delta
            if delta < scan.lowest_delta:
                scan.lowest_delta = delta

        offset = data[at]
        if offset < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            offset += (byte << 7) - 0x80
            at += 2
        elif (third := data[at + 2]) < 0x80:
            offset += (byte << 7) + (third << 14) - 0x4080
            at += 3
        else:
            offset, at = _read_zigzag(data, at)
        if offset != number:
            scan.is_numbered = False

        size = data[at]
        if size < 0x80:
            at += 1
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif size == _NULL:
            scan.has_null_key = True
        else:
            raise MalformedRecordError(_BELOW_NULL)

        size = data[at]
        if size < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            size += (byte << 7) - 0x80
            at += 2
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif size != _NULL:
            raise MalformedRecordError(_BELOW_NULL)

        fields = data[at]
        if not fields:
            at += 1
        else:
            fields, at = (fields, at + 1) if fields < 0x80 else _read_zigzag(data, at)
            if fields & 1:
                raise MalformedRecordError("a record has a negative number of headers")
            if header_fields + fields > _FIELDS_PER_STEP and not length & 1:
                scan.unchecked_headers, end_index = (at, fields), number // 2 + 1
                break
            header_fields += fields
            at = at if length & 1 else _skip_header_fields(data, at, fields)
        if at != end or length & 1:
            raise MalformedRecordError(_WRONG_LENGTH)
    if end > len(data):
        raise IndexError
    scan.position, scan.last_start, scan.index, scan.header_fields = end, start, end_index, header_fields


def _resume_headers(data: Bytes, scan: Scan, at: int, fields: int) -> int:
    """Check one step's worth of the headers at which a walk stopped, and return the work."""
    count = min(_FIELDS_PER_STEP, fields)
    at = _skip_header_fields(data, at, count)
    scan.unchecked_headers = (at, fields - count) if count < fields else None
    if count == fields and at != scan.position:
        raise MalformedRecordError(_WRONG_LENGTH)
    return count >> 2


def _read_zigzag(data: Bytes, at: int, max_bits: int = 32) -> tuple[int, int]:
    value, at = read_varint(data, at, max_bits)
    return (value << 1) ^ (value >> 63), at


def _skip_header_fields(data: Bytes, at: int, count: int) -> int:
    for field in range(count):  # A name and a value for each header.
        size = data[at]
        if size < 0x80:
            at += 1
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif not field & 1:
            raise MalformedRecordError("a record header has no name")
        elif size != _NULL:
            raise MalformedRecordError(_BELOW_NULL)
    return at


def _skip_alike(data: Bytes, scan: Scan, count: int) -> bool:
    """Pass over the records that are laid out like the one just walked. Return whether there were many."""
    model, start = scan.last_start, scan.position
    size = start - model
    run = min(count - scan.index, (len(data) - start) // size, _LONGEST_RUN)
    if run < _SHORTEST_RUN or not data[model] == data[start] == data[start + size] == data[start + 7 * size]:
        return False
    fixed, timestamp_bytes, offset_bytes = _layout(data, model)
    if len(fixed) > _MOST_COLUMNS or len(timestamp_bytes) > 2 or len(offset_bytes) > 3:
        return False

    block: Bytes = memoryview(data)[start : start + size * run]
    if size <= _LARGEST_COPIED_BYTES:
        block = bytes(block)

    def column(at: int) -> Bytes:
        """The byte at one place in each record. Left as a view, which is quicker to compare than to copy."""
        return block[at - model : size * run : size]

    for at in fixed:
        values, value = column(at), bytes((data[at],))
        if values != value * run:
            run -= len(bytes(values).lstrip(value))
            if not run:
                return False
    for at, expected in zip(offset_bytes, _offset_columns(len(offset_bytes)), strict=True):
        if column(at) != expected[scan.index : scan.index + run]:
            return False

    # Timestamps differ between records, so only their width is fixed. Negative ones are left to `_walk`.
    low = bytes(column(timestamp_bytes[0]))
    if len(timestamp_bytes) == 1:
        if low.translate(None, _EVEN_FINAL_BYTES):
            return False
        zigzags = set(low)
    else:
        high = bytes(column(timestamp_bytes[1]))
        if low.translate(None, _EVEN_CONTINUED_BYTES) or high.translate(None, _FINAL_BYTES):
            return False
        pairs = bytearray(2 * run)
        pairs[::2], pairs[1::2] = (low, high) if sys.byteorder == "little" else (high, low)
        zigzags = {pair >> 8 << 7 | pair & 0x7F for pair in set(memoryview(pairs).cast("H"))}
    scan.lowest_delta = min(scan.lowest_delta, min(zigzags) >> 1)
    scan.highest_delta = max(scan.highest_delta, max(zigzags) >> 1)
    scan.position += size * run
    scan.index += run
    return run >= _SHORTEST_RUN


def _layout(data: Bytes, start: int) -> tuple[list[int], range, range]:
    """Where a valid record has its lengths and counts, its timestamp delta and its offset delta."""
    _, after_length = read_varint(data, start)
    _, after_timestamp = read_varint(data, after_length + 1, 64)
    _, at = read_varint(data, after_timestamp)
    timestamp_bytes, offset_bytes = range(after_length + 1, after_timestamp), range(after_timestamp, at)
    fixed = list(range(start, after_length))
    field, fields = 0, 3  # The key, the value and the count of headers, which adds two for each header.
    while field < fields and len(fixed) <= _MOST_COLUMNS:
        number, after = read_varint(data, at)
        fixed += range(at, after)
        if field == 2:
            fields, at = fields + 2 * number, after
        else:
            at = after + max(number, 0)
        field += 1
    return fixed, timestamp_bytes, offset_bytes


@cache
def _offset_columns(width: int) -> list[bytes]:
    """Each byte of the offset deltas 0, 1, 2 and so on, for as many as fit in varints of one width."""
    count = 1 << (7 * width - 1)
    columns = []
    for place in range(width):
        more = 0x80 if place < width - 1 else 0
        if place == 0:
            cycle = bytes(value | more for value in range(0, 0x80, 2))
        else:
            cycle = b"".join(bytes((value | more,)) * (1 << (7 * place - 1)) for value in range(0x80))
        columns.append(cycle * (count // len(cycle)))
    return columns
