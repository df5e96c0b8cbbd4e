"""The zigzag varints of Avro's numbers and of the path to a Protobuf message."""

from mqhost.schema_registry.formats.errors import InvalidValueError


def varint(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    result = bytearray()
    while rest > 0x7F:
        result.append(rest & 0x7F | 0x80)
        rest >>= 7
    result.append(rest)
    return bytes(result)


class Cursor:
    """Reads a record's bytes from the start, and refuses to read past their end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    @property
    def bytes_left(self) -> int:
        return len(self._data) - self._position

    def take(self, size_bytes: int) -> bytes:
        if not 0 <= size_bytes <= self.bytes_left:
            raise InvalidValueError("The data ends sooner than its schema says.")
        self._position += size_bytes
        return self._data[self._position - size_bytes : self._position]

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80 and number < 2**64:
                return (number >> 1) ^ -(number & 1)
        raise InvalidValueError("The data holds a number of more than 64 bits.")
