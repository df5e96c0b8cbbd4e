"""The `DiskFull` fault: a wrapper around `Files` that can refuse whatever needs more room."""

import errno
import os
from contextlib import suppress
from typing import Any, NoReturn

from mqhost.disk.files import Files
from mqhost.records.compression import Bytes


class FillableFiles:
    """While the disk has room, its methods are the wrapped object's own, so the wrapper adds no call."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.read = files.read
        self.set_full(False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def set_full(self, is_full: bool) -> None:
        self.write = self._overwrite if is_full else self._files.write
        self.write_all = _refuse if is_full else self._files.write_all
        self.make_directory = _refuse if is_full else self._files.make_directory

    def _overwrite(self, path: str, position: int, data: Bytes) -> None:
        """Bytes that a file already has can be changed on a full disk. Checkpoints rely on that."""
        with suppress(FileNotFoundError):
            if position + len(data) <= self._files.size(path):
                return self._files.write(path, position, data)
        _refuse(path)


def _refuse(path: str, data: Bytes = b"") -> NoReturn:
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
