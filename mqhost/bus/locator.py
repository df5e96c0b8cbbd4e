"""Where a running cluster keeps its sockets, and how others find it from its data directory.

Liveness is a file lock, which the kernel releases however its holder ends. `running.json` alone proves
nothing, because `cp -r` copies it. We trust it only if it names the directory that it is in, and that
directory is locked.
"""

import fcntl
import os
from typing import NamedTuple

import orjson

from mqhost.layout import LOCATION_FILE, LOCK_FILE, NEW_LOCATION_FILE


class Location(NamedTuple):
    controller_pid: int
    runtime_dir: str
    storage_dir: str  # The data directory itself, unless the cluster is ephemeral.
    data_dir: str  # The path at which the cluster was started.


def is_locked(directory: str, lock_file: str = LOCK_FILE) -> bool:
    try:
        with open(os.path.join(directory, lock_file), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def read_location(directory: str) -> Location | None:
    """The directory's `running.json`, which may be out of date. None if a power cut left it empty."""
    try:
        with open(os.path.join(directory, LOCATION_FILE), "rb") as file:
            return Location(**{"data_dir": directory} | orjson.loads(file.read()))
    except (FileNotFoundError, NotADirectoryError, orjson.JSONDecodeError, TypeError):
        return None


def locate(data_dir: str) -> Location | None:
    """The cluster that runs on this directory and is ready, if there is one."""
    location = find_holder(data_dir)
    return location if location and _is_same_file(location.data_dir, data_dir) else None


def find_holder(data_dir: str) -> Location | None:
    """The cluster that has this directory locked, even if the directory has been moved since."""
    location = read_location(data_dir)
    if location and is_locked(location.runtime_dir) and is_locked(data_dir):
        return None if _shares_lock(location, data_dir) else location
    return None


def is_copy(data_dir: str) -> bool:
    """Whether this is a copy made of links, as by `cp -al`, whose lock is really the original's."""
    location = read_location(data_dir)
    return location is not None and _shares_lock(location, data_dir)


def _shares_lock(location: Location, data_dir: str) -> bool:
    return not _is_same_file(location.data_dir, data_dir) and _is_same_file(
        os.path.join(location.data_dir, LOCK_FILE), os.path.join(data_dir, LOCK_FILE)
    )


def _is_same_file(path: str, other_path: str) -> bool:
    try:
        return os.path.samefile(path, other_path)
    except OSError:
        return False


def publish(data_dir: str, location: Location) -> None:
    new_path = os.path.join(data_dir, NEW_LOCATION_FILE)
    with open(new_path, "wb") as file:
        file.write(orjson.dumps(location._asdict()))
    os.replace(new_path, os.path.join(data_dir, LOCATION_FILE))
