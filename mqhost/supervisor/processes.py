"""The broker processes: starting them, ending them, and starting again those that die unasked."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from mqhost.bus.calls import dump
from mqhost.bus.locator import Location
from mqhost.bus.messages.supervisor import BrokerLaunch
from mqhost.config.listeners import Listener
from mqhost.controller.service import ControllerService
from mqhost.errors import MqhostError
from mqhost.layout import broker_name, output_path
from mqhost.metadata.image import Delta
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.forkserver import Child, Forkserver
from mqhost.supervisor.ports import Reservation

# The wait before a restart doubles from the first to the last, and is forgotten after a long life.
_FIRST_BACKOFF_MS, _LONGEST_BACKOFF_MS, _LONG_LIFE_MS = 100, 10_000, 10_000
# A clean stop flushes every log. Past this the broker is killed, and recovers at its next start.
_STOP_TIMEOUT_S = 50


@dataclass(eq=False)
class SupervisedBroker:
    id: int
    reservations: list[Reservation]
    process: Child | None = None
    address: str = ""  # Of its latest life.
    started_ms: int = 0
    has_joined: bool = False
    is_paused: bool = False
    is_isolated: bool = False
    expected_end: str = ""  # Why it is being ended. Empty: it is meant to run.
    backoff_ms: int = 0
    restart: asyncio.TimerHandle | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Held while a process is made or ended.

    @property
    def listeners(self) -> tuple[Listener, ...]:
        return tuple(reservation.listener for reservation in self.reservations)

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    @property
    def state(self) -> Literal["up", "starting", "down", "paused", "isolated"]:
        if self.process is None:
            return "down"
        if self.is_paused or self.is_isolated:
            return "paused" if self.is_paused else "isolated"
        return "up" if self.has_joined else "starting"

    def share_ports(self, is_shared: bool) -> None:
        for reservation in self.reservations:
            reservation.share(is_shared)

    def release_ports(self) -> None:
        for reservation in self.reservations:
            reservation.release()

    def cancel_restart(self) -> None:
        if self.restart:
            self.restart.cancel()
            self.restart = None


class Supervisor:
    def __init__(
        self,
        service: ControllerService,
        forkserver: Forkserver,
        location: Location,
        *,
        storage_inode: int,
        durable: bool,
    ) -> None:
        self.brokers: dict[int, SupervisedBroker] = {}
        self.storage_dir = location.storage_dir
        self._sessions = service.sessions
        self._controller = service.controller
        self._forkserver = forkserver
        self._runtime_dir = location.runtime_dir
        self._storage_inode = storage_inode
        self._durable = durable
        self._is_closing = False
        self._controller.on_applied.append(self._on_applied)

    def find(self, broker_id: int) -> SupervisedBroker:
        if broker_id not in self.brokers:
            known = ", ".join(map(str, sorted(self.brokers)))
            raise MqhostError(f"There is no broker {broker_id!r}. The ids are {known}.")
        return self.brokers[broker_id]

    async def start(self, broker: SupervisedBroker) -> None:
        """Return once it serves clients, unless a pause or isolation holds it up."""
        await self.spawn(broker)
        process, controller = broker.process, self._controller
        await controller.wait_until(
            lambda: broker.process is not process or broker.state != "starting" or controller.is_paused
        )
        if broker.process is not process and not broker.has_joined:
            reason = broker.expected_end or self._last_output(broker.id)
            raise MqhostError(f"Broker {broker.id} ended while it was starting: {reason}")

    async def spawn(self, broker: SupervisedBroker) -> None:
        async with broker.turn:
            if self._is_closing or self.brokers.get(broker.id) is not broker:
                raise MqhostError(f"Broker {broker.id} cannot start: it, or the cluster, is being shut down.")
            if broker.process is not None:
                return
            broker.cancel_restart()
            # Random, so that it is unique across runs too.
            address = f"broker-{broker.id}.{self._controller.random.getrandbits(48):x}"
            launch = BrokerLaunch(
                broker.id,
                address,
                broker.listeners,
                self._runtime_dir,
                self.storage_dir,
                self._storage_inode,
                self._durable,
            )
            broker.address, broker.expected_end, broker.has_joined = address, "", False
            broker.share_ports(True)
            try:
                broker.process = process = await self._forkserver.fork(dump(launch))
            except OSError as error:
                broker.share_ports(False)
                raise MqhostError(
                    f"Cannot make a process for broker {broker.id}: {error.strerror}."
                ) from None
            broker.started_ms = self._controller.clock.liveness.now_ms()
            process.ended.add_done_callback(lambda ended: self._on_end(broker, ended.result()))

    async def stop(self, broker: SupervisedBroker, cause: str) -> None:
        """Controlled shutdown: its partitions get other leaders first, so that clients hardly notice."""
        async with broker.turn:
            broker.cancel_restart()
            if process := broker.process:
                broker.expected_end = cause
                if not self._controller.is_paused and not self._is_closing:
                    with suppress(MqhostError):  # The store is failing, which must keep no broker running.
                        await self._sessions.begin_shutdown(broker.id, cause)
                process.signal(signal.SIGTERM, signal.SIGCONT)
                await asyncio.wait([process.ended], timeout=_STOP_TIMEOUT_S)
                await self._kill(broker, process)

    async def kill(self, broker: SupervisedBroker, cause: str, afterwards: Callable[[], object]) -> None:
        """`afterwards` runs in a thread, while the broker is sure to be down."""
        if broker.process and broker.expected_end:  # Cut a slow stop short.
            broker.expected_end = cause
            broker.process.signal(signal.SIGKILL)
        async with broker.turn:
            broker.cancel_restart()
            if broker.process:
                broker.expected_end = cause
                await self._kill(broker, broker.process)
            await asyncio.get_running_loop().run_in_executor(None, afterwards)

    async def stop_all(self) -> None:
        """Fence every broker at once, so that each stays eligible to lead when the cluster comes back."""
        self._is_closing = True
        self._controller.set_paused(False)
        with suppress(MqhostError):
            await self._sessions.end_all("the cluster stopped")
        await asyncio.gather(*(self.stop(broker, "the cluster stopped") for broker in self.brokers.values()))

    async def kill_all(self) -> None:
        """For a cluster whose data goes with it, so that nothing is worth a flush."""
        self._is_closing = True
        await asyncio.gather(
            *(self.kill(b, "the cluster stopped", lambda: None) for b in self.brokers.values())
        )

    async def _kill(self, broker: SupervisedBroker, process: Child) -> None:
        process.signal(signal.SIGKILL)
        await self._controller.wait_until(lambda: broker.process is not process)

    def _on_applied(self, delta: Delta) -> None:
        for broker in self.brokers.values():
            registration = self._controller.image.brokers.get(broker.id)
            if registration and registration.address == broker.address and not registration.fenced:
                broker.has_joined = True

    def _on_end(self, broker: SupervisedBroker, status: int | None) -> None:
        controller = self._controller
        broker.process, broker.is_paused, broker.is_isolated = None, False, False
        controller.cut_off.discard(broker.id)
        broker.share_ports(False)
        cause = broker.expected_end
        if not cause and not self._is_closing:
            cause = f"broker {broker.id} " + ("was killed" if status == -signal.SIGKILL else "died")
            self._plan_restart(broker, _describe_end(status))
        self._sessions.on_death(broker.id, broker.address, cause)
        controller.wake_waiters()

    def _plan_restart(self, broker: SupervisedBroker, cause: str) -> None:
        controller = self._controller
        if controller.clock.liveness.now_ms() - broker.started_ms >= _LONG_LIFE_MS:
            broker.backoff_ms = 0
        broker.backoff_ms = min(max(2 * broker.backoff_ms, _FIRST_BACKOFF_MS), _LONGEST_BACKOFF_MS)
        text = f"Broker {broker.id} died, and restarts in {broker.backoff_ms / 1000:g} s"
        controller.history.record(Event(EventKind.BROKER_DIED, text, cause, broker.id))
        broker.restart = asyncio.get_running_loop().call_later(
            broker.backoff_ms / 1000, lambda: controller.tasks.spawn(self._restart(broker))
        )

    async def _restart(self, broker: SupervisedBroker) -> None:
        if broker.restart is not None:
            try:
                await self.spawn(broker)
            except MqhostError as error:
                if not self._is_closing:
                    self._plan_restart(broker, str(error))

    def _last_output(self, broker_id: int) -> str:
        with (
            suppress(OSError, IndexError),
            open(output_path(self.storage_dir, broker_name(broker_id)), "rb") as log,
        ):
            return log.read().splitlines()[-1].decode(errors="replace")
        return "it printed nothing."


def _describe_end(status: int | None) -> str:
    if status is None:
        return "its process is gone"
    if status < 0:
        return f"it got signal {-status} ({signal.strsignal(-status)})"
    return f"it exited with status {status}; `mqhost broker logs` has its output"
