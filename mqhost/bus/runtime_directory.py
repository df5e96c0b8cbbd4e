"""The private temporary directory that holds a running cluster's sockets, and an ephemeral one's data."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from mqhost.bus.locator import is_locked
from mqhost.layout import LOCK_FILE

_PREFIX = "mqhost-run-"
_MAX_BASE_BYTES = 40  # Socket paths end near 104 bytes.


def _base() -> str:
    """The system's temporary directory, unless its path cannot be part of a socket's address."""
    base = os.path.realpath(tempfile.gettempdir())
    return base if base.isprintable() and len(os.fsencode(base)) <= _MAX_BASE_BYTES else "/tmp"


def make_runtime_dir() -> str:
    return tempfile.mkdtemp(prefix=_PREFIX, dir=_base())


def hold(directory: str) -> None:
    """Lock a runtime directory for as long as this process lives."""
    # Lock the file before it gets its real name. Otherwise `sweep` could find it unlocked and delete us.
    lock_path = os.path.join(directory, LOCK_FILE)
    fcntl.flock(os.open(lock_path + ".new", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
    os.rename(lock_path + ".new", lock_path)
    with suppress(OSError):  # systemd-tmpfiles leaves alone a directory that is itself locked.
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)


def refresh(directory: str) -> None:
    """Touch every file, since the system's cleaners delete temporary files that look unused for days."""
    for parent, _, names in os.walk(directory):
        for name in (".", *names):
            with suppress(OSError):
                os.utime(os.path.join(parent, name))


def own_runtime_dirs() -> Iterator[str]:
    """This user's runtime directories. Another user's could name any pid, and trick us into signalling it."""
    for lock_path in glob.glob(os.path.join(glob.escape(_base()), _PREFIX + "*", LOCK_FILE)):
        directory = os.path.dirname(lock_path)
        with suppress(OSError):
            if os.lstat(directory).st_uid == os.getuid():
                yield directory


def sweep() -> None:
    """Remove the runtime directories of clusters that were killed outright."""
    for directory in own_runtime_dirs():
        with suppress(OSError):
            if not is_locked(directory):
                shutil.rmtree(directory)
