"""A partition leader's side of a transaction: it opens none that the coordinator will not end.

A write that arrived after its transaction's marker would open one that nobody knows of, and hold
back `read_committed` consumers for ever. So the first write is confirmed with the coordinator, and
at the append it is checked again that no marker came in between.
"""

from collections.abc import Awaitable, Callable

from mqhost.bus.messages.broker import ConfirmPartition
from mqhost.environment import Environment
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import BatchHeader
from mqhost.replication.replica import Replica

Check = Callable[[], None]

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
        # With a bump at each ending, a marker that left the epoch valid ended the transaction before.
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
        # Producers of every age retry after this code.
        return ApiError(
            ErrorCode.NOT_ENOUGH_REPLICAS,
            f"The coordinator could not confirm the transaction ({error.code.name}).",
        )
    return error
