"""Finding damage in the batches that a broker reads back from its own disk.

A batch's checksum starts after its first 21 bytes, so that a leader can stamp those bytes without
computing it again. That leaves four fields to be checked against something else:

    base offset    follows the batch before, unless the segment's gap index says where it jumps to
    length         must end inside the segment; any other wrong length fails the checksum
    leader epoch   is the one that the log's table of leader epochs has for the batch's offsets
    magic          is always 2

Suppose that a segment holds the batches 0-4 and 5-9, and one flipped bit turns the base offset 5 into 21.
The checksum still holds. A reader that believed it would jump to offset 26, past the end of the log, and
take the log for finished. Here the batch is refused, because 5 had to follow 4.

Invariant: a check that fails tells the log's owner, and then raises `DamagedLogError`. So no reader can
mistake damage for the end of a log, or forget to report it. `replication/mending.py` takes it from there.
"""

import errno
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mqhost.disk.leader_epochs import NO_EPOCH, LeaderEpochs
from mqhost.records.batch import (
    ATTRIBUTES_POSITION,
    HEADER_BYTES,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    BatchHeader,
    checksum,
    crc32c,
    read_header,
)
from mqhost.records.compression import Bytes

_NO_GAP = (-1, 0)
_CHECKED_FIELDS = struct.Struct(">qiibI2xi")  # A header up to its last offset delta, less the attributes.


class DamagedLogError(OSError):
    """A segment file does not hold what was written to it."""

    def __init__(self, path: str, position: int, flaw: str) -> None:
        super().__init__(errno.EIO, f"{path} is damaged at position {position}: {flaw}")
        self.path = path
        self.position = position

    def __str__(self) -> str:
        return str(self.strerror)


class LogChecks(NamedTuple):
    """What the segments of one log share: the epochs to check batches against, and whom to tell of damage."""

    epochs: LeaderEpochs
    on_damage: Callable[[DamagedLogError], None] = lambda damage: None


@dataclass(slots=True)
class BatchChecker:
    """Checks the batches of one segment in order, from a batch whose position and base offset are known."""

    position: int
    next_offset: int
    end_position: int
    end_offset: int
    # The position and base offset of each batch ahead that does not follow the one before. This is None for
    # a segment that was compacted before gaps were recorded, whose offsets need only rise.
    gaps: Iterator[tuple[int, int]] | None
    epochs: LeaderEpochs
    damage_at: Callable[[int, str], DamagedLogError]
    _next_gap: tuple[int, int] = _NO_GAP

    def __post_init__(self) -> None:
        self._next_gap = next(self.gaps, _NO_GAP) if self.gaps else _NO_GAP

    def check_header(self, header: BatchHeader) -> None:
        """Check the fields of the next batch that its checksum leaves out, and stay at that batch."""
        gap_position, offset_after_gap = self._next_gap
        base_offset = offset_after_gap if gap_position == self.position else self.next_offset
        if header.base_offset != base_offset and (self.gaps is not None or header.base_offset < base_offset):
            flaw = f"claims offset {header.base_offset}"
        elif not HEADER_BYTES <= header.size_bytes <= self.end_position - self.position:
            flaw = "has an impossible length"
        elif header.magic != MAGIC:
            flaw = f"has magic {header.magic}"
        elif not base_offset <= header.last_offset < self.end_offset:
            flaw = "ends outside its segment"
        # The table forgets the epochs of records below the log start offset.
        elif (epoch := self.epochs.epoch_at(header.last_offset)) not in (header.leader_epoch, NO_EPOCH):
            flaw = f"claims leader epoch {header.leader_epoch}, not {epoch}"
        else:
            return
        raise self.damage(f"the batch at offset {base_offset} {flaw}")

    def check_contents(self, header: BatchHeader, batch: Bytes) -> None:
        """Check the rest of the batch whose header has just passed, and move on to the next batch."""
        if len(batch) != header.size_bytes or checksum(batch) != header.crc:
            raise self.damage(f"the batch at offset {header.base_offset} fails its checksum")
        if self.gaps and self._next_gap[0] == self.position:
            self._next_gap = next(self.gaps, _NO_GAP)
        self.position += len(batch)
        self.next_offset = header.last_offset + 1

    def check_all(self, batches: Bytes) -> None:
        """Check bytes that should be whole batches. After an error, `position` is at the damage."""
        view, start = memoryview(batches), 0
        while start < len(view):
            if start + HEADER_BYTES > len(view):
                raise self.damage("a batch is cut short")
            header = read_header(view, start)
            self.check_header(header)
            self.check_contents(header, view[start : start + header.size_bytes])
            start += header.size_bytes
            # The batches that follow, up to the next gap or epoch, need only the quick check.
            gap_start = self._next_gap[0] - self.position + start
            run = view[start:gap_start] if gap_start >= start else view[start:]
            epoch_end = self.epochs.end_offset_for(header.leader_epoch, self.end_offset)[1]
            size_bytes, self.next_offset = sound_run(run, self.next_offset, header.leader_epoch, epoch_end)
            start, self.position = start + size_bytes, self.position + size_bytes

    def damage(self, flaw: str) -> DamagedLogError:
        """Report a flaw in the next batch, and return the error to raise."""
        return self.damage_at(self.position, flaw)


def sound_run(view: memoryview, next_offset: int, leader_epoch: int, end_offset: int) -> tuple[int, int]:
    """`BatchChecker`'s checks, with far fewer calls, for batches of one epoch with no gap between them.

    Returns the size of the sound batches at the front of `view`, and the offset that follows them.
    """
    start, size_bytes = 0, len(view)
    while start + HEADER_BYTES <= size_bytes:
        base_offset, length, epoch, magic, crc, last_delta = _CHECKED_FIELDS.unpack_from(view, start)
        end = start + LOG_OVERHEAD_BYTES + length
        if (
            base_offset != next_offset
            or epoch != leader_epoch
            or base_offset >= end_offset
            or magic != MAGIC
            or not start + HEADER_BYTES <= end <= size_bytes
            or crc32c(view[start + ATTRIBUTES_POSITION : end]) != crc
        ):
            break
        start, next_offset = end, base_offset + last_delta + 1
    return start, next_offset
