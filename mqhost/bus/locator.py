"""Where a running cluster keeps its sockets, and how others find it from its data directory.

Liveness is a file lock, which the kernel releases however its holder ends.
"""

import fcntl
import os
from typing import NamedTuple

import orjson

LOCK_FILE = "lock"
LOCATION_FILE = "running.json"
STORE_FILE = "metadata.db"
OUTPUT_DIR = "output"  # What each process printed: `controller.log`, `broker-1.log`.


class Location(NamedTuple):
    controller_pid: int
    runtime_dir: str
    storage_dir: str  # The data directory itself, unless the cluster is ephemeral.


def output_path(storage_dir: str, process_name: str) -> str:
    return os.path.join(storage_dir, OUTPUT_DIR, f"{process_name}.log")


def is_locked(directory: str, lock_file: str = LOCK_FILE) -> bool:
    try:
        with open(os.path.join(directory, lock_file), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def locate(data_dir: str) -> Location | None:
    """The cluster that runs on this directory and is ready, if there is one."""
    try:
        with open(os.path.join(data_dir, LOCATION_FILE), "rb") as file:
            location = Location(**orjson.loads(file.read()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return location if is_locked(location.runtime_dir) else None


def publish(data_dir: str, location: Location) -> None:
    path = os.path.join(data_dir, LOCATION_FILE)
    with open(path + ".new", "wb") as file:
        file.write(orjson.dumps(location._asdict()))
    os.replace(path + ".new", path)
