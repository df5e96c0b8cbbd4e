"""The records of __transaction_state. A key starts with its type, and a value with its version."""

from collections.abc import Iterable

from mqhost.coordinator.decision import KeyValue
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.codec import decode, encode
from mqhost.protocol.messages.transaction_records import (
    PartitionsSchema,
    TransactionLogKey,
    TransactionLogValue,
)
from mqhost.transactions.transaction import State, Transaction

_PREFIX_BYTES = 2
_KEY_TYPE = TransactionLogKey.API_KEY.to_bytes(_PREFIX_BYTES)
_VALUE_VERSION = 1


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for topic, index in partitions:
        grouped.setdefault(topic, []).append(index)
    return grouped


def encode_record(transactional_id: str, transaction: Transaction | None) -> KeyValue:
    key = _KEY_TYPE + encode(TransactionLogKey(transactional_id=transactional_id), 0)
    if transaction is None:
        return key, None
    topics = [
        PartitionsSchema(topic=topic, partition_ids=indexes)
        for topic, indexes in by_topic(transaction.partitions).items()
    ]
    value = TransactionLogValue(
        producer_id=transaction.producer_id,
        previous_producer_id=transaction.previous_producer_id,
        next_producer_id=transaction.next_producer_id,
        producer_epoch=transaction.epoch,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_status=transaction.state.value,
        transaction_partitions=None if transaction.state is State.EMPTY else topics,
        transaction_last_update_timestamp_ms=transaction.updated_ms,
        transaction_start_timestamp_ms=transaction.started_ms,
        client_transaction_version=transaction.version,
    )
    return key, _VALUE_VERSION.to_bytes(_PREFIX_BYTES) + encode(value, _VALUE_VERSION)


def decode_record(key: bytes, value: bytes | None) -> tuple[str, Transaction | None] | None:
    """Like Kafka, skip a type of record that this release does not know."""
    if not key.startswith(_KEY_TYPE):
        return None
    transactional_id = decode(TransactionLogKey, 0, key, _PREFIX_BYTES).transactional_id
    if value is None:
        return transactional_id, None
    stored = decode(TransactionLogValue, int.from_bytes(value[:_PREFIX_BYTES]), value, _PREFIX_BYTES)
    topics = stored.transaction_partitions or []
    return transactional_id, Transaction(
        producer_id=stored.producer_id,
        epoch=stored.producer_epoch,
        state=State(stored.transaction_status),
        timeout_ms=stored.transaction_timeout_ms,
        partitions=tuple((topic.topic, index) for topic in topics for index in topic.partition_ids),
        started_ms=stored.transaction_start_timestamp_ms,
        updated_ms=stored.transaction_last_update_timestamp_ms,
        version=stored.client_transaction_version,
        previous_producer_id=stored.previous_producer_id,
        next_producer_id=stored.next_producer_id,
    )
