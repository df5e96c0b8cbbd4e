"""Decompressing a batch without holding up the broker: an ordinary one on the spot, a large one in a thread.

A batch does not say how far it inflates, and 3 KiB of zstd can become 100 MiB. So the first attempt stops at
a size that every client's default batch fits in. A larger batch is inflated in a thread, and only a few of
those are in memory at once.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from mqhost.pacing import Pacer
from mqhost.records.batch import HEADER_BYTES, BatchHeader
from mqhost.records.compression import (
    MAX_DECOMPRESSED_BYTES,
    Bytes,
    Codec,
    DecompressedTooLargeError,
    decompress,
)

R = TypeVar("R")

ORDINARY_BATCH_BYTES = 2 * 1024 * 1024
LARGE_BATCHES_AT_ONCE = 4  # Each may take 100 MiB. Further ones wait, and ordinary batches pass them.

_INLINE_BYTES: dict[int, int] = {Codec.GZIP: 64 * 1024}  # gzip is ten times slower than the other codecs.

_places_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


async def with_inflated(
    header: BatchHeader, batch: memoryview, pacer: Pacer, use: Callable[[Bytes], Awaitable[R]]
) -> R:
    """Call `use` with a batch's records, decompressed. Raises DecompressionError.

    A large batch counts towards `LARGE_BATCHES_AT_ONCE` until `use` returns.
    """
    codec, body = header.codec, batch[HEADER_BYTES:]
    try:
        if not codec or len(body) <= _INLINE_BYTES.get(codec, ORDINARY_BATCH_BYTES // 2):
            data = decompress(codec, body, ORDINARY_BATCH_BYTES)
        else:
            data = await pacer.in_thread(decompress, codec, body, ORDINARY_BATCH_BYTES)
    except DecompressedTooLargeError:
        pass
    else:
        if pacer.is_due_after(len(data) >> 10):
            await pacer.give_way()
        return await use(data)
    loop = asyncio.get_running_loop()
    async with _places_by_loop.setdefault(loop, asyncio.Semaphore(LARGE_BATCHES_AT_ONCE)):
        return await use(await pacer.in_thread(decompress, codec, body, MAX_DECOMPRESSED_BYTES))
