"""Making a log safe from a power cut, and recording how far that went.

Indexes, summaries and `offsets.checkpoint` are never synced: each is checked when it is read.
"""

import os
from functools import partial

from mqhost.disk.files import Files
from mqhost.disk.jobs import Job
from mqhost.disk.log import Log
from mqhost.layout import EPOCHS_FILE, TOPIC_ID_FILE


def has_unflushed_roll(log: Log) -> bool:
    return len(log.segments) > 1 and log.segments[-2].summarized_bytes != log.segments[-2].size_bytes


def flush(log: Log, *, include_active: bool = True, sync: bool = True) -> Job:
    """Flush the log as it is now, or only its rolled segments, and move the recovery point."""
    files = log.files
    end_offset = log.log_end_offset if include_active else log.segments[-1].base_offset
    first = len(log.segments) - 1
    while first > 0 and log.segments[first - 1].summarized_bytes != log.segments[first - 1].size_bytes:
        first -= 1
    rolled = log.segments[first:-1]

    segments = log.segments[first : None if include_active else -1]
    stamps = {each.stamps: each.stamps.version for each in segments}
    paths = [each.path for each, version in stamps.items() if each.synced_version != version]
    if paths:  # One of them may be new.
        log.synced_paths.discard(log.directory)
    paths += [segment.path for segment in segments]
    once = [
        log.snapshots.path(segment.base_offset) for segment in log.segments[first:] if segment.base_offset
    ]
    once += [f"{log.directory}/{TOPIC_ID_FILE}", log.directory, os.path.dirname(log.directory)]
    once = [path for path in once if path not in log.synced_paths]
    active = log.segments[-1]
    if sync:
        yield partial(_sync, files, paths + once)
        for each, version in stamps.items():
            each.synced_version = version
        if log.segments[-1] is active:  # Otherwise the directory has a new name to flush.
            log.synced_paths.update(once)
    if rolled:
        yield from _save_epochs(log, sync)
    for segment in rolled:
        if segment.base_offset >= log.segments[0].base_offset:  # Retention may have taken it meanwhile.
            segment.write_summary()
        log.synced_paths.discard(log.snapshots.path(segment.base_offset))
        yield None
    if end_offset > log.recovery_point:
        log.save_checkpoint(recovery_point=end_offset)
        log.recovery_point = end_offset


def close(log: Log, *, sync: bool) -> Job:
    """Leave the log so that opening it reads no batch. Nothing may be appended meanwhile."""
    active = log.segments[-1]
    if log.log_end_offset and (active.summarized_bytes != active.size_bytes or has_unflushed_roll(log)):
        yield from flush(log, sync=sync)
        yield from _save_epochs(log, sync)
        log.snapshots.save_recent(log.producers, active)
        active.write_summary()
    log.save_checkpoint()


def _save_epochs(log: Log, sync: bool) -> Job:
    """Needed only before a summary is written: recovery takes later epochs from the batches."""
    epochs, path = log.epochs.encode(), f"{log.directory}/{EPOCHS_FILE}"
    if epochs != log.saved_epochs:
        log.files.write_all(f"{path}.tmp", epochs)
        if sync:
            yield partial(log.files.sync, f"{path}.tmp")
        log.files.rename(f"{path}.tmp", path)
        log.saved_epochs = epochs


def _sync(files: Files, paths: list[str]) -> None:
    for path in paths:
        files.sync(path)
