"""Carries a transaction's outcome to each of its partitions, wherever their leaders move."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.broker import WriteMarkers
from mqhost.clock import Clock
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
from mqhost.transactions.transaction import State, Transaction

_COMMIT_TIMEOUT_MS = 5000  # How long a leader waits for its followers to take a marker.
_CALL_TIMEOUT_MS = _COMMIT_TIMEOUT_MS + 1000
# A refusal mostly ends with a change of metadata. The wait is for those that do not, such as a full disk.
_FIRST_BACKOFF_MS = 10
_LONGEST_BACKOFF_MS = 1000
# A partition that has seen a later epoch of the producer has had this marker before.
_SETTLED = (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH)
_MARKER_WORK = 125  # See `pacing.py`.


class MarkerSender:
    def __init__(self, environment: Environment, peers: Peers) -> None:
        self._image = environment.image
        self._peers = peers
        self._metadata_changed = asyncio.Event()

    def on_metadata_changed(self) -> None:
        self._metadata_changed.set()
        self._metadata_changed = asyncio.Event()

    async def wait_for_metadata_change(self) -> None:
        await self._metadata_changed.wait()

    async def send(
        self, ending: Transaction, coordinator_epoch: int, is_in_charge: Callable[[], bool]
    ) -> None:
        """Return once every marker is committed, or this coordinator is no longer in charge."""
        remaining = list(ending.partitions)
        backoff_ms = _FIRST_BACKOFF_MS
        while remaining and is_in_charge():
            metadata_changed = self._metadata_changed
            by_leader: dict[int, list[TopicPartition]] = {}
            for partition in remaining:
                if state := self._image.partition(*partition):  # A deleted one needs no marker.
                    by_leader.setdefault(state.leader, []).append(partition)
            attempts = [self._ask(*share, ending, coordinator_epoch) for share in by_leader.items()]
            remaining = [partition for failed in await asyncio.gather(*attempts) for partition in failed]
            if remaining:
                with suppress(TimeoutError):
                    async with asyncio.timeout(backoff_ms / 1000):
                        await metadata_changed.wait()
                backoff_ms = min(2 * backoff_ms, _LONGEST_BACKOFF_MS)

    async def _ask(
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
            self._clock.kafka.now_ms(),
        )
        appended = replica.append(
            memoryview(marker), acks_all=True, from_client=False, transaction_version=call.transaction_version
        )
        return appended.last_offset + 1
