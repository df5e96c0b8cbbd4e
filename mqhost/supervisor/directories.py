"""The directory that keeps a cluster's data: checking that it is fit, and locking it."""

import fcntl
import glob
import json
import os
from collections.abc import Iterable
from contextlib import suppress

from mqhost.bus.locator import is_locked, locate
from mqhost.clock import Clock
from mqhost.disk.pinned_path import leads_to
from mqhost.errors import ConfigError
from mqhost.layout import (
    BROKER_LOCK_FILE,
    BROKER_PREFIX,
    FORMAT_FILE,
    FORMAT_VERSION,
    GITIGNORE_FILE,
    GITIGNORE_TEXT,
    LOCATION_FILE,
    LOCK_FILE,
    NEW_LOCATION_FILE,
    OUTPUT_DIR,
    STORE_FILE,
)

_MAX_PATH_BYTES = 512 - len(f"/{STORE_FILE}-journal")  # SQLite opens no longer path.
_LOCK_PATIENCE_MS = 250  # Whoever checks whether a lock is held takes it for a moment.
_ORPHAN_PATIENCE_MS = 5000
_RETRY_MS = 10
_HARMLESS = {LOCK_FILE, LOCATION_FILE, NEW_LOCATION_FILE, GITIGNORE_FILE, ".DS_Store", "lost+found"}


class DataDirectory:
    def __init__(self, path: str, clock: Clock) -> None:
        self.path = path
        self._liveness = clock.liveness
        self._is_locked = False

    async def inspect(self) -> None:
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
            await self._lock()
        await self._outwait_brokers(name for name in names if name.startswith(BROKER_PREFIX))

    def require_short_path(self) -> None:
        if (size_bytes := len(os.fsencode(self.path))) > _MAX_PATH_BYTES:
            raise ConfigError(
                f"The data directory's path has {size_bytes} bytes, and SQLite allows it {_MAX_PATH_BYTES}. "
                "Choose a shorter --data-dir."
            )

    def require_no_logs(self) -> None:
        """For a start without metadata, whose brokers would delete every log as a stray."""
        if glob.glob(f"{BROKER_PREFIX}*", root_dir=self.path):
            raise ConfigError(
                f"{self.path} has logs, but its {STORE_FILE} is missing or empty. "
                f"Restore that file and any {STORE_FILE}-wal, or use another directory."
            )

    async def claim(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        os.chmod(self.path, 0o700)
        await self._lock()
        self._write_once(GITIGNORE_FILE, GITIGNORE_TEXT)

    def prepare_for_storage(self, *, durable: bool) -> None:
        self._write_once(FORMAT_FILE, json.dumps({"format": FORMAT_VERSION}) + "\n", sync=durable)
        os.makedirs(os.path.join(self.path, OUTPUT_DIR), exist_ok=True)

    def withdraw(self) -> None:
        if self._is_locked:
            with suppress(OSError):
                # If the directory was moved or deleted, the file at this path is another cluster's.
                if leads_to(os.path.join(self.path, LOCK_FILE), os.fstat(self._descriptor)):
                    os.remove(os.path.join(self.path, LOCATION_FILE))
            os.close(self._descriptor)

    async def _outwait_brokers(self, names: Iterable[str]) -> None:
        """A killed controller's brokers take a moment to notice, and hold their ports until then."""
        deadline_ms = self._liveness.now_ms() + _ORPHAN_PATIENCE_MS
        for name in names:
            while is_locked(os.path.join(self.path, name), BROKER_LOCK_FILE):
                if self._liveness.now_ms() > deadline_ms:
                    raise ConfigError(f"A process still uses {self.path}/{name}. End it, and try again.")
                await self._liveness.sleep(_RETRY_MS)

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

    async def _lock(self) -> None:
        if self._is_locked:
            return
        self._descriptor = os.open(os.path.join(self.path, LOCK_FILE), os.O_CREAT | os.O_RDWR, 0o600)
        deadline_ms = self._liveness.now_ms() + _LOCK_PATIENCE_MS
        while not self._is_locked:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._is_locked = True
            except BlockingIOError:
                if (location := locate(self.path)) or self._liveness.now_ms() > deadline_ms:
                    holder = f" (pid {location.controller_pid})" if location else ""
                    raise ConfigError(
                        f"{self.path} is in use by another cluster{holder}. "
                        "Stop that with `mqhost down`, or choose another --data-dir."
                    ) from None
                await self._liveness.sleep(_RETRY_MS)
