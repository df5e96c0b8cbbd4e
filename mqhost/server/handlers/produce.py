"""Produce: check each batch, append it, and answer once as many replicas hold it as `acks` asks.

Say that a partition's log ends at offset 40, and a batch of three records arrives. The leader gives them
offsets 40 to 42 and appends them. What happens next is the producer's choice:

    acks=0    No reply. If the write fails, the connection is closed, so that the client looks for the leader.
    acks=1    Reply now, with base offset 40. The records are lost if the leader dies before they are copied.
    acks=all  Reply once the high watermark reaches 43, which means that every in-sync replica has them.

Invariant: an acks=all write is acknowledged only if this broker led without a break from the append to the
commit. An error such as a timeout does not undo the append, so a retry can write the records twice, unless
the producer is idempotent (`disk/duplicate_detection.py`).

Every partition of a request is appended before any is waited for, so they replicate at the same time. Each
succeeds or fails alone. A transactional batch is first verified with its coordinator (KIP-890).
"""

import asyncio
from typing import Any

from mqhost.bus.messages.broker import ConfirmPartition
from mqhost.metadata.nodes import INTERNAL_TOPICS, Endpoint
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.records.batch import ATTRIBUTES_POSITION, HEADER_BYTES, TRANSACTIONAL_FLAG, read_header
from mqhost.records.validation import MAX_RECORD_ERRORS, FramingError, InvalidRecordsError, validate_produced
from mqhost.replication.replica import Replica
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.partition_access import leader_hint, topic_name
from mqhost.server.registry import CloseConnection, handles
from mqhost.tasks import let_others_run

_ALL = -1
_PARTITION_WORK = 50  # See `pacing.py`.
_VERIFICATIONS_AT_ONCE = 128  # They all start in one turn of the event loop.
_FIRST_VERSION_OF_KIP_890 = 12  # From this version, a write adds its partition to the transaction itself.
# Every other error comes with the log start offset, from which a producer learns that retention has deleted
# its earlier records.
_WITHOUT_LOG_START = {
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.RECORD_LIST_TOO_LARGE,
}


def _refuse(request: ProduceRequest, code: int) -> Any:
    if request.acks == 0:
        raise CloseConnection("a write with acks=0 failed")  # The client expects no reply to read.
    return refuse_each(request, code, base_offset=-1)


@handles(ProduceRequest, versions=(3, 13), error_reply=_refuse)
async def produce(context: Context, request: ProduceRequest) -> ProduceResponse | None:
    """v7 allows zstd, v10 adds leader hints, v12 adds partitions to a transaction, v13 has topic ids."""
    if _has_transactional_batch(request):
        if request.transactional_id is None:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    if request.acks != _ALL and (check := context.broker.session.check_after_pause()):
        await asyncio.shield(check)
    if jump_ended := context.broker.time.jump_ended:  # Time is being advanced, with nobody writing.
        await jump_ended.wait()
    pending = _PendingProduce(context, request)
    await pending.append_all()
    if pending.unverified:
        await pending.append_transactional()
    if request.acks == 0:
        if pending.has_failed:
            raise CloseConnection("a write with acks=0 failed")
        return None
    await pending.wait_for_acknowledgements()
    return pending.response


def _has_transactional_batch(request: ProduceRequest) -> bool:
    for topic in request.topic_data:
        for data in topic.partition_data:
            if _is_transactional(data.records):
                return True
    return False


def _is_transactional(records: bytes | bytearray | memoryview | None) -> bool:
    if records is None or len(records) < HEADER_BYTES:
        return False
    return bool(records[ATTRIBUTES_POSITION + 1] & TRANSACTIONAL_FLAG)


