"""What a power cut does to a killed broker's files, for `broker kill --lose-unflushed`."""

import os
from contextlib import closing

from mqhost.disk.checkpoints import read_checkpoint
from mqhost.disk.files import DiskFiles, Files
from mqhost.disk.recovery import valid_batches
from mqhost.disk.segment import Segment
from mqhost.layout import offsets_named, parse_partition_name


def drop_unflushed(log_directory: str | os.PathLike[str], files: Files | None = None) -> int:
    """Cut each log at its recovery point, which every flush saves. Return the bytes lost."""
    if files is None:
        with closing(DiskFiles()) as disk:
            return drop_unflushed(log_directory, disk) if os.path.isdir(log_directory) else 0
    root = os.fspath(log_directory)
    return sum(_cut(files, f"{root}/{name}") for name in files.names(root) if parse_partition_name(name))


def _cut(files: Files, directory: str) -> int:
    if (checkpoint := read_checkpoint(files, directory)) is None:
        return 0  # It is damaged, so nothing says what was flushed.
    recovery_point = checkpoint.recovery_point
    base_offsets = offsets_named(files.names(directory), ".log")
    lost_bytes = 0
    for base_offset in reversed(base_offsets):
        segment = Segment(files, directory, base_offset)
        file_bytes = files.size(segment.path)
        if base_offset >= recovery_point and base_offset != base_offsets[0]:
            if file_bytes or base_offset > recovery_point:
                segment.remove()
            lost_bytes += file_bytes
            continue
        batches = valid_batches(files, segment.path, base_offset) if recovery_point > base_offset else ()
        flushed_bytes = sum(len(batch) for header, batch in batches if header.last_offset < recovery_point)
        files.truncate(segment.path, flushed_bytes)
        return lost_bytes + file_bytes - flushed_bytes
    return lost_bytes
