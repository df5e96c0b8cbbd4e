"""A segment: one stretch of a log, as a file of whole batches and the indexes that find things in it.

A log is split into segments so that old records can go by deleting a file. Only the last one, the *active*
segment, is appended to. A *position* counts bytes in the file, and an *offset* counts records in the
partition. `00000000000000000500.log` has the base offset 500, and might hold:

    position 0      the batch with offsets 500-502
    position 210    the batch with offsets 503-503
    position 290    the end: `size_bytes` is 290, and `next_offset` is 504

A read of offset 501 gets the whole first batch, and the consumer skips record 500. Batches are stored as they
travel, so a read only has to find two positions (see `index.py`).

Invariant: up to `size_bytes`, the file holds whole batches with rising offsets. A reader that finds otherwise
raises `DamagedLogError` (see `damage.py`).
"""

import contextlib
import errno
from collections.abc import Iterator
from typing import Any

from mqhost.disk.checkpoints import decode_numbers, encode_numbers
from mqhost.disk.damage import BatchChecker, DamagedLogError, LogChecks, sound_run
from mqhost.disk.files import Files
from mqhost.disk.index import AbortEntry, GapEntry, IndexFile, OffsetEntry, TimeEntry
from mqhost.disk.leader_epochs import LeaderEpochs
from mqhost.disk.stamps import STAMPS_SUFFIX, Stamps
from mqhost.layout import CLEANED_SUFFIX, DELETED_SUFFIX, SWAP_SUFFIX, offset_path
from mqhost.records.batch import HEADER_BYTES, LOG_OVERHEAD_BYTES, NO_TIMESTAMP, BatchHeader, read_header
from mqhost.records.compression import Bytes

MAX_RELATIVE_OFFSET = 2**31 - 1
SUFFIXES = (".log", ".index", ".timeindex", ".txnindex", ".gapindex", ".summary", STAMPS_SUFFIX)

_HEADER_SCAN_BYTES = 8192
_REMEMBERED_POSITIONS = 8
_MAX_CHECKED_FETCH_BYTES = 4 * 1024 * 1024  # Checking more in one go would hold up other clients.
_INDEX_NAMES = ("offset", "time", "abort", "gap")
_SUMMARY_FIELDS = (
    "size_bytes",
    "next_offset",
    "first_timestamp",
    "max_timestamp",
    "max_timestamp_offset",
    "last_append_ms",
)
_Indexes = tuple[IndexFile[Any], ...]


