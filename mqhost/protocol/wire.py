"""The variable-length pieces of the wire format, which compiled codecs call."""

MAX_STRING_BYTES = 0x7FFF


class MalformedMessageError(ValueError):
    """The bytes are not a message of the expected layout."""


def read_unsigned_varint(data: memoryview, position: int) -> tuple[int, int]:
    """Return the value and the position after it."""
    value = 0
    for shift in range(0, 35, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise MalformedMessageError("a varint is longer than five bytes")


def write_unsigned_varint(out: bytearray, value: int) -> None:
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)


def read_tagged_fields(data: memoryview, position: int) -> tuple[dict[int, tuple[int, int]], int]:
    """Return where each tag's value starts and ends, and the position after them all."""
    spans = {}
    count, position = read_unsigned_varint(data, position)
    if count > 1024:
        raise MalformedMessageError(f"{count} tagged fields")
    for _ in range(count):
        tag, position = read_unsigned_varint(data, position)
        size, position = read_unsigned_varint(data, position)
        spans[tag] = position, position + size
        position += size
    return spans, position


def write_tagged_fields(out: bytearray, values: list[tuple[int, bytearray]]) -> None:
    write_unsigned_varint(out, len(values))
    for tag, value in values:
        write_unsigned_varint(out, tag)
        write_unsigned_varint(out, len(value))
        out += value
