"""Files in memory, with a power cut, a full disk and a crash at any step.

As on a journalling file system, changes to names and lengths survive a power cut in order, while contents
survive only as far as they were synced.
"""

import errno
import os

from mqhost.disk.page_cache import NotCachedError, PageCache


class Crash(BaseException):
    """The process died in the middle of a call."""


class MemoryFiles:
    def __init__(self):
        self.full = False
        self.steps_until_crash = None  # Each change is a step. Once they run out, every change raises Crash.
        self.writes_until_full = None  # The write that finds the disk full leaves half of its data behind.
        self.page_cache = PageCache(self.read)
        self.is_cached = lambda path: True  # Asked at each read that must not wait for the disk.
        self.bytes_read = 0
        self.sync_count = 0
        self.contents = {}
        self._synced = {}
        self._children = {}
        self._locks = set()

    def kill(self):
        """End the process: its locks go, and what it wrote stays."""
        self._locks.clear()
        self.steps_until_crash = None

    def power_cut(self, rng=None):
        """End the process and lose what was not synced: all of it, or as much as `rng` chooses."""
        self.kill()
        for path, data in self.contents.items():
            synced = self._synced.get(path, b"")
            if rng is not None and data.startswith(synced):
                del data[rng.choice([len(synced), len(data), rng.randint(len(synced), len(data))]) :]
            elif rng is None or rng.random() < 0.5:
                data[:] = synced
            self._synced[path] = bytes(data)

    def copy(self):
        other = MemoryFiles()
        other.contents = {path: bytearray(data) for path, data in self.contents.items()}
        other._synced = dict(self._synced)
        other._children = {path: set(names) for path, names in self._children.items()}
        return other

    def read(self, path, position, size_bytes):
        if self.page_cache.forbids_waiting and not self.is_cached(path):
            raise NotCachedError(path, position, size_bytes)
        data = bytes(self._file(path)[position : position + size_bytes])
        self.bytes_read += len(data)
        return data

    def write(self, path, position, data):
        self._step()
        if path not in self.contents or position + len(data) > len(self.contents[path]):
            if self.writes_until_full == 0 and not self.full:
                self._file(path, create=True)[position : position + len(data) // 2] = data[: len(data) // 2]
            self._claim_room(path)
        file = self._file(path, create=True)
        file.extend(bytes(max(0, position - len(file))))
        file[position : position + len(data)] = data

    def read_all(self, path):
        return self.read(path, 0, self.size(path)) if path in self.contents else b""

    def write_all(self, path, data):
        self._step()
        self._claim_room(path)
        self._file(path, create=True)[:] = data
        self._synced.pop(path, None)

    def size(self, path):
        return len(self._file(path))

    def truncate(self, path, size_bytes):
        self._step()
        del self._file(path)[size_bytes:]
        self._synced[path] = self._synced.get(path, b"")[:size_bytes]

    def sync(self, path):
        self._step()
        self.sync_count += 1
        if path in self.contents:
            self._synced[path] = bytes(self.contents[path])

    def rename(self, path, new_path):
        self._step()
        if path not in self._children:
            self._file(path)
        self._move(path, new_path)

    def remove(self, path):
        self._step()
        for name in sorted(self._children.get(path, ())):
            self.remove(f"{path}/{name}")
        for table in (self.contents, self._synced, self._children):
            table.pop(path, None)
        self._children.get(os.path.dirname(path), set()).discard(os.path.basename(path))

    def make_directory(self, path):
        self._step()
        if path not in self._children:
            self._claim_room(path)
        while os.path.basename(path):
            self._children.setdefault(path, set())
            path, name = os.path.split(path)
            self._children.setdefault(path, set()).add(name)

    def names(self, directory):
        if directory not in self._children:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), directory)
        return sorted(self._children[directory])

    def lock(self, path):
        was_free = path not in self._locks
        self._locks.add(path)
        return was_free

    def unlock(self, path):
        self._locks.remove(path)

    def _move(self, path, new_path):
        self._children[os.path.dirname(path)].remove(os.path.basename(path))
        self._children[os.path.dirname(new_path)].add(os.path.basename(new_path))
        if path in self._children:
            self._children[new_path] = set()
            for name in sorted(self._children[path]):
                self._move(f"{path}/{name}", f"{new_path}/{name}")
            del self._children[path]
        else:
            self.contents[new_path] = self.contents.pop(path)
            self._synced[new_path] = self._synced.pop(path, b"")

    def _file(self, path, create=False):
        if path not in self.contents:
            directory, name = os.path.split(path)
            if not create or directory not in self._children:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
            self._children[directory].add(name)
            self.contents[path] = bytearray()
        return self.contents[path]

    def _claim_room(self, path):
        if self.writes_until_full is not None:
            self.full = self.full or self.writes_until_full == 0
            self.writes_until_full = self.writes_until_full - 1 if self.writes_until_full else None
        if self.full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def _step(self):
        if self.steps_until_crash == 0:
            raise Crash
        if self.steps_until_crash is not None:
            self.steps_until_crash -= 1
