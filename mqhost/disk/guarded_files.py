"""A broker's files, guarded against being deleted or moved while the broker runs.

The operating system reports neither. A write to an open file succeeds after `rm`, and its bytes vanish
when the file is closed. After `mv`, a path leads nowhere, or into another cluster's directory.

Invariant: a write to a segment returns only if the segment still has a name, and no file is opened or
changed by its path unless that path is still inside the broker's own directory.

A broker that finds otherwise ends at once, as Kafka's does when its only log directory fails. It has
acknowledged nothing since the loss, and its next start copies what is missing from the other replicas.
"""

import os
from collections.abc import Callable
from typing import NoReturn

from mqhost.disk.files import DiskFiles, write_whole
from mqhost.disk.pinned_path import PinnedPath, leads_to
from mqhost.records.compression import Bytes


class GuardedFiles(DiskFiles):
    def __init__(self, directory: str, on_lost: Callable[[str], NoReturn]) -> None:
        """`on_lost` gets the path that is gone. Any thread may call it."""
        super().__init__()
        self._directory = PinnedPath(directory)
        self._on_lost = on_lost

    def write(self, path: str, position: int, data: Bytes) -> None:
        if not path.endswith(".log"):  # The other files hold no records, and a start rebuilds them.
            return DiskFiles.write(self, path, position, data)
        descriptor = self._descriptors.get(path)
        if descriptor is None:
            if not os.path.exists(path if position else os.path.dirname(path)):
                self._on_lost(path)  # Writing would create the segment again, with a hole for its records.
            return DiskFiles.write(self, path, position, data)
        self._descriptors.move_to_end(path)
        write_whole(descriptor, position, data)
        status = os.fstat(descriptor)
        # Some network file systems count no links for any file, so the path has the last word.
        if status.st_nlink == 0 and not leads_to(path, status):
            self._on_lost(path)

    def _reach(self, path: str) -> str:
        if not self._directory.is_in_place():
            self._on_lost(self._directory.path)
        return path
