"""The newest offset of each key, for compaction, in a table of bounded size.

A dict would keep every key's bytes, and a key can be of any size. Like Kafka, keep only a 128-bit digest
of each key, and take the chance that two keys share one, which is too small to matter.
"""

import mmap
import struct
from hashlib import blake2b

from mqhost.records.compression import Bytes

MAX_SLOTS = 2**21  # 48 MiB, for 1.5 million keys in one pass. A log with more takes several.

_DIGEST = struct.Struct("=QQ")
_EMPTY_DIGEST = blake2b(digest_size=_DIGEST.size)


class KeyMap:
    """A hash table with linear probing, in mapped memory: a page costs nothing until it is first written."""

    def __init__(self, expected_keys: int) -> None:
        self._slots = min(expected_keys * 4 // 3 + 4, MAX_SLOTS)
        self._free = self._slots * 3 // 4
        self._memory = mmap.mmap(-1, self._slots * 3 * 8, flags=mmap.MAP_PRIVATE)
        self._words = memoryview(self._memory).cast("Q")  # Per slot: the digest's halves, and offset + 1.

    def put(self, key: Bytes, offset: int) -> bool:
        """Return False if the key is new and there is no room."""
        at, high, low = self._find(key)
        words = self._words
        if not words[at + 2]:
            if not self._free:
                return False
            self._free -= 1
            words[at], words[at + 1] = high, low
        words[at + 2] = offset + 1
        return True

    def get(self, key: Bytes) -> int:
        """-1 for a key that was never put."""
        return self._words[self._find(key)[0] + 2] - 1

    def close(self) -> None:
        self._words.release()
        self._memory.close()

    def _find(self, key: Bytes) -> tuple[int, int, int]:
        """Where the key's slot begins (an empty slot, if the key is new), and the digest's halves."""
        digest = _EMPTY_DIGEST.copy()  # Quicker than making one with a `digest_size`.
        digest.update(key)
        high, low = _DIGEST.unpack(digest.digest())
        words = self._words
        at = high % self._slots * 3
        while words[at + 2] and (words[at] != high or words[at + 1] != low):
            at = (at + 3) % len(words)
        return at, high, low
