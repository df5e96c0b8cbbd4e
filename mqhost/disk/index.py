"""The files beside a segment: sorted entries of one fixed size. All but the gap index are Kafka's."""

import bisect
import contextlib
import struct
from collections.abc import Iterator

from mqhost.disk.files import Files
from mqhost.records.batch import crc32c

OFFSET_ENTRY = struct.Struct(">ii")  # A batch's last offset less the segment's base; its position.
TIME_ENTRY = struct.Struct(">qi")  # The highest timestamp so far; the relative last offset of its batch.
ABORT_ENTRY = struct.Struct(">hqqqq")  # Version, producer id, first offset, marker's offset, stable offset.
GAP_ENTRY = struct.Struct(">ii")  # The position and relative base offset of a batch that follows a gap.

_PAGE_BYTES = 4096


class IndexFile:
    """Entries stay on disk and are searched there, so memory does not grow with the log.

    The newest wait in memory until they fill a page. That is safe because recovery rebuilds every index
    that its segment's summary does not vouch for.
    """

    __slots__ = ("_entry", "_files", "_unwritten", "_written_count", "count", "path")

    def __init__(self, files: Files, path: str, entry: struct.Struct) -> None:
        self.path = path
        self.count = 0
        self._files = files
        self._entry = entry
        self._written_count = 0
        self._unwritten = bytearray()

    def __getitem__(self, number: int) -> tuple[int, ...]:
        size = self._entry.size
        if number >= self._written_count:
            return self._entry.unpack_from(self._unwritten, (number - self._written_count) * size)
        return self._entry.unpack(self._files.read(self.path, number * size, size))

    def __len__(self) -> int:
        return self.count

    def append(self, *fields: int) -> None:
        self._unwritten += self._entry.pack(*fields)
        self.count += 1
        if len(self._unwritten) >= _PAGE_BYTES:
            with contextlib.suppress(OSError):  # The entries stay in memory, and the next one tries again.
                self.write()

    def write(self) -> None:
        if self._unwritten:
            self._files.write(self.path, self._written_count * self._entry.size, self._unwritten)
            self._written_count = self.count
            self._unwritten = bytearray()

    def count_up_to(self, field: int, limit: int) -> int:
        """How many entries have that field at or below the limit."""
        if not self.count or self[self.count - 1][field] <= limit:
            return self.count
        # Most look-ups are near the end, among the entries that are still in memory.
        low = self._written_count if self._unwritten and self[self._written_count][field] <= limit else 0
        return bisect.bisect_right(self, limit, low, key=lambda entry: entry[field])

    def floor(self, field: int, limit: int) -> tuple[int, ...] | None:
        """The last entry that has that field at or below the limit."""
        count = self.count_up_to(field, limit)
        return self[count - 1] if count else None

    def entries_from(self, number: int) -> Iterator[tuple[int, ...]]:
        size = self._entry.size
        while number < self._written_count:
            count = min(_PAGE_BYTES // size, self._written_count - number)
            yield from self._entry.iter_unpack(self._files.read(self.path, number * size, count * size))
            number += count
        yield from self._entry.iter_unpack(self._unwritten[(number - self._written_count) * size :])

    def truncate(self, count: int) -> None:
        if count < self._written_count:
            self._files.truncate(self.path, count * self._entry.size)
            self._written_count = count
        del self._unwritten[(count - self._written_count) * self._entry.size :]
        self.count = count

    def checksum(self) -> int:
        """Of the whole file, which must have been written."""
        return crc32c(self._files.read_all(self.path)) if self.count else 0

    def load(self, count: int, checksum: int) -> bool:
        """Take up the file on disk, if it is exactly the one described."""
        data = self._files.read_all(self.path) if count else b""
        if len(data) != count * self._entry.size or crc32c(data) != checksum:
            return False
        self.count = self._written_count = count
        return True
