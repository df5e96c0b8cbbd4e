"""What producers and partition leaders ask of a coordinator. A refusal is raised as an ApiError."""

from collections.abc import Iterable

from mqhost.coordinator.shard import Producer
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import NO_PRODUCER_ID
from mqhost.transactions.transaction import (
    ENDING,
    IDLE,
    LAST_EPOCH,
    NO_EPOCH,
    WITH_EPOCH_BUMP,
    State,
    Transaction,
)
from mqhost.transactions.turn import Turn


def init_producer(
    turn: Turn, transactional_id: str, timeout_ms: int, held: Producer | None, cause: str
) -> Producer:
    """Give the id to a new producer, or a fresh epoch to one that says what it `held` (KIP-360)."""
    current = turn.table.get(transactional_id)
    if current is None:
        current, held = Transaction(turn.new_producer_id()), None
    if held and held.id != current.producer_id and not _was_replaced(current, held):
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    if current.state is State.ONGOING:
        prepare_end(turn, transactional_id, current, commit=False, version=WITH_EPOCH_BUMP)
        text = (
            f"Transaction {transactional_id!r} was aborted, and its producer's epoch {current.epoch} fenced"
        )
        turn.report(EventKind.PRODUCER_FENCED, text, cause)
    if current.state not in IDLE:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)

    fresh = current.moved_to(State.EMPTY, turn.wall_ms)._replace(timeout_ms=timeout_ms, started_ms=-1)
    if held is None or held.epoch == current.epoch:
        fresh = fresh._replace(epoch=current.epoch + 1, previous_epoch=held.epoch if held else NO_EPOCH)
        if fresh.epoch > LAST_EPOCH:
            fresh = fresh.under_new_id(turn.new_producer_id())
    elif held.epoch != current.previous_epoch:
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    turn.write(transactional_id, fresh)
    return fresh.producer


def add_partitions(
    turn: Turn, transactional_id: str, producer: Producer, partitions: Iterable[TopicPartition], version: int
) -> None:
    """The first partition begins the transaction, and starts the clock of its timeout."""
    current = _writable(turn, transactional_id, producer)
    together = tuple(dict.fromkeys([*current.partitions, *partitions]))
    if current.state is State.ONGOING and together == current.partitions:
        return
    started_ms = current.started_ms if current.state is State.ONGOING else turn.wall_ms
    ongoing = current.moved_to(State.ONGOING, turn.wall_ms)
    turn.write(
        transactional_id, ongoing._replace(partitions=together, started_ms=started_ms, version=version)
    )


def added_partitions(turn: Turn, transactional_id: str, producer: Producer) -> tuple[TopicPartition, ...]:
    """The partitions that are sure to get a marker, so that the producer may write to them."""
    return _writable(turn, transactional_id, producer).partitions


def end_transaction(
    turn: Turn, transactional_id: str, producer: Producer, *, commit: bool, version: int
) -> Producer:
    """Fix the outcome, and return the id and epoch for the next transaction."""
    current, bumps = _known(turn, transactional_id), version == WITH_EPOCH_BUMP
    is_behind = bumps and _is_one_ending_behind(current, producer)
    if not is_behind:
        _check_producer(current, producer)
        if bumps and current.state in ENDING:  # Its epoch is that of the next transaction.
            raise ApiError(ErrorCode.PRODUCER_FENCED)
        # A producer cannot know whether a failed write added its partition, so it may abort nothing.
        if current.state is State.ONGOING or (bumps and not commit):
            return prepare_end(turn, transactional_id, current, commit=commit, version=version)

    may_be_retry = is_behind or not bumps
    if may_be_retry and current.state is (State.COMPLETE_COMMIT if commit else State.COMPLETE_ABORT):
        return current.producer
    if current.state is (State.PREPARE_COMMIT if commit else State.PREPARE_ABORT):
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    raise ApiError(ErrorCode.INVALID_TXN_STATE)


def prepare_end(
    turn: Turn, transactional_id: str, current: Transaction, *, commit: bool, version: int
) -> Producer:
    ending = current.moved_to(State.PREPARE_COMMIT if commit else State.PREPARE_ABORT, turn.wall_ms)._replace(
        version=version, started_ms=current.started_ms if current.state is State.ONGOING else turn.wall_ms
    )
    if version == WITH_EPOCH_BUMP:
        ending = ending._replace(
            epoch=current.epoch + 1,
            previous_epoch=current.epoch,
            next_producer_id=turn.new_producer_id() if current.epoch == LAST_EPOCH else NO_PRODUCER_ID,
        )
    turn.write(transactional_id, ending)
    return ending.next_producer


def complete(turn: Turn, transactional_id: str) -> None:
    """Every partition has committed its marker."""
    ending = turn.table.open[transactional_id]
    state = State.COMPLETE_COMMIT if ending.state is State.PREPARE_COMMIT else State.COMPLETE_ABORT
    done = ending.moved_to(state, turn.wall_ms)._replace(partitions=())
    if done.next_producer_id != NO_PRODUCER_ID:
        done = done.under_new_id(done.next_producer_id)
    turn.write(transactional_id, done)


def _known(turn: Turn, transactional_id: str) -> Transaction:
    current = turn.table.get(transactional_id)
    if current is None:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    return current


def _check_producer(current: Transaction, producer: Producer) -> None:
    if producer.id != current.producer_id:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    if producer.epoch != current.epoch:
        raise ApiError(ErrorCode.PRODUCER_FENCED)


def _writable(turn: Turn, transactional_id: str, producer: Producer) -> Transaction:
    current = _known(turn, transactional_id)
    if current.state in ENDING and producer == current.next_producer:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    _check_producer(current, producer)
    if current.state in ENDING:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    return current


def _was_replaced(current: Transaction, producer: Producer) -> bool:
    return producer.id != NO_PRODUCER_ID and producer == (current.previous_producer_id, LAST_EPOCH)


def _is_one_ending_behind(current: Transaction, producer: Producer) -> bool:
    """Then it is not a zombie: it only missed the reply that would have told it the new epoch."""
    if current.state in (State.EMPTY, State.ONGOING):
        return False
    if current.epoch == 0 and current.state not in ENDING:
        return _was_replaced(current, producer)
    return producer == (current.producer_id, current.epoch - 1)
