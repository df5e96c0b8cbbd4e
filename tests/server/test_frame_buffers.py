"""A request's memory is used again, but never while anything can still see it."""

import asyncio

import pytest

from mqhost.clock import Clock
from mqhost.server import frame_buffers
from mqhost.server.frame_buffers import FrameBuffers

LARGE_BYTES = 500_000


@pytest.fixture
def buffers():
    return FrameBuffers(Clock())


def test_a_buffer_is_used_again_only_once_the_last_view_of_any_part_of_it_is_gone(buffers):
    async def story():
        part = buffers.allocate(LARGE_BYTES)[100:105]
        part[:] = b"first"
        memory = part.obj
        other = buffers.allocate(LARGE_BYTES)
        other[:] = bytes(LARGE_BYTES)
        assert part == b"first"
        del part
        again = buffers.allocate(LARGE_BYTES + 1)
        assert again.obj is memory and len(again) == LARGE_BYTES + 1

    asyncio.run(story())


def test_stalled_requests_hold_few_oversized_buffers_and_none_outlasts_its_use(buffers, monkeypatch):
    async def story():
        frames = [buffers.allocate(10), buffers.allocate(5_000_000)]
        for _ in range(20):
            frames.append(buffers.allocate(LARGE_BYTES))
            await asyncio.sleep(0.001)  # The timer is due sooner, so it has run.
        assert len({id(frame.obj) for frame in frames}) == len(frames)
        assert sum(len(frame.obj) > len(frame) for frame in frames) == 4
        frames.clear()
        while buffers._kept:
            await asyncio.sleep(0.001)

    monkeypatch.setattr(frame_buffers, "_KEPT_FOR_MS", 0)
    asyncio.run(asyncio.wait_for(story(), 30))
