"""The Schema Registry as a supervised process, and the topic that it keeps its state in."""

import os
import signal
from contextlib import suppress
from typing import Any, TypeVar

from mqhost import layout
from mqhost.bus.calls import Call, NoReplyError, dump
from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.bus.messages.schema_registry import (
    GetCredentials,
    LocateSchemas,
    RefreshSchemas,
    RegistryLaunch,
    RegistryListens,
    SchemasLocation,
)
from mqhost.config.cluster import DEFAULT_SCHEMA_COMPATIBILITY
from mqhost.config.listeners import CONTAINER_LISTENER, OWNER_LISTENER, join_address
from mqhost.controller.decision import Decision
from mqhost.controller.topics import create_topics
from mqhost.errors import ConfigError, MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.observe.snapshot import SchemaRegistryInfo
from mqhost.security.credentials import USERS
from mqhost.security.directory import SecurityDirectory
from mqhost.supervisor.brokers import BrokerHost, Brokers
from mqhost.supervisor.ports import Ports
from mqhost.supervisor.processes import SupervisedProcess, last_line_of

R = TypeVar("R")

_TOPIC_SETTINGS = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(8 * 1024 * 1024),  # JSON's escapes can make a record several times its schema.
    "unclean.leader.election.enable": "false",  # As in Confluent's. It would lose acknowledged schemas.
}
_LEADER_PATIENCE_MS = 1000
_ANSWER_TIMEOUT_MS = 15_000  # Longer than the registry's own wait for its topic.
_ATTEMPTS = 3


class RegistryProcess(SupervisedProcess):
    def __init__(self, ports: Ports, ids_file: str, brokers: Brokers, host: BrokerHost) -> None:
        super().__init__("the schema registry", ports, host.seams.forkserver, host.seams.clock, host.tasks)
        self.address = ""  # On the bus, of its latest incarnation.
        self._brokers = brokers
        self._host = host
        self._ids_file = ids_file
        self._is_listening = False

    def info(self) -> SchemaRegistryInfo:
        (listener,) = self.ports.listeners
        scheme = "https" if listener.uses_tls else "http"
        container = self._broker_hosts().get(CONTAINER_LISTENER)
        return SchemaRegistryInfo(
            f"{scheme}://{listener.address}",
            container and f"{scheme}://{join_address(container, listener.port)}",
            self.child.pid if self.child else None,
            "up" if self._is_listening else "starting" if self.child else "down",
        )

    def on_listening(self, address: str) -> None:
        if address == self.address and self.child:
            self._is_listening = True
            self._host.controller.wake_waiters()

    async def ask(self, call: Call[R]) -> R:
        """Start or wake the process first if need be, as after a test that killed it."""
        for _ in range(_ATTEMPTS):
            await self.spawn()
            self.set_paused(False)
            await self._host.controller.wait_until(lambda: self._is_listening or self.child is None)
            if self._is_listening:
                with suppress(NoReplyError):
                    return await self._host.bus.call(self.address, call, _ANSWER_TIMEOUT_MS)
        output = layout.output_path(self._host.seams.location.storage_dir, layout.REGISTRY_NAME)
        raise MqhostError(f"The schema registry does not stay up: {last_line_of(output)}")

    def restart_if_unreachable(self) -> None:
        """A cleaner of temporary files may delete its sockets. A new incarnation makes new ones."""
        runtime_dir = self._host.seams.location.runtime_dir
        sockets = (os.path.join(runtime_dir, name) for name in (self.address, layout.REGISTRY_SOCKET))
        if self.child and self._is_listening and not all(map(os.path.exists, sockets)):
            self.child.signal(signal.SIGKILL)

    def _broker_hosts(self) -> dict[str, str]:
        return {each.name: each.advertised_host for each in next(iter(self._brokers)).ports.listeners}

    def _prepare_launch(self) -> bytes:
        seams, image = self._host.seams, self._host.controller.image
        self.address = f"registry.{seams.random.getrandbits(48):x}"
        settings = image.nodes[nodes.CLUSTER_CONFIG]["settings"]
        launch = RegistryLaunch(
            self.address,
            self.ports.listeners[0],
            list(self._broker_hosts().values()),
            {name: text for name, text in settings.items() if name.startswith("ssl.")},
            image.cluster_id,
            _default_level(image),
            self._ids_file,
            seams.location.runtime_dir,
            seams.location.storage_dir,
            seams.storage_inode,
            seams.durable,
        )
        return dump(launch)

    async def _hand_over(self, cause: str) -> None:
        """Nothing to do: all that it has answered is committed."""

    def _on_end(self, cause: str) -> None:
        self._is_listening = False
        self._host.bus.forget(self.address)
        with suppress(OSError):
            os.unlink(os.path.join(self._host.seams.location.runtime_dir, self.address))
        self._host.controller.wake_waiters()

    def _on_restart_planned(self, text: str, cause: str) -> None:
        self._host.controller.history.record(Event(EventKind.SCHEMA_REGISTRY_DIED, text, cause))


