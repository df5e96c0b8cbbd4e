"""One broker's transaction coordinator: it runs each request on the partition that holds its id."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import ConfirmPartition, WriteMarkers
from mqhost.clock import Progress, Step
from mqhost.coordinator.runtime import CoordinatorRuntime
from mqhost.coordinator.shard import Producer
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
from mqhost.transactions.markers import MarkerSender, MarkerWriter, TransactionShard
from mqhost.transactions.peers import Peers
from mqhost.transactions.producer_ids import ProducerIds
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import ENDING, WITH_EPOCH_BUMP, Transaction
from mqhost.transactions.verification import Check, verify_write

T = TypeVar("T")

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
        self.runtime = CoordinatorRuntime(environment, replicas, nodes.TRANSACTIONS_TOPIC, self._new_state)
        self._environment = environment
        self._markers = MarkerSender(environment, self._peers)
        self._records_at_last_step = 0
        environment.clock.kafka.on_step(self._take_step)

    def _new_state(self, shard: TransactionShard) -> TransactionStateMachine:
        send_markers = partial(self._markers.start, shard)
        return TransactionStateMachine(
            lambda: self._environment.config, self.producer_ids.issue, send_markers
        )

    def apply(self, delta: Delta) -> None:
        self.runtime.apply(delta)
        if delta.touches(nodes.BROKERS):
            self._peers.on_brokers_changed()
        self._markers.on_metadata_changed()

    async def _take_step(self, step: Step) -> Progress:
        """A jump of time waits for the markers of the transactions that it has timed out."""
        await asyncio.gather(*map(self._finish_ending_transactions, self.runtime.loaded_shards()))
        records = sum(shard.replica.records_in for shard in self.runtime.loaded_shards())
        earlier, self._records_at_last_step = self._records_at_last_step, records
        return Progress(has_written=records != earlier)

    async def _finish_ending_transactions(self, shard: TransactionShard) -> None:
        image = self._environment.image
        with suppress(ApiError):  # Another broker has become the coordinator.
            for transactional_id in list(shard.state.open):
                ending = shard.state.open.get(transactional_id)
                if ending is None or ending.state not in ENDING or shard.lacks_replicas:
                    continue
                states = (image.partition(*partition) for partition in ending.partitions)
                if all(state is None or state.leader != nodes.NO_LEADER for state in states):
                    await self._markers.wait_until_complete(shard, transactional_id, _CONFIRM_TIMEOUT_MS)
                    await shard.run(lambda machine: None)  # Waits until the Complete record is committed.

    # As the coordinator

    async def run(self, transactional_id: str, action: Callable[[TransactionStateMachine], T]) -> T:
        """Decide a producer's request, after a short wait for the markers of its last transaction."""
        shard = self._shard_for(transactional_id)
        earlier = shard.state.open.get(transactional_id)
        if earlier and earlier.state in ENDING and self._waits_for_markers:
            await self._markers.wait_until_complete(shard, transactional_id, _MARKER_WAIT_MS)
        return await shard.run(action)

    async def init_producer(
        self, transactional_id: str, timeout_ms: int, held: Producer | None, cause: str
    ) -> Producer:
        def init(machine: TransactionStateMachine) -> Producer:
            return requests.init_producer(machine, transactional_id, timeout_ms, held, cause)

        try:
            return await self.run(transactional_id, init)
        except ApiError as error:
            if error.code is not ErrorCode.CONCURRENT_TRANSACTIONS or not self._waits_for_markers:
                raise
        return await self.run(transactional_id, init)  # The first try aborted what was left open.

    async def describe(self, transactional_id: str) -> Transaction | None:
        return await self._shard_for(transactional_id).run(lambda machine: machine.get(transactional_id))

    async def list_transactions(self) -> dict[str, Transaction]:
        by_shard = await self.runtime.run_on_every_shard(lambda machine: machine.idle | machine.open)
        return {key: transaction for table in by_shard for key, transaction in table.items()}

    def summaries(self) -> list[TransactionInfo]:
        return [
            TransactionInfo(
                transactional_id,
                transaction.state.word,
                *transaction.producer,
                transaction.started_ms - self._environment.clock.kafka.ahead_ms,
                transaction.timeout_ms,
                transaction.partitions,
                self._environment.broker_id,
            )
            for shard in self.runtime.loaded_shards()
            for transactional_id, transaction in shard.state.open.items()
        ]

    @property
    def _waits_for_markers(self) -> bool:
        return self._environment.config.timings != "kafka"

    def _shard_for(self, transactional_id: str) -> TransactionShard:
        if not transactional_id:
            raise ApiError(ErrorCode.INVALID_REQUEST)
        return self.runtime.shard_for(transactional_id)

    async def confirm_partition(self, claim: ConfirmPartition) -> None:
        """Answer a partition's leader that asks whether it may take a write: see `verification.py`."""
        producer = Producer(claim.producer_id, claim.producer_epoch)
        # The marker sender skips partitions that it does not know, so refuse until our metadata has this one.
        if not self._environment.image.partition(*claim.partition):
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

        def confirm(machine: TransactionStateMachine) -> None:
            if claim.add:
                requests.add_partitions(
                    machine, claim.transactional_id, producer, [claim.partition], WITH_EPOCH_BUMP
                )
            elif claim.partition not in requests.added_partitions(machine, claim.transactional_id, producer):
                raise ApiError(ErrorCode.TRANSACTION_ABORTABLE)

        await self.run(claim.transactional_id, confirm)

    # As a partition's leader

    async def verify(
        self, replica: Replica, claim: ConfirmPartition, header: BatchHeader | None, *, knows_abortable: bool
    ) -> Check:
        """Admit a write to a transaction. Call what this returns right before the append, with no wait.

        `header` is that of a produced batch, and None for a group's offsets. `knows_abortable` says
        whether the request's version has TRANSACTION_ABORTABLE.
        """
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
