"""Opening a log: trust each segment that its summary vouches for, and check every batch after those.

So a clean restart reads no batches, and one after a crash reads only what was written since the last roll.

A bad batch above the recovery point may be a write that a power cut tore, so the log ends before it, and the
rest is kept in `.cut` files. Below the recovery point everything was flushed, so a bad batch there is
damage: `load_log` raises `DamagedLogError`, and cuts nothing.
"""

import contextlib
from collections.abc import Callable, Iterator

from mqhost.config.topic import TopicConfig
from mqhost.disk.checkpoints import Checkpoint, read_checkpoint, write_topic_id
from mqhost.disk.damage import DamagedLogError, LogChecks
from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import LeaderEpochs, decode_epochs
from mqhost.disk.log import BATCHES_PER_SNAPSHOT, Log, apply_to_producers
from mqhost.disk.producer_snapshots import SNAPSHOT_SUFFIX, Snapshots
from mqhost.disk.producer_state import Producers
from mqhost.disk.segment import DELETED_SUFFIX, MAX_RELATIVE_OFFSET, SUFFIXES, Segment
from mqhost.layout import EPOCHS_FILE, offset_name, offsets_named
from mqhost.records.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, iter_batches, read_header

CLEANED_SUFFIX = ".cleaned"
SWAP_SUFFIX = ".swap"
CUT_SUFFIX = ".cut"

_SCAN_BYTES = 1024 * 1024
_INDEX_INTERVAL_BYTES = TopicConfig().index_interval_bytes  # A topic's own is not known this early.


def create_log(files: Files, directory: str, topic: str, partition: int, topic_id: bytes) -> Log:
    segment = Segment(files, directory, 0)
    try:
        files.make_directory(directory)
        write_topic_id(files, directory, topic_id)
        files.write(segment.path, 0, b"")
    except OSError:
        files.remove(directory)
        raise
    state = LeaderEpochs(), Snapshots(files, directory, []), Producers(), Checkpoint()
    return Log(files, directory, topic, partition, topic_id, [segment], *state)


def load_log(
    files: Files,
    directory: str,
    topic: str,
    partition: int,
    topic_id: bytes,
    wall_ms: int,
    on_cut: Callable[[int, int], None] = lambda end_offset, lost_bytes: None,
) -> Log:
    names = _tidy(files, directory)
    checkpoint = read_checkpoint(files, directory)
    saved_epochs = files.read_all(f"{directory}/{EPOCHS_FILE}")
    epochs = decode_epochs(saved_epochs)
    snapshots = Snapshots(files, directory, offsets_named(names, SNAPSHOT_SUFFIX))
    base_offsets = offsets_named(names, ".log")
    if not base_offsets:
        base_offsets = [checkpoint.log_start_offset]
        files.write_all(Segment(files, directory, base_offsets[0]).path, b"")

    segments: list[Segment] = []
    for base_offset in base_offsets if epochs else ():
        segment = Segment(files, directory, base_offset)
        if (segments and segments[-1].next_offset != base_offset) or not segment.load_summary():
            break
        segments.append(segment)
    unchecked = [Segment(files, directory, base_offset) for base_offset in base_offsets[len(segments) :]]
    trusted_end = segments[-1].next_offset if segments else base_offsets[0]
    epochs = epochs or LeaderEpochs()
    epochs.truncate_from_end(trusted_end)
    checks = LogChecks(epochs)
    for segment in segments:
        segment.checks = checks
    producers = snapshots.rebuild(segments, trusted_end)

    lost_bytes = 0
    for segment in unchecked:
        file_bytes = files.size(segment.path)
        if lost_bytes or (segments and segments[-1].next_offset != segment.base_offset):
            if file_bytes:
                _refuse_to_cut_flushed(segments[-1], checkpoint)
                files.rename(segment.path, segment.path + CUT_SUFFIX)
            lost_bytes += file_bytes
            segment.remove()
            continue
        if segments:
            segments[-1].index_max_timestamp()
        # A snapshot knows more than a replay of compacted batches can.
        if (saved := snapshots.load(segment.base_offset)) is not None:
            saved.unreplicated, producers = producers.unreplicated, saved
        elif segments:
            snapshots.save(producers, segment.base_offset)
        _recover(files, segment, epochs, producers, checkpoint.high_watermark)
        segment.last_append_ms = wall_ms
        segments.append(segment)
        if lost_bytes := file_bytes - segment.size_bytes:
            _refuse_to_cut_flushed(segment, checkpoint)
            _keep_cut_bytes(files, directory, segment, file_bytes)
            files.truncate(segment.path, segment.size_bytes)

    log = Log(
        files, directory, topic, partition, topic_id, segments, epochs, snapshots, producers, checkpoint
    )
    log.saved_epochs = saved_epochs
    log.removals.load(log.first_dirty_offset, log.log_end_offset)
    snapshots.remove_after(log.log_end_offset)
    if lost_bytes or log.log_end_offset < checkpoint.recovery_point:
        on_cut(log.log_end_offset, lost_bytes)
    if log.log_end_offset < checkpoint.log_start_offset:
        log.restart_at(checkpoint.log_start_offset)
    if max(log.saved_checkpoint) > log.log_end_offset:
        log.save_checkpoint()
    return log


