"""How far compaction has removed tombstones and transaction markers from one log.

A replica that misses a replaced value misses nothing, because the newer value follows. Tombstones and markers
are different: they say what became of earlier records, and nothing follows to say it again. For example:

    offset 0    a=1, in a transaction      <- a follower copies this, and then goes down
    offset 1    the abort marker
    offset 2    b=2, in the same producer's next transaction
    offset 3    the commit marker

After `delete.retention.ms`, the leader has only offsets 2 and 3. A follower that went on from offset 1 would
take the commit marker for the end of the first transaction too, and show a=1 to `read_committed` consumers.
In the same way, a lost commit marker hides committed records, and a lost tombstone brings a deleted key back.

So each log remembers where the last such removal ended: here, at offset 2. A follower that stands below that
offset has to copy the log anew (`replication/refills.py`).

Invariant: this log lacks no tombstone or marker from `end_offset` on. That holds after a power cut, because
the offset is flushed before anything is removed. It holds for a log that was filled from a compacted leader,
because the follower takes the leader's offset over before it takes the records.
"""

from mqhost.disk.checkpoints import decode_numbers, encode_numbers
from mqhost.disk.files import Files

REMOVALS_FILE = "removals.checkpoint"


class Removals:
    def __init__(self, files: Files, directory: str) -> None:
        self.end_offset = 0
        self.count = 0  # How often compaction has removed tombstones or markers since this broker started.
        self.held_until_ms: dict[int, int] = {}  # By follower, while that follower copies the log anew.
        # The earliest delete horizon of what is left. None if there is none; 0 until a pass has looked.
        self.next_horizon_ms: int | None = 0
        self._files = files
        self._directory = directory
        self._path = f"{directory}/{REMOVALS_FILE}"
        self._flushed_offset = -1

    def load(self, first_dirty_offset: int, log_end_offset: int) -> None:
        """If the file is missing or damaged, guess high: at worst a follower copies the log needlessly."""
        data = self._files.read_all(self._path)
        if numbers := decode_numbers(data):
            self.end_offset = numbers["end_offset"]
        else:
            # There is no file if the log was never compacted, or only by a release that wrote none.
            self.end_offset = log_end_offset if data else first_dirty_offset

    def is_held(self, wall_ms: int) -> bool:
        """Whether compaction must keep tombstones and markers for now, because a follower is copying."""
        return any(wall_ms < until_ms for until_ms in self.held_until_ms.values())

    def is_saved(self, offset: int) -> bool:
        return offset <= self._flushed_offset

    def write(self, offset: int) -> None:
        """Raise `end_offset` to at least this offset. Call `flush` before relying on the file."""
        offset = max(offset, self.end_offset)
        self._files.write(self._path, 0, encode_numbers({"end_offset": offset}))
        self.end_offset = offset

    def flush(self) -> None:
        """Slow, and safe to call on another thread."""
        offset = self.end_offset
        self._files.sync(self._path)
        self._files.sync(self._directory)
        self._flushed_offset = offset
