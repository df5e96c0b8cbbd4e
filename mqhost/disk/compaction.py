"""Compaction: keep the newest committed value of each key, and move no offset.

A topic that holds a table, such as each group's committed offsets, would grow for ever although only the
last value of each key matters. Deleting by age would lose keys that rarely change. So compact instead:

    offset    0      1      2      3         4
    before    a=1    b=1    a=2    b=null    c=1
    after                   a=2    b=null    c=1     b=null is a tombstone: it deletes b
    later                   a=2              c=1     once `delete.retention.ms` has passed

The log below `first_dirty_offset` was compacted before, and the rest is *dirty*. A pass first maps each key
of the dirty part to its newest offset. Then it copies the segments, and leaves out every record whose key has
a newer offset. Records of aborted transactions go too, and never count as a key's newest.

A tombstone or transaction marker must stay long enough for a slow consumer to see it. So the first pass that
meets it stamps the batch with a *delete horizon*, and only a pass after that time removes it (KIP-534).

Invariant: a consumer that reads from the start, within `delete.retention.ms`, ends with the same table as if
nothing had been removed. A crash leaves either the old segments or their whole replacement.
"""

import contextlib
from bisect import bisect_left
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from mqhost.disk.index import AbortEntry
from mqhost.disk.key_map import KeyMap
from mqhost.disk.log import Log
from mqhost.disk.segment import MAX_RELATIVE_OFFSET, Segment
from mqhost.pacing import Pacer
from mqhost.records import rewrite
from mqhost.records.batch import HEADER_BYTES, BatchHeader, iter_batches, read_header
from mqhost.records.compression import Bytes
from mqhost.records.keys import NOTHING, TOMBSTONE, keyed_records
from mqhost.records.paced_compression import with_inflated

_BATCHES_PER_TURN = 64  # About a millisecond's work, if the batches are small.
_READ_BYTES = 1024 * 1024

_Visit = Callable[[BatchHeader, memoryview, Bytes], Awaitable[None]]  # A batch, and its records decompressed.


class Plan(NamedTuple):
    end_offset: int
    cause: str
    """Why to compact now. Empty if there is no need."""
    next_due_ms: int | None = None
    """When the passing of time may make compaction due, even if nothing is appended."""


def plan(log: Log, wall_ms: int, *, force: bool) -> Plan:
    """Only rolled segments are compacted, and only those whose transactions have all been decided."""
    config, stable_offset = log.config, log.last_stable_offset
    end_offset, clean_bytes, dirty_bytes, due_ms = 0, 0, 0, []
    overdue = False
    for segment in log.segments[:-1]:
        if segment.next_offset > stable_offset:
            break
        if segment.next_offset <= log.first_dirty_offset:
            clean_bytes += segment.size_bytes
        elif (lag_ms := config.min_compaction_lag_ms) and log.aging.newest_ms(segment) > wall_ms - lag_ms:
            due_ms.append(log.aging.newest_ms(segment) + lag_ms)
            break
        elif segment.next_offset > log.log_start_offset:
            dirty_bytes += segment.size_bytes
            if segment.first_timestamp >= 0:
                due_ms.append(log.aging.first_ms(segment) + config.max_compaction_lag_ms + 1)
                overdue = overdue or due_ms[-1] <= wall_ms
        end_offset = segment.next_offset
    if force and end_offset:
        return Plan(end_offset, "a cleanup was asked for")
    if overdue:
        return Plan(end_offset, f"max.compaction.lag.ms is {config.max_compaction_lag_ms}")
    if dirty_bytes > config.min_cleanable_dirty_ratio * (clean_bytes + dirty_bytes):
        return Plan(end_offset, f"{dirty_bytes / (clean_bytes + dirty_bytes):.0%} of the log was dirty")
    # Otherwise tombstones wait for the next pass. But whoever advances time expects them to go with it.
    horizon_ms = log.removals.next_horizon_ms
    if (
        clean_bytes
        and log.aging.ahead_ms
        and horizon_ms is not None
        and horizon_ms <= log.aging.advanced_to_ms
    ):
        if horizon_ms <= wall_ms:
            cause = f"delete.retention.ms is {config.delete_retention_ms}"
            return Plan(min(end_offset, log.first_dirty_offset), cause)
        due_ms.append(horizon_ms)
    return Plan(end_offset, "", min(due_ms, default=None))


async def compact(log: Log, end_offset: int, wall_ms: int, pacer: Pacer) -> int:
    """Compact up to the end of a segment, or as far as the key map reaches. Return how many records went.

    The caller must keep retention from deleting segments meanwhile.
    """
    segments = [segment for segment in log.segments[:-1] if segment.next_offset <= end_offset]
    dirty_offset = min(max(log.first_dirty_offset, log.log_start_offset), end_offset)
    pacer.raise_if_stale()
    with contextlib.closing(KeyMap(dirty_offset, end_offset)) as keys:
        cleaner = _Cleaner(log, keys, dirty_offset, end_offset, wall_ms, pacer)
        await cleaner.map_keys(segments)
        mapped = [segment for segment in segments if segment.base_offset < cleaner.end_offset]
        for group in _groups(log, mapped):
            await cleaner.clean(group)
    log.removals.next_horizon_ms = cleaner.next_horizon_ms
    log.mark_compacted(cleaner.end_offset)
    return cleaner.removed_records


