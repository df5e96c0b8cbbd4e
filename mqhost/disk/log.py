"""One replica of one partition: its segments, leader epochs and producer state.

Invariants:
- log_start_offset <= last_stable_offset <= high_watermark <= log_end_offset.
- Each segment begins at the offset where the one before ends, so a hole is always a loss.
- Where a segment ends depends only on the batches and the settings, so replicas have the same files.
- A call that raises OSError has changed nothing.
"""

import contextlib
import struct
from collections.abc import Callable
from typing import NamedTuple

from mqhost.config.topic import TopicConfig
from mqhost.disk import lookups
from mqhost.disk.checkpoints import Checkpoint
from mqhost.disk.damage import LogChecks
from mqhost.disk.files import Files
from mqhost.disk.index import OFFSET_ENTRY, TIME_ENTRY
from mqhost.disk.leader_epochs import LeaderEpochs
from mqhost.disk.producer_snapshots import Snapshots
from mqhost.disk.producer_state import Producers
from mqhost.disk.removals import Removals
from mqhost.disk.segment import MAX_RELATIVE_OFFSET, Segment
from mqhost.layout import CHECKPOINT_FILE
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

_DEFAULT_CONFIG = TopicConfig()


class Appended(NamedTuple):
    base_offset: int
    last_offset: int
    log_append_time_ms: int
    duplicate: bool


