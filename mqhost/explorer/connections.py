"""Trees of processes, and which of them has a connection. Only Linux tells, through /proc."""

import os
import signal
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CAN_TELL = os.path.exists("/proc/net/tcp")


def app_with_port(client_port: int, pids_by_app: Mapping[int, int]) -> int | None:
    """The app in whose tree of processes a socket has this local port."""
    sockets = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in Path("/proc/net", table).read_text().splitlines():
                if f":{client_port:04X} " in line and (row := line.split())[1].endswith(
                    f":{client_port:04X}"
                ):
                    sockets.add(f"socket:[{row[9]}]")
    children = _children()
    for app_id, pid in pids_by_app.items():
        tree = [pid]
        for each in tree:
            if _has_any(each, sockets):
                return app_id
            tree += children[each]
    return None


def own_children() -> set[int]:
    pids: set[int] = set()
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # Its thread has ended.
            pids.update(map(int, listing.read_text().split()))
    return pids


def kill_tree(pid: int) -> None:
    children, tree = _children() if CAN_TELL else {}, [pid]
    for each in tree:
        tree += children.get(each, ())
        with suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


def _children() -> defaultdict[int, list[int]]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            children[int(status.read().rpartition(b")")[2].split()[1])].append(int(pid))
    return children


def _has_any(pid: int, sockets: set[str]) -> bool:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") in sockets:
                    return True
    return False
