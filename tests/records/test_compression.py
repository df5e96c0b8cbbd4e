import random

import pytest

from mqhost.records.compression import (
    Codec,
    DecompressedTooLargeError,
    DecompressionError,
    compress,
    decompress,
)

CODECS = [Codec.GZIP, Codec.SNAPPY, Codec.LZ4, Codec.ZSTD]


@pytest.mark.parametrize("codec", CODECS)
def test_data_comes_back_up_to_the_limit_and_no_further(codec):
    data = random.Random(0).randbytes(1000) * 300
    packed = compress(codec, memoryview(data))
    assert len(packed) < len(data) // 4
    assert decompress(codec, packed, len(data)) == data
    with pytest.raises(DecompressedTooLargeError):
        decompress(codec, packed, len(data) - 1)
    with pytest.raises(DecompressionError):
        decompress(codec, packed[: len(packed) // 2])


def test_snappy_is_read_with_and_without_javas_framing():
    block = b"\x02\x04hi"
    framed = b"\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x04" + block
    assert compress(Codec.SNAPPY, b"hi") == framed
    assert decompress(Codec.SNAPPY, block) == decompress(Codec.SNAPPY, framed) == b"hi"


def test_lz4_blocks_that_java_cannot_read_are_refused():
    import cramjam

    compressor = cramjam.lz4.Compressor(block_linked=True)
    compressor.compress(bytes(200_000))
    with pytest.raises(DecompressionError, match="independent"):
        decompress(Codec.LZ4, bytes(compressor.finish()))
