"""A request's memory is used again, but never while anything can still see it."""

import asyncio

import pytest

from mqhost.server import frame_buffers
from mqhost.server.frame_buffers import frame_buffer

LARGE_BYTES = 500_000


@pytest.fixture(autouse=True)
def kept(monkeypatch):
    monkeypatch.setattr(frame_buffers, "_kept", kept := [])
    return kept


def test_a_buffer_is_used_again_only_once_the_last_view_of_any_part_of_it_is_gone():
    async def story():
        part = frame_buffer(LARGE_BYTES)[100:105]
        part[:] = b"first"
        memory = part.obj
        other = frame_buffer(LARGE_BYTES)
        other[:] = bytes(LARGE_BYTES)
        assert part == b"first"
        del part
        again = frame_buffer(LARGE_BYTES + 1)
        assert again.obj is memory and len(again) == LARGE_BYTES + 1

    asyncio.run(story())


def test_stalled_requests_hold_few_oversized_buffers_and_none_outlasts_its_use(kept, monkeypatch):
    async def story():
        frames = [frame_buffer(10), frame_buffer(5_000_000)]
        for _ in range(20):
            frames.append(frame_buffer(LARGE_BYTES))
            await asyncio.sleep(0.001)  # The timer is due sooner, so it has run.
        assert len({id(frame.obj) for frame in frames}) == len(frames)
        assert sum(len(frame.obj) > len(frame) for frame in frames) == 4
        frames.clear()
        while kept:
            await asyncio.sleep(0.001)

    monkeypatch.setattr(frame_buffers, "_KEPT_FOR_S", 0)
    asyncio.run(asyncio.wait_for(story(), 30))
