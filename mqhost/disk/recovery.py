"""Recovery: opening a log, whether its broker stopped cleanly, was killed or lost power.

A flushed segment has a summary, and is trusted unread. Every batch after those is read and checked, and the
indexes, leader epochs and producer state are rebuilt on the way. So a clean restart reads no batch, and a
restart after a crash reads what was written since the last roll.

What a bad or missing batch means depends on the recovery point (see `flushing.py`). Suppose that it is 500:

- The batch at 620 fails its checksum. A power cut may have torn it, so the log ends at 620, and a follower
  fetches the rest again. The bytes that were cut off are kept in `.log.cut` files.
- The batch at 380 fails its checksum, or the files end there. It was flushed, so no crash explains that.
  It is damage: `load_log` raises `DamagedLogError` and cuts nothing.

Invariant: a log that opens holds every record from its saved log start offset to its recovery point. A
shorter log could become the leader, and its followers would then delete their sound copies to match it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mqhost import layout
from mqhost.config.topic import TopicConfig
from mqhost.disk.checkpoints import Checkpoint, read_checkpoint, write_topic_id
from mqhost.disk.damage import DamagedLogError, LogChecks
from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import LeaderEpochs, decode_epochs
from mqhost.disk.log import BATCHES_PER_SNAPSHOT, Log, LogHooks, LogId
from mqhost.disk.producer_snapshots import SNAPSHOT_SUFFIX, ProducerSnapshots
from mqhost.disk.producer_state import ProducerState
from mqhost.disk.segment import MAX_RELATIVE_OFFSET, SUFFIXES, Segment
from mqhost.layout import offset_path, offsets_named
from mqhost.records.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, iter_batches, read_header

KEPT_EARLIER_CUTS = 4  # A recovery that cuts a log keeps this many of the `.log.cut` files that it finds.

_SCAN_BYTES = 1024 * 1024
_INDEX_INTERVAL_BYTES = TopicConfig().index_interval_bytes  # A topic's own is not known this early.


def create_log(files: Files, directory: str, log_id: LogId, hooks: LogHooks) -> Log:
    segment = Segment(files, directory, 0, checks=LogChecks(LeaderEpochs(), partial(hooks.on_damage, log_id)))
    try:
        files.make_directory(directory)
        write_topic_id(files, directory, log_id.topic_id)
        files.write(segment.path, 0, b"")
    except OSError:
        files.remove(directory)
        raise
    snapshots = ProducerSnapshots(files, directory, [])
    return Log(files, directory, log_id, hooks, [segment], snapshots, ProducerState(), Checkpoint())


def load_log(
    files: Files,
    directory: str,
    log_id: LogId,
    hooks: LogHooks,
    wall_ms: int,
    was_closed: bool = False,
    on_cut: Callable[[int, int], None] = lambda end_offset, lost_bytes: None,
) -> Log:
    """`was_closed` says that the broker shut down cleanly."""
    checkpoint = read_checkpoint(files, directory)
    if checkpoint is None:  # Without its log start offset, the log would serve deleted records again.
        raise DamagedLogError(f"{directory}/{layout.CHECKPOINT_FILE}", 0, "it fails its checksum")
    names = _finish_compaction(files, directory)
    _require_first_segment(directory, names, checkpoint, was_closed)
    _remove_leftovers(files, directory, names)
    base_offsets = offsets_named(names, ".log")
    if not base_offsets:
        base_offsets = [checkpoint.log_start_offset]
        files.write_all(offset_path(directory, base_offsets[0], ".log"), b"")
    saved_epochs = decode_epochs(files.read_all(f"{directory}/{layout.EPOCHS_FILE}"))
    checks = LogChecks(saved_epochs or LeaderEpochs(), partial(hooks.on_damage, log_id))
    snapshots = ProducerSnapshots(files, directory, offsets_named(names, SNAPSHOT_SUFFIX))

    # First the segments that can be trusted. If the epochs are lost, only a full read brings them back.
    segments: list[Segment] = []
    for base_offset in base_offsets if saved_epochs else ():
        segment = Segment(files, directory, base_offset, checks=checks)
        if (segments and segments[-1].next_offset != base_offset) or not segment.load_summary():
            break
        segments.append(segment)
    end_offset = segments[-1].next_offset if segments else base_offsets[0]
    checks.epochs.truncate_from_end(end_offset)
    producers = snapshots.rebuild(segments, end_offset)

    # Then the others, up to the first bad batch or missing segment.
    unread = [Segment(files, directory, offset, checks=checks) for offset in base_offsets[len(segments) :]]
    torn_bytes = 0
    for segment in list(unread):
        if torn_bytes or segment.base_offset != end_offset:
            break
        if segments:
            segments[-1].index_max_timestamp()
        if (saved := snapshots.load(end_offset)) is not None:  # Compaction may have removed what it records.
            saved.inherit_unreplicated(producers, end_offset)
            producers = saved
        elif segments:
            snapshots.save(producers, end_offset)
        _replay(files, segment, producers, checkpoint.high_watermark, wall_ms)
        segments.append(unread.pop(0))
        end_offset, torn_bytes = segment.next_offset, files.size(segment.path) - segment.size_bytes

    lost_bytes = torn_bytes + sum(files.size(segment.path) for segment in unread)
    if end_offset < checkpoint.recovery_point and (lost_bytes or checkpoint.has_flushed_records):
        flaw = f"the flushed batch at offset {end_offset} is unreadable or missing"
        raise DamagedLogError(segments[-1].path, segments[-1].size_bytes, flaw)
    if lost_bytes:
        _cut(files, directory, segments[-1], unread)
        on_cut(end_offset, lost_bytes)
    for segment in unread:
        segment.remove()

    log = Log(files, directory, log_id, hooks, segments, snapshots, producers, checkpoint)
    log.removals.load(log.first_dirty_offset, end_offset)
    snapshots.remove_after(end_offset)
    if end_offset < checkpoint.log_start_offset:
        log.restart_at(checkpoint.log_start_offset)
    if max(log.saved_checkpoint) > log.log_end_offset:
        log.save_checkpoint()
    return log


def _replay(
    files: Files, segment: Segment, producers: ProducerState, high_watermark: int, wall_ms: int
) -> None:
    segment.remove_derived_files()
    segment.last_append_ms = wall_ms
    batches = valid_batches(files, segment.path, segment.base_offset)
    for header, batch in segment.stamps.confirmed(batches, segment.base_offset):
        segment.take_in(header, _INDEX_INTERVAL_BYTES)
        segment.checks.epochs.assign(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0:
            if aborted := producers.apply(header, batch):
                segment.abort_index.append(*aborted)
            if len(producers.unreplicated) > BATCHES_PER_SNAPSHOT:  # Bounds the memory for a long log.
                producers.on_high_watermark(high_watermark)


def _cut(files: Files, directory: str, last_sound: Segment, later: list[Segment]) -> None:
    """Keep what is cut off: if a flipped bit caused it, it may be the only copy of the later records."""
    for offset in offsets_named(files.names(directory), layout.CUT_SUFFIX)[:-KEPT_EARLIER_CUTS]:
        files.remove(offset_path(directory, offset, layout.CUT_SUFFIX))
    end, file_bytes = last_sound.size_bytes, files.size(last_sound.path)
    if end < file_bytes:
        path = offset_path(directory, last_sound.next_offset, layout.CUT_SUFFIX)
        with suppress(OSError):  # A full disk must not keep the broker from starting.
            files.remove(path)
            for position in range(end, file_bytes, _SCAN_BYTES):
                files.write(path, position - end, last_sound.read(position, _SCAN_BYTES))
        files.truncate(last_sound.path, end)
    for segment in later:
        if files.size(segment.path):
            files.rename(segment.path, offset_path(directory, segment.base_offset, layout.CUT_SUFFIX))


def _require_first_segment(
    directory: str, names: list[str], checkpoint: Checkpoint, was_closed: bool
) -> None:
    """If the first segment begins above the saved log start offset, tell a lost segment from retention.

    A crash can come before the checkpoint records what retention did. But retention renames a `.log` file
    to `.log.deleted`, and removes the segment's other files before that one.
    """
    first_offset = min(offsets_named(names, ".log"), default=0)
    if checkpoint.has_flushed_records and checkpoint.log_start_offset < first_offset:
        summarized = {offset for offset in offsets_named(names, ".summary") if offset < first_offset}
        if was_closed or summarized.difference(offsets_named(names, f".log{layout.DELETED_SUFFIX}")):
            flaw = f"the flushed segment before it, with offset {first_offset - 1}, is missing"
            raise DamagedLogError(offset_path(directory, first_offset, ".log"), 0, flaw)


def _finish_compaction(files: Files, directory: str) -> list[str]:
    """Complete any swap of segments that a crash interrupted. Return the directory's names after that."""
    names = files.names(directory)
    for base_offset in offsets_named(names, f".log{layout.SWAP_SUFFIX}"):
        # A swap file is whole and flushed, and ends where the last segment that it replaces ended.
        swap_path, end_offset = offset_path(directory, base_offset, ".log") + layout.SWAP_SUFFIX, base_offset
        for header, _ in valid_batches(files, swap_path, base_offset):
            end_offset = header.last_offset + 1
        replaced = [offset for offset in offsets_named(names, ".log") if base_offset < offset < end_offset]
        for offset in (base_offset, *replaced):
            Segment(files, directory, offset).remove()
        files.rename(swap_path, swap_path.removesuffix(layout.SWAP_SUFFIX))
        names = files.names(directory)
    return names


