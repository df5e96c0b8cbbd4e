"""What producers and partition leaders ask of a transaction coordinator, and how old producers are fenced.

A transactional id names one logical producer across restarts. If its old process is still running
(a *zombie*), both could write, and a record would be processed twice. So the id has a producer id and an
epoch, and each new process raises the epoch:

    InitProducerId     first process     gets (id 7, epoch 0), and opens a transaction
    InitProducerId     second process    that transaction is aborted with epoch 1; gets (7, 2)
    EndTxn (7, 0)      first process     PRODUCER_FENCED

Invariant: only the holder of the current epoch can add to a transaction or decide its outcome. The
epoch before it is accepted only to answer a retry, whose first reply was lost.

See KIP-98 (transactions), KIP-360 (a producer renews its own epoch) and KIP-890 (a new epoch for
every transaction). A refusal is raised as an ApiError.
"""

from collections.abc import Iterable

from mqhost.coordinator.shard import Producer
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import NO_PRODUCER_ID
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import (
    ENDING,
    IDLE,
    LAST_EPOCH,
    NO_EPOCH,
    WITH_EPOCH_BUMP,
    State,
    Transaction,
)


def init_producer(
    machine: TransactionStateMachine,
    transactional_id: str,
    timeout_ms: int,
    held: Producer | None,
    cause: str,
) -> Producer:
    """Give the id to a new producer, or a fresh epoch to one that says what it `held` (KIP-360)."""
    current = machine.get(transactional_id)
    if current is None:
        current, held = Transaction(machine.new_producer_id()), None
    if held and held.id != current.producer_id and not _ran_out_of_epochs(current, held):
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    if current.state is State.ONGOING:
        machine.prepare_end(transactional_id, current, commit=False, version=WITH_EPOCH_BUMP)
        text = (
            f"Transaction {transactional_id!r} was aborted, and its producer's epoch {current.epoch} fenced"
        )
        machine.report(EventKind.PRODUCER_FENCED, text, cause)
    if current.state not in IDLE:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)

    fresh = current.moved_to(State.EMPTY, machine.now.kafka_ms)._replace(timeout_ms=timeout_ms, started_ms=-1)
    if held is None or held.epoch == current.epoch:
        fresh = fresh._replace(epoch=current.epoch + 1, previous_epoch=held.epoch if held else NO_EPOCH)
        if fresh.epoch > LAST_EPOCH:
            fresh = fresh.under_new_id(machine.new_producer_id())
    elif held.epoch != current.previous_epoch:
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    machine.write(transactional_id, fresh)
    return fresh.producer


def add_partitions(
    machine: TransactionStateMachine,
    transactional_id: str,
    producer: Producer,
    partitions: Iterable[TopicPartition],
    version: int,
) -> None:
    """The first partition begins the transaction, and starts the clock of its timeout."""
    current = _writable(machine, transactional_id, producer)
    together = tuple(dict.fromkeys([*current.partitions, *partitions]))
    if current.state is State.ONGOING and together == current.partitions:
        return
    started_ms = current.started_ms if current.state is State.ONGOING else machine.now.kafka_ms
    ongoing = current.moved_to(State.ONGOING, machine.now.kafka_ms)
    machine.write(
        transactional_id, ongoing._replace(partitions=together, started_ms=started_ms, version=version)
    )


def added_partitions(
    machine: TransactionStateMachine, transactional_id: str, producer: Producer
) -> tuple[TopicPartition, ...]:
    """The partitions that are sure to get a marker, so that the producer may write to them."""
    return _writable(machine, transactional_id, producer).partitions


def end_transaction(
    machine: TransactionStateMachine, transactional_id: str, producer: Producer, *, commit: bool, version: int
) -> Producer:
    """Fix the outcome, and return the id and epoch for the next transaction."""
    current, bumps = _known(machine, transactional_id), version == WITH_EPOCH_BUMP
    is_behind = bumps and _missed_epoch_bump(current, producer)
    if not is_behind:
        _check_producer(current, producer)
        if bumps and current.state in ENDING:  # It claims the next transaction before this one is over.
            raise ApiError(ErrorCode.PRODUCER_FENCED)
        # A producer cannot know whether a failed write added its partition, so it may abort with none added.
        if current.state is State.ONGOING or (bumps and not commit):
            return machine.prepare_end(transactional_id, current, commit=commit, version=version)

    may_be_retry = is_behind or not bumps
    if may_be_retry and current.state is (State.COMPLETE_COMMIT if commit else State.COMPLETE_ABORT):
        return current.producer
    if current.state is (State.PREPARE_COMMIT if commit else State.PREPARE_ABORT):
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    raise ApiError(ErrorCode.INVALID_TXN_STATE)


def _known(machine: TransactionStateMachine, transactional_id: str) -> Transaction:
    current = machine.get(transactional_id)
    if current is None:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    return current


def _check_producer(current: Transaction, producer: Producer) -> None:
    if producer.id != current.producer_id:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    if producer.epoch != current.epoch:
        raise ApiError(ErrorCode.PRODUCER_FENCED)


def _writable(machine: TransactionStateMachine, transactional_id: str, producer: Producer) -> Transaction:
    current = _known(machine, transactional_id)
    if current.state in ENDING and producer == current.next_producer:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    _check_producer(current, producer)
    if current.state in ENDING:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    return current


def _ran_out_of_epochs(current: Transaction, producer: Producer) -> bool:
    return producer.id != NO_PRODUCER_ID and producer == (current.previous_producer_id, LAST_EPOCH)


def _missed_epoch_bump(current: Transaction, producer: Producer) -> bool:
    """Whether the producer only lost the reply to its EndTxn, and so is retrying and is no zombie."""
    if current.state in (State.EMPTY, State.ONGOING):
        return False
    if current.epoch == 0 and current.state not in ENDING:
        return _ran_out_of_epochs(current, producer)
    return producer == (current.producer_id, current.epoch - 1)
