"""The step at which the explorer sees requests and replies, and can hold them.

A watcher that hears of a commit and then evicts its sender is too late: the commit has landed. So the
broker stops the request here, and waits while the explorer sets up its disturbance. It stops the reply too.
To the client, both look like a slow network. The broker decides nothing, so records are counted in one
place, across all brokers.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from mqhost.broker.faults import ArmedFaults
from mqhost.bus.messages.gate import AtGate, Summary, Verdict
from mqhost.errors import MqhostError
from mqhost.faults import RequestFault
from mqhost.protocol.messages.fetch import FetchResponse
from mqhost.protocol.partition_entries import partition_entries
from mqhost.protocol.schema import Message
from mqhost.records.batch import assemble_batch, iter_batches, iter_records
from mqhost.records.record import encode_records
from mqhost.server.exchange import Exchange
from mqhost.server.faults.effects import carry_out
from mqhost.server.gate.summaries import summarize_reply, summarize_request
from mqhost.server.registry import CloseConnection

_LONGEST_HOLD_MS = 30_000


async def pass_gate(
    exchange: Exchange, faults: ArmedFaults, around: Callable[[Exchange], Awaitable[None]]
) -> None:
    """Run the step that handles the request, as the explorer says."""
    request = summarize_request(exchange)
    if request is None:
        return await around(exchange)
    verdict = await _ask(exchange, faults, request) if request.entries or request.transactional_id else None
    fault = verdict.fault.load() if verdict and verdict.fault else None
    if verdict and verdict.expires_locks_because:
        from mqhost.server.gate.share import expire_locks

        expire_locks(exchange, request, verdict.expires_locks_because)
    handled: Message | None = None  # The reply before a fault has lost it, which tells what was done.

    async def handle(exchange: Exchange) -> None:
        nonlocal handled
        await around(exchange)
        handled = exchange.response

    try:
        if isinstance(fault, RequestFault):
            await carry_out(exchange, handle, fault, faults)
        else:
            await handle(exchange)
    except CloseConnection:
        request.is_lost = True
        if reply := summarize_reply(exchange, request, handled):
            await _ask(exchange, faults, reply)
        raise
    if reply := summarize_reply(exchange, request, exchange.response):
        cuts = (await _ask(exchange, faults, reply)).cuts
        if cuts and isinstance(exchange.response, FetchResponse):
            _cut(exchange, {(topic, partition): end for topic, partition, end in cuts})


async def _ask(exchange: Exchange, faults: ArmedFaults, summary: Summary) -> Verdict:
    bus, verdict = exchange.context.broker.environment.bus, Verdict()
    if faults.gate_address:  # It may have gone while a Fetch waited for records.
        with suppress(MqhostError):  # If the explorer does not answer, serve the client unharmed.
            verdict = await bus.call(faults.gate_address, AtGate(summary), _LONGEST_HOLD_MS)
    if verdict.is_dropped:
        raise CloseConnection("the explorer dropped its request")
    return verdict


def _cut(exchange: Exchange, ends: dict[tuple[str, int], int]) -> None:
    """The client asks again for the rest. Its session keeps looking at a partition that has records."""
    assert exchange.response is not None
    for topic, index, data in partition_entries(exchange.response, exchange.context.image.topics_by_id):
        if (topic, index) in ends and data.records:
            data.records = records_before(data.records, ends[topic, index])


def records_before(batches: bytes, end_offset: int) -> bytes:
    """A batch that spans the offset is split, as its producer could have done. So a point is not a batch."""
    kept = bytearray()
    for header, batch in iter_batches(batches):
        if header.last_offset < end_offset:
            kept += batch
        elif header.base_offset < end_offset:
            records = [record for record in iter_records(batch) if record.offset < end_offset]
            shorter = header._replace(
                last_offset_delta=end_offset - 1 - header.base_offset, record_count=len(records)
            )
            kept += assemble_batch(
                shorter, encode_records(records, header.base_offset, header.base_timestamp)
            )
    return bytes(kept)
