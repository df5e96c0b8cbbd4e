"""A partition's leader checks that a transactional write belongs to a transaction that is still open.

Without the check, a write that is delayed in the network can leave a *hanging transaction*:

    offset 40   producer 7 writes
    offset 41   the coordinator's abort marker ends that transaction
    offset 42   producer 7's delayed write arrives, and opens a transaction in this partition

The coordinator knows of no open transaction, so no marker will ever follow. The last stable offset
stays at 42, and `read_committed` consumers never get past it.

Invariant: a leader opens no transaction that the coordinator will not end (KIP-890). The first write
of a transaction is confirmed with the coordinator. A marker may arrive while that call is under way,
so the write is checked once more right before the append.
"""

from collections.abc import Awaitable, Callable

from mqhost.bus.messages.broker import ConfirmPartition
from mqhost.environment import Environment
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import BatchHeader
from mqhost.replication.replica import Replica

Check = Callable[[], None]  # The second check. It raises if the transaction has ended meanwhile.

_NO_COORDINATOR = (
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
)


async def verify_write(
    environment: Environment,
    replica: Replica,
    claim: ConfirmPartition,
    header: BatchHeader | None,
    knows_abortable: bool,
    confirm: Callable[[ConfirmPartition], Awaitable[None]],
) -> Check:
    if not claim.add and not environment.config.transaction_partition_verification_enable:
        return lambda: None
    replica.require_leader()
    _check_epoch(replica, claim)
    leader_epoch = replica.state.leader_epoch
    last_marker_offset = replica.log.producers.last_marker_offset(claim.producer_id)
    was_open = replica.log.producers.has_open_transaction(claim.producer_id, claim.producer_epoch)
    if not was_open:
        if header is not None:
            replica.log.producers.begin_verification(header, environment.clock.kafka.now_ms())
        try:
            await confirm(claim)
        except ApiError as error:
            raise _as_refusal_of_write(error, claim, header is not None, knows_abortable) from None

    def check() -> None:
        producers = replica.log.producers
        if producers.has_open_transaction(claim.producer_id, claim.producer_epoch):
            return
        if replica.state.leader_epoch != leader_epoch:  # The log may have been cut meanwhile.
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        _check_epoch(replica, claim)
        # Under transaction version 2 (`claim.add`), a marker of this transaction would have raised the
        # epoch. The epoch is still valid, so any marker belonged to the transaction before.
        saw_marker = producers.last_marker_offset(claim.producer_id) != last_marker_offset
        if was_open or (saw_marker and not claim.add):
            raise ApiError(ErrorCode.INVALID_TXN_STATE, "The transaction ended before this write.")

    return check


def _check_epoch(replica: Replica, claim: ConfirmPartition) -> None:
    known = replica.log.producers.get(claim.producer_id)
    if known and claim.producer_epoch < known.epoch:
        raise ApiError(
            ErrorCode.INVALID_PRODUCER_EPOCH,
            f"Producer {claim.producer_id} used epoch {claim.producer_epoch}, and has reached {known.epoch}.",
        )


def _as_refusal_of_write(
    error: ApiError, claim: ConfirmPartition, is_produce: bool, knows_abortable: bool
) -> ApiError:
    if error.code is ErrorCode.PRODUCER_FENCED:
        return ApiError(ErrorCode.INVALID_PRODUCER_EPOCH)
    if error.code is ErrorCode.TRANSACTION_ABORTABLE and not knows_abortable:
        return ApiError(ErrorCode.INVALID_TXN_STATE, "The partition was not added to the transaction.")
    is_busy = error.code is ErrorCode.CONCURRENT_TRANSACTIONS and not claim.add
    if is_produce and (is_busy or error.code in _NO_COORDINATOR):
        # Old and new producers alike retry after this code.
        return ApiError(
            ErrorCode.NOT_ENOUGH_REPLICAS,
            f"The coordinator could not confirm the transaction ({error.code.name}).",
        )
    return error
