"""One stretch of a log: a file of whole batches, and the indexes that find things in it.

A position counts bytes in the file; an offset counts records in the partition.
"""

import contextlib
from collections.abc import Iterator

from mqhost.disk.files import Files
from mqhost.disk.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY, IndexFile
from mqhost.disk.small_files import decode_numbers, encode_numbers, offset_name
from mqhost.disk.stamps import STAMPS_SUFFIX, Stamps
from mqhost.protocol.compression import Bytes
from mqhost.protocol.records import HEADER_BYTES, LOG_OVERHEAD_BYTES, NO_TIMESTAMP, BatchHeader, read_header

MAX_RELATIVE_OFFSET = 2**31 - 1
SUFFIXES = (".log", ".index", ".timeindex", ".txnindex", ".summary", STAMPS_SUFFIX)
DELETED_SUFFIX = ".deleted"

_HEADER_SCAN_BYTES = 8192
_REMEMBERED_POSITIONS = 8
_SUMMARY_FIELDS = (
    "size_bytes",
    "next_offset",
    "first_timestamp",
    "max_timestamp",
    "max_timestamp_offset",
    "last_append_ms",
)


class Segment:
    def __init__(self, files: Files, directory: str, base_offset: int, suffix: str = "") -> None:
        stem = f"{directory}/{offset_name(base_offset, '')}"
        self.path = f"{stem}.log{suffix}"
        self.summary_path = f"{stem}.summary{suffix}"
        self.offset_index = IndexFile(files, f"{stem}.index{suffix}", OFFSET_ENTRY)
        self.time_index = IndexFile(files, f"{stem}.timeindex{suffix}", TIME_ENTRY)
        self.abort_index = IndexFile(files, f"{stem}.txnindex{suffix}", ABORT_ENTRY)
        self.stamps = Stamps(files, stem + STAMPS_SUFFIX)
        self._is_rewrite = bool(suffix)
        self.base_offset = base_offset
        self.next_offset = base_offset
        self.size_bytes = 0
        self.first_timestamp = NO_TIMESTAMP
        self.max_timestamp = NO_TIMESTAMP
        self.max_timestamp_offset = base_offset  # The last offset of the first batch that has it.
        self.last_append_ms = 0
        self.summarized_bytes = -1  # The size that the summary on disk describes.
        self._files = files
        self._indexed_position = 0
        self._indexed_timestamp = NO_TIMESTAMP
        self._positions: dict[int, int] = {}  # Where recent appends began and recent reads ended.

    @property
    def indexes(self) -> tuple[IndexFile, IndexFile, IndexFile]:
        return self.offset_index, self.time_index, self.abort_index

    @property
    def newest_ms(self) -> int:
        """What retention takes as the segment's age."""
        return self.max_timestamp if self.max_timestamp >= 0 else self.last_append_ms

    def append(self, header: BatchHeader, batch: Bytes, index_interval_bytes: int) -> None:
        if not self._is_rewrite:
            self.stamps.foretell(header, self.next_offset, is_first=not self.size_bytes)
        try:
            self._files.write(self.path, self.size_bytes, batch)
        except OSError:
            with contextlib.suppress(FileNotFoundError):
                self._files.truncate(self.path, self.size_bytes)
            raise
        self._remember(header.base_offset, self.size_bytes)
        self.take_in(header, index_interval_bytes)

    def take_in(self, header: BatchHeader, index_interval_bytes: int) -> None:
        """Account for the batch that the file holds at `size_bytes`."""
        last_offset = header.base_offset + header.last_offset_delta
        if header.max_timestamp > self.max_timestamp and header.record_count:
            self.max_timestamp, self.max_timestamp_offset = header.max_timestamp, last_offset
            if self.first_timestamp == NO_TIMESTAMP:
                self.first_timestamp = header.max_timestamp
        if self.size_bytes - self._indexed_position > index_interval_bytes:
            self._indexed_position = self.size_bytes
            self.offset_index.append(last_offset - self.base_offset, self.size_bytes)
            self.index_max_timestamp()
        self.size_bytes += LOG_OVERHEAD_BYTES + header.length
        self.next_offset = last_offset + 1

    def index_max_timestamp(self) -> None:
        if self.max_timestamp > self._indexed_timestamp:
            self._indexed_timestamp = self.max_timestamp
            self.time_index.append(self.max_timestamp, self.max_timestamp_offset - self.base_offset)

    def write_indexes(self) -> None:
        for index in self.indexes:
            index.write()

    def headers(self, position: int = 0) -> Iterator[tuple[int, BatchHeader]]:
        """The position and header of each batch from a position on, reading little else."""
        chunk, chunk_position = b"", position
        while position + HEADER_BYTES <= self.size_bytes:
            if position + HEADER_BYTES > chunk_position + len(chunk):
                chunk, chunk_position = self.read(position, _HEADER_SCAN_BYTES), position
            header = read_header(chunk, position - chunk_position) if len(chunk) >= HEADER_BYTES else None
            if header is None or not HEADER_BYTES <= header.size_bytes <= self.size_bytes - position:
                raise OSError(f"{self.path} is damaged at position {position}")
            yield position, header
            position += header.size_bytes

    def read(self, position: int, size_bytes: int) -> bytes:
        return self._files.read(self.path, position, size_bytes)

    def position_of(self, offset: int) -> int:
        """Where the batch that holds an offset begins, or the next batch if compaction left a gap there."""
        if offset >= self.next_offset:
            return self.size_bytes
        if offset <= self.base_offset:
            return 0
        position = self._positions.get(offset)
        if position is None:
            entry = self.offset_index.floor(0, offset - self.base_offset)
            batches = self.headers(entry[1] if entry else 0)
            position = next(position for position, header in batches if header.last_offset >= offset)
            self._remember(offset, position)
        return position

    def boundary_at_or_before(self, limit: int) -> int:
        """The start of the batch that a position within the file falls in."""
        entry = self.offset_index.floor(1, limit)
        for position, header in self.headers(entry[1] if entry else 0):
            if position + header.size_bytes > limit:
                self._remember(header.base_offset, position)
                return position
        return self.size_bytes

    def offset_ending_at(self, end: int) -> int:
        """The offset that follows the batches before a position."""
        if end == 0:
            return self.base_offset
        return next(self.headers(self.boundary_at_or_before(end - 1)))[1].last_offset + 1

    def batches_reaching(self, timestamp_ms: int, offset: int) -> Iterator[bytes]:
        """Each batch from an offset on that has a record at or after a time."""
        entry = self.time_index.floor(0, timestamp_ms)
        start = self.position_of(max(offset, self.base_offset + entry[1] if entry else 0))
        for position, header in self.headers(start):
            if header.max_timestamp >= timestamp_ms:
                yield self.read(position, header.size_bytes)

    def truncate(self, position: int) -> None:
        """Drop the batches from a position on, leaving the state that appending the rest would have left."""
        offset_count = self.offset_index.count_up_to(1, position - 1)
        relative_offset, start = self.offset_index[offset_count - 1] if offset_count else (-1, 0)
        time_count = self.time_index.count_up_to(1, relative_offset)
        timestamp, timestamp_offset = self.time_index[time_count - 1] if time_count else (NO_TIMESTAMP, 0)
        tail = []
        for batch_position, header in self.headers(start):
            if batch_position >= position:
                break
            tail.append(header)
        next_offset = tail[-1].last_offset + 1 if tail else self.base_offset
        abort_count = self.abort_index.count_up_to(3, next_offset - 1)

        self._files.remove(self.summary_path)
        self.summarized_bytes = -1
        self._files.truncate(self.path, position)
        for index, count in zip(self.indexes, (offset_count, time_count, abort_count), strict=True):
            index.truncate(count)
        self._positions.clear()
        self.stamps.on_truncation()
        self.size_bytes = self._indexed_position = start
        self.next_offset = self.base_offset
        self.max_timestamp = self._indexed_timestamp = timestamp
        self.max_timestamp_offset = self.base_offset + timestamp_offset
        if timestamp == NO_TIMESTAMP:
            self.first_timestamp = NO_TIMESTAMP
        for header in tail:
            self.take_in(header, index_interval_bytes=position)

    def write_summary(self) -> None:
        """Vouch for a flushed segment, so that no restart needs to read it."""
        self.write_indexes()
        numbers = {name: getattr(self, name) for name in _SUMMARY_FIELDS}
        for name, index in zip(("offset", "time", "abort"), self.indexes, strict=True):
            numbers |= {f"{name}_entries": index.count, f"{name}_crc": index.checksum()}
        self._files.write_all(self.summary_path, encode_numbers(numbers))
        self.summarized_bytes = self.size_bytes

    def load_summary(self) -> bool:
        """Take up the segment on disk unread. After False, this object is of no further use."""
        numbers = decode_numbers(self._files.read_all(self.summary_path))
        if numbers is None or numbers["size_bytes"] != self._files.size(self.path):
            return False
        for name, index in zip(("offset", "time", "abort"), self.indexes, strict=True):
            if not index.load(numbers[f"{name}_entries"], numbers[f"{name}_crc"]):
                return False
        for name in _SUMMARY_FIELDS:
            setattr(self, name, numbers[name])
        self.summarized_bytes = self.size_bytes
        if self.offset_index.count:
            self._indexed_position = self.offset_index[self.offset_index.count - 1][1]
        if self.time_index.count:
            self._indexed_timestamp = self.time_index[self.time_index.count - 1][0]
        return True

    def drop_suffixes(self) -> None:
        """Give a rewritten segment's files their final names, the summary last."""
        self.path = self._drop_suffix(self.path)
        for index in self.indexes:
            index.path = self._drop_suffix(index.path) if index.count else index.path.rpartition(".")[0]
        self.summary_path = self._drop_suffix(self.summary_path)
        self._is_rewrite = False

    def _drop_suffix(self, path: str) -> str:
        self._files.rename(path, final_path := path.rpartition(".")[0])
        return final_path

    def remove_derived_files(self) -> None:
        for path in (self.summary_path, *(index.path for index in self.indexes)):
            self._files.remove(path)

    def remove(self) -> None:
        self._files.remove(self.path)
        self.remove_derived_files()
        if not self._is_rewrite:  # That name is still the original's.
            self._files.remove(self.stamps.path)

    def discard(self) -> str:
        """Leave the log at once, and return the path of the large file, which is slow to remove."""
        self._files.rename(self.path, self.path + DELETED_SUFFIX)
        self.remove_derived_files()
        self._files.remove(self.stamps.path)
        return self.path + DELETED_SUFFIX

    def _remember(self, offset: int, position: int) -> None:
        self._positions[offset] = position
        if len(self._positions) > _REMEMBERED_POSITIONS:
            del self._positions[next(iter(self._positions))]
