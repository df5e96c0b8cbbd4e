"""A time-out and a second producer, on demand.

Each function takes one step, and says whether it was the last. Between steps the markers must be written.
"""

from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.transactions.requests import init_producer
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import IDLE, WITH_EPOCH_BUMP, State, Transaction


def abort(machine: TransactionStateMachine, transactional_id: str, cause: str) -> bool:
    """As at the end of transaction.timeout.ms."""
    current = _find(machine, transactional_id)
    if current.state is not State.ONGOING:
        raise ApiError(
            ErrorCode.INVALID_TXN_STATE,
            f"'{transactional_id}' has no open transaction: its state is {current.state.word}. "
            "A transaction opens when its first record reaches a broker, so flush the producer first.",
        )
    machine.prepare_end(transactional_id, current, commit=False, version=WITH_EPOCH_BUMP)
    machine.report(EventKind.TRANSACTION_ABORTED, f"Transaction {transactional_id!r} was aborted", cause)
    return True


def fence(machine: TransactionStateMachine, transactional_id: str, cause: str) -> bool:
    """As when a second instance starts: it aborts what is open, and then takes the next epoch."""
    current = _find(machine, transactional_id)
    if current.state is State.ONGOING:
        abort(machine, transactional_id, cause)
    if current.state not in IDLE:
        return False
    init_producer(machine, transactional_id, current.timeout_ms, None, cause)
    machine.report(EventKind.PRODUCER_FENCED, f"The producer of {transactional_id!r} was fenced", cause)
    return True


def _find(machine: TransactionStateMachine, transactional_id: str) -> Transaction:
    if (current := machine.get(transactional_id)) is None:
        raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
    return current
