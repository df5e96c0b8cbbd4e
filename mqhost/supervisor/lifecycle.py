"""Starting a cluster, bringing a running one up to a new plan, and adding and removing its brokers."""

import asyncio
import base64
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from mqhost.bus.messages.supervisor import Applied, RunCleanup
from mqhost.clock import Clock
from mqhost.config.cluster import ClusterSpec
from mqhost.config.listeners import Listener
from mqhost.controller import reassignments, topics
from mqhost.controller.broker_registration import BrokerSessions
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.unclean_recovery import UncleanRecovery
from mqhost.errors import ConfigError, MqhostError
from mqhost.metadata import nodes
from mqhost.observe.events import Event, EventKind
from mqhost.security import setup
from mqhost.security.oauth import token_endpoint
from mqhost.supervisor import declared_topics
from mqhost.supervisor.baseline import Baseline
from mqhost.supervisor.brokers import Brokers
from mqhost.supervisor.cluster_plan import ClusterPlan, plan_cluster, plan_up
from mqhost.supervisor.earlier_runs import EarlierRuns
from mqhost.supervisor.ports import Ports
from mqhost.supervisor.schema_registry import SchemaRegistry

_FULL_ISR_PATIENCE_MS = 10_000  # A follower with much to copy holds up a start no longer than this.
_CLEANUP_TIMEOUT_MS = 600_000
_READ_AT_START = ("ssl.", "sasl.", "delegation.")
_ROUTINE_AT_START = (
    EventKind.LEADER_CHANGED,
    EventKind.ISR_EXPANDED,
    EventKind.ISR_SHRUNK,
    EventKind.PARTITION_OFFLINE,
    EventKind.BROKER_READY,
)


