"""Supervising one process of any kind: starting it, ending it, and restarting it if it dies unasked.

To supervise a new kind of process, subclass `SupervisedProcess`, as `brokers.py` does.
"""

import asyncio
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from mqhost.clock import Clock, Timer
from mqhost.errors import MqhostError
from mqhost.supervisor.forkserver import Child, Forkserver
from mqhost.supervisor.ports import Ports
from mqhost.tasks import Tasks

# The wait before a restart doubles from the first to the longest, and starts over after a long run.
_FIRST_BACKOFF_MS, _LONGEST_BACKOFF_MS, _LONG_RUN_MS = 100, 10_000, 10_000
# A clean stop may have much to flush. Past this the process is killed, and recovers at its next start.
_STOP_TIMEOUT_MS = 50_000


class SupervisedProcess(ABC):
    def __init__(self, name: str, ports: Ports, forkserver: Forkserver, clock: Clock, tasks: Tasks) -> None:
        self.name = name  # For messages, such as "broker 2".
        self.ports = ports
        self.child: Child | None = None  # None while it is down.
        self.is_paused = False
        self.expected_end = ""  # Why it is being ended. Empty: it is meant to run.
        self._forkserver = forkserver
        self._clock = clock
        self._tasks = tasks
        self._is_retired = False
        self._started_ms = 0
        self._backoff_ms = 0
        self._restart_timer: Timer | None = None
        self._has_ended = asyncio.Event()
        self._changing = asyncio.Lock()  # Held while a process is made or ended.

    @abstractmethod
    def _prepare_launch(self) -> bytes:
        """Return the request that the forkserver hands to the new process."""

    @abstractmethod
    async def _hand_over(self, cause: str) -> None:
        """Move the process's work elsewhere, before a clean stop."""

    @abstractmethod
    def _on_end(self, cause: str) -> None: ...

    @abstractmethod
    def _on_restart_planned(self, text: str, cause: str) -> None: ...

    async def spawn(self) -> None:
        async with self._changing:
            if self._is_retired:
                raise MqhostError(
                    f"{self.name.capitalize()} cannot start: it, or the cluster, is being shut down."
                )
            if self.child is not None:
                return
            self._cancel_restart()
            self.expected_end = ""
            self.ports.share(True)
            try:
                self.child = await self._forkserver.fork(self._prepare_launch())
            except OSError as error:
                self.ports.share(False)
                raise MqhostError(f"Cannot make a process for {self.name}: {error.strerror}.") from None
            self._started_ms = self._clock.liveness.now_ms()
            self._has_ended.clear()
            self.child.ended.add_done_callback(lambda ended: self._note_end(ended.result()))

    async def stop(self, cause: str) -> None:
        async with self._changing:
            self._cancel_restart()
            if child := self.child:
                self.expected_end = cause
                if not self._is_retired:
                    await self._hand_over(cause)
                child.signal(signal.SIGTERM, signal.SIGCONT)
                with suppress(TimeoutError):
                    async with self._clock.liveness.timeout(_STOP_TIMEOUT_MS):
                        await self._has_ended.wait()
                child.signal(signal.SIGKILL)
                await self._has_ended.wait()

    async def kill(self, cause: str, afterwards: Callable[[], object] | None = None) -> None:
        """`afterwards` runs in a thread, while the process is sure to be down."""
        if self.child and self.expected_end:  # Cut a slow stop short.
            self.expected_end = cause
            self.child.signal(signal.SIGKILL)
        async with self._changing:
            self._cancel_restart()
            if self.child:
                self.expected_end = cause
                self.child.signal(signal.SIGKILL)
                await self._has_ended.wait()
            if afterwards:
                await asyncio.get_running_loop().run_in_executor(None, afterwards)

    def set_paused(self, is_paused: bool) -> None:
        if self.child:
            self.child.signal(signal.SIGSTOP if is_paused else signal.SIGCONT)
            self.is_paused = is_paused

    def retire(self) -> None:
        """Never start it again."""
        self._is_retired = True

    def reset_backoff(self) -> None:
        self._backoff_ms = 0

    def _note_end(self, status: int | None) -> None:
        self.child, self.is_paused = None, False
        self.ports.share(False)
        cause = self.expected_end
        if not cause and not self._is_retired:
            cause = f"{self.name} " + ("was killed" if status == -signal.SIGKILL else "died")
            self._plan_restart(self._describe_end(status))
        self._on_end(cause)
        self._has_ended.set()

    def _describe_end(self, status: int | None) -> str:
        if status is None:
            return "its process is gone"
        if status < 0:
            return f"it got signal {-status} ({signal.strsignal(-status)})"
        return f"it exited with status {status}"

    def _plan_restart(self, cause: str) -> None:
        liveness = self._clock.liveness
        if liveness.now_ms() - self._started_ms >= _LONG_RUN_MS:
            self.reset_backoff()
        self._backoff_ms = min(max(2 * self._backoff_ms, _FIRST_BACKOFF_MS), _LONGEST_BACKOFF_MS)
        text = f"{self.name.capitalize()} died, and restarts in {self._backoff_ms / 1000:g} s"
        self._on_restart_planned(text, cause)
        self._restart_timer = liveness.call_later(
            self._backoff_ms, lambda: self._tasks.spawn(self._restart())
        )

    async def _restart(self) -> None:
        if self._restart_timer is not None:  # Else it was cancelled after the timer fired.
            try:
                await self.spawn()
            except MqhostError as error:
                if not self._is_retired:
                    self._plan_restart(str(error))

    def _cancel_restart(self) -> None:
        if self._restart_timer:
            self._restart_timer.cancel()
            self._restart_timer = None


def last_line_of(output_path: str) -> str:
    """What a process printed last, which usually says why it ended."""
    with suppress(OSError, IndexError), open(output_path, "rb") as output:
        return output.read().splitlines()[-1].decode(errors="replace")
    return "it printed nothing."
