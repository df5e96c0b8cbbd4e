"""A log: one broker's replica of one partition, as a row of segments with their epochs and producer state.

Records are only ever added at the end, and each gets the next offset. Four offsets divide a log:

    log start offset     20   retention or DeleteRecords has removed what lies below
    last stable offset   70   a `read_committed` consumer reads below it (see `producer_state.py`)
    high watermark       80   other consumers read below it: every in-sync replica has those records
    log end offset       95   the next record gets it, and followers read up to it

A leader stamps each batch with its offset and the leader epoch. A follower appends the leader's batches
unchanged, and truncates when it holds records that its leader lacks. Replication decides when the high
watermark moves and where to truncate; the log only carries that out.

Invariants:
- log_start_offset <= last_stable_offset <= high_watermark <= log_end_offset.
- Each segment begins at the offset where the one before ends, so a hole between segments is always a loss.
- Where a segment ends depends only on the batches and the settings, so replicas have the same files.
- An append that raises OSError, as on a full disk, has changed nothing.
"""

import bisect
import contextlib
import struct
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from mqhost.config.topic import TopicConfig
from mqhost.disk.aging import Aging
from mqhost.disk.checkpoints import Checkpoint, write_topic_id
from mqhost.disk.damage import DamagedLogError
from mqhost.disk.deletions import Deletion, with_deletion
from mqhost.disk.files import Files
from mqhost.disk.index import LAYOUTS, OffsetEntry, TimeEntry
from mqhost.disk.producer_snapshots import ProducerSnapshots
from mqhost.disk.producer_state import ProducerState
from mqhost.disk.removals import Removals
from mqhost.disk.segment import MAX_RELATIVE_OFFSET, Segment
from mqhost.layout import CHECKPOINT_FILE, CLEANED_SUFFIX, CUT_SUFFIX, offset_path, offsets_named
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import (
    CONTROL_FLAG,
    LOG_OVERHEAD_BYTES,
    BatchHeader,
    checksum,
    crc32c,
    iter_batches,
    read_header,
    set_max_timestamp,
)
from mqhost.records.compression import Bytes
from mqhost.records.markers import read_marker

# A truncation replays the batches since a snapshot on the event loop; this keeps that to milliseconds.
BATCHES_PER_SNAPSHOT = 4096

_STAMP = struct.Struct(">qii")  # Base offset, length and leader epoch.
_OFFSET_ENTRY_BYTES, _TIME_ENTRY_BYTES = LAYOUTS[OffsetEntry].size, LAYOUTS[TimeEntry].size
_DEFAULT_CONFIG = TopicConfig()


class Appended(NamedTuple):
    base_offset: int
    last_offset: int
    log_append_time_ms: int
    duplicate: bool


class LogId(NamedTuple):
    topic: str
    partition: int
    topic_id: bytes


class LogHooks(NamedTuple):
    """How a log reaches its manager."""

    on_change: Callable[["Log"], None]
    on_damage: Callable[[LogId, DamagedLogError], None]
    remove_later: Callable[[str, int], None]  # A path, and a delay in milliseconds.


