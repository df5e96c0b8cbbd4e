"""Appends the markers that end a transaction to the partitions that this broker leads."""

from typing import TYPE_CHECKING

from mqhost.bus.messages.broker import WriteMarkers
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import build_marker
from mqhost.replication.replica import Replica
from mqhost.tasks import let_others_run
from mqhost.transactions.marker_sender import COMMIT_TIMEOUT_MS

if TYPE_CHECKING:
    from mqhost.broker.broker import Broker

_MARKER_WORK = 125  # See `pacing.py`.


class MarkerWriter:
    def __init__(self, broker: "Broker") -> None:
        self._clock = broker.environment.clock
        self._replicas = broker.replicas
        broker.transactions.peers.serve(WriteMarkers, self.write)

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
        deadline_ms = self._clock.liveness.now_ms() + COMMIT_TIMEOUT_MS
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
