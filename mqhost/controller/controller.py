"""The controller: the one place where the cluster's metadata changes.

Brokers must agree on who leads each partition, so none of them decides it. They ask the controller, which
makes one decision at a time, in four steps (`Controller.decide`):

1. Decide. A rule, such as `isr.alter_isr`, writes its changes into a `Decision`.
2. Store the changes, under the next metadata version.
3. Apply them to the controller's own image.
4. Announce them to every running broker. A broker that misses one sees a gap, and asks for a full copy.

Example: at version 41, broker 1 dies. One decision fences it, takes it out of every ISR and elects new
leaders. That is stored as version 42, and only then do brokers 2 and 3 hear that they lead.

Invariant: a change is stored before anyone hears of it, so no broker acts on metadata that a crash could
undo. Kafka stores the changes in a Raft log (KIP-500). With only one controller, a database is enough.
"""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from mqhost.bus.bus import Bus
from mqhost.bus.calls import Call
from mqhost.bus.messages.broker import MetadataChanged
from mqhost.bus.messages.controller import FullCopy
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.controller.decision import Decision
from mqhost.controller.history import History
from mqhost.controller.partition_changes import follow_settings
from mqhost.controller.store import Store
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta, MetadataImage
from mqhost.metadata.nodes import BrokerRegistration
from mqhost.observe.events import Event, EventKind
from mqhost.observe.repeats import Repeats
from mqhost.tasks import Tasks

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Controller:
    def __init__(self, store: Store, bus: Bus, clock: Clock, tasks: Tasks, chance: random.Random) -> None:
        self._bus = bus
        self._tasks = tasks
        self._random = chance
        self.history = History(clock)
        self.image = MetadataImage()
        self.image.apply(*store.load())
        self.config = self.image.broker_config() if self.image.nodes else BrokerConfig.resolve()
        self._running_addresses: set[str] = set()  # Of the registered brokers whose processes still run.
        self._cut_off: set[int] = set()  # Brokers known to be paused or isolated: nothing waits for them.
        self._listeners: list[Callable[[Delta], None]] = []
        self.reset_count = 0  # Work that takes several decisions gives up if this changes.
        self._store = store
        self._deciding = asyncio.Lock()
        self._resumed = asyncio.Event()
        self._resumed.set()
        self._changed = asyncio.Event()
        self._announcements: dict[asyncio.Task[None], None] = {}
        self._store_failures = Repeats()

    @property
    def is_paused(self) -> bool:
        return not self._resumed.is_set()

    def set_paused(self, paused: bool) -> None:
        self._resumed.clear() if paused else self._resumed.set()
        self.wake_waiters()

    def require_running(self) -> None:
        if self.is_paused:
            raise MqhostError("The controller is paused. Resume it with `mqhost controller resume`.")

    def note_reset(self) -> None:
        """Make work that spans several decisions give up, or it would go on changing the reset cluster."""
        self.reset_count += 1
        self.wake_waiters()

    def subscribe(self, listener: Callable[[Delta], None]) -> None:
        """Call the listener after each change is applied, before any broker hears of it."""
        self._listeners.append(listener)

    def note_running(self, address: str) -> None:
        self._running_addresses.add(address)

    def note_ended(self, broker_id: int, address: str) -> None:
        self._running_addresses.discard(address)
        self._bus.forget(address)
        self.set_cut_off(broker_id, False)

    def set_cut_off(self, broker_id: int, is_cut_off: bool) -> None:
        (self._cut_off.add if is_cut_off else self._cut_off.discard)(broker_id)
        self.wake_waiters()

    def is_running(self, broker: BrokerRegistration) -> bool:
        return broker.address in self._running_addresses

    def full_copy(self) -> FullCopy:
        return FullCopy(self.image.version, self.image.nodes)

    def new_decision(self) -> Decision:
        return Decision(self.image, self.config, self._random)

    async def decide(
        self, rule: Callable[[Decision, *Arguments], T], *arguments: *Arguments, wait_for_brokers: bool = True
    ) -> T:
        """Return what the rule returns, once every reachable broker has applied its changes."""
        async with self._deciding:
            await self._resumed.wait()
            decision = self.new_decision()
            result = rule(decision, *arguments)
            announcements = []
            if decision.changes:
                follow_settings(decision)
                await self._save(decision)
                announcements = self._apply(decision)
            for event in decision.events:
                self.history.record(event)
        if wait_for_brokers and announcements:
            await asyncio.wait(announcements)  # Not earlier ones too: a large one may take seconds.
        elif wait_for_brokers:
            await self.announced()  # The brokers may not yet know what the rule found already done.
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
        return await self._bus.call(broker.address, call, self.config.broker_session_timeout_ms)

    async def _save(self, decision: Decision) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(
                None, self._store.save, decision.version, decision.changes
            )
        except MqhostError as error:
            if self._store_failures.is_news():
                self.history.record(Event(EventKind.STORAGE_FAILED, str(error)))
            raise
        self._store_failures.solved()

    def _apply(self, decision: Decision) -> list[asyncio.Task[None]]:
        """Return the announcements to the reachable brokers."""
        change = MetadataChanged(decision.version, decision.changes)
        delta = self.image.apply(change.version, change.changes)
        if nodes.CLUSTER_CONFIG in self.image.nodes:
            self.config = self.image.broker_config()
        for listener in self._listeners:
            listener(delta)
        announcements = []
        for _, broker in sorted(self.image.brokers.items()):
            if self.is_running(broker):
                task = self._tasks.spawn(self._announce(broker, change))
                if not broker.fenced and broker.id not in self._cut_off:
                    announcements.append(task)
                    self._announcements[task] = None
                    task.add_done_callback(self._announcements.pop)
        self.wake_waiters()
        return announcements

    async def _announce(self, broker: BrokerRegistration, change: MetadataChanged) -> None:
        with suppress(MqhostError):  # Its next heartbeat shows the gap, and it takes a full copy.
            await self.ask(broker, change)
