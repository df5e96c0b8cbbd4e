"""Bringing a cluster up to its blueprint, at the start and later, and adding and removing its brokers."""

import asyncio
import base64
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from mqhost.bus.messages.supervisor import (
    AddBroker,
    Applied,
    BalancePartitions,
    RunCleanup,
)
from mqhost.config.cluster import ClusterSpec
from mqhost.config.listeners import Listener
from mqhost.controller import membership, reassignments
from mqhost.controller.draft import Draft
from mqhost.controller.service import ControllerService
from mqhost.errors import ConfigError, MqhostError
from mqhost.layout import log_directory
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.security import setup
from mqhost.supervisor import declared_topics
from mqhost.supervisor.blueprint import Blueprint
from mqhost.supervisor.ports import Reservation
from mqhost.supervisor.processes import SupervisedBroker, Supervisor

_FULL_ISR_PATIENCE_S = 10  # A follower with much to copy holds up a start no longer than this.
_CLEANUP_TIMEOUT_MS = 600_000
_READ_AT_START = ("ssl.", "sasl.")
_ROUTINE_AT_START = (
    EventKind.LEADER_CHANGED,
    EventKind.ISR_EXPANDED,
    EventKind.ISR_SHRUNK,
    EventKind.PARTITION_OFFLINE,
    EventKind.BROKER_READY,
)


def reserve(blueprint: Blueprint, broker_ids: list[int], image: MetadataImage) -> dict[int, SupervisedBroker]:
    """Hold every port of these brokers, or none."""
    brokers = {broker_id: SupervisedBroker(broker_id, []) for broker_id in broker_ids}
    try:
        for broker in brokers.values():
            remembered = image.nodes.get(f"{nodes.MEMBERS}{broker.id}", {}).get("ports", {})
            for listener in blueprint.listeners(broker.id):
                broker.reservations.append(Reservation(listener, remembered.get(listener.name, 0)))
    except ConfigError:
        for broker in brokers.values():
            broker.release_ports()
        raise
    return brokers


