"""What one replica's files hold that another's log lacks. It only reads, so their broker may be running.

This serves the report of what an unclean election lost, and the mending of a damaged log. How a follower
finds where its log diverges from its leader's is in `replication/truncation.py`.
"""

from mqhost.disk.checkpoints import read_checkpoint
from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import NO_EPOCH, LeaderEpochs
from mqhost.disk.recovery import valid_batches
from mqhost.layout import offset_path, offsets_named
from mqhost.records.batch import HEADER_BYTES, BatchHeader, read_header


def unshared_offsets(
    files: Files, directory: str, other_epochs: LeaderEpochs, other_end_offset: int
) -> range:
    """Two logs that have the same leader epoch at an offset are equal up to there, so look from the end."""
    start_offset = end_offset = 0
    for base_offset in reversed(offsets_named(files.names(directory), ".log")):
        start_offset = base_offset
        end_offset = max(end_offset, base_offset)
        for header, _ in valid_batches(files, offset_path(directory, base_offset, ".log"), base_offset):
            end_offset = max(end_offset, header.last_offset + 1)
            # What lies below the other's log start has no epoch there, and was deleted on purpose.
            other_epoch = other_epochs.epoch_at(header.last_offset)
            if header.last_offset < other_end_offset and other_epoch in (header.leader_epoch, NO_EPOCH):
                start_offset = header.last_offset + 1
        if start_offset > base_offset:
            break
    return range(start_offset, end_offset)


def last_batch_of_damaged_log(files: Files, directory: str) -> BatchHeader | None:
    """Follow the batches' lengths, ignoring their checksums. None if the damage hides where the log ends."""
    checkpoint = read_checkpoint(files, directory)
    for base_offset in reversed(offsets_named(files.names(directory), ".log")):
        path, position, header = offset_path(directory, base_offset, ".log"), 0, None
        file_bytes = files.size(path)
        while position + HEADER_BYTES <= file_bytes:
            header = read_header(files.read(path, position, HEADER_BYTES), 0)
            position += max(header.size_bytes, HEADER_BYTES)
        if position != file_bytes or checkpoint is None:
            return None
        if header:
            return header if header.last_offset + 1 >= checkpoint.recovery_point else None
    return None
