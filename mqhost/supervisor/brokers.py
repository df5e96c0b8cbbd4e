"""The brokers as supervised processes: what each is started with, and what the controller is told of it."""

import asyncio
import os
import shutil
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from mqhost.bus.bus import Bus
from mqhost.bus.calls import Call, dump
from mqhost.bus.messages.supervisor import BrokerLaunch
from mqhost.controller.broker_registration import BrokerSessions
from mqhost.controller.controller import Controller
from mqhost.errors import MqhostError
from mqhost.layout import broker_name, log_directory, output_path
from mqhost.metadata.image import Delta
from mqhost.observe.events import Event, EventKind
from mqhost.observe.snapshot import BrokerState
from mqhost.supervisor.ports import Ports
from mqhost.supervisor.processes import SupervisedProcess, last_line_of
from mqhost.supervisor.seams import Seams
from mqhost.tasks import Tasks

R = TypeVar("R")


@dataclass(frozen=True)
class BrokerHost:
    """What it takes to run any broker of this cluster."""

    controller: Controller
    sessions: BrokerSessions
    bus: Bus
    tasks: Tasks
    seams: Seams


class SupervisedBroker(SupervisedProcess):
    def __init__(self, broker_id: int, ports: Ports, host: BrokerHost) -> None:
        super().__init__(f"broker {broker_id}", ports, host.seams.forkserver, host.seams.clock, host.tasks)
        self.id = broker_id
        self.address = ""  # On the bus, of its latest incarnation.
        self.is_isolated = False
        self.log_directory = log_directory(host.seams.location.storage_dir, broker_id)
        self._host = host
        self._controller = host.controller
        self._has_joined = False  # Whether this incarnation has ever been unfenced.

    @property
    def state(self) -> BrokerState:
        if self.child is None:
            return "down"
        if self.is_paused or self.is_isolated:
            return "paused" if self.is_paused else "isolated"
        return "up" if self._has_joined else "starting"

    @property
    def is_fenced(self) -> bool:
        registration = self._controller.image.brokers.get(self.id)
        return registration is None or registration.fenced

    @property
    def is_serving(self) -> bool:
        registration = self._controller.image.brokers.get(self.id)
        return self.state == "up" and not self.expected_end and bool(registration and registration.is_active)

    async def start(self) -> None:
        """Return once it serves clients, unless a pause or isolation holds it up."""
        await self.spawn()
        child, controller = self.child, self._controller
        await controller.wait_until(
            lambda: self.child is not child or self.state != "starting" or controller.is_paused
        )
        if self.child is not child and not self._has_joined:
            reason = self.expected_end or self._last_output()
            raise MqhostError(f"Broker {self.id} ended while it was starting: {reason}")

    async def ask(self, call: Call[R], timeout_ms: int | None = None) -> R:
        timeout_ms = timeout_ms or self._controller.config.broker_session_timeout_ms
        return await self._host.bus.call(self.address, call, timeout_ms)

    async def tell(self, call: Call[None], timeout_ms: int | None = None) -> None:
        """Wait until the broker has carried the call out, if it can. A paused one does so when it wakes."""
        if self.is_paused:
            return self._host.bus.send(self.address, call)
        with suppress(MqhostError):  # It died, or is only starting.
            await self.ask(call, timeout_ms)

    def restart_if_unreachable(self) -> None:
        """A cleaner of temporary files may delete a broker's sockets. A new incarnation makes new ones."""
        if self.child and self.is_serving:
            bus_socket = os.path.join(self._host.seams.location.runtime_dir, self.address)
            if not (os.path.exists(bus_socket) and os.path.exists(f"{bus_socket}.link")):
                self.child.signal(signal.SIGTERM)

    def set_isolated(self, is_isolated: bool) -> None:
        self.is_isolated = is_isolated

    def note_metadata(self) -> None:
        registration = self._controller.image.brokers.get(self.id)
        if registration and registration.address == self.address and not registration.fenced:
            self._has_joined = True

    def _prepare_launch(self) -> bytes:
        seams, listeners = self._host.seams, self.ports.listeners
        # Random, so that it is unique across runs of the cluster too.
        self.address, self._has_joined = f"broker-{self.id}.{seams.random.getrandbits(48):x}", False
        directories = seams.location.runtime_dir, seams.location.storage_dir, seams.storage_inode
        return dump(BrokerLaunch(self.id, self.address, listeners, *directories, seams.durable))

    async def _hand_over(self, cause: str) -> None:
        """Controlled shutdown: its partitions get other leaders first, so that clients hardly notice."""
        if not self._controller.is_paused:
            with suppress(MqhostError):  # The store is failing. The broker must stop all the same.
                await self._host.sessions.begin_shutdown(self.id, cause)

    def _on_end(self, cause: str) -> None:
        self.is_isolated = False
        self._host.sessions.on_death(self.id, self.address, cause)

    def _on_restart_planned(self, text: str, cause: str) -> None:
        self._controller.history.record(Event(EventKind.BROKER_DIED, text, cause, self.id))

    def _describe_end(self, status: int | None) -> str:
        advice = "" if status is None or status < 0 else "; `mqhost broker logs` has its output"
        return super()._describe_end(status) + advice

    def _last_output(self) -> str:
        return last_line_of(output_path(self._host.seams.location.storage_dir, broker_name(self.id)))


class Brokers:
    """The brokers that belong to the cluster, up or down."""

    def __init__(self, host: BrokerHost) -> None:
        self.by_id: dict[int, SupervisedBroker] = {}
        self._host = host
        self._is_closing = False
        host.controller.subscribe(self._on_applied)

    def __iter__(self) -> Iterator[SupervisedBroker]:
        return iter([broker for _, broker in sorted(self.by_id.items())])

    def find(self, broker_id: int) -> SupervisedBroker:
        if broker_id not in self.by_id:
            known = ", ".join(map(str, sorted(self.by_id)))
            raise MqhostError(f"There is no broker {broker_id!r}. The ids are {known}.")
        return self.by_id[broker_id]

    def add(self, ports: dict[int, Ports]) -> None:
        for broker_id, own in ports.items():
            self.by_id[broker_id] = SupervisedBroker(broker_id, own, self._host)
            if self._is_closing:
                self.by_id[broker_id].retire()

    async def start(self, broker_ids: Iterable[int]) -> None:
        await asyncio.gather(*(self.by_id[broker_id].start() for broker_id in broker_ids))

    async def remove(self, broker: SupervisedBroker, cause: str) -> None:
        """End its process, delete its logs and free its ports."""
        del self.by_id[broker.id]
        broker.retire()
        await broker.kill(cause, partial(shutil.rmtree, broker.log_directory, ignore_errors=True))
        broker.ports.release()

    async def close(self, *, flush: bool) -> None:
        """End every broker for good. Without `flush`, for data that will not be kept, just kill them."""
        self._is_closing = True
        for broker in self:
            broker.retire()
        if flush:
            self._host.controller.set_paused(False)
            with suppress(MqhostError):
                # All in one decision, so that each stays eligible to lead when the cluster comes back.
                await self._host.sessions.fence_all()
        await asyncio.gather(*((b.stop if flush else b.kill)("the cluster stopped") for b in self))

    def _on_applied(self, delta: Delta) -> None:
        for broker in self.by_id.values():
            broker.note_metadata()