class Lifecycle:
    def __init__(self, service: ControllerService, supervisor: Supervisor) -> None:
        self._service = service
        self._controller = service.controller
        self._supervisor = supervisor
        self.reshaping = asyncio.Lock()
        self._removal_epoch = 0  # A removal gives up once this has changed.
        self.before_ready: list[Callable[[], Awaitable[None]]] = []  # Awaited at the end of the start.
        self.on_up: list[Callable[[ClusterSpec], None]] = []  # Called once a description is met.

    async def start(self, blueprint: Blueprint, brokers: dict[int, SupervisedBroker]) -> list[str]:
        """Return the topics that were created, once a first produce and group join will succeed."""
        controller = self._controller
        controller.history.ignored_kinds = _ROUTINE_AT_START
        await self._store(blueprint, brokers)
        await self._service.sessions.begin(brokers)
        await asyncio.gather(*map(self._supervisor.start, brokers.values()))
        await self._service.leadership.recovered()
        await self._service.create_internal_topics()
        created = await self.declare_topics(blueprint.spec)
        await self.wait_for_full_isr()
        for step in self.before_ready:
            await step()
        controller.history.ignored_kinds = ()
        text = f"The cluster is ready, with {len(brokers)} broker{'s' * (len(brokers) > 1)}"
        controller.history.record(Event(EventKind.CLUSTER_READY, text))
        for listener in self.on_up:
            listener(blueprint.spec)
        return created

    async def wait_for_full_isr(self) -> None:
        controller = self._controller
        with suppress(TimeoutError):
            async with asyncio.timeout(_FULL_ISR_PATIENCE_S):
                await controller.wait_until(
                    lambda: all(
                        len(state.isr) >= len(state.replicas) - len(state.adding_replicas)
                        for _, state in controller.image.partitions()
                    )
                )
        await controller.announced()

    async def apply(self, spec: ClusterSpec) -> Applied:
        async with self.reshaping:
            self._require_running()
            blueprint = Blueprint.draw_for_up(spec, self._controller.image, self._supervisor.storage_dir)
            await self._reshape(blueprint)
            created = await self.declare_topics(blueprint.spec)
            for listener in self.on_up:
                listener(blueprint.spec)
            return Applied(created, blueprint.removed.notices)

    async def declare_topics(self, spec: ClusterSpec) -> list[str]:
        controller = self._controller
        created = await controller.decide(
            lambda draft: declared_topics.create_and_grow(draft, spec.topics, controller.random)
        )
        await controller.decide(lambda draft: declared_topics.add_replicas(draft, spec.topics))
        return created

    async def _reshape(self, blueprint: Blueprint) -> list[int]:
        """Return the ids of the brokers that this added."""
        image, running = self._controller.image, self._supervisor.brokers
        stored = image.nodes[nodes.CLUSTER_CONFIG]["settings"]
        changed = [name for name, _ in stored.items() ^ blueprint.spec.config.items()]
        if any(name.startswith(_READ_AT_START) for name in changed) or any(
            not _fits(blueprint.listeners(broker.id), broker.listeners) for broker in running.values()
        ):
            raise ConfigError(
                "The running cluster has other ports, listeners or security, which are set at its start. "
                "Stop it with `mqhost down`, then try again."
            )
        added = reserve(blueprint, [b for b in blueprint.broker_ids if b not in running], image)
        await self._store(blueprint, added)
        for broker_id in added:
            self._controller.history.record(
                Event(EventKind.BROKER_ADDED, f"Broker {broker_id} was added", broker=broker_id)
            )
        await asyncio.gather(*map(self._supervisor.start, added.values()))
        await self._controller.announced()
        return list(added)

    async def _store(self, blueprint: Blueprint, added: dict[int, SupervisedBroker]) -> None:
        controller, supervisor = self._controller, self._supervisor
        listeners = {broker.id: broker.listeners for broker in (supervisor.brokers | added).values()}
        first = listeners[min(listeners)]

        def store(draft: Draft) -> None:
            draft.changes |= {
                path: node for path, node in changes.items() if draft.image.nodes.get(path) != node
            }
            # In the same decision, and before brokers start. When a long retention moves from the brokers'
            # settings to a topic's, a moment with neither would delete records.
            declared_topics.update_settings(draft, blueprint.spec.topics, blueprint.removed.topic_settings)
            draft.events += [
                Event(EventKind.SETTINGS_CHANGED, text.rstrip(".")) for text in blueprint.removed.notices
            ]
            if nodes.CLUSTER_ID not in draft.image.nodes:
                cluster_id = base64.urlsafe_b64encode(b"\x9a" + controller.random.randbytes(15))
                draft.changes[nodes.CLUSTER_ID] = {"id": cluster_id.decode().rstrip("=")}

        try:
            changes = blueprint.changes(listeners) | await asyncio.get_running_loop().run_in_executor(
                None,
                setup.prepare,
                supervisor.storage_dir,
                blueprint.spec,
                controller.image,
                first,
                blueprint.has_users,
            )
            await controller.decide(store)
        except MqhostError:
            for broker in added.values():
                broker.release_ports()
            raise
        supervisor.brokers |= added

    async def add_broker(self, call: AddBroker) -> int:
        async with self.reshaping:
            self._require_running()
            one_more = ClusterSpec(brokers=len(self._supervisor.brokers) + 1)
            (broker_id,) = await self._reshape(Blueprint.draw(one_more, self._controller.image))
            return broker_id

    def abandon_removals(self) -> None:
        """End the removals that still wait for replicas to move.

        A removal goes on after its caller is interrupted. A reset undoes the moves, and the removal would
        then start them again and take the broker from whoever uses the cluster next.
        """
        self._removal_epoch += 1
        self._controller.wake_waiters()

    async def remove_broker(self, broker_id: int) -> None:
        controller, supervisor = self._controller, self._supervisor
        broker = supervisor.find(broker_id)
        self._require_running()
        Blueprint.draw(ClusterSpec(), controller.image).check_without_a_broker()

        epoch = self._removal_epoch

        def require_still_wanted() -> None:
            if self._removal_epoch != epoch:
                raise MqhostError(f"Broker {broker_id} was not removed, as the cluster was reset meanwhile.")

        def drain(draft: Draft) -> None:
            require_still_wanted()
            reassignments.drain(draft, broker_id)

        def holds_replicas() -> bool:
            return any(broker_id in state.replicas for _, state in controller.image.partitions())

        def is_draining() -> bool:
            return any(broker_id in state.removing_replicas for _, state in controller.image.partitions())

        def forget(draft: Draft) -> bool:
            if holds_replicas():
                return False  # A topic was made meanwhile.
            membership.unregister(draft, broker_id)
            stored = draft.image.nodes[nodes.CLUSTER_CONFIG]
            draft.changes[nodes.CLUSTER_CONFIG] = stored | {"brokers": len(supervisor.brokers) - 1}
            draft.events.append(
                Event(EventKind.BROKER_REMOVED, f"Broker {broker_id} was removed", broker=broker_id)
            )
            return True

        while supervisor.brokers.get(broker_id) is broker:
            await controller.decide(drain)
            await controller.wait_until(lambda: self._removal_epoch != epoch or not is_draining())
            async with self.reshaping:
                require_still_wanted()
                if holds_replicas() or supervisor.brokers.get(broker_id) is not broker:
                    continue
                await supervisor.stop(broker, f"broker {broker_id} is being removed")
                if await controller.decide(forget):
                    del supervisor.brokers[broker_id]
                    directory = log_directory(supervisor.storage_dir, broker_id)
                    await supervisor.kill(broker, "it was removed", partial(shutil.rmtree, directory, True))
                    broker.release_ports()

    async def balance(self, call: BalancePartitions) -> int:
        self._require_running()
        return await self._service.leadership.balance()

    async def run_cleanup(self, call: RunCleanup) -> None:
        if call.topic not in self._controller.image.topics:
            raise MqhostError(
                f"There is no topic {call.topic!r}. `mqhost topic list` shows those that exist."
            )
        brokers = [
            broker for broker in self._supervisor.brokers.values() if broker.state in ("up", "isolated")
        ]
        await asyncio.gather(
            *(self._controller.bus.call(b.address, call, _CLEANUP_TIMEOUT_MS) for b in brokers)
        )

    def _require_running(self) -> None:
        if self._controller.is_paused:
            raise MqhostError("The controller is paused. Resume it with `mqhost controller resume`.")


def _fits(planned: tuple[Listener, ...], present: tuple[Listener, ...]) -> bool:
    """Whether running listeners are what a plan asks for, in which port 0 is any port."""
    return len(planned) == len(present) and all(
        (plan if plan.port else plan.with_port(real.port))._replace(bind_hosts=plan.bind_hosts[:1])
        == real._replace(bind_hosts=real.bind_hosts[:1])
        for plan, real in zip(planned, present, strict=True)
    )
