"""A cluster's two directories: a temporary one for its sockets, and the one that keeps its data."""

import fcntl
import glob
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress

from mqhost.bus.locator import LOCATION_FILE, LOCK_FILE, OUTPUT_DIR, STORE_FILE, is_locked, locate
from mqhost.disk.log_manager import LOCK_FILE as BROKER_LOCK_FILE
from mqhost.errors import ConfigError

FORMAT_VERSION = 1
FORMAT_FILE = "format.json"

_PREFIX = "mqhost-run-"
_MAX_BASE_LENGTH = 40  # Socket paths end near 104 bytes.
_LOCK_PATIENCE_S = 0.25  # Whoever checks whether a lock is held takes it for a moment.
_ORPHAN_PATIENCE_S = 5.0
_HARMLESS = {LOCK_FILE, LOCATION_FILE, ".gitignore", ".DS_Store", "lost+found"}


def make_runtime_dir() -> str:
    base = tempfile.gettempdir()
    return tempfile.mkdtemp(
        prefix=_PREFIX, dir=base if len(os.fsencode(base)) <= _MAX_BASE_LENGTH else "/tmp"
    )


def hold(directory: str) -> None:
    """Lock a runtime directory for as long as this process lives."""
    # The lock gets its name only once it is held, so that no sweep can find it free.
    lock_path = os.path.join(directory, LOCK_FILE)
    fcntl.flock(os.open(lock_path + ".new", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
    os.rename(lock_path + ".new", lock_path)


def sweep_beside(runtime_dir: str) -> None:
    """Remove the runtime directories of this user's clusters that were killed outright."""
    for lock_path in glob.glob(
        os.path.join(glob.escape(os.path.dirname(runtime_dir)), _PREFIX + "*", LOCK_FILE)
    ):
        directory = os.path.dirname(lock_path)
        with suppress(OSError):
            if os.lstat(directory).st_uid == os.getuid() and not is_locked(directory):
                shutil.rmtree(directory)


class DataDirectory:
    def __init__(self, path: str) -> None:
        self.path = path
        self._is_locked = False

    def inspect(self) -> None:
        """Lock the directory if a cluster has used it, and refuse it if it is not fit. Change nothing."""
        names = set(os.listdir(self.path)) if os.path.lexists(self.path) else set()
        if FORMAT_FILE not in names:
            if strangers := sorted(names - _HARMLESS):
                raise ConfigError(
                    f"{self.path} holds other files, such as {strangers[0]!r}. "
                    "Give mqhost a new or empty directory."
                )
        elif (version := self._format_version()) != FORMAT_VERSION:
            raise ConfigError(
                f"{self.path} has data format {version!r}, and this mqhost reads format {FORMAT_VERSION}. "
                "Upgrade mqhost, or use another data directory."
            )
        if LOCK_FILE in names:
            self._lock()
        self._outwait_brokers(name for name in names if name.startswith("broker-"))

    def require_no_logs(self) -> None:
        """For a start without metadata, whose brokers would delete every log as a stray."""
        if glob.glob("broker-*", root_dir=self.path):
            raise ConfigError(
                f"{self.path} has logs, but its {STORE_FILE} is missing or empty. "
                f"Restore that file and any {STORE_FILE}-wal, or use another directory."
            )

    def claim(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        os.chmod(self.path, 0o700)
        self._lock()
        self._write_once(".gitignore", "*\n")

    def prepare_for_storage(self, *, durable: bool) -> None:
        self._write_once(FORMAT_FILE, json.dumps({"format": FORMAT_VERSION}) + "\n", sync=durable)
        os.makedirs(os.path.join(self.path, OUTPUT_DIR), exist_ok=True)

    def withdraw(self) -> None:
        if self._is_locked:
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self.path, LOCATION_FILE))
            os.close(self._descriptor)

    def _outwait_brokers(self, names: Iterable[str]) -> None:
        """A killed controller's brokers take a moment to notice, and hold their ports until then."""
        deadline = time.monotonic() + _ORPHAN_PATIENCE_S
        for name in names:
            while is_locked(os.path.join(self.path, name), BROKER_LOCK_FILE):
                if time.monotonic() > deadline:
                    raise ConfigError(f"A process still uses {self.path}/{name}. End it, and try again.")
                time.sleep(0.01)

    def _format_version(self) -> object:
        with open(os.path.join(self.path, FORMAT_FILE), "rb") as file:
            try:
                return json.load(file)["format"]
            except (ValueError, KeyError, TypeError):
                return "unreadable"

    def _write_once(self, name: str, text: str, *, sync: bool = False) -> None:
        with suppress(FileExistsError), open(os.path.join(self.path, name), "x") as file:
            file.write(text)
            if sync:
                file.flush()
                os.fsync(file.fileno())

    def _lock(self) -> None:
        if self._is_locked:
            return
        self._descriptor = os.open(os.path.join(self.path, LOCK_FILE), os.O_CREAT | os.O_RDWR, 0o600)
        deadline = time.monotonic() + _LOCK_PATIENCE_S
        while not self._is_locked:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._is_locked = True
            except BlockingIOError:
                if (location := locate(self.path)) or time.monotonic() > deadline:
                    holder = f" (pid {location.controller_pid})" if location else ""
                    raise ConfigError(
                        f"{self.path} is in use by another cluster{holder}. "
                        "Stop that with `mqhost down`, or choose another --data-dir."
                    ) from None
                time.sleep(0.01)
