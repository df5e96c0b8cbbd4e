"""Compression as steps (see `pacing.py`): small work is done on the spot, and the rest in a thread.

A batch does not say how far it inflates, and 3 KiB of zstd can become 100 MiB. So the first attempt stops at
a size that every client's default batch fits in, and only a batch that passes it is inflated in a thread.
"""

from functools import partial

from mqhost.pacing import NEEDS_MEMORY, Steps
from mqhost.records.batch import BatchHeader, assemble_batch
from mqhost.records.compression import (
    MAX_DECOMPRESSED_BYTES,
    Bytes,
    Codec,
    DecompressedTooLargeError,
    decompress,
)

ORDINARY_BATCH_BYTES = 2 * 1024 * 1024

_INLINE_GZIP_BYTES = 64 * 1024  # gzip is ten times slower than the other codecs.
_INLINE_COMPRESSION_BYTES = 8 * 1024  # The highest levels take a microsecond for each byte.


def inflate(codec: int, compressed: Bytes) -> Steps[Bytes]:
    """The records of a batch, from the bytes after its header. Raises DecompressionError."""
    if codec == Codec.NONE:
        return compressed
    attempt = partial(_inflate_if_ordinary, codec, compressed)
    is_quick = len(compressed) <= (_INLINE_GZIP_BYTES if codec == Codec.GZIP else ORDINARY_BATCH_BYTES // 2)
    data: Bytes | None = attempt() if is_quick else (yield attempt)
    if data is None:
        yield NEEDS_MEMORY
        data = yield partial(decompress, codec, compressed, MAX_DECOMPRESSED_BYTES)
    yield len(data) >> 10
    return data


def _inflate_if_ordinary(codec: int, compressed: Bytes) -> Bytes | None:
    try:
        return decompress(codec, compressed, ORDINARY_BATCH_BYTES)
    except DecompressedTooLargeError:
        return None


def assemble(header: BatchHeader, records: Bytes, level: int | None = None) -> Steps[bytearray]:
    """What `assemble_batch` returns."""
    call = partial(assemble_batch, header, records, level)
    if header.codec and len(records) > _INLINE_COMPRESSION_BYTES:
        batch: bytearray = yield call
        return batch
    yield len(records) >> (3 if header.codec else 10)
    return call()
