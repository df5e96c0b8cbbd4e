"""Carries decisions out, one at a time: decide, store, apply, announce.

A change is stored before anyone hears of it, so no broker ever acts on metadata that a crash could undo.
"""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from mqhost.bus.bus import Bus
from mqhost.bus.calls import Call
from mqhost.bus.messages.broker import MetadataChanged
from mqhost.bus.messages.controller import FullCopy
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.controller.draft import Draft
from mqhost.controller.elections import follow_settings
from mqhost.controller.history import History
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta, MetadataImage
from mqhost.metadata.nodes import BrokerRegistration, Changes
from mqhost.observe.events import Event, EventKind
from mqhost.observe.repeats import Repeats
from mqhost.tasks import Tasks

T = TypeVar("T")


class Store(Protocol):
    def load(self) -> tuple[int, dict[str, Any]]: ...
    def save(self, version: int, changes: Changes) -> None: ...


class Controller:
    def __init__(self, store: Store, bus: Bus, clock: Clock, tasks: Tasks, chance: random.Random) -> None:
        self.bus = bus
        self.clock = clock
        self.tasks = tasks
        self.random = chance
        self.history = History(clock)
        self.image = MetadataImage()
        self.image.apply(*store.load())
        self.config = self.image.broker_config() if self.image.nodes else BrokerConfig.resolve()
        self.live_addresses: set[str] = set()  # Of the registered brokers whose processes still run.
        self.cut_off: set[int] = set()  # Brokers known to be paused or isolated: nothing waits for them.
        self.on_applied: list[Callable[[Delta], None]] = []
        self._store = store
        self._turn = asyncio.Lock()
        self._running = asyncio.Event()
        self._running.set()
        self._changed = asyncio.Event()
        self._announcements: dict[asyncio.Task[None], None] = {}
        self._store_failures = Repeats()

    @property
    def is_paused(self) -> bool:
        return not self._running.is_set()

    def set_paused(self, paused: bool) -> None:
        self._running.clear() if paused else self._running.set()
        self.wake_waiters()

    def full_copy(self) -> FullCopy:
        return FullCopy(self.image.version, self.image.nodes)

    def reachable_brokers(self) -> list[BrokerRegistration]:
        return [
            broker
            for broker in self.image.unfenced_brokers()
            if broker.address in self.live_addresses and broker.id not in self.cut_off
        ]

    async def decide(self, decision: Callable[[Draft], T], *, wait_for_brokers: bool = True) -> T:
        """Return what the decision returns, once every reachable broker has applied its changes."""
        async with self._turn:
            await self._running.wait()
            draft = Draft(self.image, self.config)
            result = decision(draft)
            announcements = []
            if draft.changes:
                follow_settings(draft)
                await self._save(draft)
                announcements = self._apply(draft)
            for event in draft.events:
                self.history.record(event)
        if wait_for_brokers and announcements:
            await asyncio.wait(announcements)  # Only its own: an earlier, large change may take seconds.
        elif wait_for_brokers:
            await self.announced()  # What it found already done may be news to the brokers.
        return result

    async def announced(self) -> None:
        """Wait until the reachable brokers have applied every decision so far."""
        if self._announcements:
            await asyncio.wait(list(self._announcements))

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition on the metadata, or on anything that calls `wake_waiters` when it changes."""
        while not condition():
            await self._changed.wait()

    def wake_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def ask(self, broker: BrokerRegistration, call: Call[T]) -> T:
        return await self.bus.call(broker.address, call, self.config.broker_session_timeout_ms)

    async def _save(self, draft: Draft) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(
                None, self._store.save, draft.version, draft.changes
            )
        except MqhostError as error:
            if self._store_failures.is_news():
                self.history.record(Event(EventKind.STORAGE_FAILED, str(error)))
            raise
        self._store_failures.solved()

    def _apply(self, draft: Draft) -> list[asyncio.Task[None]]:
        """Return the announcements to the reachable brokers."""
        change = MetadataChanged(draft.version, draft.changes)
        delta = self.image.apply(change.version, change.changes)
        if delta.touches(nodes.CLUSTER_CONFIG) or delta.touches(nodes.BROKER_CONFIGS):
            self.config = self.image.broker_config()
        for listener in self.on_applied:
            listener(delta)
        reachable, announcements = self.reachable_brokers(), []
        for _, broker in sorted(self.image.brokers.items()):
            if broker.address in self.live_addresses:
                task = self.tasks.spawn(self._announce(broker, change))
                if broker in reachable:
                    announcements.append(task)
                    self._announcements[task] = None
                    task.add_done_callback(self._announcements.pop)
        self.wake_waiters()
        return announcements

    async def _announce(self, broker: BrokerRegistration, change: MetadataChanged) -> None:
        with suppress(MqhostError):  # Its next heartbeat shows the gap, and it takes a full copy.
            await self.ask(broker, change)
