"""Transaction markers: how a commit or an abort reaches every partition that a transaction wrote to.

A producer's records enter the partitions' logs before the outcome is known. A `read_committed` consumer
reads only up to the last stable offset, where the oldest open transaction begins. It never asks the
transaction's coordinator, the broker that decides the outcome, so the outcome has to be written into each
log. That is a marker: a special batch that says commit or abort, and that apps never see. Suppose that a
transaction wrote orders-0 at offsets 5 and 6, and audit-0 at 20:

1. The producer sends EndTxn, and the coordinator stores PrepareCommit in its own log, __transaction_state.
   Once that record is replicated the outcome is fixed, and the producer gets its reply, without waiting for
   any marker.
2. `MarkerSender`, on the coordinator, asks each partition's leader for a marker.
3. `MarkerWriter`, on each leader, appends it: at offset 7 of orders-0, and at 21 of audit-0. When it is
   replicated, those consumers get offsets 5, 6 and 20. After an abort marker they would skip them.
4. With every marker replicated, the coordinator stores CompleteCommit. The next transaction may begin.

Invariant: Complete is stored only after every partition that still exists has replicated its marker.
The sender retries for as long as it is the coordinator. A successor finds Prepare in the log and sends
all markers again, which is harmless: a marker ends nothing where its producer has nothing open. Each
marker carries the coordinator epoch, so that a log refuses a late one from a deposed coordinator.

A group's offsets are records of __consumer_offsets, so the same markers commit or abort them. See KIP-98.

In the code, a *committed* record or marker is one below the high watermark, whatever the transaction's
outcome. A *shard* is one partition of __transaction_state that this broker leads (`coordinator/shard.py`).
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import WriteMarkers
from mqhost.clock import Clock
from mqhost.coordinator.shard import Shard
from mqhost.environment import Environment
from mqhost.metadata.nodes import TopicPartition
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.markers import build_marker
from mqhost.replication.manager import ReplicaManager
from mqhost.replication.replica import Replica
from mqhost.tasks import let_others_run
from mqhost.transactions.peers import Peers
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import State, Transaction

TransactionShard = Shard[TransactionStateMachine]

_COMMIT_TIMEOUT_MS = 5000  # How long a leader waits for its followers to take a marker.
_CALL_TIMEOUT_MS = _COMMIT_TIMEOUT_MS + 1000
# A refused marker is retried when the metadata changes, which mostly means a new leader. The backoff is
# for causes that end with no such change, like a full disk.
_FIRST_BACKOFF_MS = 10
_LONGEST_BACKOFF_MS = 1000
# A producer can write with a later epoch only after this transaction's markers are written. So a partition
# that has seen a later epoch already has its marker, and needs no retry.
_SETTLED = (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH)
_MARKER_WORK = 125  # See `pacing.py`.


class MarkerSender:
    """The coordinator's side."""

    def __init__(self, environment: Environment, peers: Peers) -> None:
        self._environment = environment
        self._peers = peers
        self._metadata_changed = asyncio.Event()
        self._waiters: dict[str, list[asyncio.Future[Any]]] = {}  # By transactional id.

    def start(self, shard: TransactionShard, transactional_id: str, ending: Transaction) -> None:
        """Called once a Prepare record is committed, and for each one that a new coordinator finds."""
        self._environment.tasks.spawn(self._finish(shard, shard.state, transactional_id, ending))

    async def wait_until_complete(
        self, shard: TransactionShard, transactional_id: str, limit_ms: int
    ) -> None:
        """Return when the transaction's markers are written, or when the limit has passed."""
        _, completed = shard.park()
        waiters = self._waiters.setdefault(transactional_id, [])
        waiters.append(completed)
        try:
            with suppress(TimeoutError):
                async with self._environment.clock.liveness.timeout(limit_ms):
                    await completed
        finally:
            waiters.remove(completed)
            if not waiters:
                del self._waiters[transactional_id]

    def on_metadata_changed(self) -> None:
        self._metadata_changed.set()
        self._metadata_changed = asyncio.Event()

    async def _finish(
        self,
        shard: TransactionShard,
        machine: TransactionStateMachine,
        transactional_id: str,
        ending: Transaction,
    ) -> None:
        def is_coordinator() -> bool:
            return shard.state is machine  # Unloading replaces the state. The next load sends anew.

        await self._send_to_all(ending, shard.epoch, is_coordinator)
        # Below min.insync.replicas, Complete would be refused. The shard would then reload, and send
        # every marker again, without end. So wait for the replicas.
        while is_coordinator() and shard.lacks_replicas:
            await self._metadata_changed.wait()
        if is_coordinator():
            shard.run_in_background(lambda _: machine.complete(transactional_id))
            # Waiting requests need not wait for Complete to commit: their records will follow it in the log.
            for completed in self._waiters.get(transactional_id, ()):
                if not completed.done():
                    completed.set_result(None)

    async def _send_to_all(
        self, ending: Transaction, coordinator_epoch: int, is_coordinator: Callable[[], bool]
    ) -> None:
        """Return once every marker is committed, or this broker is no longer the coordinator."""
        remaining = list(ending.partitions)
        backoff_ms = _FIRST_BACKOFF_MS
        while remaining and is_coordinator():
            metadata_changed = self._metadata_changed
            by_leader: dict[int, list[TopicPartition]] = {}
            for partition in remaining:
                if state := self._environment.image.partition(*partition):  # Otherwise its topic was deleted.
                    by_leader.setdefault(state.leader, []).append(partition)
            attempts = [self._send(*share, ending, coordinator_epoch) for share in by_leader.items()]
            remaining = [partition for failed in await asyncio.gather(*attempts) for partition in failed]
            if remaining:
                with suppress(TimeoutError):
                    async with self._environment.clock.liveness.timeout(backoff_ms):
                        await metadata_changed.wait()
                backoff_ms = min(2 * backoff_ms, _LONGEST_BACKOFF_MS)

    async def _send(
        self, leader: int, partitions: list[TopicPartition], ending: Transaction, coordinator_epoch: int
    ) -> list[TopicPartition]:
        """Return the partitions that still need the marker."""
        committed = ending.state is State.PREPARE_COMMIT
        call = WriteMarkers(*ending.producer, committed, coordinator_epoch, ending.version, partitions)
        try:
            codes = await self._peers.call(leader, call, _CALL_TIMEOUT_MS)
        except NoReplyError:
            return partitions
        return [partition for partition, code in zip(partitions, codes, strict=True) if code not in _SETTLED]


