"""A shortcut of `scan.py`, for records that are all the same size.

Such records form a table, in which only the timestamp, the offset and the contents differ:

    length  attributes  timestamp  offset  key length  key  value length  value  headers
    17      0           0          0       2           ..   9             ..     0
    17      0           0          1       2           ..   9             ..     0
    17      0           3          2       2           ..   9             ..     0

So check them a column at a time: one strided slice takes the same byte from every record, and one comparison
in C checks them all.
"""

import sys
from functools import cache

from mqhost.records.compression import Bytes
from mqhost.records.record import Run, read_varint

SHORTEST_UNIFORM_RUN = 24  # For fewer records than this, checking columns costs more than walking.

_LONGEST_RUN = 4096
_MOST_COLUMNS = 48  # A record with many headers has too many lengths to be worth checking by column.
_LARGEST_COPIED_BYTES = 256  # Slicing bytes is far faster than slicing a view, so copy small records first.

_FINAL_BYTES = bytes(range(0x80))  # Those that end a varint.
_EVEN_FINAL_BYTES = bytes(range(0, 0x80, 2))  # Zigzag keeps the sign in the lowest bit.
_EVEN_CONTINUED_BYTES = bytes(range(0x80, 0x100, 2))


def pass_uniform(data: Bytes, model: int, start: int, index: int, count: int) -> Run | None:
    """The records from `start` on that are laid out like the valid one at `model`, just before them.

    The first of them is number `index` of the batch's `count`.
    """
    size = start - model
    run = min(count - index, (len(data) - start) // size, _LONGEST_RUN)
    if run < SHORTEST_UNIFORM_RUN:
        return None
    if not data[model] == data[start] == data[start + size] == data[start + 7 * size]:
        return None
    fixed, timestamp_bytes, offset_bytes = _layout(data, model)
    if len(fixed) > _MOST_COLUMNS or len(timestamp_bytes) > 2 or len(offset_bytes) > 3:
        return None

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
                return None
    for at, expected in zip(offset_bytes, _offset_columns(len(offset_bytes)), strict=True):
        if column(at) != expected[index : index + run]:
            return None

    # Timestamps differ between records, so only their width is fixed. Negative ones are left to the walk.
    low = bytes(column(timestamp_bytes[0]))
    if len(timestamp_bytes) == 1:
        if low.translate(None, _EVEN_FINAL_BYTES):
            return None
        zigzags = set(low)
    else:
        high = bytes(column(timestamp_bytes[1]))
        if low.translate(None, _EVEN_CONTINUED_BYTES) or high.translate(None, _FINAL_BYTES):
            return None
        pairs = bytearray(2 * run)
        pairs[::2], pairs[1::2] = (low, high) if sys.byteorder == "little" else (high, low)
        zigzags = {pair >> 8 << 7 | pair & 0x7F for pair in set(memoryview(pairs).cast("H"))}
    # The model has shown whether these records have keys.
    return Run(run, start + size * run, min(zigzags) >> 1, max(zigzags) >> 1, has_null_key=False)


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
