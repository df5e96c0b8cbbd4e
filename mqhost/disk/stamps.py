"""What a batch's checksum leaves out: its base offset and leader epoch.

A segment's `.stamps` file says that its offsets have no gap, and where each epoch begins in it. With that,
recovery finds damage in those two fields too. The file is written before the batch that it describes, and
flushed with it. Without a valid one, as after compaction, recovery checks only that offsets rise.
"""

from collections.abc import Iterable, Iterator

from mqhost.disk.checkpoints import decode_numbers, encode_numbers
from mqhost.disk.files import Files
from mqhost.records.batch import BatchHeader

STAMPS_SUFFIX = ".stamps"


class Stamps:
    __slots__ = ("_files", "_latest_epoch", "path", "version")

    def __init__(self, files: Files, path: str) -> None:
        self.path = path
        self.version = 0  # Counts writes, so that a flush can tell whether the file has changed.
        self._files = files
        self._latest_epoch: int | None = None

    def before_append(self, header: BatchHeader, next_offset: int, *, is_first: bool) -> None:
        """Record a new epoch. A batch that leaves a gap empties the file, for the rest of the segment."""
        leaves_gap = header.base_offset != next_offset
        if header.leader_epoch == self._latest_epoch and not leaves_gap:
            return
        self._latest_epoch = None
        epochs = {} if is_first else self._read()
        if epochs is not None:
            epochs = {offset: epoch for offset, epoch in epochs.items() if int(offset) < next_offset}
            if [header.leader_epoch] != list(epochs.values())[-1:]:
                epochs[str(next_offset)] = header.leader_epoch
            self.version += 1
            self._files.write_all(self.path, b"" if leaves_gap else encode_numbers(epochs))
        self._latest_epoch = header.leader_epoch

    def on_truncation(self) -> None:
        self._latest_epoch = None

    def rules_out_gaps(self) -> bool:
        return self._read() is not None

    def confirmed(
        self, batches: Iterable[tuple[BatchHeader, memoryview]], next_offset: int
    ) -> Iterator[tuple[BatchHeader, memoryview]]:
        """A segment's batches, up to the first that is not as the file says."""
        epochs, epoch = self._read(), None
        for header, batch in batches:
            if epochs is not None:
                epoch = epochs.get(str(next_offset), epoch)
                if (header.base_offset, header.leader_epoch) != (next_offset, epoch):
                    return
                next_offset = header.last_offset + 1
            yield header, batch

    def _read(self) -> dict[str, int] | None:
        """Epochs by the offsets at which they begin."""
        return decode_numbers(self._files.read_all(self.path))
