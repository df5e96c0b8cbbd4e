"""Brokers' sessions with the controller: registration, heartbeats, and fencing when they stop."""

from collections.abc import Collection
from contextlib import suppress

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import CatchUp
from mqhost.bus.messages.controller import BrokerHeartbeat, FullCopy, GetMetadataVersions, RegisterBroker
from mqhost.controller import membership
from mqhost.controller.controller import Controller
from mqhost.controller.draft import Draft
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.observe.events import Event, EventKind


class Sessions:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._last_heard_ms: dict[int, int] = {}
        self._reported_versions: dict[int, int] = {}
        self._changed_at_version: dict[int, int] = {}  # A broker must have seen its own fencing.
        self._ended: set[str] = set()  # The addresses of lives that are over.
        self._awaited: set[int] = set()
        self._held: set[int] = set()
        controller.on_applied.append(self._on_applied)

    async def begin(self, broker_ids: Collection[int]) -> None:
        """Fence what an earlier run left. These brokers will be let in together, each to lead its share."""
        self._awaited = set(broker_ids)
        await self.end_all("the cluster stopped")

    async def end_all(self, cause: str) -> None:
        def fence_quietly(draft: Draft) -> None:
            membership.fence(draft, sorted(draft.brokers), cause, shutting_down=True)
            draft.events.clear()

        await self._controller.decide(fence_quietly)

    async def begin_shutdown(self, broker_id: int, cause: str) -> None:
        """Controlled shutdown: once this returns, every reachable broker knows the new leaders."""
        await self._controller.decide(
            lambda draft: membership.fence(draft, [broker_id], cause, shutting_down=True)
        )

    def on_death(self, broker_id: int, address: str, cause: str) -> None:
        controller = self._controller
        self._ended.add(address)
        controller.live_addresses.discard(address)
        controller.bus.forget(address)

        def fence(draft: Draft) -> None:
            if broker_id in draft.brokers and draft.brokers[broker_id].address == address:
                membership.fence(draft, [broker_id], cause)

        async def fence_now() -> None:
            with suppress(MqhostError):  # The store is failing. The session will time out, and try again.
                await controller.decide(fence)

        # Kafka has no supervisor, and finds out only when the session times out.
        if controller.config.timings != "kafka":
            controller.tasks.spawn(fence_now())

    async def expire(self) -> None:
        if self._silent_brokers():
            await self._controller.decide(self._fence_silent, wait_for_brokers=False)

    def _silent_brokers(self) -> list[int]:
        controller = self._controller
        deadline_ms = controller.clock.liveness.now_ms() - controller.config.broker_session_timeout_ms
        return [
            b.id
            for b in controller.image.unfenced_brokers()
            if self._last_heard_ms.get(b.id, 0) < deadline_ms
        ]

    def _fence_silent(self, draft: Draft) -> None:
        silent = self._silent_brokers()
        silence = f"sent no heartbeat for {draft.config.broker_session_timeout_ms / 1000:g} s"
        for broker_id in silent:
            draft.events.append(
                Event(EventKind.BROKER_FENCED, f"Broker {broker_id} was fenced", f"it {silence}", broker_id)
            )
        membership.fence(draft, silent, " and ".join(f"broker {b}" for b in silent) + f" {silence}")

    async def register(self, call: RegisterBroker) -> FullCopy:
        controller = self._controller

        def has_no_other_session() -> bool:
            previous = controller.image.brokers.get(call.broker_id)
            return previous is None or previous.fenced or previous.address == call.address

        def register(draft: Draft) -> None:
            if call.address not in self._ended:
                controller.live_addresses.add(call.address)
                membership.register(draft, call)

        await controller.wait_until(has_no_other_session)
        await controller.decide(register, wait_for_brokers=False)
        return controller.full_copy()

    async def heartbeat(self, call: BrokerHeartbeat) -> int:
        controller, broker_id = self._controller, call.broker_id
        broker = controller.image.brokers.get(broker_id)
        if broker is not None and broker.epoch == call.broker_epoch:
            self._last_heard_ms[broker_id] = controller.clock.liveness.now_ms()
            self._reported_versions[broker_id] = call.metadata_version
            if controller.is_paused:
                raise NoReplyError("the controller is paused")
            if call.metadata_version < controller.image.version and broker.address not in self._ended:
                controller.bus.send(broker.address, CatchUp(controller.image.version))
            if broker.fenced and call.metadata_version >= self._changed_at_version.get(broker_id, 0):
                self._held.add(broker_id)
                if self._held >= self._awaited:
                    await controller.decide(self._unfence_held, wait_for_brokers=False)
        return controller.image.version

    def metadata_versions(self, call: GetMetadataVersions) -> tuple[int, dict[int, tuple[int, int]]]:
        image, now_ms = self._controller.image, self._controller.clock.liveness.now_ms()
        reported = self._reported_versions.items()
        return image.version, {
            b: (v, now_ms - self._last_heard_ms[b]) for b, v in reported if b in image.brokers
        }

    def _unfence_held(self, draft: Draft) -> None:
        ready = [
            broker.id
            for _, broker in sorted(draft.brokers.items())
            if broker.id in self._held and broker.fenced and not broker.shutting_down
            if broker.address in self._controller.live_addresses
        ]
        is_cluster_start = bool(self._awaited)
        self._held, self._awaited = set(), set()
        for broker_id in ready:
            draft.events.append(
                Event(EventKind.BROKER_READY, f"Broker {broker_id} is ready", broker=broker_id)
            )
        if ready:
            cause = "the cluster started" if is_cluster_start else f"broker {ready[0]} came back"
            membership.unfence(draft, ready, cause)

    def _on_applied(self, delta: Delta) -> None:
        for path in delta.paths:
            if path.startswith(nodes.BROKERS):
                broker_id = int(path.removeprefix(nodes.BROKERS))
                self._changed_at_version[broker_id] = self._controller.image.version
                self._held.discard(broker_id)
