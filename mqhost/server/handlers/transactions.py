"""The course of a transaction: AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and WriteTxnMarkers."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from mqhost.bus.messages.broker import WriteMarkers
from mqhost.coordinator.shard import Producer
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import INTERNAL_TOPICS, OFFSETS_TOPIC, TopicPartition
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from mqhost.protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult,
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTopicResult,
    AddPartitionsToTxnTransaction,
)
from mqhost.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from mqhost.protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerPartitionResult,
    WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from mqhost.security.resources import CLUSTER_NAME, Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import Resources, group_of, handles
from mqhost.transactions import requests
from mqhost.transactions.records import by_topic
from mqhost.transactions.transaction import WITH_EPOCH_BUMP, WITHOUT_EPOCH_BUMP
from mqhost.transactions.turn import Turn

T = TypeVar("T")
Outcomes = Mapping[TopicPartition, int]

_BROKER_VERSION = 4  # From this one on, AddPartitionsToTxn is what Kafka's brokers send each other.


async def _run(context: Context, transactional_id: str, action: Callable[[Turn], T]) -> T:
    try:
        return await context.broker.transactions.run(transactional_id, action)
    except ApiError as error:
        if error.code is ErrorCode.PRODUCER_FENCED and context.version < 2:
            raise ApiError(ErrorCode.INVALID_PRODUCER_EPOCH) from None
        raise


# AddPartitionsToTxn


def _listed(topics: list[AddPartitionsToTxnTopic]) -> list[TopicPartition]:
    return [(topic.name, index) for topic in topics for index in topic.partitions]


def _add_results(outcomes: Outcomes) -> list[AddPartitionsToTxnTopicResult]:
    return [
        AddPartitionsToTxnTopicResult(
            name=name,
            results_by_partition=[
                AddPartitionsToTxnPartitionResult(partition_index=i, partition_error_code=outcomes[name, i])
                for i in indexes
            ],
        )
        for name, indexes in by_topic(outcomes).items()
    ]


def _added_topics(request: AddPartitionsToTxnRequest, image: MetadataImage) -> Resources:
    batched = [topic for transaction in request.transactions for topic in transaction.topics]
    return Resources(topics=[topic.name for topic in request.v3_and_below_topics + batched])


def _refuse_add(request: AddPartitionsToTxnRequest, code: int) -> AddPartitionsToTxnResponse:
    results = _add_results(dict.fromkeys(_listed(request.v3_and_below_topics), code))
    return AddPartitionsToTxnResponse(error_code=code, results_by_topic_v3_and_below=results)


@handles(AddPartitionsToTxnRequest, versions=(0, 5), resources=_added_topics, error_reply=_refuse_add)
async def add_partitions(context: Context, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse:
    """v4 takes many transactions, and can check for a partition without adding it (KIP-890)."""
    if context.version < _BROKER_VERSION:
        context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.v3_and_below_transactional_id)
        only = AddPartitionsToTxnTransaction(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        return AddPartitionsToTxnResponse(
            results_by_topic_v3_and_below=_add_results(await _add(context, only))
        )
    context.require_cluster(Operation.CLUSTER_ACTION)
    results = [
        AddPartitionsToTxnResult(
            transactional_id=each.transactional_id, topic_results=_add_results(await _add(context, each))
        )
        async for each in paced(request.transactions)
    ]
    return AddPartitionsToTxnResponse(results_by_transaction=results)


async def _add(context: Context, asked: AddPartitionsToTxnTransaction) -> Outcomes:
    """All or nothing."""
    partitions = _listed(asked.topics)
    not_attempted: Outcomes = dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED)
    if refused := await _screen(context, partitions):
        return {**not_attempted, **refused}
    producer = Producer(asked.producer_id, asked.producer_epoch)
    version = WITH_EPOCH_BUMP if context.version >= _BROKER_VERSION else WITHOUT_EPOCH_BUMP

    def add(turn: Turn) -> Outcomes:
        if not asked.verify_only:
            requests.add_partitions(turn, asked.transactional_id, producer, partitions, version)
        added = set(requests.added_partitions(turn, asked.transactional_id, producer))
        return {
            key: ErrorCode.NONE if key in added else ErrorCode.TRANSACTION_ABORTABLE for key in partitions
        }

    try:
        return await _run(context, asked.transactional_id, add)
    except ApiError as error:
        return dict.fromkeys(partitions, error.code)


async def _screen(context: Context, partitions: list[TopicPartition]) -> Outcomes:
    refused = {}
    async for name, indexes in paced(by_topic(partitions).items()):
        may_write = context.version >= _BROKER_VERSION or (
            name not in INTERNAL_TOPICS and context.allows(Operation.WRITE, ResourceType.TOPIC, name)
        )
        for index in indexes:
            if not may_write:
                refused[name, index] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            elif not context.image.partition(name, index):
                refused[name, index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return refused


# AddOffsetsToTxn and EndTxn


@handles(AddOffsetsToTxnRequest, versions=(0, 4), resources=group_of)
async def add_offsets(context: Context, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse:
    """Offsets are records too: this adds the partition of __consumer_offsets that holds the group's."""
    transactional_id = request.transactional_id
    context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, transactional_id)
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    partition = (OFFSETS_TOPIC, context.broker.groups.runtime.partition_for(request.group_id))
    await _run(
        context,
        transactional_id,
        lambda turn: requests.add_partitions(
            turn, transactional_id, producer, [partition], WITHOUT_EPOCH_BUMP
        ),
    )
    return AddOffsetsToTxnResponse()