class SchemaRegistry:
    """The cluster's registry, if it has one."""

    def __init__(self, brokers: Brokers, host: BrokerHost) -> None:
        self.process: RegistryProcess | None = None
        self._brokers = brokers
        self._host = host
        self._controller = host.controller
        self._is_closing = False

    async def launch(self, ports: Ports, ids_file: str | None) -> None:
        """It loads its libraries while the brokers start, and then waits for its topic."""
        own_file = os.path.join(self._host.seams.location.storage_dir, layout.SCHEMA_IDS_FILE)
        self.process = RegistryProcess(ports, ids_file or own_file, self._brokers, self._host)
        if self._is_closing:
            self.process.retire()
        await self.process.spawn()

    async def make_ready(self) -> None:
        """Return once it answers from all that `_schemas` holds."""
        if self.process:
            await self._controller.decide(_create_topic)
            await self.process.ask(RefreshSchemas(_default_level(self._controller.image)))
            self.process.reset_backoff()

    async def remove(self) -> None:
        """End the process and free its port. The topic stays."""
        if process := self.process:
            self.process = None
            process.retire()
            await process.kill("it is no longer wanted")
            process.ports.release()

    async def close(self) -> None:
        self._is_closing = True
        await self.remove()

    def on_listening(self, call: RegistryListens) -> None:
        if self.process:
            self.process.on_listening(call.address)

    def credentials(self, call: GetCredentials) -> dict[str, Any]:
        return dict(self._controller.image.nodes.get(USERS + call.user, {}))

    async def locate(self, call: LocateSchemas) -> SchemasLocation:
        controller = self._controller
        with suppress(TimeoutError):
            async with self._host.seams.clock.liveness.timeout(_LEADER_PATIENCE_MS):
                await controller.wait_until(lambda: self._leader() is not None)
        if nodes.SCHEMAS_TOPIC not in controller.image.topics and not controller.is_paused:
            await controller.decide(_create_topic)  # A client has deleted it.
        leader = self._leader()
        if leader is None:
            raise MqhostError("it has no leader")
        topic_id = controller.image.topics[nodes.SCHEMAS_TOPIC].id
        if OWNER_LISTENER not in leader.listeners:
            return SchemasLocation(topic_id, next(iter(leader.listeners.values())), None)
        secret = SecurityDirectory(self._host.seams.location.storage_dir).owner_secret.read_text()
        return SchemasLocation(topic_id, leader.listeners[OWNER_LISTENER], secret)

    def _leader(self) -> nodes.BrokerRegistration | None:
        image = self._controller.image
        state = image.partition(nodes.SCHEMAS_TOPIC, 0)
        return image.brokers.get(state.leader) if state else None


def _default_level(image: MetadataImage) -> str:
    level: str | None = image.nodes[nodes.CLUSTER_CONFIG].get("schema_compatibility")
    return (level or DEFAULT_SCHEMA_COMPATIBILITY).upper()


def _create_topic(decision: Decision) -> None:
    image, name = decision.image, nodes.SCHEMAS_TOPIC
    if name in image.topics:
        policy = decision.config.topic_config(image.settings(nodes.TOPIC_CONFIGS + name)).cleanup_policy
        if "delete" in policy:
            raise ConfigError(
                f"The schema registry keeps its schemas in the topic {name}, whose cleanup.policy would "
                "delete them. Set that to compact, or delete the topic."
            )
        return
    topic = NewTopic(name, 1, decision.config.offsets_topic_replication_factor, settings=_TOPIC_SETTINGS)
    (created,) = create_topics(decision, CreateTopics([topic], "the schema registry needs it"))
    if created.outcome.error_code:
        raise MqhostError(f"Cannot make the topic {name}: {created.outcome.message}")