class Segment:
    def __init__(
        self,
        files: Files,
        directory: str,
        base_offset: int,
        suffix: str = "",
        checks: LogChecks | None = None,
    ) -> None:
        stem = offset_path(directory, base_offset, "")
        self.path = f"{stem}.log{suffix}"
        self.summary_path = f"{stem}.summary{suffix}"
        self.offset_index = IndexFile(files, f"{stem}.index{suffix}", OffsetEntry)
        self.time_index = IndexFile(files, f"{stem}.timeindex{suffix}", TimeEntry)
        self.abort_index = IndexFile(files, f"{stem}.txnindex{suffix}", AbortEntry)
        self.gap_index = IndexFile(files, f"{stem}.gapindex{suffix}", GapEntry)
        self.indexes: _Indexes = self.offset_index, self.time_index, self.abort_index, self.gap_index
        self.checks = checks or LogChecks(LeaderEpochs())
        self.stamps = Stamps(files, stem + STAMPS_SUFFIX)
        self._is_rewrite = bool(suffix)
        self.base_offset = base_offset
        self.next_offset = base_offset
        self.size_bytes = 0
        self.first_timestamp = NO_TIMESTAMP
        self.max_timestamp = NO_TIMESTAMP
        self.max_timestamp_offset = base_offset  # The last offset of the first batch that has it.
        self.last_append_ms = 0
        self._summarized_bytes = -1  # The size that the summary on disk describes.
        self._files = files
        self._indexed_position = 0
        self._indexed_timestamp = NO_TIMESTAMP
        self._positions: dict[int, int] = {}  # Of the batches last appended or looked for, by base offset.
        self._unchecked = range(0)  # The positions that a consumer's read must still check.
        self._predates_gap_index = False

    @property
    def is_summarized(self) -> bool:
        return self._summarized_bytes == self.size_bytes

    @property
    def newest_ms(self) -> int:
        """What retention takes as the segment's age."""
        return self.max_timestamp if self.max_timestamp >= 0 else self.last_append_ms

    def append(self, header: BatchHeader, batch: Bytes, index_interval_bytes: int) -> None:
        if not self._is_rewrite:
            self.stamps.before_append(header, self.next_offset, is_first=not self.size_bytes)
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
        if header.base_offset != self.next_offset:
            self.gap_index.append(self.size_bytes, header.base_offset - self.base_offset)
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

    def on_rolled(self) -> None:
        self.index_max_timestamp()
        self._summarized_bytes = -1  # The new time index entry makes any summary out of date.
        self._unchecked = range(self.size_bytes)  # From now on it is read from the disk, perhaps much later.

    def write_indexes(self) -> None:
        for index in self.indexes:
            index.write()

    def headers(self, position: int = 0) -> Iterator[tuple[int, BatchHeader]]:
        """The position and header of each batch from a position on.

        A batch's checksum is checked only on the way to the next, since a large batch is slow to read. So
        of the latest header, trust only the base offset, length and leader epoch, or call `read_checked`.
        """
        return ((start, header) for start, header, _ in self._walk(self.checker_at(position)))

    def read(self, position: int, size_bytes: int) -> bytes:
        """Bytes as they lie on disk, unchecked. Any thread may call it."""
        return self._files.read(self.path, position, size_bytes)

    def _read_or_report(self, position: int, size_bytes: int) -> bytes:
        try:
            return self._files.read(self.path, position, size_bytes)
        except OSError as error:
            raise self._as_damage(error, position) from None

    def _as_damage(self, error: OSError, position: int) -> OSError:
        """A file that is gone, or that the disk cannot read, needs mending as much as a flipped bit does."""
        is_damage = error.errno in (errno.ENOENT, errno.EIO)
        return self._damage_at(position, f"it cannot be read ({error.strerror})") if is_damage else error

    def read_checked(self, start: int, end: int, *, may_stop_early: bool = False) -> bytes:
        """The batches between two positions. With `may_stop_early`, those before any damage will do."""
        data = self._read_or_report(start, end - start)
        if not self._is_plainly_sound(data, start, end):
            checker = self.checker_at(start)
            try:
                checker.check_all(data)
                if checker.position < end:
                    raise checker.damage("the file ends too soon")
            except DamagedLogError:
                if not may_stop_early or checker.position == start:
                    raise
                return data[: checker.position - start]
        if start <= self._unchecked.start < end:
            self._unchecked = range(end, self._unchecked.stop)
        return data

    def _is_plainly_sound(self, data: bytes, start: int, end: int) -> bool:
        """The quick check for what followers mostly read: recent batches of the latest epoch, with no gap."""
        offset, starts = self._remembered_offset(start), self.checks.epochs.starts
        if offset is None or self.gap_index.count or not starts or offset < starts[-1].start_offset:
            return False
        return sound_run(memoryview(data), offset, starts[-1].epoch, self.next_offset)[0] == end - start

    def read_for_consumer(self, start: int, end: int) -> bytes:
        """Kafka passes batches on unread. We check all but the active segment's new batches, once."""
        if self._unchecked and start < self._unchecked.stop and end > self._unchecked.start:
            if end - start > _MAX_CHECKED_FETCH_BYTES:
                end = self.end_of_batches(start, _MAX_CHECKED_FETCH_BYTES, at_least_one=True)
            return self.read_checked(start, end, may_stop_early=True)
        data = self._read_or_report(start, end - start)
        return data if len(data) == end - start else self.read_checked(start, end, may_stop_early=True)

    def checked_batches(self, position: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Each batch from a position on, checked in full before it is handed out."""
        walk = self._walk(self.checker_at(position), whole=True)
        return ((header, batch) for _, header, batch in walk)

    def checker_at(self, position: int) -> BatchChecker:
        """A checker for the batches from a position on. It gets there from a place whose offset is known."""
        if (base_offset := self._remembered_offset(position)) is not None:
            return self._checker(position, base_offset)
        checker = self._checker_before("position", position)
        for reached, _, _ in self._walk(checker):
            if reached >= position:
                break
        if checker.position != position:
            raise self._damage_at(position, "no batch begins there")
        return checker

    def _checker_before(self, field: str, limit: int) -> BatchChecker:
        """A checker at the offset index's last entry that has this field at or below the limit."""
        try:
            entry = self.offset_index.floor(field, limit)
        except OSError as error:
            raise self._as_damage(error, 0) from None
        if entry is None:
            return self._checker(0, self.base_offset)
        relative_last_offset, position = entry
        header = read_header(self._read_from_header(position, HEADER_BYTES))
        return self._checker(position, self.base_offset + relative_last_offset - header.last_offset_delta)

    def _checker(self, position: int, base_offset: int) -> BatchChecker:
        entries = self.gap_index.entries_from(self.gap_index.count_up_to("position", position - 1))
        gaps = ((gap_position, self.base_offset + relative) for gap_position, relative in entries)
        known_gaps, ends = gaps if self._knows_gaps() else None, (self.size_bytes, self.next_offset)
        return BatchChecker(position, base_offset, *ends, known_gaps, self.checks.epochs, self._damage_at)

    def _knows_gaps(self) -> bool:
        """The first release kept no gap index, but its stamps say when a segment has no gap at all."""
        if self._predates_gap_index and self.stamps.rules_out_gaps():
            self._predates_gap_index = False
        return not self._predates_gap_index

    def _walk(
        self, checker: BatchChecker, whole: bool = False
    ) -> Iterator[tuple[int, BatchHeader, memoryview]]:
        """Each batch's position, header and bytes. Without `whole`, the bytes are checked only afterwards."""
        chunk, chunk_position = memoryview(b""), checker.position
        while (position := checker.position) < checker.end_position:
            if position + HEADER_BYTES > chunk_position + len(chunk):
                chunk, chunk_position = self._read_from_header(position), position
            checker.check_header(header := read_header(chunk, start := position - chunk_position))
            batch = chunk[start : start + (size_bytes := header.size_bytes)]
            if not whole:
                yield position, header, batch
            if len(batch) < size_bytes:
                batch = memoryview(self._read_or_report(position, size_bytes))
            checker.check_contents(header, batch)
            if whole:
                yield position, header, batch

    def _read_from_header(self, position: int, size_bytes: int = _HEADER_SCAN_BYTES) -> memoryview:
        data = self._read_or_report(position, size_bytes)
        if len(data) < HEADER_BYTES:
            raise self._damage_at(position, "the file ends too soon")
        return memoryview(data)

    def _damage_at(self, position: int, flaw: str) -> DamagedLogError:
        self._unchecked = range(self.size_bytes)
        damage = DamagedLogError(self.path, position, flaw)
        self.checks.on_damage(damage)
        return damage

    def position_of(self, offset: int) -> int:
        """Where the batch that holds an offset begins, or the next batch if compaction left a gap there."""
        if offset >= self.next_offset:
            return self.size_bytes
        if offset <= self.base_offset:
            return 0
        if offset in self._positions:
            return self._positions[offset]
        checker = self._checker_before("relative_offset", offset - self.base_offset)
        for position, header, _ in self._walk(checker):
            if header.last_offset >= offset:
                if header.base_offset < offset:  # Only its checksum can confirm that it reaches so far.
                    checker.check_contents(header, self._read_or_report(position, header.size_bytes))
                self._remember(header.base_offset, position)
                return position
        raise self._damage_at(self.size_bytes, f"the batches end before offset {offset}")

    def boundary_at_or_before(self, limit: int) -> int:
        """The start of the batch that a position within the file falls in."""
        if limit < self.size_bytes:
            for position, header, _ in self._walk(self._checker_before("position", limit)):
                if position + header.size_bytes > limit:
                    self._remember(header.base_offset, position)
                    return position
        return self.size_bytes

    def end_of_batches(self, start: int, max_bytes: int, *, at_least_one: bool) -> int:
        """Where the whole batches end that fit in `max_bytes` from a position."""
        end = self.boundary_at_or_before(start + max_bytes) if max_bytes > 0 else start
        return end + next(self.headers(start))[1].size_bytes if end == start and at_least_one else end

    def offset_ending_at(self, end: int) -> int:
        """The offset that follows the batches before a position."""
        if end == 0:
            return self.base_offset
        return next(self.checked_batches(self.boundary_at_or_before(end - 1)))[0].last_offset + 1

    def truncate(self, position: int) -> None:
        """Drop the batches from a position on, leaving the state that appending the rest would have left."""
        offset_count = self.offset_index.count_up_to("position", position - 1)
        relative_offset, start = self.offset_index[offset_count - 1] if offset_count else (-1, 0)
        time_count = self.time_index.count_up_to("relative_offset", relative_offset)
        timestamp, timestamp_offset = self.time_index[time_count - 1] if time_count else (NO_TIMESTAMP, 0)
        tail = []
        for batch_position, header in self.headers(start):
            if batch_position >= position:
                break
            tail.append(header)
        next_offset = tail[-1].last_offset + 1 if tail else self.base_offset
        abort_count = self.abort_index.count_up_to("marker_offset", next_offset - 1)
        gap_count = self.gap_index.count_up_to("position", start if tail else -1)

        self._files.remove(self.summary_path)
        self._summarized_bytes = -1
        self._files.truncate(self.path, position)
        counts = offset_count, time_count, abort_count, gap_count
        for index, count in zip(self.indexes, counts, strict=True):
            index.truncate(count)
        self._positions.clear()
        self.stamps.on_truncation()
        self.size_bytes = self._indexed_position = start
        self._unchecked = range(self._unchecked.start, min(self._unchecked.stop, position))
        self.next_offset = tail[0].base_offset if tail else self.base_offset
        self.max_timestamp = self._indexed_timestamp = timestamp
        self.max_timestamp_offset = self.base_offset + timestamp_offset
        if timestamp == NO_TIMESTAMP:
            self.first_timestamp = NO_TIMESTAMP
        for header in tail:
            self.take_in(header, index_interval_bytes=position)

    def write_summary(self) -> None:
        """Describe a flushed segment and its indexes, so that no restart needs to read its batches."""
        self.write_indexes()
        numbers = {name: getattr(self, name) for name in _SUMMARY_FIELDS}
        for name, index in zip(_INDEX_NAMES, self.indexes, strict=True):
            if index is not self.gap_index or self._knows_gaps():
                numbers |= {f"{name}_entries": index.count, f"{name}_crc": index.checksum()}
        self._files.write_all(self.summary_path, encode_numbers(numbers))
        self._summarized_bytes = self.size_bytes

    def load_summary(self) -> bool:
        """Take the state from a summary that matches the files. After False, this object is of no use."""
        numbers = decode_numbers(self._files.read_all(self.summary_path))
        if numbers is None or numbers["size_bytes"] != self._files.size(self.path):
            return False
        self._predates_gap_index = "gap_entries" not in numbers
        for name, index in zip(_INDEX_NAMES, self.indexes, strict=True):
            if not index.load(numbers.get(f"{name}_entries", 0), numbers.get(f"{name}_crc", 0)):
                return False
        for name in _SUMMARY_FIELDS:
            setattr(self, name, numbers[name])
        self._summarized_bytes = self.size_bytes
        self._unchecked = range(self.size_bytes)
        if self.offset_index.count:
            self._indexed_position = self.offset_index[self.offset_index.count - 1].position
        if self.time_index.count:
            self._indexed_timestamp = self.time_index[self.time_index.count - 1].timestamp
        return True

    def commit_rewrite(self) -> None:
        """From this rename on, recovery would finish replacing the originals, and not undo it."""
        swap_path = self.path.removesuffix(CLEANED_SUFFIX) + SWAP_SUFFIX
        self._files.rename(self.path, swap_path)
        self.path = swap_path

    def drop_suffixes(self) -> None:
        """Give a rewritten segment's files their final names, the summary last."""
        self.path = self._drop_suffix(self.path)
        for index in self.indexes:
            index.path = self._drop_suffix(index.path) if index.count else index.path.rpartition(".")[0]
        self.summary_path = self._drop_suffix(self.summary_path)
        self._is_rewrite, self._unchecked = False, range(self.size_bytes)

    def _drop_suffix(self, path: str) -> str:
        self._files.rename(path, final_path := path.rpartition(".")[0])
        return final_path

    def remove_derived_files(self) -> None:
        for path in (self.summary_path, *(index.path for index in self.indexes)):
            self._files.remove(path)

    def remove(self) -> None:
        self._files.remove(self.path)
        self.remove_derived_files()
        if not self._is_rewrite:  # A rewrite shares its stamps path with the segment that it replaces.
            self._files.remove(self.stamps.path)

    def discard(self) -> str:
        """Leave the log at once, and return the path of the large file, which is slow to remove."""
        with contextlib.suppress(FileNotFoundError):  # It may be discarded because someone deleted it.
            self._files.rename(self.path, self.path + DELETED_SUFFIX)
        self.remove()
        return self.path + DELETED_SUFFIX

    def _remembered_offset(self, position: int) -> int | None:
        for base_offset, remembered in reversed(self._positions.items()):
            if remembered == position:
                return base_offset
        return None

    def _remember(self, offset: int, position: int) -> None:
        self._positions[offset] = position
        if len(self._positions) > _REMEMBERED_POSITIONS:
            del self._positions[next(iter(self._positions))]
