"""What one replica's files hold that another's log lacks. It only reads, so their broker may be running."""

from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import NO_EPOCH, LeaderEpochs
from mqhost.disk.recovery import valid_batches
from mqhost.disk.segment import Segment
from mqhost.layout import offsets_named


def unshared_offsets(
    files: Files, directory: str, other_epochs: LeaderEpochs, other_end_offset: int
) -> range:
    """Two logs that have the same leader epoch at an offset are equal up to there, so look from the end."""
    start_offset = end_offset = 0
    for base_offset in reversed(offsets_named(files.names(directory), ".log")):
        start_offset = base_offset
        end_offset = max(end_offset, base_offset)
        for header, _ in valid_batches(files, Segment(files, directory, base_offset).path, base_offset):
            end_offset = max(end_offset, header.last_offset + 1)
            # What lies below the other's log start has no epoch there, and was deleted on purpose.
            other_epoch = other_epochs.epoch_at(header.last_offset)
            if header.last_offset < other_end_offset and other_epoch in (header.leader_epoch, NO_EPOCH):
                start_offset = header.last_offset + 1
        if start_offset > base_offset:
            break
    return range(start_offset, end_offset)