@dataclass
class Lifecycle:
    _controller: Controller
    _sessions: BrokerSessions
    _recovery: UncleanRecovery
    _brokers: Brokers
    _registry: SchemaRegistry
    _baseline: Baseline
    _earlier_runs: EarlierRuns
    _clock: Clock
    _storage_dir: str
    # Held by whatever adds or removes brokers, including a reset.
    reshaping: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    async def start(
        self, plan: ClusterPlan, ports: dict[int, Ports], registry_ports: Ports | None = None
    ) -> list[str]:
        """Return the topics that were created, once a first produce and group join will succeed."""
        controller = self._controller
        with controller.history.ignoring(_ROUTINE_AT_START):
            await self._store(plan, ports)
            if plan.spec.oauth:
                await self._start_token_endpoint(plan.spec.oauth_port or 0, ports[min(ports)].listeners)
            await self._launch_registry(plan, registry_ports)
            await self._sessions.expect_start(ports)
            await self._brokers.start(ports)
            await self._recovery.wait_for_attempt()
            await controller.decide(topics.create_internal_topics)
            created = await self._declare_topics(plan.spec)
            await self._registry.make_ready()
            await self._wait_for_full_isr()
            await self._earlier_runs.note_log_ends()
        text = f"The cluster is ready, with {len(ports)} broker{'s' * (len(ports) > 1)}"
        controller.history.record(Event(EventKind.CLUSTER_READY, text))
        self._baseline.remember(plan.spec)
        return created

    async def _start_token_endpoint(self, port: int, listeners: tuple[Listener, ...]) -> None:
        from mqhost.supervisor.token_endpoint import TokenEndpoint

        self._token_endpoint = TokenEndpoint(self._controller, self._clock, self._storage_dir)
        await self._token_endpoint.start(port, listeners)

    async def _wait_for_full_isr(self) -> None:
        controller = self._controller
        with suppress(TimeoutError):
            async with self._clock.liveness.timeout(_FULL_ISR_PATIENCE_MS):
                await controller.wait_until(
                    lambda: all(
                        len(state.isr) >= len(state.replicas) - len(state.adding_replicas)
                        for _, state in controller.image.partitions()
                    )
                )
        await controller.announced()

    async def apply(self, spec: ClusterSpec) -> Applied:
        async with self.reshaping:
            self._controller.require_running()
            plan = plan_up(spec, self._controller.image, self._storage_dir)
            level_before = self._controller.image.nodes[nodes.CLUSTER_CONFIG].get("schema_compatibility")
            wanted, running = plan.registry_listener(), self._registry.process
            keeps_registry = running and wanted and _fits((wanted,), running.ports.listeners)
            self._require_same_listeners(plan)
            with ExitStack() as held:
                registry_ports = (
                    None if keeps_registry else plan.reserve_registry_port(self._controller.image)
                )
                if registry_ports:
                    held.callback(registry_ports.release)
                await self._reshape(plan)
                held.pop_all()
            if not keeps_registry:
                await self._registry.remove()
                await self._launch_registry(plan, registry_ports)
            created = await self._declare_topics(plan.spec)
            if not keeps_registry or level_before != plan.spec.schema_compatibility:
                await self._registry.make_ready()
            self._baseline.remember(plan.spec)
            return Applied(created, plan.removed.notices)

    async def _launch_registry(self, plan: ClusterPlan, ports: Ports | None) -> None:
        def remember(decision: Decision, node: dict[str, int]) -> None:
            if decision.image.nodes.get(nodes.SCHEMA_REGISTRY) != node:
                decision.changes[nodes.SCHEMA_REGISTRY] = node

        if ports:
            await self._registry.launch(ports, plan.spec.schema_ids_file)
            await self._controller.decide(remember, {"port": ports.listeners[0].port})

    async def _declare_topics(self, spec: ClusterSpec) -> list[str]:
        created = await self._controller.decide(declared_topics.create_and_grow, spec.topics)
        await self._controller.decide(declared_topics.add_replicas, spec.topics)
        return created

    def _require_same_listeners(self, plan: ClusterPlan) -> None:
        image, running = self._controller.image, self._brokers.by_id
        stored = image.nodes[nodes.CLUSTER_CONFIG]["settings"]
        changed = [name for name, _ in stored.items() ^ plan.spec.config.items()]
        endpoint = token_endpoint(image)
        keeps_oauth = (
            plan.spec.oauth and plan.spec.oauth_port in (None, 0, endpoint["port"])
            if endpoint
            else not plan.spec.oauth
        )
        if (
            not keeps_oauth
            or any(name.startswith(_READ_AT_START) for name in changed)
            or any(
                not _fits(plan.listeners(broker.id), broker.ports.listeners) for broker in running.values()
            )
        ):
            raise ConfigError(
                "The running cluster has other ports, listeners or security, which are set at its start. "
                "Stop it with `mqhost down`, then try again."
            )

    async def _reshape(self, plan: ClusterPlan) -> list[int]:
        """Return the ids of the brokers that this added."""
        image, running = self._controller.image, self._brokers.by_id
        added = plan.reserve_ports([b for b in plan.broker_ids if b not in running], image)
        await self._store(plan, added)
        for broker_id in added:
            self._controller.history.record(
                Event(EventKind.BROKER_ADDED, f"Broker {broker_id} was added", broker=broker_id)
            )
        await self._brokers.start(added)
        await self._controller.announced()
        return list(added)

    async def _store(self, plan: ClusterPlan, added: dict[int, Ports]) -> None:
        controller, ports = self._controller, {broker.id: broker.ports for broker in self._brokers} | added
        listeners = {broker_id: own.listeners for broker_id, own in ports.items()}
        first = listeners[min(listeners)]

        def store(decision: Decision, changes: nodes.Changes) -> None:
            decision.changes |= {
                path: node for path, node in changes.items() if decision.image.nodes.get(path) != node
            }
            # In the same decision, and before brokers start. When a long retention moves from the brokers'
            # settings to a topic's, a moment with neither would delete records.
            declared_topics.update_settings(decision, plan.spec.topics, plan.removed.topic_settings)
            decision.events += [
                Event(EventKind.SETTINGS_CHANGED, text.rstrip(".")) for text in plan.removed.notices
            ]
            if nodes.CLUSTER_ID not in decision.image.nodes:
                cluster_id = base64.urlsafe_b64encode(b"\x9a" + decision.random.randbytes(15))
                decision.changes[nodes.CLUSTER_ID] = {"id": cluster_id.decode().rstrip("=")}

        try:
            credentials = await asyncio.get_running_loop().run_in_executor(
                None, setup.prepare, self._storage_dir, plan.spec, controller.image, first, plan.has_users
            )
            await controller.decide(store, plan.changes(listeners) | credentials)
        except MqhostError:
            for own in added.values():
                own.release()
            raise
        self._brokers.add(added)

    async def add_broker(self) -> int:
        async with self.reshaping:
            self._controller.require_running()
            one_more = ClusterSpec(brokers=len(self._brokers.by_id) + 1)
            (broker_id,) = await self._reshape(plan_cluster(one_more, self._controller.image))
            return broker_id

    async def remove_broker(self, broker_id: int) -> None:
        controller, brokers = self._controller, self._brokers
        broker = brokers.find(broker_id)
        self._controller.require_running()
        plan_cluster(ClusterSpec(), controller.image).check_without_a_broker()
        reset_count = controller.reset_count

        def require_still_wanted() -> None:
            if controller.reset_count != reset_count:
                raise MqhostError(f"Broker {broker_id} was not removed, as the cluster was reset meanwhile.")

        def drain(decision: Decision) -> None:
            require_still_wanted()
            reassignments.drain(decision, broker_id)

        def holds_replicas() -> bool:
            return any(broker_id in state.replicas for _, state in controller.image.partitions())

        def is_draining() -> bool:
            return any(broker_id in state.removing_replicas for _, state in controller.image.partitions())

        def forget(decision: Decision) -> bool:
            if holds_replicas():
                return False  # A topic was made meanwhile.
            decision.remove_broker(broker_id)
            stored = decision.image.nodes[nodes.CLUSTER_CONFIG]
            decision.changes[nodes.CLUSTER_CONFIG] = stored | {"brokers": len(brokers.by_id) - 1}
            decision.events.append(
                Event(EventKind.BROKER_REMOVED, f"Broker {broker_id} was removed", broker=broker_id)
            )
            return True

        while brokers.by_id.get(broker_id) is broker:
            await controller.decide(drain)
            await controller.wait_until(lambda: controller.reset_count != reset_count or not is_draining())
            async with self.reshaping:
                require_still_wanted()
                if holds_replicas() or brokers.by_id.get(broker_id) is not broker:
                    continue
                await broker.stop(f"broker {broker_id} is being removed")
                if await controller.decide(forget):
                    await brokers.remove(broker, "it was removed")

    async def run_cleanup(self, call: RunCleanup) -> None:
        if call.topic not in self._controller.image.topics:
            raise MqhostError(
                f"There is no topic {call.topic!r}. `mqhost topic list` shows those that exist."
            )
        running = [broker for broker in self._brokers if broker.state in ("up", "isolated")]
        await asyncio.gather(*(broker.ask(call, _CLEANUP_TIMEOUT_MS) for broker in running))


def _fits(planned: tuple[Listener, ...], present: tuple[Listener, ...]) -> bool:
    """Whether running listeners are what a plan asks for, in which port 0 is any port."""
    return len(planned) == len(present) and all(
        (wanted if wanted.port else wanted.with_port(real.port))._replace(bind_hosts=wanted.bind_hosts[:1])
        == real._replace(bind_hosts=real.bind_hosts[:1])
        for wanted, real in zip(planned, present, strict=True)
    )
