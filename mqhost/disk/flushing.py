"""Flushing: making a log safe from a power cut, and moving its recovery point to say how far that went.

An append is with the kernel at once, so it outlives a killed broker. It outlives a power cut only after an
fsync, which is slow. Kafka therefore relies on replicas, and by default flushes only a segment that has
rolled. With segments at 0 and 500 and a log end of 730, the recovery point is 500. After a power cut,
offsets 500 to 729 may be torn or missing, and are fetched from the leader again (see `recovery.py`).
A clean stop, `flush.messages` and `flush.ms` flush the active segment too.

Indexes, summaries and `offsets.checkpoint` need no fsync here: each has a checksum, and an older or missing
one only makes recovery read more.

Invariant: every batch below the recovery point has been flushed, with the files needed to open it. Only a
flushed segment has a summary.
"""

import asyncio
import os

from mqhost.disk.files import Files
from mqhost.disk.log import Log
from mqhost.disk.segment import Segment
from mqhost.layout import CHECKPOINT_FILE, EPOCHS_FILE, TOPIC_ID_FILE
from mqhost.pacing import Pacer


class Flusher:
    """Flushes one log, and remembers which of its small files need no further fsync."""

    def __init__(self, log: Log, *, durable: bool = True) -> None:
        """An ephemeral cluster's data ends with it, so without `durable`, `close` skips its fsyncs."""
        self._log = log
        self._durable = durable
        self._one_at_a_time = asyncio.Lock()
        self._flushed_small_files: tuple[Segment, int] | None = None

    async def flush(self, pacer: Pacer) -> None:
        """Flush what the log holds now. Callers that wait together share one fsync."""
        end_offset = self._log.log_end_offset
        async with self._one_at_a_time:
            if self._log.recovery_point < end_offset:
                await self._flush(pacer, include_active=True)

    async def flush_rolled(self, pacer: Pacer) -> None:
        segments = self._log.segments
        if len(segments) > 1 and not segments[-2].is_summarized:
            async with self._one_at_a_time:
                await self._flush(pacer, include_active=False)

    async def close(self, pacer: Pacer) -> None:
        """Leave the log so that opening it reads no batch. Nothing may be appended meanwhile."""
        log, sync = self._log, self._durable
        async with self._one_at_a_time:
            if log.log_end_offset and not all(segment.is_summarized for segment in log.segments[-2:]):
                await self._flush(pacer, include_active=True, sync=sync)
                await self._save_epochs(pacer, sync)
                log.snapshots.save_recent(log.producers, log.segments[-1])
                log.segments[-1].write_summary()
            log.save_checkpoint()
            if sync and log.log_start_offset:  # After a clean stop, recovery trusts the saved log start.
                await pacer.in_thread(log.files.sync, f"{log.directory}/{CHECKPOINT_FILE}")

    async def _flush(self, pacer: Pacer, *, include_active: bool, sync: bool = True) -> None:
        pacer.raise_if_stale()
        log, active = self._log, self._log.segments[-1]
        end_offset = log.log_end_offset if include_active else active.base_offset
        first = len(log.segments) - 1
        while first > 0 and not log.segments[first - 1].is_summarized:
            first -= 1
        rolled = log.segments[first:-1]
        if sync:
            await self._sync([*rolled, active] if include_active else rolled, active, pacer)
        if rolled:
            await self._save_epochs(pacer, sync)
        for segment in rolled:
            if segment.base_offset >= log.segments[0].base_offset:  # Retention may have deleted it meanwhile.
                segment.write_summary()
            await pacer.give_way()
        log.advance_recovery_point(end_offset)

    async def _sync(self, segments: list[Segment], active: Segment, pacer: Pacer) -> None:
        log = self._log
        paths, small_files = [segment.path for segment in segments], (active, active.stamps.version)
        if small_files != self._flushed_small_files:  # The log has rolled, or has begun a new leader epoch.
            for segment in dict.fromkeys((*segments, active)):
                paths += segment.stamps.path, log.snapshots.path(segment.base_offset)
            paths.append(log.directory)  # A new file's name is safe only once its directory is flushed.
        if self._flushed_small_files is None:
            paths += f"{log.directory}/{TOPIC_ID_FILE}", os.path.dirname(log.directory)
        await pacer.in_thread(sync_all, log.files, paths)
        self._flushed_small_files = small_files

    async def _save_epochs(self, pacer: Pacer, sync: bool) -> None:
        """Needed only before a summary is written: recovery takes later epochs from the batches."""
        files, epochs = self._log.files, self._log.epochs.encode()
        path = f"{self._log.directory}/{EPOCHS_FILE}"
        if epochs != files.read_all(path):
            files.write_all(f"{path}.tmp", epochs)
            if sync:
                await pacer.in_thread(files.sync, f"{path}.tmp")
            files.rename(f"{path}.tmp", path)


def sync_all(files: Files, paths: list[str]) -> None:
    for path in paths:
        files.sync(path)
