"""The offset at which each leader epoch began: how two replicas find where their logs diverge (KIP-101).

Each election begins a new leader epoch, and the leader stamps it on every batch. An epoch has only one
leader, so two logs that have the same epoch at an offset are equal up to that offset.

Suppose that a leader's table is {epoch 3: offset 0, epoch 5: offset 80}, and that a follower's log ends at 90
in epoch 3. The follower asks where epoch 3 ended. `end_offset_for` answers 80, so the follower's offsets 80
to 89 are records that this leader never had, and the follower truncates them. Asked about epoch 4, which it
never saw, the leader answers with the one before: epoch 3, which ended at 80 (KIP-279).

Invariant: epochs and their start offsets both rise strictly.
"""

import bisect
from typing import NamedTuple

from mqhost.disk.checkpoints import decode_numbers, encode_numbers

NO_EPOCH = -1


class EpochStart(NamedTuple):
    epoch: int
    start_offset: int


class LeaderEpochs:
    __slots__ = ("latest", "starts")

    def __init__(self, starts: list[EpochStart] | None = None) -> None:
        self.starts = starts or []
        self.latest = self.starts[-1].epoch if self.starts else NO_EPOCH

    def assign(self, epoch: int, start_offset: int) -> None:
        """Record that an epoch begins at an offset, unless it is the latest already."""
        if epoch == self.latest or epoch < 0:
            return
        # Drop the entries that contradict the new one, such as an epoch in which nothing was written.
        while self.starts and (
            self.starts[-1].epoch >= epoch or self.starts[-1].start_offset >= start_offset
        ):
            if self.starts[-1].epoch == epoch:
                start_offset = self.starts[-1].start_offset
            self.starts.pop()
        self.starts.append(EpochStart(epoch, start_offset))
        self.latest = epoch

    def epoch_at(self, offset: int) -> int:
        count = bisect.bisect_right(self.starts, offset, key=lambda start: start.start_offset)
        return self.starts[count - 1].epoch if count else NO_EPOCH

    def end_offset_for(self, epoch: int, log_end_offset: int) -> tuple[int, int]:
        """The newest known epoch at or below the one asked for, and where it ended."""
        if epoch < 0 or epoch > self.latest:
            return NO_EPOCH, -1
        if epoch == self.latest:
            return epoch, log_end_offset
        count = bisect.bisect_right(self.starts, epoch, key=lambda start: start.epoch)
        return self.starts[count - 1].epoch if count else epoch, self.starts[count].start_offset

    def truncate_from_end(self, end_offset: int) -> None:
        while self.starts and self.starts[-1].start_offset >= end_offset:
            self.starts.pop()
        self.latest = self.starts[-1].epoch if self.starts else NO_EPOCH

    def truncate_from_start(self, start_offset: int) -> None:
        count = bisect.bisect_right(self.starts, start_offset, key=lambda start: start.start_offset)
        if count:
            self.starts[:count] = [EpochStart(self.starts[count - 1].epoch, start_offset)]

    def encode(self) -> bytes:
        return encode_numbers({str(epoch): start_offset for epoch, start_offset in self.starts})


def decode_epochs(data: bytes) -> LeaderEpochs | None:
    """None for a file that is missing or damaged."""
    numbers = decode_numbers(data)
    if numbers is None:
        return None
    return LeaderEpochs([EpochStart(int(epoch), start_offset) for epoch, start_offset in numbers.items()])
