"""Decompressing a batch without holding up the broker: an ordinary one on the spot, a large one in a thread.

A batch does not say how far it inflates, and 3 KiB of zstd can become 100 MiB. So the first attempt stops at
a size that every client's default batch fits in. A batch that passes that size waits for one of a few places
in memory, and is then inflated in a thread.
"""

import asyncio
from weakref import WeakKeyDictionary

from mqhost.pacing import Pacer
from mqhost.records.batch import CODEC_MASK, HEADER_BYTES, BatchHeader
from mqhost.records.compression import (
    MAX_DECOMPRESSED_BYTES,
    Bytes,
    Codec,
    DecompressedTooLargeError,
    decompress,
)

ORDINARY_BATCH_BYTES = 2 * 1024 * 1024
LARGE_BATCHES_AT_ONCE = 4  # Each may take 100 MiB. Further ones wait, and ordinary batches pass them.

_INLINE_BYTES: dict[int, int] = {Codec.GZIP: 64 * 1024}  # gzip is ten times slower than the other codecs.

_places_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class Inflated:
    """`async with Inflated(header, batch, pacer) as data` gives a batch's records, decompressed.

    A large batch keeps its place in memory until the block ends. Raises DecompressionError.
    """

    __slots__ = ("_body", "_codec", "_pacer", "_places")

    def __init__(self, header: BatchHeader, batch: memoryview, pacer: Pacer) -> None:
        self._codec, self._body, self._pacer = header.attributes & CODEC_MASK, batch[HEADER_BYTES:], pacer
        self._places: asyncio.Semaphore | None = None

    async def __aenter__(self) -> Bytes:
        codec, body, pacer = self._codec, self._body, self._pacer
        if not codec:
            return body
        try:
            if len(body) <= _INLINE_BYTES.get(codec, ORDINARY_BATCH_BYTES // 2):
                data = decompress(codec, body, ORDINARY_BATCH_BYTES)
            else:
                data = await pacer.in_thread(decompress, codec, body, ORDINARY_BATCH_BYTES)
        except DecompressedTooLargeError:
            return await self._inflate_large()
        if pacer.is_due_after(len(data) >> 10):
            await pacer.give_way()
        return data

    async def _inflate_large(self) -> Bytes:
        loop = asyncio.get_running_loop()
        places = _places_by_loop.setdefault(loop, asyncio.Semaphore(LARGE_BATCHES_AT_ONCE))
        await places.acquire()
        try:
            data = await self._pacer.in_thread(decompress, self._codec, self._body, MAX_DECOMPRESSED_BYTES)
        except BaseException:
            places.release()
            raise
        self._places = places
        return data

    async def __aexit__(self, *exception: object) -> None:
        if self._places:
            self._places.release()
