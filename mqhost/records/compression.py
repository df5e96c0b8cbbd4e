"""The four codecs of a record batch, framed as Kafka's Java classes frame them.

cramjam is imported at first use, so that a broker that sees no compressed batch never loads it.
"""

import struct
from enum import IntEnum
from typing import TypeAlias

Bytes: TypeAlias = bytes | bytearray | memoryview

# A batch that inflates beyond this is refused. It equals the default limit on a whole request.
MAX_DECOMPRESSED_BYTES = 100 * 1024 * 1024

# Java writes snappy as the xerial library does: this header, then blocks that each begin with their size.
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_LZ4_BLOCK_BYTES = 64 * 1024
_LZ4_FLAGS_POSITION = 4
_LZ4_INDEPENDENT_BLOCKS = 0x20


class Codec(IntEnum):
    """The low three bits of a batch's attributes."""

    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class DecompressionError(ValueError):
    """The bytes are not what their codec writes."""


class DecompressedTooLargeError(DecompressionError):
    """The bytes inflate beyond the limit."""


def compress(codec: int, data: Bytes, level: int | None = None) -> Bytes:
    if not codec:
        return data
    import cramjam

    match Codec(codec):
        case Codec.GZIP:
            return memoryview(cramjam.gzip.compress(data, level=None if level == -1 else level))
        case Codec.SNAPPY:
            framed = bytearray(_XERIAL_HEADER)
            view = memoryview(data)
            for start in range(0, len(view), _XERIAL_BLOCK_BYTES):
                block = cramjam.snappy.compress_raw(view[start : start + _XERIAL_BLOCK_BYTES])
                framed += len(block).to_bytes(4, "big") + memoryview(block)
            return framed
        case Codec.LZ4:
            compressor = cramjam.lz4.Compressor(level=level or 1, content_checksum=False, block_linked=False)
            view = memoryview(data)
            # The compressor holds the GIL, so a thread that calls it lets the event loop in between blocks.
            for start in range(0, len(view), _LZ4_BLOCK_BYTES):
                compressor.compress(bytes(view[start : start + _LZ4_BLOCK_BYTES]))
            return memoryview(compressor.finish())
        case _:
            return memoryview(cramjam.zstd.compress(data, level=level))


def decompress(codec: int, data: Bytes, max_bytes: int = MAX_DECOMPRESSED_BYTES) -> Bytes:
    if not codec:
        return data
    import cramjam

    try:
        match codec:
            case Codec.GZIP:
                return memoryview(cramjam.gzip.decompress(data, max_output_size=max_bytes))
            case Codec.SNAPPY if data[: len(_XERIAL_MAGIC)] == _XERIAL_MAGIC:
                return _decompress_xerial(memoryview(data), max_bytes)
            case Codec.SNAPPY:  # librdkafka and the Go clients send one bare block.
                return memoryview(cramjam.snappy.decompress_raw(data, max_output_size=max_bytes))
            case Codec.LZ4:
                flags = data[_LZ4_FLAGS_POSITION] if len(data) > _LZ4_FLAGS_POSITION else 0
                if not flags & _LZ4_INDEPENDENT_BLOCKS:
                    raise DecompressionError("Java clients read only lz4 frames of independent blocks")
                return memoryview(cramjam.lz4.decompress(data, max_output_size=max_bytes))
            case Codec.ZSTD:
                return memoryview(cramjam.zstd.decompress(data, max_output_size=max_bytes))
    except cramjam.OutputLimitExceededError:
        raise DecompressedTooLargeError(f"the records inflate to more than {max_bytes} bytes") from None
    except cramjam.DecompressionError as error:
        raise DecompressionError(f"the records are not valid {Codec(codec).name.lower()}: {error}") from None
    raise DecompressionError(f"there is no compression codec {codec}")


def _decompress_xerial(data: memoryview, max_bytes: int) -> bytearray:
    import cramjam

    plain = bytearray()
    position = len(_XERIAL_HEADER)
    while position < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start], "big")
        if position > len(data):
            raise DecompressionError("a snappy block is cut short")
        block = cramjam.snappy.decompress_raw(data[start:position], max_output_size=max_bytes - len(plain))
        plain += memoryview(block)
    return plain
