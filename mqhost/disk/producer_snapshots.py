"""Producer state saved at an offset, so that rebuilding it replays only the batches after that offset.

The state must be rebuilt after a restart and after a truncation. Replaying the whole log would be slow, and
also wrong: retention may have deleted a producer's last batch, and its retry would then be stored again.

So each segment has a snapshot at its base offset. With segments at 0 and 500, and a truncation to 730, the
state is `00000000000000000500.snapshot` plus the batches from 500 to 729. Two more snapshots follow the end
of the log, where truncations happen.

Invariant: the snapshot named N holds the state after every batch below offset N. None lies beyond the log's
end, and one that fails its checksum is passed over for an older one.
"""

import bisect
import struct
from collections.abc import Sequence

from mqhost.disk.duplicate_detection import ProducerStateEntry, WrittenBatch
from mqhost.disk.files import Files
from mqhost.disk.producer_state import ProducerState
from mqhost.disk.segment import Segment
from mqhost.layout import offset_path
from mqhost.records.batch import crc32c

SNAPSHOT_SUFFIX = ".snapshot"

_RECENT_SNAPSHOTS = 2
_VERSION = 1
_PREFIX = struct.Struct(">hI")  # The version, and the checksum of the rest.
# Producer id and epoch, a `WrittenBatch`, the coordinator's epoch, and the open transaction's first offset.
_ENTRY = struct.Struct(">qhiqiqiq")


class ProducerSnapshots:
    def __init__(self, files: Files, directory: str, offsets: list[int]) -> None:
        self._offsets = offsets
        self._files = files
        self._directory = directory

    def path(self, offset: int) -> str:
        return offset_path(self._directory, offset, SNAPSHOT_SUFFIX)

    def save(self, producers: ProducerState, offset: int) -> None:
        try:
            self._files.write_all(self.path(offset), encode_snapshot(producers))
        except OSError:
            self._files.remove(self.path(offset))
            raise
        if offset not in self._offsets:
            bisect.insort(self._offsets, offset)

    def save_recent(self, producers: ProducerState, active: Segment) -> None:
        """Save the state at the end of the log, and remove the active segment's older snapshots."""
        if active.size_bytes and active.next_offset not in self._offsets[-1:]:
            self.save(producers, active.next_offset)
            self._remove([at for at in self._offsets if at > active.base_offset][:-_RECENT_SNAPSHOTS])

    def load(self, offset: int) -> ProducerState | None:
        return decode_snapshot(self._files.read_all(self.path(offset)))

    def rebuild(self, segments: Sequence[Segment], end_offset: int) -> ProducerState:
        """The state just before an offset: the newest snapshot that is whole, and the batches since."""
        producers, start_offset = ProducerState(), 0
        for offset in reversed(self._offsets):
            if offset <= end_offset and (loaded := self.load(offset)) is not None:
                producers, start_offset = loaded, offset
                break
        for segment in segments:
            if start_offset < segment.next_offset and segment.base_offset < end_offset:
                for header, batch in segment.checked_batches(segment.position_of(start_offset)):
                    if header.last_offset >= end_offset:
                        break
                    if header.producer_id >= 0:
                        producers.apply(header, batch)
        return producers

    def remove_after(self, end_offset: int) -> None:
        self._remove([at for at in self._offsets if at > end_offset])

    def remove_unneeded(self, segments: Sequence[Segment]) -> None:
        """Below the active segment, keep only the snapshots at which a segment begins."""
        base_offsets = {segment.base_offset for segment in segments}
        self._remove([at for at in self._offsets if at < segments[-1].base_offset and at not in base_offsets])

    def _remove(self, offsets: list[int]) -> None:
        for offset in offsets:
            self._files.remove(self.path(offset))
            self._offsets.remove(offset)


def encode_snapshot(producers: ProducerState) -> bytes:
    """Kafka's layout, but with an entry for each remembered batch, where Kafka keeps only the last."""
    entries = []
    for producer in producers:
        batches = producer.batches
        if not batches or batches[-1].timestamp != producer.last_timestamp:  # A marker came last.
            batches = [*batches, WrittenBatch(-1, -1, 0, producer.last_timestamp)]
        transaction = producer.coordinator_epoch, producer.transaction_first_offset
        entries += [
            _ENTRY.pack(producer.producer_id, producer.epoch, *each, *transaction) for each in batches
        ]
    body = len(entries).to_bytes(4, "big") + b"".join(entries)
    return _PREFIX.pack(_VERSION, crc32c(body)) + body


def decode_snapshot(data: bytes) -> ProducerState | None:
    """None for a snapshot that is missing, torn or damaged."""
    body = data[_PREFIX.size :]
    if not body or _PREFIX.unpack_from(data) != (_VERSION, crc32c(body)):
        return None
    producers: dict[int, ProducerStateEntry] = {}
    for producer_id, epoch, *batch, coordinator_epoch, first_offset in _ENTRY.iter_unpack(body[4:]):
        producer = producers.setdefault(producer_id, ProducerStateEntry(producer_id, epoch))
        written = WrittenBatch(*batch)
        if written.last_offset >= 0:
            producer.batches.append(written)
        producer.last_timestamp = written.timestamp
        producer.coordinator_epoch = coordinator_epoch
        producer.transaction_first_offset = first_offset
    return ProducerState(producers.values())
