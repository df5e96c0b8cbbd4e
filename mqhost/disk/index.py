"""A segment's indexes: files of sorted entries of one fixed size, searched by bisection.

Batches differ in size, so an offset says nothing of where its batch lies in the file. An entry for every
batch would make the index large, so the offset index is sparse: it has an entry every `index.interval.bytes`.
With the entries (offset 40, position 4200) and (offset 85, position 8450), a read of offset 60 starts at
position 4200, and walks the batch headers from there. The time index finds an offset by time in the same way.

Offsets are stored *relative* to the segment's base offset, so that they fit in 32 bits. All the layouts but
the gap index's are Kafka's.

Invariant: an index holds nothing that its segment's batches do not imply, so recovery can always rebuild it.
"""

import bisect
import contextlib
from collections.abc import Iterator
from struct import Struct
from typing import Generic, NamedTuple, TypeVar

from mqhost.disk.files import Files
from mqhost.records.batch import crc32c


class OffsetEntry(NamedTuple):
    relative_offset: int  # Of the batch's last record.
    position: int


class TimeEntry(NamedTuple):
    timestamp: int  # The highest so far.
    relative_offset: int  # Of the last record of the batch that has it.


class AbortEntry(NamedTuple):
    """An aborted transaction, in the index of the segment that has its marker."""

    version: int
    producer_id: int
    first_offset: int
    marker_offset: int
    last_stable_offset: int  # Every transaction that began below this had ended by the marker.


class GapEntry(NamedTuple):
    """A batch that does not begin where the one before ends, because compaction removed those between."""

    position: int
    relative_offset: int  # Of its first record.


E = TypeVar("E", OffsetEntry, TimeEntry, AbortEntry, GapEntry)

LAYOUTS: dict[type, Struct] = {
    OffsetEntry: Struct(">ii"),
    TimeEntry: Struct(">qi"),
    AbortEntry: Struct(">hqqqq"),
    GapEntry: Struct(">ii"),
}

_PAGE_BYTES = 4096


class IndexFile(Generic[E]):
    """Entries stay on disk and are searched there, so memory does not grow with the log.

    The newest wait in memory until they fill a page. That is safe because recovery rebuilds every index
    whose checksum is not in its segment's summary.
    """

    __slots__ = ("_entry", "_files", "_layout", "_unwritten", "_written_count", "count", "path")

    def __init__(self, files: Files, path: str, entry: type[E]) -> None:
        self.path = path
        self.count = 0
        self._files = files
        self._entry: type[E] = entry
        self._layout = LAYOUTS[entry]
        self._written_count = 0
        self._unwritten = bytearray()

    def __getitem__(self, number: int) -> E:
        return self._entry._make(self._fields_at(number))

    def _fields_at(self, number: int) -> tuple[int, ...]:
        size = self._layout.size
        if number >= self._written_count:
            return self._layout.unpack_from(self._unwritten, (number - self._written_count) * size)
        return self._layout.unpack(self._files.read(self.path, number * size, size))

    @property
    def size_bytes(self) -> int:
        return self.count * self._layout.size

    def append(self, *fields: int) -> None:
        self._unwritten += self._layout.pack(*fields)
        self.count += 1
        if len(self._unwritten) >= _PAGE_BYTES:
            with contextlib.suppress(OSError):  # The entries stay in memory, and the next one tries again.
                self.write()

    def write(self) -> None:
        if self._unwritten:
            self._files.write(self.path, self._written_count * self._layout.size, self._unwritten)
            self._written_count = self.count
            self._unwritten = bytearray()

    def count_up_to(self, field: str, limit: int) -> int:
        """How many entries have that field at or below the limit."""
        column, fields_at = self._entry._fields.index(field), self._fields_at
        if not self.count or fields_at(self.count - 1)[column] <= limit:
            return self.count
        # Most look-ups are near the end, among the entries that are still in memory.
        low = (
            self._written_count if self._unwritten and fields_at(self._written_count)[column] <= limit else 0
        )
        return bisect.bisect_right(
            range(self.count), limit, low, key=lambda number: fields_at(number)[column]
        )

    def floor(self, field: str, limit: int) -> E | None:
        """The last entry that has that field at or below the limit."""
        count = self.count_up_to(field, limit)
        return self[count - 1] if count else None

    def entries_from(self, number: int) -> Iterator[E]:
        size = self._layout.size
        while number < self._written_count:
            count = min(_PAGE_BYTES // size, self._written_count - number)
            page = self._files.read(self.path, number * size, count * size)
            yield from map(self._entry._make, self._layout.iter_unpack(page))
            number += count
        unwritten = self._unwritten[(number - self._written_count) * size :]
        yield from map(self._entry._make, self._layout.iter_unpack(unwritten))

    def truncate(self, count: int) -> None:
        if count < self._written_count:
            self._files.truncate(self.path, count * self._layout.size)
            self._written_count = count
        del self._unwritten[(count - self._written_count) * self._layout.size :]
        self.count = count

    def checksum(self) -> int:
        """Of the whole file, which must have been written."""
        return crc32c(self._files.read_all(self.path)) if self.count else 0

    def load(self, count: int, checksum: int) -> bool:
        """Take up the file on disk, if it is exactly the one described."""
        data = self._files.read_all(self.path) if count else b""
        if len(data) != count * self._layout.size or crc32c(data) != checksum:
            return False
        self.count = self._written_count = count
        return True