class MarkerWriter:
    """The side of a partition's leader. Operators reach it too, by WriteTxnMarkers."""

    def __init__(self, clock: Clock, replicas: ReplicaManager) -> None:
        self._clock = clock
        self._replicas = replicas

    async def write(self, call: WriteMarkers) -> list[int]:
        """Append every marker before waiting for any, so that they replicate together."""
        codes: list[int] = [ErrorCode.NONE] * len(call.partitions)
        appended: list[tuple[int, Replica, int, int]] = []
        pacer = Pacer()
        for position, partition in enumerate(call.partitions):
            if pacer.is_due_after(_MARKER_WORK):
                await let_others_run()
            try:
                replica = self._replicas.find(*partition)
                appended.append((position, replica, self._append(replica, call), replica.state.leader_epoch))
            except ApiError as error:
                codes[position] = error.code
        deadline_ms = self._clock.liveness.now_ms() + _COMMIT_TIMEOUT_MS
        for position, replica, end_offset, leader_epoch in appended:
            try:
                await replica.wait_until_committed(
                    end_offset, leader_epoch, deadline_ms - self._clock.liveness.now_ms()
                )
            except ApiError as error:
                codes[position] = error.code
        return codes

    def _append(self, replica: Replica, call: WriteMarkers) -> int:
        marker = build_marker(
            call.producer_id,
            call.producer_epoch,
            call.committed,
            call.coordinator_epoch,
            self._clock.timestamp_ms(),
        )
        appended = replica.append(
            memoryview(marker), acks_all=True, from_client=False, transaction_version=call.transaction_version
        )
        return appended.last_offset + 1
