"""Where the dashboard gets its snapshots. Each source asks on its own thread."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mqhost.bus.messages.supervisor import BrokerAction
from mqhost.errors import MqhostError
from mqhost.observe.snapshot import Snapshot

if TYPE_CHECKING:
    from mqhost.client.registry import Registry

MAX_EVENTS = 10_000
_RETRY_SECONDS = 0.25


class Source(ABC):
    is_mqhost: bool  # False: it knows only what Kafka's protocol tells any client.
    patience_seconds: float  # A longer silence makes every figure stale.

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.run_number = 0  # Goes up when the cluster has been started anew.
        self.has_stopped = False
        self._problem = ""
        self._bug: Exception | None = None
        self._heard_at = time.monotonic()
        self._closing = threading.Event()

    @abstractmethod
    def fetch(self) -> Snapshot:
        """Wait until it is time for the next snapshot, and return it."""

    @abstractmethod
    def client_settings(self) -> Mapping[str, str]:
        """librdkafka settings, with which the Records view reads."""

    def registry(self) -> "Registry":
        """The Schema Registry, for a snapshot that shows one."""
        raise MqhostError("Only the Schema Registry of an mqhost cluster can be shown here.")

    def act(self, broker_id: int, action: BrokerAction) -> None:
        raise MqhostError("Only the brokers of an mqhost cluster can be steered from here.")

    def start(self, wake: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=self._watch, args=(wake,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(0.5)  # It may be waiting for a process that is frozen.

    def problem(self) -> str:
        """Why `snapshot` is out of date, if it is."""
        if self._bug is not None:
            raise self._bug
        silence = time.monotonic() - self._heard_at
        if not self._problem and silence > self.patience_seconds:
            return (
                f"The {'controller' if self.is_mqhost else 'cluster'} has not answered for {silence:.0f} s."
            )
        return self._problem

    def _watch(self, wake: Callable[[], None]) -> None:
        while not self._closing.is_set():
            before = self.snapshot, self._problem
            try:
                fetched = self.fetch()
                self._problem, self._heard_at = "", time.monotonic()
                if self.snapshot is None or replace(fetched, time_ms=self.snapshot.time_ms) != self.snapshot:
                    self.snapshot = fetched
            except MqhostError as error:
                self._problem = str(error)
            except Exception as bug:  # For the main thread to raise, once the terminal is put back.
                self._bug = bug
                return wake()
            if self.snapshot is not before[0] or self._problem != before[1]:
                wake()
            if self._problem:
                self._closing.wait(_RETRY_SECONDS)