def _groups(log: Log, segments: list[Segment]) -> Iterator[list[Segment]]:
    """Runs of segments that would fit in one even if nothing were removed."""
    group: list[Segment] = []
    size_bytes = index_bytes = 0
    for segment in segments:
        own_index_bytes = max(segment.offset_index.size_bytes, segment.time_index.size_bytes)
        if group and (
            size_bytes + segment.size_bytes > log.segment_bytes
            or index_bytes + own_index_bytes > log.config.segment_index_bytes
            or segment.next_offset - 1 - group[0].base_offset > MAX_RELATIVE_OFFSET
        ):
            yield group
            group, size_bytes, index_bytes = [], 0, 0
        group.append(segment)
        size_bytes += segment.size_bytes
        index_bytes += own_index_bytes
    if group:
        yield group


class _Aborts:
    """Tells which batches were aborted, when asked in the order of the log.

    It reads the abort indexes only as far as needed, so memory does not grow with the number of transactions.
    """

    def __init__(self, log: Log) -> None:
        indexes = [segment.abort_index for segment in log.segments]
        self._entries = (index[number] for index in indexes for number in range(index.count))
        self._known_below = -1  # Every aborted transaction that began below this has been read.
        self._by_producer: dict[int, deque[AbortEntry]] = {}

    def covering(self, header: BatchHeader) -> AbortEntry | None:
        """The index entry of the aborted transaction that a batch or marker belongs to."""
        while self._known_below <= header.base_offset and (entry := next(self._entries, None)):
            self._known_below = entry.last_stable_offset
            if entry.marker_offset >= header.base_offset:
                self._by_producer.setdefault(entry.producer_id, deque()).append(entry)
        entries = self._by_producer.get(header.producer_id)
        while entries and entries[0].marker_offset < header.base_offset:
            entries.popleft()
        return entries[0] if entries and entries[0].first_offset <= header.base_offset else None


