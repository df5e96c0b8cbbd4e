"""The process that every supervised process is forked from.

The controller forks it first of all, with no thread, lock or socket yet, and it loads its children's code.
So a child starts in milliseconds, even once ZeroMQ has threads, and all share their code's memory.
It tells the controller how each child ended, once the child has let go of everything.
"""

import asyncio
import fcntl
import importlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NoReturn

from mqhost.clock import Clock
from mqhost.tasks import Tasks
from mqhost.this_process import name_process, redirect_standard_streams

# Gets one request, and its lifeline: a descriptor that becomes readable when the controller is gone.
RunChild = Callable[[bytes, int], None]

_ORPHAN_CHECK_MS = 50
_WITH_LIFELINE = b"+"  # Begins a request. A descriptor travels only with data.


class Child:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.lifeline = -1  # The writing end of the pipe that only this child reads.
        # The exit status, or minus the signal that ended it. None if its forkserver died first.
        self.ended: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()

    def signal(self, *numbers: int) -> None:
        for number in numbers:
            if not self.ended.done():
                with suppress(ProcessLookupError):
                    os.kill(self.pid, number)


class Forkserver:
    """The controller's end. Make it before any thread or event loop."""

    def __init__(self, module: str, runtime_dir: str) -> None:
        self._runtime_dir = runtime_dir
        self._module = module  # It must have a `preload` and a `run`.
        self._socket, theirs = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            self._socket.close()
            _exit_after(lambda: serve(theirs, module, runtime_dir))
        theirs.close()
        self._requests: deque[asyncio.Future[Child]] = deque()
        self._reading: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    async def fork(self, request: bytes) -> Child:
        """Raises OSError if no process could be made."""
        if self._reading is None:
            self._reading = self._tasks.spawn(self._read_forever())
        with ExitStack() as held:
            # A pipe for each child. Before Linux 5.6, one reader's end would signal all the others.
            lifeline, held_open = os.pipe()
            held.callback(os.close, held_open)
            reading_end = held.enter_context(open(lifeline, "rb", buffering=0))
            socket.send_fds(self._socket, [_WITH_LIFELINE], [lifeline])
            self._socket.sendall(request + b"\n")
            started: asyncio.Future[Child] = asyncio.get_running_loop().create_future()
            self._requests.append(started)
            child = await started
            reading_end.close()
            child.lifeline = held_open
            release = held.pop_all()
        child.ended.add_done_callback(lambda ended: release.close())
        return child

    def close(self) -> None:
        """Call it once every child has ended."""
        if self._reading:
            self._reading.cancel()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    async def _read_forever(self) -> None:
        while True:
            children: dict[int, Child] = {}
            reader, writer = await asyncio.open_unix_connection(sock=self._socket)
            with suppress(ConnectionError):
                async for line in reader:
                    kind, pid, number = line.split()
                    if kind == b"ended":
                        children.pop(int(pid)).ended.set_result(int(number))
                    elif kind == b"started":
                        children[int(pid)] = Child(int(pid))
                        self._requests.popleft().set_result(children[int(pid)])
                    else:
                        self._requests.popleft().set_exception(OSError(int(number), os.strerror(int(number))))
            writer.close()
            self._replace(list(children.values()))

    def _replace(self, orphans: list[Child]) -> None:
        """Somebody killed the forkserver. Its children live on, and a fresh interpreter takes its place."""
        os.waitpid(self._pid, 0)
        while self._requests:
            self._requests.popleft().set_exception(OSError(0, "the forkserver died"))
        for child in orphans:
            self._tasks.spawn(_watch_orphan(child))
        self._socket, theirs = socket.socketpair()
        with theirs:
            control = theirs.fileno()
            command = [sys.executable, "-P", "-m", __name__, self._module, str(control), self._runtime_dir]
            self._process = subprocess.Popen(command, pass_fds=[control])
        self._pid = self._process.pid


async def _watch_orphan(child: Child) -> None:
    """Wait until the child's lifeline has no reader.

    Its pid would not do: where nobody reaps orphans, as in many containers, a dead process keeps its pid.
    """
    has_ended = False
    while not has_ended:
        lifeline = select.poll()
        if child.lifeline >= 0:  # Else `fork` has not returned yet.
            lifeline.register(child.lifeline, select.POLLOUT)
        has_ended = any(events & (select.POLLERR | select.POLLHUP) for _, events in lifeline.poll(0))
        # Also after the end: a dying process closes its pipe a moment before its ports and locks.
        await Clock().liveness.sleep(_ORPHAN_CHECK_MS)
    child.ended.set_result(None)


def serve(control: socket.socket, module: str, runtime_dir: str) -> None:
    """The forkserver's main function. If the controller is killed, it ends the children and clears up."""
    name_process("mqhost-fork")
    program = importlib.import_module(module)
    program.preload()
    redirect_standard_streams(os.devnull)
    children: set[int] = set()
    with suppress(ConnectionError):
        _answer_controller(control, program.run, children)
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    shutil.rmtree(runtime_dir, ignore_errors=True)


def _answer_controller(control: socket.socket, run_child: RunChild, children: set[int]) -> None:
    lifelines: deque[int] = deque()  # One for each request that has begun to arrive, in order.
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def become_child(request: bytes) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        lifeline = lifelines.popleft()
        _stand_apart(lifeline)
        for descriptor in (woken, wake, control.detach(), *lifelines):
            os.close(descriptor)
        run_child(request, lifeline)

    unread = b""
    while True:
        if woken in select.select([control.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    children.remove(ended[0])
                    control.sendall(b"ended %d %d\n" % (ended[0], os.waitstatus_to_exitcode(ended[1])))
            continue
        data, arrived, _, _ = socket.recv_fds(control, 65536, 1)
        if not data:
            return
        lifelines.extend(arrived)
        *requests, unread = (unread + data).split(b"\n")
        for request in requests:
            control.sendall(_fork(become_child, request.removeprefix(_WITH_LIFELINE), children))
            os.close(lifelines.popleft())


def _stand_apart(lifeline: int) -> None:
    """Leave the controller's process group. Have the kernel end us with the controller, even while paused."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if sys.platform == "linux":
        # Linux shares the processors among sessions. In one, all the brokers would get one client's share.
        os.setsid()
        # The kernel signals the owner when the pipe closes.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:
        os.setpgid(0, 0)  # A stopped process that is alone in its group gets SIGHUP when orphaned.


def _fork(become_child: Callable[[bytes], None], request: bytes, children: set[int]) -> bytes:
    try:
        pid = os.fork()
    except OSError as error:
        return b"failed 0 %d\n" % (error.errno or 0)
    if pid == 0:
        _exit_after(lambda: become_child(request))
    children.add(pid)
    return b"started %d 0\n" % pid


def _exit_after(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into its parent's code."""
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


if __name__ == "__main__":  # In place of a forkserver that was killed.
    serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[1], sys.argv[3])
