"""What each fault that decides a request's end does to one request, however that request was chosen."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import Disconnect, ErrorReply, LateError, LateRequest, LostReply, RequestFault
from mqhost.observe.events import Event, EventKind
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.late_errors import LOG_CHANGES
from mqhost.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.metadata import MetadataResponse
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from mqhost.protocol.partition_entries import add_partitions, partition_entries, with_only
from mqhost.protocol.refusal import refuse_each
from mqhost.protocol.schema import Message
from mqhost.server.exchange import Exchange, Step
from mqhost.server.faults.filters import in_full
from mqhost.server.faults.limited_fetch import limit_fetch
from mqhost.server.handlers.metadata import listed_brokers, live_brokers
from mqhost.server.registry import CloseConnection

_REFUSED_WHOLE = ("AlterShareGroupOffsets", "OffsetDelete", "ShareAcknowledge")  # And so list no partition.


async def carry_out(exchange: Exchange, handle: Step, fault: RequestFault | None, armed: ArmedFaults) -> None:
    """Set the exchange's response, or raise `CloseConnection`. `handle` is the step that does the work."""
    if isinstance(exchange.request, FetchRequest):
        limit_fetch(exchange, armed, fault if isinstance(fault, ErrorReply) else None)
    elif armed.on_fetches and exchange.request.API_NAME == "ShareFetch":
        from mqhost.server.faults.limited_share_fetch import limit_share_fetch  # It loads the share code.

        limit_share_fetch(exchange, armed)
    match fault:
        case ErrorReply(error) if fault.partition is None:
            exchange.response = _refuse(exchange, ErrorCode[error])
        case ErrorReply():
            await _refuse_partition(exchange, handle, fault, armed)
        case LateError():
            await handle(exchange)
            _spoil_reply(exchange, fault)
        case LostReply():
            await handle(exchange)
            exchange.response = None  # The monitor must not see a reply that is lost.
            raise CloseConnection("a fault lost its reply")
        case Disconnect():
            raise CloseConnection("a fault hit it")
        case LateRequest(seconds):
            liveness = exchange.context.broker.environment.clock.liveness
            carry_out_later(exchange, handle, armed, partial(liveness.sleep, seconds * 1000))
        case _:
            await handle(exchange)


def carry_out_later(
    exchange: Exchange, handle: Step, armed: ArmedFaults, wait: Callable[[], Awaitable[object]]
) -> None:
    """Close the connection now, by raising, and carry the request out once `wait` has returned."""
    late, environment = copy(exchange), exchange.context.broker.environment

    async def wait_and_carry_out() -> None:
        await wait()
        with suppress(CloseConnection):
            await handle(late)
        refusal = _first_error(late.response)
        outcome = f"was refused with {ErrorCode(refusal).name}" if refusal else "was carried out"
        text = f"A late {late.request.API_NAME} of client {late.context.client_id!r} {outcome}"
        cause = "a fault kept it back after closing its connection"
        environment.emit(Event(EventKind.LATE_REQUEST_ARRIVED, text, cause, broker=environment.broker_id))

    armed.late.keep(len(exchange.frame), wait_and_carry_out)
    raise CloseConnection("a fault keeps its request back")


def _refuse(exchange: Exchange, code: ErrorCode) -> Message:
    context, request = exchange.context, exchange.request
    response = exchange.api.error_reply(in_full(exchange), code)
    if exchange.api.session:
        exchange.api.session.skip(context, request)
    if isinstance(response, MetadataResponse):  # A client that is told of no brokers may never ask again.
        response.brokers = listed_brokers(context, live_brokers(context))
    if isinstance(request, FetchRequest) and context.fetch_session:
        # The session has missed this request's changes. The reply has no session id, so the client opens
        # a new session.
        context.fetch_session.close()
        context.fetch_session = None
    return response


async def _refuse_partition(exchange: Exchange, handle: Step, fault: ErrorReply, armed: ArmedFaults) -> None:
    """Refuse the fault's partition, and carry out the rest of the request."""
    request, code = exchange.request, ErrorCode[fault.error]
    topics_by_id = exchange.context.image.topics_by_id
    match request:
        case FetchRequest():
            await handle(exchange)  # `limit_fetch` refuses the partition, and keeps the session whole.
        case AddPartitionsToTxnRequest():  # Kafka adds all of the partitions, or none.
            exchange.response = exchange.api.error_reply(request, ErrorCode.OPERATION_NOT_ATTEMPTED)
            for entry in _covered_entries(exchange, fault):
                entry.partition_error_code = code
        case OffsetFetchRequest():
            await handle(exchange)
            for entry in _covered_entries(exchange, fault):
                vars(entry).update(
                    error_code=code, committed_offset=-1, committed_leader_epoch=-1, metadata=""
                )
        case _ if request.API_NAME == "DescribeShareGroupOffsets":
            await handle(exchange)
            for entry in _covered_entries(exchange, fault):
                vars(entry).update(error_code=code, start_offset=-1, lag=-1)
        case _ if request.API_NAME == "ShareFetch":
            from mqhost.server.faults.limited_share_fetch import refuse_share_partition

            await refuse_share_partition(exchange, handle, fault, armed)
        case _:
            rest = copy(exchange)
            rest.request = with_only(request, lambda *key: not fault.covers(*key), topics_by_id)
            await handle(rest)
            refuse = refuse_each if request.API_NAME in _REFUSED_WHOLE else exchange.api.error_reply
            refusal = refuse(with_only(request, fault.covers, topics_by_id), code)
            assert rest.response is not None  # With acks=0, `error_reply` has closed the connection.
            add_partitions(rest.response, refusal, topics_by_id)
            exchange.response = rest.response


def _spoil_reply(exchange: Exchange, fault: LateError) -> None:
    """Put the error where the reply tells of success. What failed by itself keeps its own error."""
    request, code = exchange.request, ErrorCode[fault.error]
    if request.API_NAME == "ShareFetch":  # The records that it fetched are the member's all the same.
        entries = partition_entries(request, exchange.context.image.topics_by_id)
        acknowledged = {(topic, index) for topic, index, each in entries if each.acknowledgement_batches}
        for entry in _covered_entries(exchange, fault, among=acknowledged):
            entry.acknowledge_error_code = entry.acknowledge_error_code or code
    elif request.API_NAME in (*LOG_CHANGES, "ShareAcknowledge"):
        # Each partition waits for its own write. A Produce keeps its base offset, as in Kafka.
        for entry in _covered_entries(exchange, fault):
            entry.error_code = entry.error_code or code
    elif not _first_error(exchange.response):  # A coordinator stores all of a request in one write.
        exchange.response = exchange.api.error_reply(request, code)


def _covered_entries(
    exchange: Exchange, fault: RequestFault, among: set[tuple[str, int]] | None = None
) -> list[Any]:
    if exchange.response is None:
        return []
    entries = partition_entries(exchange.response, exchange.context.image.topics_by_id)
    return [
        entry
        for topic, index, entry in entries
        if fault.covers(topic, index) and (among is None or (topic, index) in among)
    ]


def _first_error(response: Message | None) -> int:
    return next(filter(None, error_codes(response)), 0) if response else 0
