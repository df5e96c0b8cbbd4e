"""InitProducerId: the id and epoch that make a producer idempotent, and fence the ones before it."""

from mqhost.coordinator.shard import Producer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from mqhost.records.batch import NO_PRODUCER_ID
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.transactions.transaction import NO_EPOCH


def _refuse(request: InitProducerIdRequest, code: int) -> InitProducerIdResponse:
    return InitProducerIdResponse(error_code=code, producer_id=NO_PRODUCER_ID, producer_epoch=NO_EPOCH)


@handles(InitProducerIdRequest, versions=(0, 5), error_reply=_refuse)
async def init_producer_id(context: Context, request: InitProducerIdRequest) -> InitProducerIdResponse:
    """v3 lets a producer bump its own epoch (KIP-360). v6, for two-phase commit, is not served."""
    transactions, transactional_id = context.broker.transactions, request.transactional_id
    if transactional_id is not None:
        context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, transactional_id)
    elif not context.broker.authorizer.allows_any(
        context.login.principal, context.client_host, Operation.WRITE, ResourceType.TOPIC
    ):
        context.require_cluster(Operation.IDEMPOTENT_WRITE)
    if transactional_id == "" or (request.producer_id == NO_PRODUCER_ID) != (
        request.producer_epoch == NO_EPOCH
    ):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    if transactional_id is None:
        return InitProducerIdResponse(producer_id=transactions.producer_ids.issue(), producer_epoch=0)
    if not 0 < request.transaction_timeout_ms <= context.config.transaction_max_timeout_ms:
        raise ApiError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)

    is_new = request.producer_id == NO_PRODUCER_ID
    held = None if is_new else Producer(request.producer_id, request.producer_epoch)
    reason = "started with the same transactional.id" if is_new else "asked for a new epoch"
    try:
        producer = await transactions.init_producer(
            transactional_id, request.transaction_timeout_ms, held, f"client {context.client_id!r} {reason}"
        )
    except ApiError as error:
        if error.code is ErrorCode.PRODUCER_FENCED and context.version < 4:
            raise ApiError(ErrorCode.INVALID_PRODUCER_EPOCH) from None
        raise
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)