@handles(EndTxnRequest, versions=(0, 5))
async def end_transaction(context: Context, request: EndTxnRequest) -> EndTxnResponse:
    """The reply comes once the outcome is replicated, before any marker. v5 bumps the epoch (KIP-890)."""
    context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    version = WITH_EPOCH_BUMP if context.version >= 5 else WITHOUT_EPOCH_BUMP
    following = await _run(
        context,
        request.transactional_id,
        lambda turn: requests.end_transaction(
            turn, request.transactional_id, producer, commit=request.committed, version=version
        ),
    )
    return EndTxnResponse(producer_id=following.id, producer_epoch=following.epoch)


# WriteTxnMarkers


def _marked(marker: WritableTxnMarker) -> list[TopicPartition]:
    return list(dict.fromkeys((t.name, index) for t in marker.topics for index in t.partition_indexes))


def _marker_results(outcomes: Mapping[int, Outcomes]) -> WriteTxnMarkersResponse:
    def topic_result(name: str, indexes: list[int], codes: Outcomes) -> WritableTxnMarkerTopicResult:
        results = [
            WritableTxnMarkerPartitionResult(partition_index=i, error_code=codes[name, i]) for i in indexes
        ]
        return WritableTxnMarkerTopicResult(name=name, partitions=results)

    return WriteTxnMarkersResponse(
        markers=[
            WritableTxnMarkerResult(
                producer_id=producer_id,
                topics=[topic_result(*topic, codes) for topic in by_topic(codes).items()],
            )
            for producer_id, codes in outcomes.items()
        ]
    )


def _marked_topics(request: WriteTxnMarkersRequest, image: MetadataImage) -> Resources:
    return Resources(topics=[topic.name for marker in request.markers for topic in marker.topics])


def _refuse_markers(request: WriteTxnMarkersRequest, code: int) -> WriteTxnMarkersResponse:
    return _marker_results({m.producer_id: dict.fromkeys(_marked(m), code) for m in request.markers})


@handles(WriteTxnMarkersRequest, versions=(1, 2), resources=_marked_topics, error_reply=_refuse_markers)
async def write_markers(context: Context, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse:
    """How an operator aborts a hanging transaction. Coordinators send their markers over the bus."""
    if not context.allows(Operation.ALTER, ResourceType.CLUSTER, CLUSTER_NAME, quietly=True):
        context.require_cluster(Operation.CLUSTER_ACTION)
    outcomes: dict[int, dict[TopicPartition, int]] = {}
    async for marker in paced(request.markers):
        partitions = _marked(marker)
        held = [partition for partition in partitions if partition in context.broker.replicas.replicas]
        call = WriteMarkers(
            marker.producer_id,
            marker.producer_epoch,
            marker.transaction_result,
            marker.coordinator_epoch,
            marker.transaction_version,
            held,
        )
        codes = outcomes.setdefault(marker.producer_id, {})
        codes.update(dict.fromkeys(partitions, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION))
        codes.update(zip(held, await context.broker.transactions.marker_writer.write(call), strict=True))
    return _marker_results(outcomes)
