"""AddPartitionsToTxn: a producer tells its coordinator where it is about to write."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from mqhost.coordinator.shard import Producer
from mqhost.metadata.nodes import INTERNAL_TOPICS, TopicPartition
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import add_partitions_to_txn as api
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.transactions import requests
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import WITH_EPOCH_BUMP, WITHOUT_EPOCH_BUMP, by_topic

T = TypeVar("T")
Outcomes = Mapping[TopicPartition, int]

_BROKER_VERSION = 4  # From this one on, AddPartitionsToTxn is what Kafka's brokers send each other.


async def run_transaction(
    context: Context, transactional_id: str, action: Callable[[TransactionStateMachine], T]
) -> T:
    try:
        return await context.broker.transactions.run(transactional_id, action)
    except ApiError as error:
        if error.code is ErrorCode.PRODUCER_FENCED and context.version < 2:
            raise ApiError(ErrorCode.INVALID_PRODUCER_EPOCH) from None
        raise


def _listed(topics: list[api.AddPartitionsToTxnTopic]) -> list[TopicPartition]:
    return [(topic.name, index) for topic in topics for index in topic.partitions]


def _add_results(outcomes: Outcomes) -> list[api.AddPartitionsToTxnTopicResult]:
    return [
        api.AddPartitionsToTxnTopicResult(
            name=name,
            results_by_partition=[
                api.AddPartitionsToTxnPartitionResult(
                    partition_index=i, partition_error_code=outcomes[name, i]
                )
                for i in indexes
            ],
        )
        for name, indexes in by_topic(outcomes).items()
    ]


def _refuse(request: api.AddPartitionsToTxnRequest, code: int) -> api.AddPartitionsToTxnResponse:
    results = _add_results(dict.fromkeys(_listed(request.v3_and_below_topics), code))
    return api.AddPartitionsToTxnResponse(error_code=code, results_by_topic_v3_and_below=results)


@handles(api.AddPartitionsToTxnRequest, versions=(0, 5), error_reply=_refuse)
async def add_partitions_to_txn(
    context: Context, request: api.AddPartitionsToTxnRequest
) -> api.AddPartitionsToTxnResponse:
    """v4 takes many transactions, and can check for a partition without adding it (KIP-890)."""
    if context.version < _BROKER_VERSION:
        context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.v3_and_below_transactional_id)
        only = api.AddPartitionsToTxnTransaction(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        return api.AddPartitionsToTxnResponse(
            results_by_topic_v3_and_below=_add_results(await _add(context, only))
        )
    context.require_cluster(Operation.CLUSTER_ACTION)
    results = [
        api.AddPartitionsToTxnResult(
            transactional_id=each.transactional_id, topic_results=_add_results(await _add(context, each))
        )
        async for each in paced(request.transactions)
    ]
    return api.AddPartitionsToTxnResponse(results_by_transaction=results)


async def _add(context: Context, asked: api.AddPartitionsToTxnTransaction) -> Outcomes:
    """All or nothing."""
    partitions = _listed(asked.topics)
    not_attempted: Outcomes = dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED)
    if refused := await _screen(context, partitions):
        return {**not_attempted, **refused}
    producer = Producer(asked.producer_id, asked.producer_epoch)
    version = WITH_EPOCH_BUMP if context.version >= _BROKER_VERSION else WITHOUT_EPOCH_BUMP

    def add(machine: TransactionStateMachine) -> Outcomes:
        if not asked.verify_only:
            requests.add_partitions(machine, asked.transactional_id, producer, partitions, version)
        added = set(requests.added_partitions(machine, asked.transactional_id, producer))
        return {
            key: ErrorCode.NONE if key in added else ErrorCode.TRANSACTION_ABORTABLE for key in partitions
        }

    try:
        return await run_transaction(context, asked.transactional_id, add)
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
