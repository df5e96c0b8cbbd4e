"""One start at a time on a data directory, so that racing `mqhost up` commands end with one cluster.

Without this lock, each would find the directory free, and they would then fight over its ports and files.
We lock the directory itself. That adds no file to a directory that may yet be refused, and leaves nothing
to clear up if the holder is killed.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mqhost.errors import ConfigError


@contextmanager
def start_lock(data_dir: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait for any other start to end. Directories that were made for a start that fails are removed."""
    with ExitStack() as held:
        try:
            while not _acquire(Path(data_dir), held, on_wait):
                held.close()
        except OSError as error:
            raise ConfigError(f"Cannot use {data_dir}: {error.strerror}. Check --data-dir.") from None
        yield


def _acquire(directory: Path, held: ExitStack, on_wait: Callable[[], None]) -> bool:
    """False if the start before this one failed, and removed the directory while we waited."""
    missing = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        held.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # Closing is not enough if we forked.
        if not os.path.samestat(os.fstat(descriptor), directory.stat()):
            return False
    except FileNotFoundError:
        return False
    held.callback(_remove_if_empty, missing)
    return True


def _remove_if_empty(directories: list[Path]) -> None:
    with suppress(OSError):
        for directory in directories:
            directory.rmdir()
