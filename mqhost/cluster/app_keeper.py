"""The process that stands between a test and the app that it runs.

The test may be killed with SIGKILL, and then cannot end its app. So this process is the app's parent. It ends
the app's whole process tree when its owner or the cluster has gone. It takes orders on a socket in the
cluster's runtime directory, so any process can find the app, kill it and start it again.

It is run as a script with only the standard library, so that it starts in milliseconds. Its first line of
stdin says what to run. Its last act is to write the app's final state to stdout, for the owner to keep.
"""

import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

OUTPUT_LIMIT_BYTES = 256 * 1024  # Past this, the oldest output is dropped.
_CHECK_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline: int | None = None
        self._output = bytearray()
        self._dropped_bytes = 0
        self.output_reader, self._output_writer = os.pipe()
        os.set_blocking(self.output_reader, False)
        self.has_ended = False
        # The explorer will start the app again if it dies. Until then it counts as running, or a test that
        # waits for its end would take the explorer's kill for that end.
        self._is_supervised = False

    def obey(self, order: str) -> dict[str, object]:
        error = None
        if order in ("start", "terminate", "kill", "close"):
            self._is_supervised = False
        match order:
            case "supervise":
                self._is_supervised = self._is_running()
            case "crash" if self._is_supervised:
                self._kill()
            case "revive" if self._is_supervised:
                error = self._start() if self._has_failed() else None
                self._is_supervised = False
            case "start" if not self._is_running():
                error = self._start()
            case "terminate" if self._is_running():
                self._signal_group(signal.SIGTERM)
            case "kill" | "close":
                self._kill()
                self.has_ended = order == "close"
        awaits_revival = self._is_supervised and self._has_failed()
        is_running = awaits_revival or self._is_running()
        self.read_output()
        dropped = f"[{self._dropped_bytes:,} earlier bytes are left out]\n" if self._dropped_bytes else ""
        return {
            "error": error,
            "command": self._plan["command"],
            "is_lasting": self._plan["is_lasting"],
            "pid": self._process.pid if self._process and is_running else None,
            "exit_code": self._process.returncode if self._process and not is_running else None,
            "awaits_revival": awaits_revival,
            "has_processes": self._reap(),
            "output": dropped + self._output.decode(errors="replace") if order in ("output", "close") else "",
        }

    def read_output(self) -> None:
        with suppress(BlockingIOError):
            self._output += os.read(self.output_reader, 1 << 20)
        excess = max(0, len(self._output) - OUTPUT_LIMIT_BYTES)
        del self._output[:excess]
        self._dropped_bytes += excess

    def _start(self) -> str | None:
        self._kill()  # An app that crashed may have left children.
        if self._lifeline is not None:
            os.close(self._lifeline)
        apps_end, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                self._plan["command"],
                shell=isinstance(self._plan["command"], str),
                cwd=self._plan["cwd"],
                env=self._plan["env"],
                stdin=subprocess.DEVNULL,
                stdout=self._output_writer,
                stderr=self._output_writer,
                process_group=0,
                pass_fds=[apps_end],
            )
            _kill_when_closed(apps_end, self._process.pid)
        except (OSError, ValueError) as error:
            return str(error)
        finally:
            os.close(apps_end)
        return None

    def _is_running(self) -> bool:
        self._reap()
        return self._process is not None and self._process.returncode is None

    def _has_failed(self) -> bool:
        return not self._is_running() and bool(self._process and self._process.returncode)

    def _reap(self) -> bool:
        """Collect the children that have ended. True if any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._process and ended[0] == self._process.pid:
                    self._process.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _signal_group(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _kill(self) -> None:
        # Once the whole group has ended, its id may be another's. Only on Linux do we know that it has.
        if self._reap() or sys.platform != "linux":
            self._signal_group(signal.SIGKILL)
        # Processes that left the group become our children as their parents die, one generation a round.
        while self._reap():
            for pid in _children():
                with suppress(PermissionError):
                    os.kill(pid, signal.SIGKILL)
            select.select([], [], [], 0.001)


def _kill_when_closed(reader: int, process_group: int) -> None:
    """Have Linux kill the app if we are killed ourselves.

    Only we hold the pipe's other end, so it closes as we die. The kernel then signals the owner of this end.
    """
    if sys.platform == "linux":
        fcntl.fcntl(reader, fcntl.F_SETOWN, -process_group)
        fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _cluster_has_ended(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    os.close(lock)
    return True


def _serve(keeper: Keeper, listener: socket.socket, plan: dict[str, Any]) -> None:
    # The owner's forks share any pipe to us, so only a change of parent shows that the owner has died.
    while not keeper.has_ended and os.getppid() == plan["owner"] and not _cluster_has_ended(plan["lock"]):
        ready, _, _ = select.select([listener.fileno(), keeper.output_reader], [], [], _CHECK_SECONDS)
        keeper.read_output()
        if listener.fileno() in ready:
            with suppress(OSError), listener.accept()[0] as caller:
                caller.settimeout(5)
                caller.sendall(json.dumps(keeper.obey(caller.recv(64).decode())).encode())


def main() -> None:
    plan = json.loads(sys.stdin.readline())
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper = Keeper(plan)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(keeper, "has_ended", True))
    with socket.socket(fileno=plan["listener"]) as listener:
        try:
            _serve(keeper, listener, plan)
        finally:
            print(json.dumps(keeper.obey("close")), flush=True)
            with suppress(FileNotFoundError):
                os.unlink(listener.getsockname())


if __name__ == "__main__":
    main()
