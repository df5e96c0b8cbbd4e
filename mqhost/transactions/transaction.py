"""All that a coordinator knows of one transactional id, and the legal changes of its state."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from mqhost.coordinator.shard import Producer
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.messages import transaction_records as stored
from mqhost.records.batch import NO_PRODUCER_ID

NO_EPOCH = -1
# The last epoch that a producer may write with. The epoch above it is kept for the markers that fence it.
LAST_EPOCH = 2**15 - 2

# Transaction versions. Version 2 (KIP-890) bumps the epoch at each commit or abort, so that a
# late request or marker cannot be taken for part of the next transaction.
WITHOUT_EPOCH_BUMP = 0
WITH_EPOCH_BUMP = 2


class State(Enum):
    """Numbered as in the log."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2  # Once a Prepare is replicated, the outcome is fixed. Only markers remain.
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def word(self) -> str:
        return self.name.title().replace("_", "")


IDLE = (State.EMPTY, State.COMPLETE_COMMIT, State.COMPLETE_ABORT)
ENDING = (State.PREPARE_COMMIT, State.PREPARE_ABORT)

# For each state, the states that may come before it.
_MAY_FOLLOW = {
    State.EMPTY: IDLE,
    State.ONGOING: (State.ONGOING, *IDLE),
    State.PREPARE_COMMIT: (State.ONGOING,),
    State.PREPARE_ABORT: (State.ONGOING, *IDLE),
    State.COMPLETE_COMMIT: (State.PREPARE_COMMIT,),
    State.COMPLETE_ABORT: (State.PREPARE_ABORT,),
}


class Transaction(NamedTuple):
    producer_id: int
    epoch: int = NO_EPOCH
    state: State = State.EMPTY
    timeout_ms: int = 0
    partitions: tuple[TopicPartition, ...] = ()
    started_ms: int = -1
    updated_ms: int = -1
    version: int = WITHOUT_EPOCH_BUMP
    previous_producer_id: int = NO_PRODUCER_ID  # Ran out of epochs. Kept to recognise its retries.
    next_producer_id: int = NO_PRODUCER_ID  # Takes over once the markers are written.
    # A producer that holds this epoch missed the reply that bumped it. As in Kafka, it is not stored.
    previous_epoch: int = NO_EPOCH

    @classmethod
    def from_record(cls, record: stored.TransactionLogValue) -> "Transaction":
        topics = record.transaction_partitions or []
        return cls(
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

    def to_record(self) -> stored.TransactionLogValue:
        topics = [
            stored.PartitionsSchema(topic=topic, partition_ids=indexes)
            for topic, indexes in by_topic(self.partitions).items()
        ]
        return stored.TransactionLogValue(
            producer_id=self.producer_id,
            previous_producer_id=self.previous_producer_id,
            next_producer_id=self.next_producer_id,
            producer_epoch=self.epoch,
            transaction_timeout_ms=self.timeout_ms,
            transaction_status=self.state.value,
            transaction_partitions=None if self.state is State.EMPTY else topics,
            transaction_last_update_timestamp_ms=self.updated_ms,
            transaction_start_timestamp_ms=self.started_ms,
            client_transaction_version=self.version,
        )

    @property
    def producer(self) -> Producer:
        return Producer(self.producer_id, self.epoch)

    @property
    def next_producer(self) -> Producer:
        """Who writes the next transaction."""
        return (
            self.producer if self.next_producer_id == NO_PRODUCER_ID else Producer(self.next_producer_id, 0)
        )

    def moved_to(self, state: State, now_ms: int) -> "Transaction":
        assert self.state in _MAY_FOLLOW[state], f"{state.word} cannot follow {self.state.word}"
        return self._replace(state=state, updated_ms=now_ms)

    def under_new_id(self, producer_id: int) -> "Transaction":
        return self._replace(
            producer_id=producer_id,
            epoch=0,
            previous_producer_id=self.producer_id,
            next_producer_id=NO_PRODUCER_ID,
        )


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for topic, index in partitions:
        grouped.setdefault(topic, []).append(index)
    return grouped
