"""The one seam between storage and the file system, narrow enough for a simulation to replace."""

import contextlib
import errno
import fcntl
import io
import os
import resource
import stat
import threading
from collections import OrderedDict
from typing import Protocol

from mqhost.disk.page_cache import PageCache
from mqhost.records.compression import Bytes

# Past this many, or a quarter of the process's limit, the least recently used descriptor is closed.
MAX_OPEN_FILES = 4096


class Files(Protocol):
    """Files by path. A change outlives a killed process at once, and a power cut only after `sync`."""

    page_cache: PageCache

    def read(self, path: str, position: int, size_bytes: int) -> bytes:
        """Fewer bytes come back only at the end of the file. It obeys `page_cache.forbids_waiting`."""

    def write(self, path: str, position: int, data: Bytes) -> None:
        """Create the file if need be. After an OSError, any part of the data may have been written."""

    def read_all(self, path: str) -> bytes:
        """A missing file reads as empty."""

    def write_all(self, path: str, data: Bytes) -> None:
        """Replace the contents, though not atomically."""

    def size(self, path: str) -> int: ...

    def truncate(self, path: str, size_bytes: int) -> None: ...

    def sync(self, path: str) -> None:
        """Flush a file or a directory, if it still exists. Slow."""

    def rename(self, path: str, new_path: str) -> None:
        """Rename a file, or a directory that holds only files."""

    def remove(self, path: str) -> None:
        """Remove a file or a whole directory, if it exists. Slow for large files."""

    def make_directory(self, path: str) -> None: ...

    def names(self, directory: str) -> list[str]:
        """What a directory holds, sorted."""

    def lock(self, path: str) -> bool:
        """Take a lock that ends with this process, or return False if another has it."""

    def unlock(self, path: str) -> None: ...


class DiskFiles:
    """Real files. Descriptors are kept open only for the thread that made this object, so they need no lock.

    Other threads must not rename or remove a file that this thread may have open under that name.
    """

    def __init__(self) -> None:
        self.page_cache = PageCache(self.read)
        self._owner = threading.get_ident()
        self._descriptors: OrderedDict[str, int] = OrderedDict()  # The least recently used comes first.
        self._open_paths_by_directory: dict[str, set[str]] = {}
        self._locks: dict[str, int] = {}

    def read(self, path: str, position: int, size_bytes: int) -> bytes:
        if threading.get_ident() == self._owner:
            descriptor = self._kept_open(path, os.O_RDWR)
            if self.page_cache.forbids_waiting:
                return self.page_cache.read_cached(path, descriptor, position, size_bytes)
            return os.pread(descriptor, size_bytes, position)
        with self._briefly_open(path, os.O_RDONLY) as file:
            return os.pread(file.fileno(), size_bytes, position)

    def write(self, path: str, position: int, data: Bytes) -> None:
        if threading.get_ident() == self._owner:
            write_whole(self._kept_open(path, os.O_RDWR | os.O_CREAT), position, data)
        else:
            with self._briefly_open(path, os.O_WRONLY | os.O_CREAT) as file:
                write_whole(file.fileno(), position, data)

    def read_all(self, path: str) -> bytes:
        with contextlib.suppress(FileNotFoundError), self._briefly_open(path, os.O_RDONLY) as file:
            return file.readall()
        return b""

    def write_all(self, path: str, data: Bytes) -> None:
        with self._briefly_open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            write_whole(file.fileno(), 0, data)

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def truncate(self, path: str, size_bytes: int) -> None:
        os.truncate(self._reach(path), size_bytes)

    def sync(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            descriptor = self._open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def rename(self, path: str, new_path: str) -> None:
        os.rename(self._reach(path), new_path)
        for stale_path in (new_path, path, *self._open_paths_by_directory.get(path, ())):
            self._close(stale_path)

    def remove(self, path: str) -> None:
        self._close(path)
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(self._reach(path)).st_mode):
                for name in os.listdir(path):
                    self.remove(f"{path}/{name}")
                os.rmdir(path)
            else:
                os.unlink(path)

    def make_directory(self, path: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._reach(path))

    def names(self, directory: str) -> list[str]:
        return sorted(os.listdir(directory))

    def lock(self, path: str) -> bool:
        descriptor = self._open(path, os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._locks[path] = descriptor
        return True

    def unlock(self, path: str) -> None:
        """Also close every file, since another process may now take the directory over."""
        self.close()
        os.close(self._locks.pop(path))

    def close(self) -> None:
        """Close every descriptor. Files are opened again when next used."""
        for path in list(self._descriptors):
            self._close(path)

    def _reach(self, path: str) -> str:
        """Every path that is opened or changed passes through here, so that `GuardedFiles` can refuse it."""
        return path

    def _open(self, path: str, flags: int) -> int:
        try:
            return os.open(self._reach(path), flags, 0o644)
        except OSError as error:
            if error.errno != errno.EMFILE or threading.get_ident() != self._owner:
                raise
        self.close()
        return os.open(path, flags, 0o644)

    def _kept_open(self, path: str, flags: int) -> int:
        descriptor = self._descriptors.get(path)
        if descriptor is not None:
            self._descriptors.move_to_end(path)
            return descriptor
        soft_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        while len(self._descriptors) >= (min(MAX_OPEN_FILES, soft_limit // 4) if soft_limit > 3 else 1):
            self._close(next(iter(self._descriptors)))
        descriptor = self._descriptors[path] = self._open(path, flags)
        self._open_paths_by_directory.setdefault(os.path.dirname(path), set()).add(path)
        return descriptor

    def _briefly_open(self, path: str, flags: int) -> io.FileIO:
        return io.FileIO(self._open(path, flags))

    def _close(self, path: str) -> None:
        if threading.get_ident() == self._owner and path in self._descriptors:
            os.close(self._descriptors.pop(path))
            directory = os.path.dirname(path)
            self._open_paths_by_directory[directory].remove(path)
            if not self._open_paths_by_directory[directory]:
                del self._open_paths_by_directory[directory]


def write_whole(descriptor: int, position: int, data: Bytes) -> None:
    written = os.pwrite(descriptor, data, position)
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], position + written)
