"""One broker's parts, kept in step with the metadata. No process or socket is known here.

    logs           every partition's files on this broker's disk          disk/
    replicas       leads or follows each of those partitions              replication/
    groups         coordinates the groups that hash to those it leads     groups/
    transactions   the same for transactional ids                         transactions/
    share          share groups' records and state, once there are any       share/
    quotas         counts what clients use, while any quota is set           quotas/
    authorizer     checks requests against the ACLs                       security/
    session        heartbeats, and metadata from the controller           session.py

A broker decides nothing about the cluster. The controller changes the metadata, and `_apply` passes each
change to the parts. If partition 3 of __consumer_offsets moves here, for example, its replica becomes the
leader, and then the group coordinator loads that partition's groups from its log.

A broker goes through `join`, `run` and `close`, in that order. Clients may be let in once it has joined.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from mqhost.broker.session import ControllerSession
from mqhost.broker.time_keeper import TimeKeeper
from mqhost.bus.messages.broker import GetLogEnds, LogEnd
from mqhost.bus.messages.broker_control import SetIsolated
from mqhost.bus.messages.controller import RegisterBroker
from mqhost.bus.messages.supervisor import RunCleanup
from mqhost.config.setting import INT_MAX
from mqhost.disk.files import Files
from mqhost.disk.log_manager import LogManager
from mqhost.environment import Environment
from mqhost.errors import MqhostError
from mqhost.groups.coordinator import GroupCoordinator
from mqhost.layout import log_directory
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import Endpoint, TopicPartition
from mqhost.replication.links.protocol import LinkTransport
from mqhost.replication.manager import ReplicaManager
from mqhost.security.authorizer import Authorizer
from mqhost.security.refusals import Refusals
from mqhost.tasks import let_others_run
from mqhost.transactions.coordinator import TransactionCoordinator

if TYPE_CHECKING:
    from mqhost.quotas.manager import QuotaManager
    from mqhost.share.manager import ShareManager

_LONGEST_TICK_MS = 500
_COORDINATOR_LOAD_WAIT_MS = 1000  # After this, clients are told to retry until it has loaded.


class Broker:
    def __init__(
        self,
        environment: Environment,
        files: Files,
        transport: LinkTransport,
        *,
        address: str,
        storage_dir: str,
        durable: bool,
    ) -> None:
        self.environment = environment
        self.storage_dir = storage_dir
        self.logs = LogManager(
            files,
            log_directory(storage_dir, environment.broker_id),
            lambda: environment.config,
            environment.clock,
            environment.tasks,
            environment.emit,
            durable=durable,
            on_damage=lambda log, damage: self.replicas.mender.on_damage(log, damage),
            on_log_start_moved=lambda log: self.replicas.on_log_start_moved(log),
        )
        self.replicas = ReplicaManager(environment, self.logs, transport, address)
        self.groups = GroupCoordinator(environment, self.replicas)
        self.transactions = TransactionCoordinator(environment, self.replicas)
        self.share_if_used: ShareManager | None = None
        self.quotas: QuotaManager | None = None
        self.authorizer = Authorizer(environment.image, lambda: environment.config, environment.emit)
        self.refusals = Refusals(environment.image, environment.emit)
        self._address = address
        self._is_closing = False
        self.session = ControllerSession(environment, self._apply, self._coordinators_loaded)
        self.time = TimeKeeper(environment, self.logs, self.session)

    @property
    def share(self) -> "ShareManager":
        """Made on first use, so that a cluster without share groups never loads their code."""
        if self.share_if_used is None:
            from mqhost.share.manager import ShareManager

            self.share_if_used = ShareManager(self.environment, self.replicas, self.groups)
        return self.share_if_used

    async def join(self, listeners: dict[str, Endpoint]) -> None:
        """Recover the logs, register, and take up the replicas that the metadata assigns."""
        clean_shutdown_epoch = await self.logs.open()
        await self.session.register(
            RegisterBroker(
                self.environment.broker_id,
                self._address,
                listeners,
                clean_shutdown_epoch,
                list(self.logs.logs),
            )
        )
        self.replicas.delete_strays()

    async def run(self) -> None:
        """Send heartbeats, the first of which gets this broker unfenced, and do the recurring work."""
        await asyncio.gather(self.logs.run(), self._tick_forever())

    async def close(self) -> None:
        """Call it after `run` was cancelled. Nothing is written once the final flush has begun."""
        self._is_closing = True
        self.session.end()
        self.replicas.resign_all()
        await self.logs.close(self.environment.broker_epoch)

    async def _tick_forever(self) -> None:
        environment = self.environment
        while True:
            self.session.on_tick()
            if not_created := self.replicas.on_tick():
                self._apply(Delta([], not_created, [], []))  # Try these replicas again.
            config = environment.config
            tick_ms = min(
                config.broker_heartbeat_interval_ms, config.replica_lag_time_max_ms // 2 + 1, _LONGEST_TICK_MS
            )
            environment.clock.longest_gap_ms = 2 * tick_ms
            await environment.clock.liveness.sleep_until_tick(tick_ms)

    def _apply(self, delta: Delta) -> asyncio.Task[None] | None:
        """Follow a change of the image. If it is a large one, return the task that does the rest."""
        environment = self.environment
        if delta.touches(nodes.CLUSTER_CONFIG) or delta.touches(nodes.BROKER_CONFIGS):
            environment.config = environment.image.broker_config(environment.broker_id)
            if self.quotas or environment.config.max_connection_creation_rate < INT_MAX:
                self._load_quotas()
        if delta.touches(nodes.TIME_JUMPS):
            self.time.apply()
        if delta.touches(nodes.QUOTAS):
            self._load_quotas()
        self.logs.save_metadata_version(environment.image.version)
        self.authorizer.apply(delta)
        first, *rest = self.replicas.begin_change(delta)
        self._update_replicas(first, delta._replace(partitions=first))
        return environment.tasks.spawn(self._update_in_turns(rest)) if rest else None

    def _load_quotas(self) -> None:
        from mqhost.quotas.manager import QuotaManager

        quotas = self.quotas or QuotaManager(self.environment)
        self.quotas = quotas if quotas.load() else None

    async def _update_in_turns(self, portions: list[list[TopicPartition]]) -> None:
        for keys in portions:
            if self._is_closing:
                return
            self._update_replicas(keys, Delta([], keys, [], []))
            await let_others_run()

    def _update_replicas(self, keys: list[TopicPartition], delta: Delta) -> None:
        """Never await between these, or a coordinator could answer for a partition that it has lost."""
        self.replicas.update(keys)
        self.groups.apply(delta)
        self.transactions.apply(delta)
        if self.share_if_used or nodes.SHARE_STATE_TOPIC in self.environment.image.topics:
            self.share.apply(delta)

    async def _coordinators_loaded(self) -> None:
        with suppress(TimeoutError):
            async with self.environment.clock.liveness.timeout(_COORDINATOR_LOAD_WAIT_MS):
                await self.groups.runtime.wait_until_loaded()
                await self.transactions.runtime.wait_until_loaded()
                if self.share_if_used:
                    await self.share_if_used.coordinator.runtime.wait_until_loaded()

    def log_ends(self, call: GetLogEnds) -> list[LogEnd]:
        logs = (self.logs.logs.get(key) for key in call.partitions)
        return [
            LogEnd(log.latest_epoch, log.log_end_offset, tuple(log.epochs.starts)) if log else LogEnd(-1, -1)
            for log in logs
        ]

    async def run_cleanup(self, call: RunCleanup) -> None:
        for replica in self.replicas.of_topic(call.topic):
            try:
                if not replica.log.is_deleted:
                    await self.logs.run_cleanup(replica.log)
            except OSError as error:
                raise MqhostError(
                    f"Broker {self.environment.broker_id} cannot clean {replica.name}: {error.strerror}."
                ) from None

    async def set_isolated(self, call: SetIsolated) -> None:
        self.environment.bus.isolated = call.isolated
        self.replicas.links.set_cut(call.isolated)
        if not call.isolated:
            await self.session.heartbeat()
