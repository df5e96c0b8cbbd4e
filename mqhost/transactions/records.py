"""A transaction as a record of __transaction_state, and back."""

from collections.abc import Iterable

from mqhost.coordinator.records import KeyValue, RecordTypes, decode_value, encode_record
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.messages import transaction_records as stored
from mqhost.transactions.transaction import State, Transaction

_RECORD_TYPES = RecordTypes(stored)
_VALUE_VERSION = 1


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for topic, index in partitions:
        grouped.setdefault(topic, []).append(index)
    return grouped


def encode_transaction(transactional_id: str, transaction: Transaction | None) -> KeyValue:
    key = stored.TransactionLogKey(transactional_id=transactional_id)
    if transaction is None:
        return encode_record(key, None, _VALUE_VERSION)
    topics = [
        stored.PartitionsSchema(topic=topic, partition_ids=indexes)
        for topic, indexes in by_topic(transaction.partitions).items()
    ]
    value = stored.TransactionLogValue(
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
    return encode_record(key, value, _VALUE_VERSION)


def decode_transaction(key_bytes: bytes, value: bytes | None) -> tuple[str, Transaction | None] | None:
    key = _RECORD_TYPES.decode_key(key_bytes)
    if not isinstance(key, stored.TransactionLogKey):
        return None
    if value is None:
        return key.transactional_id, None
    record = decode_value(stored.TransactionLogValue, value)
    topics = record.transaction_partitions or []
    return key.transactional_id, Transaction(
        producer_id=record.producer_id,
        epoch=record.producer_epoch,
        state=State(record.transaction_status),
        timeout_ms=record.transaction_timeout_ms,
        partitions=tuple((topic.topic, index) for topic in topics for index in topic.partition_ids),
        started_ms=record.transaction_start_timestamp_ms,
        updated_ms=record.transaction_last_update_timestamp_ms,
        version=record.client_transaction_version,
        previous_producer_id=record.previous_producer_id,
        next_producer_id=record.next_producer_id,
    )
