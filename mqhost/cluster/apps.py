"""Apps that a test runs as processes. Each has a keeper (`app_keeper.py`), to which a handle sends orders."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, Self, TypeVar

from mqhost.bus.locator import locate
from mqhost.cluster import arguments
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError, MqhostError, NotRunningError, WaitTimeoutError
from mqhost.layout import APP_SOCKET_PREFIX, LOCK_FILE
from mqhost.real_time import real_seconds

T = TypeVar("T")

Command = str | Sequence[str | os.PathLike[str]]

_KEEPER = os.path.join(os.path.dirname(__file__), "app_keeper.py")
_ORDER_TIMEOUT_SECONDS = 30.0
_POLL_SECONDS = 0.01

# The apps that this process started, by data directory. Closed ones stay until a reset, for a test's report.
_started: dict[str, list["App"]] = {}
# The latest of them, on any cluster. The pytest plugin looks here for those that a test started.
recent: deque["App"] = deque(maxlen=100)
os.register_at_fork(after_in_child=_started.clear)
os.register_at_fork(after_in_child=recent.clear)


class App:
    """From `cluster.run_app(command)`. Any thread may use it.

    The app and all its children end with a `with` block, the test, a reset, the cluster, or this process.
    """

    def __init__(self, path: str, keeper: tuple["subprocess.Popen[bytes]", IO[bytes]] | None = None) -> None:
        self.id = int(path.rpartition(APP_SOCKET_PREFIX)[2])
        """Its number in the cluster. Apps are numbered from 1, in the order in which they were run."""
        self._path = path
        self._keeper = keeper
        self._final_state: dict[str, Any] | None = None
        self._has_owner = False  # Whether the pytest plugin has tied it to a test or a fixture.
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<App {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, App) and other._path == self._path

    def __hash__(self) -> int:
        return hash(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def command(self) -> str:
        """What it runs, as a shell would take it."""
        command = self._order("state")["command"]
        return command if isinstance(command, str) else shlex.join(command)

    @property
    def pid(self) -> int | None:
        """None while it is not running."""
        pid: int | None = self._order("state")["pid"]
        return pid

    @property
    def is_running(self) -> bool:
        return self.pid is not None

    @property
    def exit_code(self) -> int | None:
        """None while it runs. A negative number is the signal that ended it."""
        code: int | None = self._order("state")["exit_code"]
        return code

    @property
    def output(self) -> str:
        """The last 256 KiB of its stdout and stderr, over all its starts."""
        return str(self._order("output")["output"])

    def kill(self) -> None:
        """End it and all its children with SIGKILL, as a crash would, and wait until they are gone."""
        self._order("kill")

    def stop(self, *, timeout: float = 10.0) -> None:
        """Send SIGTERM, and wait until it has ended. Whatever is left after `timeout` seconds is killed."""
        deadline = real_seconds() + _seconds(timeout)
        self._order("terminate")
        while self._order("state")["has_processes"] and real_seconds() < deadline:
            time.sleep(_POLL_SECONDS)
        self.kill()

    def start(self) -> None:
        """Start it again, unless it runs. Returns once the process exists, before the app is ready."""
        state = self._order("start")
        if self._final_state is not None:
            raise NotRunningError(
                f"App {self.id} was closed, or ended with a reset or its cluster. Use run_app() again."
            )
        if state["error"]:
            raise ConfigError(f"Cannot run the app: {state['error']}. Check its name, $PATH and directory.")

    def restart(self) -> None:
        """Stop it cleanly, and start it again. For a crash, call `kill()` and `start()`."""
        self.stop()
        self.start()

    def wait(self, *, timeout: float = 30.0) -> int:
        """Wait until it ends by itself, and return its exit code."""
        deadline = real_seconds() + _seconds(timeout)
        while (state := self._order("state"))["pid"] is not None:
            if real_seconds() > deadline:
                raise WaitTimeoutError(f"Waited {timeout:g} s for `{self.command}` to end. It still runs.")
            time.sleep(_POLL_SECONDS)
        return int(state["exit_code"] or 0)

    def close(self) -> None:
        """Kill it for good. `output` can still be read."""
        self._order("close")

    def _order(self, order: str) -> dict[str, Any]:
        with self._lock:
            if self._final_state is not None:
                return self._final_state
            state = _ask(self._path, order)
            if state is None or order == "close":
                self._final_state = state = self._last_words() or state or _LOST
            return state

    def _last_words(self) -> dict[str, Any] | None:
        if self._keeper is None:
            return None
        process, final_state = self._keeper
        process.wait()
        with final_state:
            final_state.seek(0)
            state: dict[str, Any] | None = json.loads(final_state.read() or "null")
        return state


_LOST = {
    "command": "",
    "is_lasting": False,
    "pid": None,
    "exit_code": -signal.SIGKILL.value,  # An app does not outlive its keeper.
    "has_processes": False,
    "output": "",
}


def _ask(path: str, order: str) -> dict[str, Any] | None:
    """The app's state after the order, or None if its keeper has gone."""
    try:
        with socket.socket(socket.AF_UNIX) as keeper:
            keeper.settimeout(_ORDER_TIMEOUT_SECONDS)
            keeper.connect(path)
            keeper.sendall(order.encode())
            with keeper.makefile("rb") as reply:
                state: dict[str, Any] | None = json.loads(reply.read() or "null")
    except TimeoutError:
        raise MqhostError(f"The app did not answer '{order}' within {_ORDER_TIMEOUT_SECONDS:g} s.") from None
    except (FileNotFoundError, ConnectionError):
        return None
    return state