class _PendingProduce:
    """One Produce request under way."""

    def __init__(self, context: Context, request: ProduceRequest) -> None:
        self.response = ProduceResponse()
        self.has_failed = False
        self.unverified: list[tuple[Replica, memoryview, PartitionProduceResponse]] = []
        self._context = context
        self._request = request
        # Each with the end offset and the leader epoch of its append.
        self._writes: list[tuple[Replica, int, int, PartitionProduceResponse]] = []
        self._leaders: dict[int, Endpoint] = {}
        self._pacer = Pacer()
        self._record_errors_left = MAX_RECORD_ERRORS

    async def append_all(self) -> None:
        context = self._context
        for topic in self._request.topic_data:
            if not topic.partition_data:
                continue
            results: list[PartitionProduceResponse] = []
            self.response.responses.append(
                TopicProduceResponse(name=topic.name, topic_id=topic.topic_id, partition_responses=results)
            )
            # As in Kafka, the last of several batches for one partition is the only one taken.
            batches = topic.partition_data
            for data in batches if len(batches) == 1 else {data.index: data for data in batches}.values():
                results.append(result := PartitionProduceResponse(index=data.index, base_offset=-1))
                name = topic.name
                try:
                    name = topic_name(context, name, topic.topic_id)
                    await self._take(name, data.records, result)  # type: ignore[arg-type]
                except ApiError as error:
                    self._fail(name, result, error)
                if self._pacer.is_due_after(_PARTITION_WORK + (len(data.records or b"") >> 9)):
                    await let_others_run()

    async def _take(self, topic: str, records: memoryview | None, result: PartitionProduceResponse) -> None:
        context = self._context
        context.require(Operation.WRITE, ResourceType.TOPIC, topic)
        if self._request.acks not in (_ALL, 0, 1) and context.image.partition(topic, result.index):
            raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS)
        if topic in INTERNAL_TOPICS:
            raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only brokers write to {topic}.")
        replica = context.broker.replicas.find_leader(topic, result.index)
        wall_ms = context.broker.environment.clock.wall_ms()
        result.log_start_offset = replica.log.log_start_offset
        batch = await validate_produced(records, replica.log.config, wall_ms, context.version, self._pacer)
        if (
            self._request.transactional_id is not None
            and _is_transactional(batch)
            and read_header(batch).producer_id >= 0
        ):
            result.log_start_offset = -1  # Until its coordinator lets it reach the log.
            self.unverified.append((replica, batch, result))
        else:
            self._append(replica, batch, result)

    async def append_transactional(self) -> None:
        if len(self.unverified) == 1:
            await self._verify_and_append(*self.unverified[0])
            return
        for start in range(0, len(self.unverified), _VERIFICATIONS_AT_ONCE):
            writes = self.unverified[start : start + _VERIFICATIONS_AT_ONCE]
            await asyncio.gather(*(self._verify_and_append(*write) for write in writes))

    async def _verify_and_append(
        self, replica: Replica, batch: memoryview, result: PartitionProduceResponse
    ) -> None:
        assert self._request.transactional_id is not None
        header, is_kip_890 = read_header(batch), self._context.version >= _FIRST_VERSION_OF_KIP_890
        claim = ConfirmPartition(
            self._request.transactional_id, header.producer_id, header.producer_epoch, replica.key, is_kip_890
        )
        try:
            check_again = await self._context.broker.transactions.verify(
                replica, claim, header, knows_abortable=self._context.version >= 11
            )
            check_again()  # The transaction may have ended while we waited for its coordinator.
            self._append(replica, batch, result, transaction_version=2 if is_kip_890 else 0)
        except ApiError as error:
            self._fail(replica.log.topic, result, error)

    def _append(
        self,
        replica: Replica,
        batch: memoryview,
        result: PartitionProduceResponse,
        transaction_version: int = 0,
    ) -> None:
        result.log_start_offset = replica.log.log_start_offset
        appended = replica.append(
            batch, acks_all=self._request.acks == _ALL, transaction_version=transaction_version
        )
        result.base_offset = appended.base_offset
        result.log_append_time_ms = appended.log_append_time_ms
        # A duplicate batch waits too, since the original may not be on the followers yet.
        self._writes.append((replica, appended.last_offset + 1, replica.state.leader_epoch, result))

    async def wait_for_acknowledgements(self) -> None:
        now_ms, left_ms = self._context.broker.environment.clock.liveness.now_ms, self._request.timeout_ms
        deadline_ms = now_ms() + left_ms if len(self._writes) > 1 else None  # They share one timeout.
        for replica, end_offset, leader_epoch, result in self._writes:
            try:
                if self._request.acks == _ALL:
                    left_ms = left_ms if deadline_ms is None else deadline_ms - now_ms()
                    await replica.wait_until_committed(end_offset, leader_epoch, left_ms)
                else:
                    await replica.wait_until_flushed(end_offset)
            except ApiError as error:
                self._fail(replica.log.topic, result, error)

    def _fail(self, topic: str, result: PartitionProduceResponse, error: ApiError) -> None:
        self.has_failed = True
        version = self._context.version
        result.error_code, result.error_message = error.code, error.message
        if result.base_offset < 0 and (error.code in _WITHOUT_LOG_START or isinstance(error, FramingError)):
            result.log_start_offset = -1
        if error.code is ErrorCode.KAFKA_STORAGE_ERROR and version < 4:  # Such old clients would not retry.
            result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        if isinstance(error, InvalidRecordsError):
            result.record_errors = [
                BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=message)
                for index, message in error.record_errors[: self._record_errors_left]
            ]
            self._record_errors_left -= len(result.record_errors)
        if error.code is ErrorCode.NOT_LEADER_OR_FOLLOWER and version >= 10:
            hint = leader_hint(self._context, topic, result.index, self._leaders)
            result.current_leader = LeaderIdAndEpoch(**hint)
            self.response.node_endpoints = [
                NodeEndpoint(node_id=node_id, host=host, port=port, rack=self._context.image.rack_of(node_id))
                for node_id, (host, port) in self._leaders.items()
            ]
