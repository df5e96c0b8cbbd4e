"""Reads one topic for the Records view, on its own thread, and holds a bounded window of it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from mqhost.client.positions import Position
from mqhost.client.reader import Reader
from mqhost.client.records import Record
from mqhost.errors import MqhostError

if TYPE_CHECKING:
    from mqhost.client.registry import Registry
    from mqhost.tui.decoding import Decoding

_MAX_RECORDS = 2000
_MAX_BYTES = 32 * 1024 * 1024
_BATCH_RECORDS = 250
_READ_AHEAD_RECORDS = 200
_FULL_BATCHES_BEFORE_SKIPPING = 8
_LIVE_PAUSE_SECONDS = 0.2
_SETTINGS = {
    "client.id": "mqhost-dashboard",
    "queued.max.messages.kbytes": 4096,
    "fetch.wait.max.ms": 500,
    "fetch.queue.backoff.ms": 50,
}


class Query(NamedTuple):
    topic: str
    partitions: tuple[int, ...]
    start: Position | None  # None: show the latest records, and skip ahead if they come too fast.
    search: str
    decodes: bool = False


class Held(NamedTuple):
    """A record in the window. `time_ms` never falls within a partition, so sorting keeps offset order."""

    time_ms: int
    number: int
    size_bytes: int
    record: Record  # With JSON text in place of what a schema wrote.
    value_bytes: int  # As stored.
    note: str  # Which schema that was, or why the value could not be decoded.


class Tail:
    def __init__(
        self,
        query: Query,
        settings: Callable[[], Mapping[str, str]],
        wake: Callable[[], None],
        registry: Callable[[], "Registry"] | None = None,
    ) -> None:
        self.query = query
        self.records: Sequence[Held] = ()  # Replaced, never changed, so the screen needs no lock.
        self.problem = ""
        self.read_count = 0
        self.has_caught_up = self.has_skipped = False
        # The chosen record. Unless following, we read only a little past it.
        self.looking_at: Held | None = None
        self.is_following = query.start is None
        self._settings = settings
        self._wake = wake
        self._registry = registry
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self, wait_seconds: float = 0) -> None:
        self._closing.set()
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        query = self.query
        start = query.start or Position("before_end", max(1, _BATCH_RECORDS // len(query.partitions)))
        while not self._closing.wait(0.05):  # The delay avoids connecting to topics that are skipped past.
            try:
                settings = {**_SETTINGS, **self._settings()}
                with Reader(
                    settings, [query.topic], start=start, partitions=query.partitions, timeout_seconds=5
                ) as reader:
                    self.problem = ""
                    self._read(reader)
            except MqhostError as error:
                self.problem = str(error)
                self._wake()
                self._closing.wait(1)

    def _read(self, reader: Reader) -> None:
        held: list[Held] = []
        latest_ms: dict[int, int] = {}
        numbers, decoding = count(), self._decoding()
        self.read_count = full_batches = 0
        while not self._closing.is_set():
            if self._is_far_enough_ahead(held):
                self._closing.wait(0.1)
                continue
            batch = reader.poll(0.25, _BATCH_RECORDS)
            self.read_count += len(batch)
            self.has_caught_up = len(batch) < _BATCH_RECORDS
            self.has_skipped &= bool(batch)
            new = []
            for stored in batch:
                record, note = decoding.readable(stored) if decoding else (stored, "")
                fields = _fields(record)
                if _matches(fields, self.query.search):
                    latest_ms[record.partition] = max(record.timestamp, latest_ms.get(record.partition, 0))
                    new.append(
                        Held(
                            latest_ms[record.partition],
                            next(numbers),
                            sum(map(len, fields)),
                            record,
                            len(stored.value or b""),
                            note,
                        )
                    )
            if new:
                # While the user scrolls, add new records only at the bottom, or some would be missed.
                may_reorder = self.is_following or self.read_count <= _BATCH_RECORDS
                self.records = held = self._trimmed(sorted(held + new) if may_reorder else held + sorted(new))
                self._wake()
            if self.query.start is None and self.is_following:
                full_batches = 0 if self.has_caught_up else full_batches + 1
                if full_batches == _FULL_BATCHES_BEFORE_SKIPPING:
                    self.has_skipped = True
                    return
                self._closing.wait(_LIVE_PAUSE_SECONDS if new else 0)

    def _decoding(self) -> "Decoding | None":
        if not (self.query.decodes and self._registry):
            return None
        from mqhost.tui.decoding import Decoding

        return Decoding(self._registry())

    def _is_far_enough_ahead(self, held: list[Held]) -> bool:
        if self.is_following:
            return False
        ahead = held[held.index(self.looking_at) + 1 :] if self.looking_at in held else held
        return len(ahead) >= _READ_AHEAD_RECORDS or sum(each.size_bytes for each in ahead) > _MAX_BYTES // 2

    def _trimmed(self, held: list[Held]) -> list[Held]:
        """Drop the oldest records while over a limit, but never the chosen record."""
        size_bytes = sum(each.size_bytes for each in held)
        dropped = 0
        while dropped < len(held) - 1 and (len(held) - dropped > _MAX_RECORDS or size_bytes > _MAX_BYTES):
            if not self.is_following and self.looking_at in (None, held[dropped]):
                break
            size_bytes -= held[dropped].size_bytes
            dropped += 1
        return held[dropped:]


def _fields(record: Record) -> list[bytes]:
    headers = (name.encode(errors="replace") + b"=" + (value or b"") for name, value in record.headers)
    return [record.key or b"", record.value or b"", *headers]


def _matches(fields: list[bytes], search: str) -> bool:
    wanted = search.casefold()
    return not wanted or any(wanted in field.decode(errors="replace").casefold() for field in fields)
