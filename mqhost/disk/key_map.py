"""The newest record of each key, for compaction, in a table of bounded size.

A dict would keep every key's bytes, and a key can be of any size. It would also stop the broker each time it
doubled. Like Kafka, keep only a digest of each key, and take the chance that two keys share one. With 96 bits
that chance is too small to matter: under one in 10^15 for a full table.

Hashing is much of what compaction costs, and Kafka hashes each key twice: to map it, and to decide on its
record. So this map also notes which offsets have been superseded, which spares them the second hash.
"""

import mmap
from zlib import crc32

from mqhost.records.keys import NOTHING, KeyedRecords

# A log with more keys or more dirty records than this takes several passes.
MAX_SLOTS = 3 * 2**20  # 48 MiB, for 2.3 million keys.
MAX_OFFSETS = 2**24  # 16 MiB.

_SLOT_BYTES = 16


class KeyMap:
    """A hash table with linear probing, in mapped memory: a page costs nothing until it is first written."""

    def __init__(self, first_offset: int, end_offset: int) -> None:
        """The map takes records between those offsets, in the order of the log."""
        places = min(end_offset - first_offset, MAX_OFFSETS)
        slots = min(2 * places + 4, MAX_SLOTS)
        self._free = slots * 3 // 4
        self._origin = first_offset - 1  # A record's *place* is its offset less this, so no place is 0.
        # A slot holds Python's own hash of a key (SipHash, 64 bits), the key's CRC-32, and its newest place.
        self._table = mmap.mmap(-1, slots * _SLOT_BYTES, flags=mmap.MAP_PRIVATE)
        self._hashes = memoryview(self._table).cast("q")[0::2]
        self._crcs = memoryview(self._table).cast("I")[2::4]
        self._places = memoryview(self._table).cast("I")[3::4]  # 0 in an empty slot.
        self._kinds = mmap.mmap(-1, 1 + places, flags=mmap.MAP_PRIVATE)  # By place.

    def put(self, records: KeyedRecords) -> int | None:
        """If the map fills up, return the offset of the first record that it had no room for."""
        hashes, crcs, places, kinds = self._hashes, self._crcs, self._places, self._kinds
        slots, origin, end_place = len(places), self._origin, len(kinds)
        for key, offset, kind in zip(*records, strict=True):
            if (place := offset - origin) >= end_place:
                return offset
            if kind == NOTHING:
                continue
            key_hash, crc = hash(key), crc32(key)
            slot = key_hash % slots
            while (older := places[slot]) and (hashes[slot] != key_hash or crcs[slot] != crc):
                slot -= 1  # Downwards, because an index below 0 wraps around by itself.
            if older:
                kinds[older] = NOTHING
            elif self._free:
                self._free -= 1
                hashes[slot], crcs[slot] = key_hash, crc
            else:
                return offset
            places[slot], kinds[place] = place, kind
        return None

    def kinds_between(self, first_offset: int, end_offset: int) -> bytes:
        """The kind of the record that was put at each offset, or NOTHING if its key has a newer one."""
        return self._kinds[first_offset - self._origin : end_offset - self._origin]

    def kinds_of(self, records: KeyedRecords) -> bytearray:
        """The same for any records, whether they were put or not."""
        hashes, crcs, places = self._hashes, self._crcs, self._places
        slots, origin, kinds = len(places), self._origin, records.kinds.copy()
        for index, key in enumerate(records.keys):
            key_hash = hash(key)
            slot = key_hash % slots
            while (newest := places[slot]) and (hashes[slot] != key_hash or crcs[slot] != crc32(key)):
                slot -= 1
            if newest and origin + newest > records.offsets[index]:
                kinds[index] = NOTHING
        return kinds

    def close(self) -> None:
        for view in (self._hashes, self._crcs, self._places):
            view.release()
        self._table.close()
        self._kinds.close()