def _refuse_to_cut_flushed(last_sound: Segment, checkpoint: Checkpoint) -> None:
    if last_sound.next_offset < checkpoint.recovery_point:
        flaw = f"the flushed batch at offset {last_sound.next_offset} is unreadable or missing"
        raise DamagedLogError(last_sound.path, last_sound.size_bytes, flaw)


def _keep_cut_bytes(files: Files, directory: str, segment: Segment, file_bytes: int) -> None:
    """If the cause was a flipped bit and not a power cut, these may be the only copy of later records."""
    path = f"{directory}/{offset_name(segment.next_offset, '.log')}{CUT_SUFFIX}"
    with contextlib.suppress(OSError):  # A full disk must not keep the broker from starting.
        files.remove(path)
        for position in range(segment.size_bytes, file_bytes, _SCAN_BYTES):
            files.write(path, position - segment.size_bytes, segment.read(position, _SCAN_BYTES))


def _recover(
    files: Files, segment: Segment, epochs: LeaderEpochs, producers: Producers, committed: int
) -> None:
    segment.remove_derived_files()
    batches = valid_batches(files, segment.path, segment.base_offset)
    for header, batch in segment.stamps.confirmed(batches, segment.base_offset):
        segment.take_in(header, _INDEX_INTERVAL_BYTES)
        epochs.assign(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0:
            apply_to_producers(producers, segment, header, batch)
            if len(producers.unreplicated) > BATCHES_PER_SNAPSHOT:
                producers.on_high_watermark(committed)


def valid_batches(files: Files, path: str, base_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
    """The batches of a segment file, up to the first that is torn, damaged or out of order."""
    file_bytes = files.size(path)
    position, next_offset, wanted_bytes = 0, base_offset, _SCAN_BYTES
    while position + HEADER_BYTES <= file_bytes:
        chunk, chunk_position = files.read(path, position, wanted_bytes), position
        for header, batch in iter_batches(chunk):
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
        wanted_bytes = _SCAN_BYTES
        if position + HEADER_BYTES <= chunk_position + len(chunk):
            size_bytes = read_header(chunk, position - chunk_position).size_bytes
            if not HEADER_BYTES <= size_bytes <= file_bytes - position:
                return
            wanted_bytes = max(_SCAN_BYTES, size_bytes + HEADER_BYTES)


def _tidy(files: Files, directory: str) -> list[str]:
    """Finish or undo what a crash interrupted, and return the names that are left."""
    names = files.names(directory)
    for base_offset in offsets_named(names, f".log{SWAP_SUFFIX}"):
        # A swap file is whole and flushed, and ends where the last segment that it replaces ended.
        swap = Segment(files, directory, base_offset, SWAP_SUFFIX)
        end_offset = base_offset
        for header, _ in valid_batches(files, swap.path, base_offset):
            end_offset = header.last_offset + 1
        for replaced in offsets_named(names, ".log"):
            if base_offset <= replaced < end_offset:
                Segment(files, directory, replaced).remove()
        final = Segment(files, directory, base_offset)
        final.remove()
        files.rename(swap.path, final.path)
        names = files.names(directory)
    base_offsets = set(offsets_named(names, ".log"))
    leftovers = [name for name in names if name.endswith((CLEANED_SUFFIX, DELETED_SUFFIX, ".tmp"))]
    for suffix in SUFFIXES:
        leftovers += [
            offset_name(at, suffix) for at in offsets_named(names, suffix) if at not in base_offsets
        ]
    for name in leftovers:
        files.remove(f"{directory}/{name}")
    return files.names(directory) if leftovers else names
