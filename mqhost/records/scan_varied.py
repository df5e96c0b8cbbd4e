"""A shortcut of `scan.py`, for what most apps send: records of varied sizes, with a key and a few headers.

Each step of Python costs about as much as copying a whole record, so this loop takes as few as it can:

- It decodes no length. A table says how far to jump from a field's first bytes (`record.field_sizes`). For a
  length that is wrong or merely unusual, the table jumps far past the end, and that stops the run.
- It decodes no offset. The bytes must equal those of the next number.
- It decodes a timestamp only when its bytes change, which is once a millisecond.
- Neighbours nearly always spend as many bytes as each other on those two. So all fields up to the key lie at
  known places, and one call of `struct` reads them.
"""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

from mqhost.records.compression import Bytes
from mqhost.records.record import (
    NULL_LENGTH,
    UNUSUAL,
    MalformedRecordError,
    Run,
    encode_varint,
    field_sizes,
    read_varint,
)

SHORTEST_VARIED_RUN = 14  # For fewer records than this, setting out costs more than it saves.

# By their width in bytes, the offset deltas that are worth keeping encoded. librdkafka stops at 10,000.
_OFFSET_DELTAS = {1: range(64), 2: range(64, 8192), 3: range(8192, 10_000)}
_UNUSUAL_HEADER_COUNT = 0b1110_0001  # The bits of a zigzag byte that mean a count below 0 or above 15.


def pass_varied(data: Bytes, model: int, start: int, index: int, end_index: int) -> Run | None:
    """The ordinary records from `start` on, numbered from `index` up to `end_index` at most.

    Their timestamps must be as wide as that of the valid record at `model`.
    """
    if index >= _OFFSET_DELTAS[3].stop:
        return None
    timestamp_position = read_varint(data, model)[1] + 1
    timestamp_width = read_varint(data, timestamp_position, 64)[1] - timestamp_position
    offset_width = len(encode_varint(index))
    first = _OFFSET_DELTAS[offset_width].start
    offsets = _encoded_offsets(offset_width)[index - first : end_index - first]
    read_front, key_position = _front_reader(timestamp_width, offset_width)
    sizes, nullable_sizes, name_sizes, short_sizes = _tables()

    size_bytes, last_timestamp, has_null_key = len(data), None, False
    timestamp_deltas: list[int] = []
    try:
        for expected_offset in offsets:
            low, high, timestamp, offset, key_low, key_high = read_front(data, start)
            end = start + sizes[low][high]
            front = start
            if low < 0x80:  # The length has only one byte, so all that follows lies one byte earlier.
                front -= 1
                _, _, timestamp, offset, key_low, key_high = read_front(data, front)
            at = front + key_position + nullable_sizes[key_low][key_high]
            at += nullable_sizes[data[at]][data[at + 1]]  # The value.
            fields = data[at]  # Twice the count of headers, as it is zigzagged.
            at += 1
            if fields & _UNUSUAL_HEADER_COUNT:
                break
            while fields:
                at += name_sizes[data[at]]
                at += short_sizes[data[at]] or sizes[data[at]][data[at + 1]]
                fields -= 2
            if at != end or end > size_bytes or offset != expected_offset:
                break
            if timestamp != last_timestamp:
                delta, after = read_varint(data, front + 3, 64)
                if after != front + 3 + timestamp_width:
                    break
                timestamp_deltas.append(delta)
                last_timestamp = timestamp
            if key_low == NULL_LENGTH:
                has_null_key = True
            start = end
        else:
            expected_offset = None
    except (IndexError, struct.error, MalformedRecordError):
        pass  # The walk will say what is wrong, if anything is.
    if not timestamp_deltas:
        return None
    passed = len(offsets) if expected_offset is None else offsets.index(expected_offset)
    return Run(passed, start, min(timestamp_deltas), max(timestamp_deltas), has_null_key)


def _format(width: int) -> str:
    """For `struct` to read so many bytes. They are only compared, which is quickest if they are a number."""
    return {1: "B", 2: "H"}.get(width, f"{width}s")


@cache
def _front_reader(timestamp_width: int, offset_width: int) -> tuple[Callable[..., tuple[Any, ...]], int]:
    """A reader of two bytes of length, the timestamp, the offset and two more, and where those two lie."""
    front = struct.Struct(f"<BBx{_format(timestamp_width)}{_format(offset_width)}BB")
    return front.unpack_from, front.size - 2


@cache
def _encoded_offsets(width: int) -> list[object]:
    encoded = b"".join(map(encode_varint, _OFFSET_DELTAS[width]))
    return [offset for (offset,) in struct.iter_unpack(f"<{_format(width)}", encoded)]


@cache
def _tables() -> tuple[list[list[int]], list[list[int]], list[int], list[int]]:
    """Sizes by two bytes: of a record, and of a key or value, which may be null.

    Then by one byte, which is quicker: of a header's name, and of its value, or 0 if that takes two bytes.
    """
    sizes = field_sizes()
    nullable_sizes = sizes.copy()
    nullable_sizes[NULL_LENGTH] = [1] * 0x100
    name_sizes = [row[0] for row in sizes[:0x80]] + [UNUSUAL] * 0x80
    short_sizes = [row[0] for row in nullable_sizes[:0x80]] + [0] * 0x80
    return sizes, nullable_sizes, name_sizes, short_sizes
