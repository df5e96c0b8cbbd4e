"""Produce: check each batch, append it, and answer once as many replicas hold it as `acks` asks."""

import asyncio
from typing import NamedTuple, cast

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
_FIRST_VERSION_OF_KIP_890 = 12
# Any other refusal by a log tells where it starts, from which a producer learns that its records are gone.
_WITHOUT_LOG_START = {
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.RECORD_LIST_TOO_LARGE,
}


class _Write(NamedTuple):
    replica: Replica
    end_offset: int
    leader_epoch: int
    result: PartitionProduceResponse


def _refuse(request: ProduceRequest, code: int) -> ProduceResponse:
    if request.acks == 0:
        raise CloseConnection("a write with acks=0 failed")  # Such a client has no other way to find out.
    return ProduceResponse(
        responses=[
            TopicProduceResponse(
                name=topic.name,
                topic_id=topic.topic_id,
                partition_responses=[
                    PartitionProduceResponse(index=data.index, error_code=code, base_offset=-1)
                    for data in topic.partition_data
                ],
            )
            for topic in request.topic_data
        ]
    )


@handles(ProduceRequest, versions=(3, 13), error_reply=_refuse)
async def produce(context: Context, request: ProduceRequest) -> ProduceResponse | None:
    """v7 allows zstd, v10 adds leader hints, v12 adds partitions to a transaction, v13 has topic ids."""
    if any(_is_transactional(data.records) for topic in request.topic_data for data in topic.partition_data):
        if request.transactional_id is None:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    production = _Production(context, request)
    await production.append_all()
    if production.unverified:
        await production.append_transactional()
    if request.acks == 0:
        if production.has_failed:
            raise CloseConnection("a write with acks=0 failed")
        return None
    await production.wait_for_acknowledgements()
    return production.response


def _is_transactional(records: bytes | bytearray | memoryview | None) -> bool:
    if records is None or len(records) < HEADER_BYTES:
        return False
    return bool(records[ATTRIBUTES_POSITION + 1] & TRANSACTIONAL_FLAG)


class _Production:
    """One request under way. Each of its partitions succeeds or fails alone."""

    def __init__(self, context: Context, request: ProduceRequest) -> None:
        self.response = ProduceResponse()
        self.has_failed = False
        self.unverified: list[tuple[Replica, memoryview, PartitionProduceResponse]] = []
        self._context = context
        self._request = request
        self._writes: list[_Write] = []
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
            for data in {data.index: data for data in topic.partition_data}.values():
                results.append(result := PartitionProduceResponse(index=data.index, base_offset=-1))
                name = topic.name
                try:
                    name = topic_name(context, name, topic.topic_id)
                    await self._take(name, cast("memoryview | None", data.records), result)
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
        wall_ms = context.broker.environment.clock.kafka.now_ms()
        result.log_start_offset = replica.log.log_start_offset
        batch = await validate_produced(records, replica.log.config, wall_ms, context.version, self._pacer)
        if _is_transactional(batch) and read_header(batch).producer_id >= 0:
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
        try:
            check_again = await self._context.broker.transactions.verify(
                replica,
                self._request.transactional_id,
                header.producer_id,
                header.producer_epoch,
                add_partition=is_kip_890,
                header=header,
                knows_abortable=self._context.version >= 11,
            )
            check_again()  # A marker may have come meanwhile.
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
        # A repeated batch waits too: the first may not be on the followers yet.
        self._writes.append(_Write(replica, appended.last_offset + 1, replica.state.leader_epoch, result))

    async def wait_for_acknowledgements(self) -> None:
        clock = self._context.broker.environment.clock
        deadline_ms = clock.liveness.now_ms() + self._request.timeout_ms
        for replica, end_offset, leader_epoch, result in self._writes:
            try:
                if self._request.acks == _ALL:
                    await replica.wait_until_committed(
                        end_offset, leader_epoch, deadline_ms - clock.liveness.now_ms()
                    )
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
        if error.code is ErrorCode.KAFKA_STORAGE_ERROR and version < 4:  # Such a client would not retry it.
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
                NodeEndpoint(node_id=node_id, host=host, port=port)
                for node_id, (host, port) in self._leaders.items()
            ]
