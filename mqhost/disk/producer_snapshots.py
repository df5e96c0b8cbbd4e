"""Producer state saved at an offset, so that rebuilding it replays only the batches after that.

Each segment has the snapshot of its base offset, which is how the state outlives retention. A few more
follow the end of the log, where truncations happen.
"""

import bisect
from collections.abc import Container, Sequence

from mqhost.disk.files import Files
from mqhost.disk.producer_state import Producers
from mqhost.disk.segment import Segment
from mqhost.layout import offset_name
from mqhost.records.markers import read_marker

SNAPSHOT_SUFFIX = ".snapshot"
_RECENT_SNAPSHOTS = 2


class Snapshots:
    def __init__(self, files: Files, directory: str, offsets: list[int]) -> None:
        self.offsets = offsets
        self._files = files
        self._directory = directory

    def path(self, offset: int) -> str:
        return f"{self._directory}/{offset_name(offset, SNAPSHOT_SUFFIX)}"

    def save(self, producers: Producers, offset: int) -> None:
        try:
            self._files.write_all(self.path(offset), producers.encode())
        except OSError:
            self._files.remove(self.path(offset))
            raise
        if offset not in self.offsets:
            bisect.insort(self.offsets, offset)

    def save_recent(self, producers: Producers, active: Segment) -> None:
        if active.size_bytes and active.next_offset not in self.offsets[-1:]:
            self.save(producers, active.next_offset)
            recent = self.offsets[bisect.bisect_right(self.offsets, active.base_offset) :]
            self.remove(recent[:-_RECENT_SNAPSHOTS])

    def load(self, offset: int) -> Producers | None:
        return Producers.decode(self._files.read_all(self.path(offset)))

    def remove(self, offsets: Sequence[int]) -> None:
        for offset in offsets:
            self._files.remove(self.path(offset))
            self.offsets.remove(offset)

    def remove_after(self, end_offset: int) -> None:
        self.remove(self.offsets[bisect.bisect_right(self.offsets, end_offset) :])

    def remove_unneeded(self, base_offsets: Container[int], active_base_offset: int) -> None:
        self.remove([at for at in self.offsets if at < active_base_offset and at not in base_offsets])

    def rebuild(self, segments: Sequence[Segment], end_offset: int) -> Producers:
        """The state just before an offset: the newest snapshot that is whole, and the batches since."""
        producers, start_offset = Producers(), 0
        for offset in reversed(self.offsets):
            if offset <= end_offset and (loaded := self.load(offset)) is not None:
                producers, start_offset = loaded, offset
                break
        for segment in segments:
            if segment.next_offset <= start_offset or segment.base_offset >= end_offset:
                continue
            for header, batch in segment.checked_batches(segment.position_of(start_offset)):
                if header.last_offset >= end_offset:
                    break
                if header.producer_id < 0:
                    continue
                if not header.is_control:
                    producers.apply_data(header)
                elif header.record_count:
                    producers.apply_marker(header, read_marker(batch))
        return producers
