"""Stopping a cluster that is not our child, whatever has happened to its directories.

A cluster that has lost a directory stops by itself within a tick. But `rm -rf .mqhost && mqhost up` is
quicker than that, and must find the ports free. So commands look for such a cluster from both ends:

- The data directory was deleted or moved away. The runtime directory still says where it was.
- The data directory was moved here. Its lock is still held, and it names the controller.
- The runtime directory was deleted. The data directory's lock shows when the cluster has gone.
"""

import fcntl
import os
import signal
import time
from contextlib import suppress

from mqhost.bus.locator import Location, find_holder, is_copy, is_locked, locate, read_location
from mqhost.bus.runtime_directory import own_runtime_dirs
from mqhost.errors import MqhostError
from mqhost.layout import LOCK_FILE
from mqhost.real_time import real_seconds

# A clean stop flushes every log. Past this the controller is killed, and the next start recovers.
STOP_TIMEOUT_SECONDS = 60.0
POLL_SECONDS = 0.003


def settle(data_dir: str) -> bool:
    """Wait until the directory is free or has a cluster that is ready. True if a cluster ended meanwhile."""
    has_ended = False
    for runtime_dir in own_runtime_dirs():
        location = read_location(runtime_dir)
        if location and location.data_dir == data_dir and find_holder(data_dir) != location:
            has_ended |= stop_controller(location)
    deadline = real_seconds() + STOP_TIMEOUT_SECONDS
    while is_locked(data_dir) and not is_copy(data_dir):
        # Before `locate`, or a cluster that got ready in between would be stopped.
        holder = find_holder(data_dir)
        if locate(data_dir):
            return False
        if holder:
            stop_controller(holder)
        if real_seconds() > deadline:
            raise MqhostError(
                f"{data_dir} is in use by a cluster that cannot be reached from here, perhaps in a "
                f"container. Stop it there, or end the process that holds {data_dir}/{LOCK_FILE}."
            )
        has_ended = True
        time.sleep(POLL_SECONDS)
    return has_ended


def stop_controller(location: Location) -> bool:
    """Stop it and wait for it. False if it had ended already."""
    try:
        # Keep the file open. The controller deletes it midway through its clean-up, but holds the lock until
        # it exits, and its exit is what we wait for.
        lock = os.open(os.path.join(location.runtime_dir, LOCK_FILE), os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        if _is_free(lock):
            return False
        # The lock is held, so the pid has not been reused. Signals, unlike the bus, reach a stuck process.
        for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
            with suppress(ProcessLookupError):
                for number in signals:
                    os.kill(location.controller_pid, number)
            deadline = real_seconds() + STOP_TIMEOUT_SECONDS
            while real_seconds() < deadline:
                if _is_free(lock):
                    return True
                time.sleep(POLL_SECONDS)
    finally:
        os.close(lock)
    raise MqhostError(f"The controller (pid {location.controller_pid}) does not end, even if killed.")


def _is_free(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
