"""The metadata tree on disk: one SQLite row for each node."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import orjson

from mqhost.disk.checkpoints import decode_numbers
from mqhost.errors import MqhostError
from mqhost.layout import BROKER_PREFIX, METADATA_VERSION_FILE
from mqhost.metadata.nodes import Changes


class Store(Protocol):
    def load(self) -> tuple[int, dict[str, Any]]: ...
    def save(self, version: int, changes: Changes) -> None: ...


class SqliteStore:
    """Saves run on other threads, one at a time."""

    def __init__(self, path: str, *, durable: bool, after_save: Callable[[], None] = lambda: None) -> None:
        self._after_save = after_save
        self._path = path
        self._in_use = threading.Lock()  # Closing the database under a running save crashes the process.
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.executescript(f"""
                PRAGMA synchronous = {"FULL" if durable else "OFF"};
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                CREATE TABLE IF NOT EXISTS nodes (path TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
                CREATE TABLE IF NOT EXISTS version (id INTEGER PRIMARY KEY, number INTEGER NOT NULL);
            """)
        except sqlite3.Error as error:
            raise self._unreadable(error) from None

    def load(self) -> tuple[int, dict[str, Any]]:
        try:
            (version,) = self._database.execute("SELECT coalesce(max(number), 0) FROM version").fetchone()
            rows = self._database.execute("SELECT path, value FROM nodes")
            tree = {path: orjson.loads(value) for path, value in rows}
        except (sqlite3.Error, orjson.JSONDecodeError) as error:
            raise self._unreadable(error) from None
        self._refuse_newer_logs(version)
        return version, tree

    def _refuse_newer_logs(self, version: int) -> None:
        """Changes are stored before brokers hear of them. If a broker is ahead, the store lost some."""
        marks = f"{BROKER_PREFIX}*/{METADATA_VERSION_FILE}"
        for mark in Path(self._path).parent.glob(marks):
            if (numbers := decode_numbers(mark.read_bytes())) and numbers["version"] > version:
                raise MqhostError(
                    f"{self._path} is older than the logs beside it. Restore the latest one, with any "
                    f"{Path(self._path).name}-wal. To start anyway and lose what is newer, delete {marks}."
                )

    def _unreadable(self, error: Exception) -> MqhostError:
        return MqhostError(f"Cannot open {self._path}: {error}. Restore it, or use another data directory.")

    def save(self, version: int, changes: Changes) -> None:
        written = [(path, orjson.dumps(node).decode()) for path, node in changes.items() if node is not None]
        deleted = [(path,) for path, node in changes.items() if node is None]
        try:
            with self._in_use, self._database:
                self._database.executemany("REPLACE INTO nodes VALUES (?, ?)", written)
                self._database.executemany("DELETE FROM nodes WHERE path = ?", deleted)
                self._database.execute("REPLACE INTO version VALUES (1, ?)", (version,))
        except sqlite3.Error as error:
            raise MqhostError(
                f"The controller cannot write {self._path}: {error}. Free some space."
            ) from None
        self._after_save()

    def close(self) -> None:
        with self._in_use:
            self._database.close()
