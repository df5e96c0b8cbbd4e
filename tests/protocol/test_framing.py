"""The frames of a stream are the same however the stream is cut into reads."""

import pytest

from mqhost.protocol.framing import SIZE_PREFIX, FrameParser, FrameSizeError

BODIES = [b"first", b"", bytes(range(256)) * 40, b"last"]
STREAM = b"".join(SIZE_PREFIX.pack(len(body)) + body for body in BODIES)


def new_parser(scratch=None):
    return FrameParser(scratch or memoryview(bytearray(512)), lambda size: memoryview(bytearray(size)))


def feed(parser, data, max_frame_bytes=2**30):
    while data:
        space = parser.free_space()
        written = min(len(space), len(data))
        space[:written], data = data[:written], data[written:]
        yield from parser.take(written, max_frame_bytes)


@pytest.mark.parametrize("read_bytes", [1, 3, 7, 500, len(STREAM)])
def test_parsers_that_share_a_scratch_buffer_find_the_same_frames_in_reads_of_any_size(read_bytes):
    scratch = memoryview(bytearray(512))
    found = {new_parser(scratch): [], new_parser(scratch): []}
    for start in range(0, len(STREAM), read_bytes):
        for parser, frames in found.items():
            frames += feed(parser, STREAM[start : start + read_bytes])
            scratch[:] = b"\xff" * len(scratch)
    assert list(found.values()) == [BODIES, BODIES]


@pytest.mark.parametrize("size_bytes", [-1, 6])
def test_the_frames_before_one_of_a_wrong_size_are_delivered(size_bytes):
    frames = feed(new_parser(), STREAM[:9] + SIZE_PREFIX.pack(size_bytes), max_frame_bytes=5)
    assert next(frames) == b"first"
    with pytest.raises(FrameSizeError):
        next(frames)


def test_announcing_a_huge_frame_reserves_little():
    parser = new_parser()
    assert not list(feed(parser, SIZE_PREFIX.pack(2**30) + b"x"))
    assert len(parser.free_space()) < 4096