class _Cleaner:
    """One pass over a log: `map_keys`, and then `clean` for each group of segments."""

    def __init__(
        self, log: Log, keys: KeyMap, dirty_offset: int, end_offset: int, wall_ms: int, pacer: Pacer
    ) -> None:
        self.end_offset = end_offset  # Records from here on are not in the map, and are left alone.
        self._log = log
        self._keys = keys
        self._dirty_offset = dirty_offset
        self._wall_ms = wall_ms
        self._new_horizon_ms = min(wall_ms + log.config.delete_retention_ms, 2**62)
        self._pacer = pacer
        self.removed_records = 0
        self.next_horizon_ms: int | None = None  # The earliest, among the tombstones and markers that stay.
        self._removed_end_offset = 0  # Just past the last tombstone or marker removed from this group.
        self._aborts = _Aborts(log)
        self._producers_with_data: set[int] = set()  # Those whose current transaction still has a batch.

    async def _scan(self, segment: Segment, position: int, visit: _Visit) -> None:
        """Visit each batch of a segment, from a position on."""
        checker = segment.checker_at(position)
        while (position := checker.position) < segment.size_bytes:
            size_bytes = max(_READ_BYTES, next(segment.headers(position))[1].size_bytes)
            chunk = await self._pacer.in_thread(segment.read, position, size_bytes)
            batches, unchecked = iter_batches(chunk), memoryview(chunk)
            while run := list(islice(batches, _BATCHES_PER_TURN)):
                run_bytes = sum(len(batch) for _, batch in run)
                checker.check_all(unchecked[:run_bytes])  # Damage must not be copied, or remove good records.
                unchecked = unchecked[run_bytes:]
                for header, batch in run:
                    if header.codec:
                        await with_inflated(header, batch, self._pacer, partial(visit, header, batch))
                    else:
                        await visit(header, batch, batch[HEADER_BYTES:])
                await self._pacer.give_way()
            if checker.position == position:
                raise checker.damage("the file ends too soon")

    async def map_keys(self, segments: list[Segment]) -> None:
        for segment in segments:
            if segment.base_offset < self.end_offset:
                await self._scan(segment, segment.position_of(self._dirty_offset), self._map_batch)
        self._aborts = _Aborts(self._log)  # Cleaning goes over the log from its start again.

    async def _map_batch(self, header: BatchHeader, batch: memoryview, data: Bytes) -> None:
        if header.base_offset >= self.end_offset or header.is_control or not header.record_count:
            return
        if header.is_transactional and self._aborts.covering(header):
            return  # An aborted value must never displace a committed one.
        for records, work in keyed_records(header, data):
            if header.base_offset < self._dirty_offset:
                records = records.after(bisect_left(records.offsets, self._dirty_offset))
            if (unmapped_offset := self._keys.put(records)) is not None:
                self.end_offset = unmapped_offset  # The map is full. The next pass goes on from here.
                return
            await self._pacer.spend(work)

    async def clean(self, group: list[Segment]) -> None:
        """Write what is left of some segments to one new segment, flush it, and put it in their place."""
        log = self._log
        cleaned = log.begin_rewrite(group)
        self._removed_end_offset = 0
        try:
            for segment in group:
                await self._scan(segment, 0, partial(self._copy_batch, cleaned, group[-1].next_offset))
            cleaned.index_max_timestamp()
            await self._pacer.in_thread(log.files.sync, cleaned.path)
            cleaned.write_summary()
            if not log.removals.is_saved(self._removed_end_offset):
                log.removals.write(self._removed_end_offset)
                await self._pacer.in_thread(log.removals.flush)
        except BaseException:
            if not log.is_deleted:
                cleaned.remove()
            raise
        if self._removed_end_offset:
            log.removals.count += 1
        log.replace_segments(group, cleaned)

    async def _copy_batch(
        self, cleaned: Segment, group_end_offset: int, header: BatchHeader, batch: memoryview, data: Bytes
    ) -> None:
        aborted = self._aborts.covering(header) if header.is_transactional else None
        kept: Bytes | None
        if header.is_control:
            # While any batch of its transaction is left, consumers need the marker to learn the outcome.
            is_needed = header.producer_id in self._producers_with_data
            self._producers_with_data.discard(header.producer_id)
            if aborted and is_needed:
                cleaned.abort_index.append(*aborted)
            kept = batch if is_needed else await self._filter(header, batch, data)
        else:
            if header.is_transactional:
                self._producers_with_data.add(header.producer_id)
            kept = None if aborted else await self._filter(header, batch, data)
        # An emptied batch stays if it ends the group, so that a reader there learns which offset comes next.
        if kept is None and (header.last_offset + 1 == group_end_offset or self._is_producers_last(header)):
            kept = rewrite.without_records(header)
        self.removed_records += header.record_count
        if kept is not None:
            header = header if kept is batch else read_header(kept)
            self.removed_records -= header.record_count
            cleaned.append(header, kept, self._log.config.index_interval_bytes)

    def _is_producers_last(self, header: BatchHeader) -> bool:
        """Whether a replica rebuilt from this log needs the batch for a producer's sequence or epoch."""
        producer = self._log.producers.get(header.producer_id)
        if producer is None:
            return False
        if producer.batches:
            return producer.batches[-1].last_offset == header.last_offset
        return header.is_control and header.producer_epoch == producer.epoch

    async def _filter(self, header: BatchHeader, batch: memoryview, data: Bytes) -> Bytes | None:
        """The batch without its obsolete records, or None if that leaves none."""
        if not header.record_count:
            return None
        if header.base_offset >= self.end_offset:
            return batch
        kinds = await self._kinds_left(header, data)
        if (removed := kinds.count(NOTHING)) == header.record_count:
            return None
        needs_horizon = False
        if TOMBSTONE in kinds:
            horizon_ms = header.delete_horizon_ms
            if horizon_ms is None and header.last_offset < self.end_offset:
                needs_horizon, horizon_ms = True, self._new_horizon_ms
            if horizon_ms is not None:
                self.next_horizon_ms = min(horizon_ms, self.next_horizon_ms or horizon_ms)
        if not removed and not needs_horizon:
            return batch
        header, data = await rewrite.select(header, data, kinds, self._pacer)
        if needs_horizon:
            header, data = await rewrite.set_delete_horizon(header, data, self._new_horizon_ms, self._pacer)
        return await rewrite.assemble(header, data, self._pacer)

    async def _kinds_left(self, header: BatchHeader, data: Bytes) -> bytes | bytearray:
        """For each record of a batch: VALUE or TOMBSTONE if it stays, and NOTHING if it goes."""
        is_past_horizon, end_offset = self._is_past_horizon(header), header.last_offset + 1
        was_mapped = self._dirty_offset <= header.base_offset and end_offset <= self.end_offset
        if was_mapped and not (header.has_gaps or is_past_horizon or header.is_control):
            return self._keys.kinds_between(header.base_offset, end_offset)  # With no need to read a key.
        kinds_left = bytearray()
        for records, work in keyed_records(header, data):
            if header.is_control:  # No key supersedes a marker. It ends as a tombstone does.
                kinds = bytearray([TOMBSTONE]) * len(records.keys)
            else:
                kinds = self._keys.kinds_of(records)
            for index, offset in enumerate(records.offsets if is_past_horizon else ()):
                if kinds[index] == TOMBSTONE and offset < self.end_offset:
                    kinds[index], self._removed_end_offset = NOTHING, offset + 1
            kinds_left += kinds
            await self._pacer.spend(work)
        return kinds_left

    def _is_past_horizon(self, header: BatchHeader) -> bool:
        horizon_ms, wall_ms = header.delete_horizon_ms, self._wall_ms
        return horizon_ms is not None and horizon_ms <= wall_ms and not self._log.removals.is_held(wall_ms)
