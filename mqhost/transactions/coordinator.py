"""One broker's transaction coordinator: it runs each request on the partition that holds its id."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import ConfirmPartition, WriteMarkers
from mqhost.coordinator.runtime import CoordinatorRuntime
from mqhost.coordinator.shard import Producer, Shard
from mqhost.environment import Environment
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.observe.snapshot import TransactionInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import BatchHeader
from mqhost.replication.manager import ReplicaManager
from mqhost.replication.replica import Replica
from mqhost.transactions import requests
from mqhost.transactions.machine import TransactionMachine
from mqhost.transactions.markers import MarkerSender, MarkerWriter
from mqhost.transactions.peers import Peers
from mqhost.transactions.producer_ids import ProducerIds
from mqhost.transactions.transaction import ENDING, WITH_EPOCH_BUMP, Transaction
from mqhost.transactions.turn import SendMarkers, Turn
from mqhost.transactions.verification import Check, verify_write

T = TypeVar("T")
TransactionShard = Shard[TransactionMachine]

# While markers are on their way, Kafka answers CONCURRENT_TRANSACTIONS and the client backs off. Here
# a request waits for them instead, and gets that answer only if they take longer than this.
_MARKER_WAIT_MS = 500
_CONFIRM_TIMEOUT_MS = 5000


class TransactionCoordinator:
    def __init__(self, environment: Environment, replicas: ReplicaManager) -> None:
        self.producer_ids = ProducerIds(environment)
        self.marker_writer = MarkerWriter(environment.clock, replicas)
        self._peers = Peers(
            environment, {WriteMarkers: self.marker_writer.write, ConfirmPartition: self.confirm_partition}
        )
        self.runtime: CoordinatorRuntime[TransactionMachine] = CoordinatorRuntime(
            environment,
            replicas,
            nodes.TRANSACTIONS_TOPIC,
            lambda shard: TransactionMachine(lambda: environment.config, self.producer_ids.issue),
            self._on_effect,
        )
        self._environment = environment
        self._markers = MarkerSender(environment, self._peers)
        self._waiting_for_markers: dict[str, list[asyncio.Future[Any]]] = {}

    def apply(self, delta: Delta) -> None:
        self.runtime.apply(delta)
        if delta.touches(nodes.BROKERS):
            self._peers.on_brokers_changed()
        self._markers.on_metadata_changed()

    # As the coordinator

    async def run(self, transactional_id: str, action: Callable[[Turn], T]) -> T:
        """Decide a producer's request, once the transaction before it is out of the way."""
        shard = self._shard_for(transactional_id)
        earlier = shard.state.table.open.get(transactional_id)
        if earlier and earlier.state in ENDING and self._waits_for_markers:
            await self._wait_for_markers(shard, transactional_id)
        return await _run(shard, action)

    async def init_producer(
        self, transactional_id: str, timeout_ms: int, held: Producer | None, cause: str
    ) -> Producer:
        def init(turn: Turn) -> Producer:
            return requests.init_producer(turn, transactional_id, timeout_ms, held, cause)

        try:
            return await self.run(transactional_id, init)
        except ApiError as error:
            if error.code is not ErrorCode.CONCURRENT_TRANSACTIONS or not self._waits_for_markers:
                raise
        return await self.run(transactional_id, init)  # The first try aborted what was left open.

    async def describe(self, transactional_id: str) -> Transaction | None:
        return await _run(self._shard_for(transactional_id), lambda turn: turn.table.get(transactional_id))

    async def list_transactions(self) -> dict[str, Transaction]:
        by_shard = await self.runtime.ask_each(
            lambda shard: _run(shard, lambda turn: turn.table.idle | turn.table.open)
        )
        return {key: transaction for table in by_shard for key, transaction in table.items()}

    def summaries(self) -> list[TransactionInfo]:
        return [
            TransactionInfo(
                transactional_id,
                transaction.state.word,
                *transaction.producer,
                transaction.started_ms,
                transaction.timeout_ms,
                transaction.partitions,
                self._environment.broker_id,
            )
            for shard in self.runtime.shards.values()
            if shard.is_loaded
            for transactional_id, transaction in shard.state.table.open.items()
        ]

    @property
    def _waits_for_markers(self) -> bool:
        return self._environment.config.timings != "kafka"

    def _shard_for(self, transactional_id: str) -> TransactionShard:
        if not transactional_id:
            raise ApiError(ErrorCode.INVALID_REQUEST)
        return self.runtime.shard_for(transactional_id)

    async def _wait_for_markers(self, shard: TransactionShard, transactional_id: str) -> None:
        _, written = shard.park()
        waiting = self._waiting_for_markers.setdefault(transactional_id, [])
        waiting.append(written)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MARKER_WAIT_MS / 1000):
                    await written
        finally:
            waiting.remove(written)
            if not waiting:
                del self._waiting_for_markers[transactional_id]

    def _on_effect(self, shard: TransactionShard, effect: SendMarkers) -> None:
        self._environment.tasks.spawn(self._finish(shard, shard.state, *effect))

    async def _finish(
        self, shard: TransactionShard, machine: TransactionMachine, transactional_id: str, ending: Transaction
    ) -> None:
        def is_in_charge() -> bool:
            return shard.is_loaded and shard.state is machine

        await self._markers.send(ending, shard.epoch, is_in_charge)
        # A refused write would reload the partition, and each reload sends the markers again.
        while is_in_charge() and shard.lacks_replicas:
            await self._markers.wait_for_metadata_change()
        if is_in_charge():
            shard.run_in_background(
                lambda _, now: machine.act(now, lambda turn: requests.complete(turn, transactional_id))
            )
            # They need not wait for that record to commit: their own will follow it in the log.
            for written in self._waiting_for_markers.get(transactional_id, ()):
                if not written.done():
                    written.set_result(None)

    async def confirm_partition(self, claim: ConfirmPartition) -> None:
        producer = Producer(claim.producer_id, claim.producer_epoch)
        if not self._environment.image.partition(*claim.partition):  # Else it would pass for deleted.
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

        def confirm(turn: Turn) -> None:
            if claim.add:
                requests.add_partitions(
                    turn, claim.transactional_id, producer, [claim.partition], WITH_EPOCH_BUMP
                )
            elif claim.partition not in requests.added_partitions(turn, claim.transactional_id, producer):
                raise ApiError(ErrorCode.TRANSACTION_ABORTABLE)

        await self.run(claim.transactional_id, confirm)

    # As a partition's leader

    async def verify(
        self,
        replica: Replica,
        transactional_id: str,
        producer_id: int,
        producer_epoch: int,
        *,
        add_partition: bool,
        header: BatchHeader | None,
        knows_abortable: bool = False,
    ) -> Check:
        """Admit a write to a transaction. Call what this returns right before the append, with no wait.

        `header` is that of a produced batch, and None for a group's offsets. `knows_abortable` says
        whether the request's version has TRANSACTION_ABORTABLE.
        """
        claim = ConfirmPartition(transactional_id, producer_id, producer_epoch, replica.key, add_partition)
        return await verify_write(
            self._environment, replica, claim, header, knows_abortable, self._ask_coordinator
        )

    async def _ask_coordinator(self, claim: ConfirmPartition) -> None:
        partition = self.runtime.partition_for(claim.transactional_id)
        leader = self._environment.image.topics[nodes.TRANSACTIONS_TOPIC].partitions[partition].leader
        if leader == nodes.NO_LEADER:
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        try:
            await self._peers.call(leader, claim, _CONFIRM_TIMEOUT_MS)
        except NoReplyError:
            raise ApiError(ErrorCode.NETWORK_EXCEPTION) from None


async def _run(shard: TransactionShard, action: Callable[[Turn], T]) -> T:
    return await shard.run(lambda machine, now: machine.decide(now, action))