def _seconds(timeout: float) -> float:
    return arguments.expect("timeout", timeout, int | float, "a number of seconds")


def run_app(
    session: Session,
    command: Command,
    variables: Mapping[str, str],
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    *,
    is_lasting: bool = False,
    is_listed: bool = True,
) -> App:
    """Start it with our environment, under the cluster's `variables`, under the caller's `env`.

    A lasting app belongs to a whole run of tests, so a reset starts it afresh instead of closing it.
    One that is not listed is the test itself, which `find_apps` and a reset must leave alone.
    """
    arguments.expect("env", env, Mapping | None, 'a dict, such as {"TOPIC": "orders"}')
    plan = {
        "command": _command(command),
        "cwd": str(arguments.path("cwd", cwd or ".")),
        # Python holds back output to a pipe, and a kill would lose it.
        "env": {"PYTHONUNBUFFERED": "1", **os.environ, **variables}
        | {str(name): str(value) for name, value in (env or {}).items()},
        "owner": os.getpid(),
        "is_lasting": is_lasting,
    }
    runtime_dir = session.location().runtime_dir
    with ExitStack() as ours:
        listener = ours.enter_context(socket.socket(socket.AF_UNIX))
        lock = ours.enter_context(open(os.path.join(runtime_dir, LOCK_FILE), "rb"))
        path = _bind(listener, runtime_dir, APP_SOCKET_PREFIX if is_listed else f"test-{APP_SOCKET_PREFIX}")
        listener.listen()
        descriptors = {"listener": listener.fileno(), "lock": lock.fileno()}
        final_state = tempfile.TemporaryFile()  # noqa: SIM115
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _KEEPER],
            stdin=subprocess.PIPE,
            stdout=final_state,
            pass_fds=list(descriptors.values()),
            start_new_session=True,  # A signal to the test's process group must leave the keeper to clean up.
        )
        assert process.stdin
        with process.stdin:
            process.stdin.write(json.dumps(plan | descriptors).encode() + b"\n")
    app = App(path, (process, final_state))
    try:
        app.start()
    except BaseException:
        app.close()
        raise
    if is_listed:
        _started.setdefault(session.data_dir, []).append(app)
        recent.append(app)
    return app


def _command(command: Command) -> str | list[str]:
    if isinstance(command, str) and command.strip():
        return command
    if (
        isinstance(command, list | tuple)
        and command
        and all(isinstance(x, str | os.PathLike) for x in command)
    ):
        return list(map(os.fspath, command))
    raise ConfigError('Give the app as a list of texts, such as ["python", "app.py"], or as a shell command.')


def _bind(listener: socket.socket, runtime_dir: str, prefix: str) -> str:
    """Take the lowest number that no app has had, so that an old handle never reaches a new app."""
    number = 1
    while True:
        path = os.path.join(runtime_dir, f"{prefix}{number}")
        with suppress(FileExistsError):
            os.close(os.open(f"{path}.taken", os.O_CREAT | os.O_EXCL, 0o600))
            listener.bind(path)
            return path
        number += 1


def find_apps(session: Session) -> list[App]:
    """Oldest first: every process's open apps, and those that ours has closed since the last reset."""
    apps = {app._path: app for app in _started.get(session.data_dir, ())}
    if location := locate(session.data_dir):
        with suppress(FileNotFoundError):
            for name in os.listdir(location.runtime_dir):
                if name.startswith(APP_SOCKET_PREFIX) and name[-1].isdigit():
                    path = os.path.join(location.runtime_dir, name)
                    apps.setdefault(path, App(path))
    return sorted(apps.values(), key=lambda app: app.id)


def close_apps(session: Session) -> None:
    for app in find_apps(session):
        app.close()
    _started.pop(session.data_dir, None)


def close_own_apps() -> None:
    """Those that this process ran, on any cluster."""
    for app in [app for own in _started.values() for app in own]:
        app.close()


def reset_without_apps(session: Session, reset: Callable[[], T]) -> T:
    """End the apps first, or one could write to the cluster after its reset."""
    lasting = [
        app for app in find_apps(session) if app._order("state")["is_lasting"] and not app._final_state
    ]
    for app in find_apps(session):
        app.kill() if app in lasting else app.close()
    _started[session.data_dir] = [app for app in _started.get(session.data_dir, ()) if app in lasting]
    try:
        return reset()
    finally:
        for app in lasting:
            app.start()