class Log:
    """Made by `recovery.create_log` or `recovery.load_log`."""

    def __init__(
        self,
        files: Files,
        directory: str,
        topic: str,
        partition: int,
        topic_id: bytes,
        segments: list[Segment],
        epochs: LeaderEpochs,
        snapshots: Snapshots,
        producers: Producers,
        checkpoint: Checkpoint,
    ) -> None:
        self.topic = topic
        self.partition = partition
        self.topic_id = topic_id
        self.producers = producers
        self.log_end_offset = end = segments[-1].next_offset
        self.log_start_offset = min(max(checkpoint.log_start_offset, segments[0].base_offset), end)
        self.high_watermark = min(max(checkpoint.high_watermark, self.log_start_offset), end)
        self.recovery_point = min(checkpoint.recovery_point, end)  # Everything below it has been flushed.
        self.first_dirty_offset = min(checkpoint.first_dirty_offset, end)  # Everything below is compacted.
        self.removals = Removals(files, directory)
        epochs.truncate_from_start(self.log_start_offset)
        producers.on_high_watermark(self.high_watermark)

        # The rest is for this package.
        self.files = files
        self.directory = directory
        self.segments = segments
        self.epochs = epochs
        self.checks = LogChecks(epochs)
        for segment in segments:
            segment.checks = self.checks
        self.snapshots = snapshots
        self.saved_checkpoint = checkpoint
        self.saved_epochs = b""
        self.synced_paths: set[str] = set()  # The directories and small files that need no further fsync.
        self.is_configured = False
        self.is_deleted = False
        self.truncations = 0  # A job that began before one is stale.
        self.on_change: Callable[[Log], None] = lambda log: None
        self.remove_later: Callable[[str], None] = files.remove
        self._batches_since_snapshot = 0
        self._take_config(_DEFAULT_CONFIG)

    def __repr__(self) -> str:
        return f"<Log {self.topic}-{self.partition} {self.log_start_offset}..{self.log_end_offset}>"

    @property
    def config(self) -> TopicConfig:
        return self._config

    def configure(self, config: TopicConfig) -> None:
        self._take_config(config)
        self.is_configured = True
        self.on_change(self)

    def _take_config(self, config: TopicConfig) -> None:
        self._config = config
        self.segment_bytes = config.internal_segment_bytes or config.segment_bytes
        self._segment_ms = config.segment_ms
        if "compact" in config.cleanup_policy:
            self._segment_ms = min(config.segment_ms, config.max_compaction_lag_ms)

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
        return self.log_end_offset - self.recovery_point >= self._config.flush_messages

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
        if self._config.message_timestamp_type == "LogAppendTime":
            set_max_timestamp(batch, append_time_ms := wall_ms, log_append_time=True)
        _STAMP.pack_into(batch, 0, self.log_end_offset, len(batch) - LOG_OVERHEAD_BYTES, leader_epoch)
        header = read_header(batch)
        if header.attributes & CONTROL_FLAG:
            self.producers.check_marker(header, read_marker(batch), transaction_version)
        elif header.producer_id >= 0:
            if from_client and (earlier := self.producers.find_duplicate(header)):
                base_offset = earlier.last_offset - earlier.offset_delta
                return Appended(base_offset, earlier.last_offset, earlier.timestamp, duplicate=True)
            self.producers.check_data(header, from_client, transaction_version)
        self._append(header, batch, wall_ms)
        self.on_change(self)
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
                raise ApiError(
                    ErrorCode.CORRUPT_MESSAGE, f"The batch after offset {offset - 1} is not valid."
                )
            offset = header.base_offset + header.last_offset_delta + 1
            size_bytes += len(batch)
        if size_bytes != len(batches):
            raise ApiError(ErrorCode.CORRUPT_MESSAGE, f"The batch after offset {offset - 1} is cut short.")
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
        self.on_change(self)

    def _append(self, header: BatchHeader, batch: Bytes, wall_ms: int) -> None:
        assert not self.is_deleted
        segment = self.segments[-1]
        if segment.size_bytes and self._is_full(segment, header, len(batch)):
            segment = self._roll(lambda new: new.append(header, batch, self._config.index_interval_bytes))
        else:
            segment.append(header, batch, self._config.index_interval_bytes)
        segment.last_append_ms = wall_ms
        self.log_end_offset = segment.next_offset
        if header.leader_epoch != self.epochs.latest:
            self.epochs.assign(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0:
            apply_to_producers(self.producers, segment, header, batch)
            self.producers.note_append(header.producer_id, wall_ms)
        self._batches_since_snapshot += 1
        if self._batches_since_snapshot >= BATCHES_PER_SNAPSHOT + 4 * len(self.producers):
            self._batches_since_snapshot = 0
            with contextlib.suppress(OSError):  # It only saves time.
                self.snapshots.save_recent(self.producers, segment)

    def _is_full(self, segment: Segment, header: BatchHeader, size_bytes: int) -> bool:
        config = self._config
        age_limit_ms = self._segment_ms
        if config.segment_jitter_ms:  # Not random, since every replica must choose the same.
            seed = crc32c(b"%b %d %d" % (self.topic_id, self.partition, segment.base_offset))
            age_limit_ms -= seed % min(config.segment_jitter_ms, age_limit_ms)
        return (
            segment.size_bytes + size_bytes > self.segment_bytes
            or 0 <= segment.first_timestamp < header.max_timestamp - age_limit_ms
            or (segment.offset_index.count + 1) * OFFSET_ENTRY.size > config.segment_index_bytes
            or (segment.time_index.count + 2) * TIME_ENTRY.size > config.segment_index_bytes
            or header.base_offset + header.last_offset_delta - segment.base_offset > MAX_RELATIVE_OFFSET
        )

    def roll(self) -> None:
        """Start a new segment, unless the active one is empty."""
        if self.segments[-1].size_bytes:
            self._roll(lambda new: self.files.write(new.path, 0, b""))
            self.on_change(self)

    def _roll(self, first_write: Callable[[Segment], None]) -> Segment:
        segment = Segment(self.files, self.directory, self.log_end_offset, checks=self.checks)
        try:
            self.snapshots.save(self.producers, segment.base_offset)
            first_write(segment)
        except OSError:
            segment.remove()
            raise
        self.segments[-1].index_max_timestamp()
        self.segments[-1].summarized_bytes = -1  # That entry outdates any summary.
        self.segments.append(segment)
        self.synced_paths.discard(self.directory)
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
        return lookups.read(self.segments, offset, end_offset, max_bytes, at_least_one_batch, for_consumer)

    def bytes_between(self, offset: int, end_offset: int) -> int:
        return lookups.bytes_between(self.segments, offset, end_offset)

    def aborted_transactions(self, start_offset: int, end_offset: int) -> list[tuple[int, int]]:
        return lookups.aborted_transactions(self.segments, start_offset, end_offset)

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
            self.on_change(self)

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
            self.on_change(self)

    def drop_oldest_segments(self, count: int) -> None:
        if count == len(self.segments):
            self.roll()  # The empty segment's name keeps the next offset.
        for segment in self.segments[:count]:
            self.remove_later(segment.discard())
            del self.segments[0]
            self.log_start_offset = max(self.log_start_offset, segment.next_offset)
        self.epochs.truncate_from_start(self.log_start_offset)
        self.remove_unneeded_snapshots()
        self.on_change(self)

    def truncate_to(self, offset: int) -> None:
        """Drop every batch that reaches `offset`, so the log may end below it."""
        if offset >= self.log_end_offset:
            self.epochs.truncate_from_end(self.log_end_offset)
            return
        if offset < self.segments[0].base_offset:
            self.restart_at(offset)
            return
        number = lookups.segment_number(self.segments, offset)
        position = self.segments[number].position_of(offset)
        if position == 0 and number > 0:  # Whether to roll here is for the next batch to decide.
            number -= 1
            position = self.segments[number].size_bytes
        producers = self.snapshots.rebuild(self.segments, offset)
        ended_earlier = {ended for ended in self.producers.unreplicated if ended[1] < offset}
        ended = sorted(ended_earlier.union(producers.unreplicated), key=lambda ended: ended[1])
        producers.unreplicated.clear()
        producers.unreplicated.extend(ended)

        end_offset = self.segments[number].offset_ending_at(position)
        self._lower_checkpoint(end_offset)
        self.truncations += 1
        self.snapshots.remove_after(end_offset)
        while len(self.segments) > number + 1:
            self.remove_later(self.segments.pop().discard())
        self.segments[-1].truncate(position)
        self._end_at(end_offset, producers)

    def restart_at(self, offset: int) -> None:
        """Drop everything, and continue from an offset."""
        segment = Segment(self.files, self.directory, offset, checks=self.checks)
        # The room for the new segment is claimed before anything is given up.
        claim = f"{segment.path}.tmp"
        self.files.write_all(claim, b"")
        self._lower_checkpoint(0)
        self.truncations += 1
        self.snapshots.remove_after(-1)
        while self.segments:
            self.remove_later(self.segments.pop().discard())
        self.files.rename(claim, segment.path)
        self.segments.append(segment)
        self.synced_paths.discard(self.directory)
        self.epochs = self.checks.epochs = LeaderEpochs()
        self.log_start_offset = self.high_watermark = self.recovery_point = self.first_dirty_offset = offset
        self._end_at(offset, Producers())

    def _lower_checkpoint(self, offset: int) -> None:
        """No saved offset may cover records that will be written anew."""
        lowered = Checkpoint(*(min(saved, offset) for saved in self.saved_checkpoint))
        if lowered != self.saved_checkpoint:
            lowered.write(self.files, self.directory)
            if lowered.recovery_point < self.saved_checkpoint.recovery_point:
                # If a power cut brought the old recovery point back, a torn write would pass for damage.
                self.files.sync(f"{self.directory}/{CHECKPOINT_FILE}")
            self.saved_checkpoint = lowered

    def _end_at(self, offset: int, producers: Producers) -> None:
        self.log_end_offset = offset
        self.log_start_offset = min(self.log_start_offset, offset)
        self.high_watermark = min(self.high_watermark, offset)
        self.recovery_point = min(self.recovery_point, offset)
        self.first_dirty_offset = min(self.first_dirty_offset, offset)
        self.epochs.truncate_from_end(offset)
        self.producers = producers
        producers.on_high_watermark(self.high_watermark)
        self.on_change(self)

    # Compaction

    def begin_rewrite(self, group: list[Segment]) -> Segment:
        """An empty segment, outside the log, for what compaction keeps of these neighbouring segments."""
        cleaned = Segment(self.files, self.directory, group[0].base_offset, ".cleaned", self.checks)
        cleaned.last_append_ms = group[-1].last_append_ms
        return cleaned

    def replace_segments(self, group: list[Segment], cleaned: Segment) -> None:
        """Put a flushed rewrite in the place of its originals. A crash leaves one or the other."""
        swap_path = cleaned.path.removesuffix(".cleaned") + ".swap"
        self.files.rename(cleaned.path, swap_path)
        cleaned.path = swap_path
        for segment in group:
            self.remove_later(segment.discard())
        cleaned.drop_suffixes()
        first = self.segments.index(group[0])
        self.segments[first : first + len(group)] = [cleaned]

    def mark_compacted(self, end_offset: int) -> None:
        self.first_dirty_offset = max(self.first_dirty_offset, end_offset)
        self.remove_unneeded_snapshots()
        self.on_change(self)

    # Upkeep

    def save_checkpoint(self, **changes: int) -> None:
        checkpoint = Checkpoint(
            self.log_start_offset, self.recovery_point, self.high_watermark, self.first_dirty_offset
        )._replace(**changes)
        if checkpoint != self.saved_checkpoint:
            checkpoint.write(self.files, self.directory)
            self.saved_checkpoint = checkpoint

    def remove_unneeded_snapshots(self) -> None:
        base_offsets = {segment.base_offset for segment in self.segments}
        self.snapshots.remove_unneeded(base_offsets, self.segments[-1].base_offset)


def apply_to_producers(producers: Producers, segment: Segment, header: BatchHeader, batch: Bytes) -> None:
    if not header.attributes & CONTROL_FLAG:
        producers.apply_data(header)
    elif header.record_count and (aborted := producers.apply_marker(header, read_marker(batch))):
        segment.abort_index.append(0, *aborted)
