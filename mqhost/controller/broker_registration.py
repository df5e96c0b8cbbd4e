"""Which brokers are alive: registration, heartbeats and fencing (KIP-500, KIP-631).

Each process of a broker is one *incarnation*, and passes through these states:

1. It registers, and gets a *broker epoch*: the metadata version of that decision. It starts *fenced*, so it
   leads nothing, is in no ISR, and clients are not told of it.
2. Once a heartbeat shows that it has caught up with the metadata, it is *unfenced*.
3. It is fenced again when it stops, dies, or sends no heartbeat for broker.session.timeout.ms. Its
   partitions get new leaders in the same decision. If its heartbeats resume, it returns to step 2.

Example: broker 2, with epoch 7, holds offsets 0 to 99 and has flushed up to 59. It loses power, and
registers again at once with epoch 12. It cannot show that epoch 7 shut down cleanly, so it stops being an
eligible leader. Otherwise it could be elected with 60 records, and the other replicas would cut off 40.

Invariant: a new incarnation inherits no place in any ISR. It stays an eligible leader only if the previous
one flushed everything, and the partition's log is still there (KIP-966).
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from mqhost.bus.bus import Bus
from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import CatchUp
from mqhost.bus.messages.controller import BrokerHeartbeat, FullCopy, GetMetadataVersions, RegisterBroker
from mqhost.clock import Clock
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import NO_LEADER, BrokerRegistration
from mqhost.observe.events import Event, EventKind
from mqhost.tasks import Tasks


def register(decision: Decision, call: RegisterBroker) -> None:
    broker_id, previous = call.broker_id, decision.brokers.get(call.broker_id)
    if previous and previous.address == call.address:
        return  # The same incarnation asks again, because our answer was lost.
    was_clean = previous is not None and previous.epoch == call.clean_shutdown_epoch
    decision.set_broker(BrokerRegistration(broker_id, decision.version, call.address, call.listeners))
    logs = set(call.logs)
    for key, state in decision.partitions():
        if broker_id in state.isr + state.eligible_leaders:
            distrusted = None if was_clean and key in logs else broker_id
            change_partition(decision, key, state, f"broker {broker_id} restarted", distrusted)


def fence(
    decision: Decision, broker_ids: Collection[int], cause: str, *, shutting_down: bool = False
) -> None:
    """Pass brokers that fail together in one call, so that all of them stay eligible to lead."""
    for broker_id in broker_ids:
        if (broker := decision.brokers.get(broker_id)) and (shutting_down or not broker.fenced):
            decision.set_broker(broker._replace(fenced=True, shutting_down=shutting_down))
    fenced = set(broker_ids)
    for key, state in decision.partitions():
        if not fenced.isdisjoint(state.isr):
            change_partition(decision, key, state, cause)


def unfence(decision: Decision, broker_ids: Collection[int], cause: str) -> None:
    for broker_id in broker_ids:
        decision.set_broker(decision.brokers[broker_id]._replace(fenced=False))
    for key, state in decision.partitions():
        if state.leader == NO_LEADER:
            change_partition(decision, key, state, cause)


class BrokerSessions:
    def __init__(self, controller: Controller, bus: Bus, clock: Clock, tasks: Tasks) -> None:
        self._controller = controller
        self._bus = bus
        self._clock = clock
        self._tasks = tasks
        self._last_heard_ms: dict[int, int] = {}
        self._reported_versions: dict[int, int] = {}
        # The version that last changed each registration. A broker must reach it before it is unfenced.
        self._changed_at_version: dict[int, int] = {}
        self._ended_addresses: set[str] = set()
        self._caught_up: set[int] = set()  # Fenced brokers that could be unfenced now.
        self._starting_together: set[int] = set()
        controller.subscribe(self._on_applied)

    async def expect_start(self, broker_ids: Collection[int]) -> None:
        """Fence the brokers of an earlier run, and unfence the given brokers only once all have caught up.

        Otherwise the first broker to start would be elected leader of every partition.
        """
        self._starting_together = set(broker_ids)
        await self.fence_all()

    async def fence_all(self) -> None:
        def fence_quietly(decision: Decision) -> None:
            fence(decision, sorted(decision.brokers), "the cluster stopped", shutting_down=True)
            decision.events.clear()

        await self._controller.decide(fence_quietly)

    async def begin_shutdown(self, broker_id: int, cause: str) -> None:
        """Controlled shutdown: once this returns, every reachable broker knows the new leaders."""
        await self._controller.decide(partial(fence, shutting_down=True), [broker_id], cause)

    def on_death(self, broker_id: int, address: str, cause: str) -> None:
        """The supervisor saw the process end."""
        controller = self._controller
        self._ended_addresses.add(address)
        controller.note_ended(broker_id, address)

        def fence_if_current(decision: Decision) -> None:
            if broker_id in decision.brokers and decision.brokers[broker_id].address == address:
                fence(decision, [broker_id], cause)

        async def fence_now() -> None:
            with suppress(MqhostError):  # The store is failing. The session will time out, and try again.
                await controller.decide(fence_if_current)

        # Kafka has no supervisor, and finds out only when the session times out.
        if controller.config.timings != "kafka":
            self._tasks.spawn(fence_now())

    async def expire(self) -> None:
        if self._silent_brokers():
            await self._controller.decide(self._fence_silent, wait_for_brokers=False)

    def _silent_brokers(self) -> list[int]:
        controller = self._controller
        deadline_ms = self._clock.liveness.now_ms() - controller.config.broker_session_timeout_ms
        return [
            b.id
            for b in controller.image.unfenced_brokers()
            if self._last_heard_ms.get(b.id, 0) < deadline_ms
        ]

    def _fence_silent(self, decision: Decision) -> None:
        silent = self._silent_brokers()
        silence = f"sent no heartbeat for {decision.config.broker_session_timeout_ms / 1000:g} s"
        for broker_id in silent:
            decision.events.append(
                Event(EventKind.BROKER_FENCED, f"Broker {broker_id} was fenced", f"it {silence}", broker_id)
            )
        fence(decision, silent, " and ".join(f"broker {b}" for b in silent) + f" {silence}")

    async def register(self, call: RegisterBroker) -> FullCopy:
        controller = self._controller

        def has_no_other_session() -> bool:
            previous = controller.image.brokers.get(call.broker_id)
            return previous is None or previous.fenced or previous.address == call.address

        def register_if_running(decision: Decision) -> None:
            if call.address not in self._ended_addresses:
                controller.note_running(call.address)
                register(decision, call)

        # As in Kafka, a new incarnation waits until the previous one's session has ended.
        await controller.wait_until(has_no_other_session)
        await controller.decide(register_if_running, wait_for_brokers=False)
        return controller.full_copy()

    async def heartbeat(self, call: BrokerHeartbeat) -> int:
        """Renew the session, and unfence the broker if it has caught up. Return the metadata version."""
        controller, broker_id = self._controller, call.broker_id
        broker = controller.image.brokers.get(broker_id)
        if broker is not None and broker.epoch == call.broker_epoch:
            self._last_heard_ms[broker_id] = self._clock.liveness.now_ms()
            self._reported_versions[broker_id] = call.metadata_version
            if controller.is_paused:
                raise NoReplyError("the controller is paused")
            if (
                call.metadata_version < controller.image.version
                and broker.address not in self._ended_addresses
            ):
                self._bus.send(broker.address, CatchUp(controller.image.version))
            if broker.fenced and call.metadata_version >= self._changed_at_version.get(broker_id, 0):
                self._caught_up.add(broker_id)
                if self._caught_up.issuperset(self._starting_together):
                    await controller.decide(self._unfence_caught_up, wait_for_brokers=False)
        return controller.image.version

    def metadata_versions(self, call: GetMetadataVersions) -> tuple[int, dict[int, tuple[int, int]]]:
        image, now_ms = self._controller.image, self._clock.liveness.now_ms()
        reported = self._reported_versions.items()
        return image.version, {
            b: (v, now_ms - self._last_heard_ms[b]) for b, v in reported if b in image.brokers
        }

    def _unfence_caught_up(self, decision: Decision) -> None:
        ready = [
            broker.id
            for _, broker in sorted(decision.brokers.items())
            if broker.id in self._caught_up and broker.fenced and not broker.shutting_down
            if self._controller.is_running(broker)
        ]
        is_cluster_start = bool(self._starting_together)
        self._caught_up, self._starting_together = set(), set()
        for broker_id in ready:
            decision.events.append(
                Event(EventKind.BROKER_READY, f"Broker {broker_id} is ready", broker=broker_id)
            )
        if ready:
            cause = "the cluster started" if is_cluster_start else f"broker {ready[0]} came back"
            unfence(decision, ready, cause)

    def _on_applied(self, delta: Delta) -> None:
        for path in delta.paths:
            if path.startswith(nodes.BROKERS):
                broker_id = int(path.removeprefix(nodes.BROKERS))
                self._changed_at_version[broker_id] = self._controller.image.version
                self._caught_up.discard(broker_id)