class Log:
    """Made by `recovery.create_log` or `recovery.load_log`. Others read its fields, and never write them."""

    def __init__(
        self,
        files: Files,
        directory: str,
        log_id: LogId,
        hooks: LogHooks,
        segments: list[Segment],
        snapshots: ProducerSnapshots,
        producers: ProducerState,
        checkpoint: Checkpoint,
    ) -> None:
        self.topic, self.partition, self.topic_id = log_id
        self.name = f"{self.topic}-{self.partition}"
        self.files = files
        self.directory = directory
        self.segments = segments  # In order, and never empty. The last is the active segment.
        self.checks = segments[0].checks
        self.epochs = self.checks.epochs
        self.aging = Aging(self.epochs)
        self.snapshots = snapshots
        self.producers = producers
        self.removals = Removals(files, directory)
        self.saved_checkpoint = checkpoint
        self.log_end_offset = end = segments[-1].next_offset
        self.log_start_offset = min(max(checkpoint.log_start_offset, segments[0].base_offset), end)
        self.high_watermark = min(max(checkpoint.high_watermark, self.log_start_offset), end)
        self.recovery_point = min(checkpoint.recovery_point, end)  # Everything below it has been flushed.
        self.first_dirty_offset = min(checkpoint.first_dirty_offset, end)  # Everything below is compacted.
        self.is_configured = False  # Until then its settings are unknown, so retention must leave it alone.
        self.is_deleted = False
        self.deletions: tuple[Deletion, ...] = ()
        self.truncations = 0  # Long work that began before a truncation must give up.
        self._on_change = hooks.on_change
        self._remove_later = hooks.remove_later
        self._batches_since_snapshot = 0
        self.config = _DEFAULT_CONFIG
        self.segment_bytes, self._segment_ms = self.config.segment_bytes, self.config.segment_ms
        self.epochs.truncate_from_start(self.log_start_offset)
        producers.on_high_watermark(self.high_watermark)

    def configure(self, config: TopicConfig) -> None:
        self.config, self.is_configured = config, True
        self.segment_bytes = config.internal_segment_bytes or config.segment_bytes
        self._segment_ms = config.segment_ms
        if "compact" in config.cleanup_policy:
            self._segment_ms = min(config.segment_ms, config.max_compaction_lag_ms)
        self._on_change(self)

    @property
    def last_stable_offset(self) -> int:
        return max(self.producers.first_unstable_offset(self.high_watermark), self.log_start_offset)

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self.segments)

    @property
    def segment_count(self) -> int:
        return len(self.segments)

    @property
    def latest_epoch(self) -> int:
        return self.epochs.latest

    @property
    def needs_flush(self) -> bool:
        return self.log_end_offset - self.recovery_point >= self.config.flush_messages

    # Appending

    def append_as_leader(
        self,
        batch: bytearray | memoryview,
        leader_epoch: int,
        wall_ms: int,
        *,
        from_client: bool,
        transaction_version: int = 0,
    ) -> Appended:
        """Stamp one valid batch in place and append it, unless it repeats one that is already here."""
        if len(batch) > self.segment_bytes:
            raise ApiError(
                ErrorCode.RECORD_LIST_TOO_LARGE,
                f"The batch has {len(batch)} bytes, and segment.bytes is {self.segment_bytes}.",
            )
        append_time_ms = -1
        if self.config.message_timestamp_type == "LogAppendTime":
            set_max_timestamp(batch, append_time_ms := wall_ms, log_append_time=True)
        _STAMP.pack_into(batch, 0, self.log_end_offset, len(batch) - LOG_OVERHEAD_BYTES, leader_epoch)
        header = read_header(batch)
        if header.attributes & CONTROL_FLAG:
            self.producers.check_marker(header, read_marker(batch), transaction_version)
        elif header.producer_id >= 0 and (
            earlier := self.producers.check_data(header, from_client, transaction_version)
        ):
            base_offset = earlier.last_offset - earlier.offset_delta
            return Appended(base_offset, earlier.last_offset, earlier.timestamp, duplicate=True)
        self._append(header, batch, wall_ms)
        self._on_change(self)
        return Appended(header.base_offset, self.log_end_offset - 1, append_time_ms, False)

    def append_as_follower(self, batches: Bytes, wall_ms: int) -> None:
        """Append a leader's batches as they are. Raises CORRUPT_MESSAGE unless all are whole and in order."""
        parsed = list(iter_batches(batches))
        offset = start_offset = self.log_end_offset
        # A log start can lie inside a batch, so a follower that restarts there is sent some earlier offsets.
        if parsed and self.log_start_offset == offset and parsed[0][0].last_offset >= offset:
            offset = start_offset = min(offset, parsed[0][0].base_offset)
        size_bytes = 0
        for header, batch in parsed:
            if header.base_offset < offset or header.last_offset_delta < 0 or checksum(batch) != header.crc:
                break
            offset = header.base_offset + header.last_offset_delta + 1
            size_bytes += len(batch)
        if size_bytes != len(batches):
            raise ApiError(ErrorCode.CORRUPT_MESSAGE, f"The batch after offset {offset - 1} is not valid.")
        log_start_offset = self.log_start_offset
        if start_offset < self.log_end_offset:
            self.restart_at(start_offset)
        try:
            for header, batch in parsed:
                self._append(header, batch, wall_ms)
        except OSError:
            if self.log_end_offset > start_offset:
                self.truncate_to(start_offset)
            raise
        if log_start_offset > self.log_start_offset:
            self.log_start_offset = self.high_watermark = log_start_offset
        self._on_change(self)

    def _append(self, header: BatchHeader, batch: Bytes, wall_ms: int) -> None:
        assert not self.is_deleted
        segment = self.segments[-1]
        if segment.size_bytes and self._is_full(segment, header, len(batch)):
            segment = self._roll(lambda new: new.append(header, batch, self.config.index_interval_bytes))
        else:
            segment.append(header, batch, self.config.index_interval_bytes)
        segment.last_append_ms = wall_ms
        self.log_end_offset = segment.next_offset
        if header.leader_epoch != self.epochs.latest:
            self.epochs.assign(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0 and (aborted := self.producers.apply(header, batch, wall_ms)):
            segment.abort_index.append(*aborted)
        self._batches_since_snapshot += 1
        overdue = self._batches_since_snapshot - BATCHES_PER_SNAPSHOT
        if overdue >= 0 and overdue >= 4 * len(self.producers):  # A larger snapshot is saved less often.
            self._batches_since_snapshot = 0
            with contextlib.suppress(OSError):  # This snapshot only makes a later truncation quicker.
                self.snapshots.save_recent(self.producers, segment)

    def _is_full(self, segment: Segment, header: BatchHeader, size_bytes: int) -> bool:
        """Whether this batch must begin a new segment: by size, by age, or for want of room in an index."""
        config, aging = self.config, self.aging
        age_limit_ms = self.age_limit_ms(segment) if config.segment_jitter_ms else self._segment_ms
        first_ms, batch_ms = segment.first_timestamp, header.max_timestamp
        if aging.ahead_ms and first_ms >= 0:
            first_ms, batch_ms = aging.first_ms(segment), aging.batch_ms(header)
        return (
            segment.size_bytes + size_bytes > self.segment_bytes
            or 0 <= first_ms < batch_ms - age_limit_ms
            or (segment.offset_index.count + 1) * _OFFSET_ENTRY_BYTES > config.segment_index_bytes
            or (segment.time_index.count + 2) * _TIME_ENTRY_BYTES > config.segment_index_bytes
            or header.base_offset + header.last_offset_delta - segment.base_offset > MAX_RELATIVE_OFFSET
        )

    def age_limit_ms(self, segment: Segment) -> int:
        """`segment.ms` less a jitter, which is not random, since every replica must choose the same."""
        jitter_ms = min(self.config.segment_jitter_ms, self._segment_ms)
        seed = crc32c(b"%b %d %d" % (self.topic_id, self.partition, segment.base_offset))
        return self._segment_ms - (seed % jitter_ms if jitter_ms else 0)

    def roll(self) -> None:
        """Start a new segment, unless the active one is empty."""
        if self.segments[-1].size_bytes:
            self._roll(lambda new: self.files.write(new.path, 0, b""))
            self._on_change(self)

    def _roll(self, first_write: Callable[[Segment], None]) -> Segment:
        segment = Segment(self.files, self.directory, self.log_end_offset, checks=self.checks)
        try:
            self.snapshots.save(self.producers, segment.base_offset)
            first_write(segment)
        except OSError:
            segment.remove()
            raise
        self.segments[-1].on_rolled()
        self.segments.append(segment)
        self._batches_since_snapshot = 0
        return segment

    # Reading

    def read(
        self,
        offset: int,
        max_bytes: int,
        *,
        end_offset: int,
        at_least_one_batch: bool,
        for_consumer: bool = False,
    ) -> bytes:
        """Whole batches of one segment, from the one that holds `offset`, all below `end_offset`.

        The batches stop before any damage, and a read that begins there raises `DamagedLogError`.
        """
        if not self.log_start_offset <= offset <= self.log_end_offset:
            raise ApiError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is outside {self.log_start_offset} to {self.log_end_offset}.",
            )
        if offset >= end_offset:
            return b""
        segment = self.segments[self.segment_number(offset)]
        start, end = segment.position_of(offset), segment.position_of(end_offset)
        if end - start > max(max_bytes, 0):
            end = segment.end_of_batches(start, max_bytes, at_least_one=at_least_one_batch)
        if end <= start:
            return b""
        if for_consumer:
            return segment.read_for_consumer(start, end)
        return segment.read_checked(start, end, may_stop_early=True)

    def segment_number(self, offset: int) -> int:
        """The place in `segments` of the one that holds an offset, or of the nearest."""
        if offset >= self.segments[-1].base_offset:
            return len(self.segments) - 1
        return max(bisect.bisect_right(self.segments, offset, key=attrgetter("base_offset")) - 1, 0)

    def bytes_between(self, offset: int, end_offset: int) -> int:
        if offset >= end_offset:
            return 0
        segments, first, last = self.segments, self.segment_number(offset), self.segment_number(end_offset)
        whole_bytes = sum(segment.size_bytes for segment in segments[first:last]) if first < last else 0
        return whole_bytes + segments[last].position_of(end_offset) - segments[first].position_of(offset)

    def aborted_transactions(self, start_offset: int, end_offset: int) -> list[tuple[int, int]]:
        """The producer id and first offset of each aborted transaction that overlaps a range of offsets."""
        found = []
        for number in range(self.segment_number(start_offset), len(self.segments)):
            if (index := self.segments[number].abort_index).count:
                for aborted in index.entries_from(index.count_up_to("marker_offset", start_offset - 1)):
                    if aborted.first_offset < end_offset:
                        found.append((aborted.producer_id, aborted.first_offset))
                    if aborted.last_stable_offset >= end_offset:  # No later abort began within the range.
                        return found
        return found

    # Leader epochs

    def epoch_at(self, offset: int) -> int:
        return self.epochs.epoch_at(offset)

    def begin_epoch(self, leader_epoch: int) -> None:
        self.epochs.assign(leader_epoch, self.log_end_offset)

    def end_offset_for_epoch(self, epoch: int) -> tuple[int, int]:
        return self.epochs.end_offset_for(epoch, self.log_end_offset)

    # Moving the bounds

    def set_high_watermark(self, offset: int) -> None:
        offset = max(self.log_start_offset, min(offset, self.log_end_offset))
        if offset != self.high_watermark:
            self.high_watermark = offset
            if self.producers.unreplicated:
                self.producers.on_high_watermark(offset)
            self._on_change(self)

    def advance_log_start_offset(self, offset: int) -> None:
        """Hide the records below an offset, for good. Retention then removes the segments below it."""
        if offset > self.high_watermark:
            raise ApiError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is above the high watermark {self.high_watermark}.",
            )
        if offset > self.log_start_offset:
            self.save_checkpoint(log_start_offset=offset)
            self.log_start_offset = offset
            self.epochs.truncate_from_start(offset)
            self._on_change(self)

    def note_deletion(self, deletion: Deletion | None) -> None:
        self.deletions = with_deletion(self.deletions, deletion)

    def drop_oldest_segments(self, count: int) -> None:
        if count == len(self.segments):
            self.roll()  # The empty segment's name keeps the next offset.
        for segment in self.segments[:count]:
            self._discard(segment)
            del self.segments[0]
            self.log_start_offset = max(self.log_start_offset, segment.next_offset)
        for offset in offsets_named(self.files.names(self.directory), CUT_SUFFIX):
            if offset < self.log_start_offset:  # What recovery cut off is kept no longer than the records.
                self.files.remove(offset_path(self.directory, offset, CUT_SUFFIX))
        self.epochs.truncate_from_start(self.log_start_offset)
        self.snapshots.remove_unneeded(self.segments)
        self._on_change(self)

    def truncate_to(self, offset: int) -> None:
        """Drop every batch that reaches `offset`, so the log may end below it."""
        if offset >= self.log_end_offset:
            self.epochs.truncate_from_end(self.log_end_offset)
            return
        if offset < self.segments[0].base_offset:
            self.restart_at(offset)
            return
        number = self.segment_number(offset)
        position = self.segments[number].position_of(offset)
        if position == 0 and number > 0:  # Whether to roll here is for the next batch to decide.
            number -= 1
            position = self.segments[number].size_bytes
        producers = self.snapshots.rebuild(self.segments, offset)
        producers.inherit_unreplicated(self.producers, offset)

        end_offset = self.segments[number].offset_ending_at(position)
        self._lower_checkpoint(end_offset)
        self.truncations += 1
        self.snapshots.remove_after(end_offset)
        while len(self.segments) > number + 1:
            self._discard(self.segments.pop())
        self.segments[-1].truncate(position)
        self.aging.forget(self.segments[-1])
        self._end_at(end_offset, producers)

    def restart_at(self, offset: int) -> None:
        """Drop every record, and continue as an empty log that begins at an offset."""
        segment = Segment(self.files, self.directory, offset, checks=self.checks)
        # Create the new file first, so that a full disk fails this call before anything is deleted.
        new_path = f"{segment.path}.tmp"
        self.files.write_all(new_path, b"")
        self._lower_checkpoint(0)
        self.truncations += 1
        self.snapshots.remove_after(-1)
        while self.segments:
            self._discard(self.segments.pop())
        self.files.rename(new_path, segment.path)
        self.segments.append(segment)
        self.epochs.truncate_from_end(0)
        self.log_start_offset = self.high_watermark = self.recovery_point = self.first_dirty_offset = offset
        self._end_at(offset, ProducerState())

    def _lower_checkpoint(self, offset: int) -> None:
        """Call it before truncating, or a crash could make later records seem flushed and committed."""
        saved = self.saved_checkpoint
        self.save_checkpoint(**{name: min(value, offset) for name, value in saved._asdict().items()})
        if offset < saved.recovery_point:
            # If a power cut brought the old recovery point back, a torn write would pass for damage.
            self.files.sync(f"{self.directory}/{CHECKPOINT_FILE}")

    def _end_at(self, offset: int, producers: ProducerState) -> None:
        self.log_end_offset = offset
        self.log_start_offset = min(self.log_start_offset, offset)
        self.high_watermark = min(self.high_watermark, offset)
        self.recovery_point = min(self.recovery_point, offset)
        self.first_dirty_offset = min(self.first_dirty_offset, offset)
        self.epochs.truncate_from_end(offset)
        self.producers = producers
        producers.on_high_watermark(self.high_watermark)
        self._on_change(self)

    # Compaction

    def begin_rewrite(self, group: list[Segment]) -> Segment:
        """An empty segment, outside the log, for what compaction keeps of these neighbouring segments."""
        cleaned = Segment(self.files, self.directory, group[0].base_offset, CLEANED_SUFFIX, self.checks)
        cleaned.last_append_ms = group[-1].last_append_ms
        return cleaned

    def replace_segments(self, group: list[Segment], cleaned: Segment) -> None:
        """Put a flushed rewrite in the place of its originals. A crash leaves one or the other."""
        cleaned.commit_rewrite()
        for segment in group:
            self._discard(segment)
        cleaned.drop_suffixes()
        first = self.segments.index(group[0])
        self.segments[first : first + len(group)] = [cleaned]

    def mark_compacted(self, end_offset: int) -> None:
        self.first_dirty_offset = max(self.first_dirty_offset, end_offset)
        self.snapshots.remove_unneeded(self.segments)
        self._on_change(self)

    # For flushing, and for the log manager

    def pacer(self) -> Pacer:
        """For long work on this log. It raises `StaleWorkError` once the log is truncated or deleted."""
        truncations = self.truncations
        return Pacer(is_stale=lambda: self.is_deleted or self.truncations != truncations)

    def interrupt_jobs(self) -> None:
        self.truncations += 1

    def advance_recovery_point(self, offset: int) -> None:
        if offset > self.recovery_point:
            self.save_checkpoint(recovery_point=offset)
            self.recovery_point = offset

    def save_checkpoint(self, **changes: int) -> None:
        offsets = self.log_start_offset, self.recovery_point, self.high_watermark, self.first_dirty_offset
        if (checkpoint := Checkpoint(*offsets)._replace(**changes)) != self.saved_checkpoint:
            checkpoint.write(self.files, self.directory)
            self.saved_checkpoint = checkpoint

    def repair_topic_id(self, topic_id: bytes) -> None:
        write_topic_id(self.files, self.directory, topic_id)
        self.topic_id = topic_id

    def delete(self, trash_path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.files.rename(self.directory, trash_path)
        self.is_deleted = True
        self._remove_later(trash_path, self.config.file_delete_delay_ms if self.is_configured else 0)

    def _discard(self, segment: Segment) -> None:
        self.aging.forget(segment)
        if self.is_configured:
            self._remove_later(segment.discard(), self.config.file_delete_delay_ms)
        else:  # Recovery runs on another thread, where it may take its time but can set no timer.
            self.files.remove(segment.discard())