def _remove_leftovers(files: Files, directory: str, names: list[str]) -> None:
    """Remove the files whose segment is gone, and then those that were unfinished or being deleted."""
    base_offsets = set(offsets_named(names, ".log"))
    for suffix in SUFFIXES:
        for offset in sorted(set(offsets_named(names, suffix)) - base_offsets):
            files.remove(offset_path(directory, offset, suffix))
    for name in names:
        if name.endswith((layout.CLEANED_SUFFIX, layout.DELETED_SUFFIX, ".tmp")):
            files.remove(f"{directory}/{name}")


def valid_batches(files: Files, path: str, base_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
    """The batches of a segment file, up to the first that is torn, damaged or out of order."""
    file_bytes = files.size(path)
    position, next_offset = 0, base_offset
    while position + HEADER_BYTES <= file_bytes:
        size_bytes = read_header(files.read(path, position, HEADER_BYTES)).size_bytes
        if not HEADER_BYTES <= size_bytes <= file_bytes - position:
            return
        for header, batch in iter_batches(files.read(path, position, max(size_bytes, _SCAN_BYTES))):
            last_offset = header.base_offset + header.last_offset_delta
            if (
                not next_offset <= header.base_offset <= last_offset <= base_offset + MAX_RELATIVE_OFFSET
                or header.magic != MAGIC
                or header.crc != checksum(batch)
            ):
                return
            yield header, batch
            position += len(batch)
            next_offset = last_offset + 1
