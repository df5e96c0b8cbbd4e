"""The step at which armed faults hit a request, of any API.

`faults/filters.py` says which faults match, the supervisor which of those hit, and `faults/effects.py` does
what they do. To add a request fault, declare it in `mqhost/faults.py` and give it a `case` in `carry_out`.
Its command and its passage over the bus follow from the declaration.
"""

from collections.abc import Awaitable

from mqhost.broker.faults import ArmedFaults
from mqhost.bus.messages.faults import NearMiss
from mqhost.faults import Delay, RequestFault
from mqhost.server.exchange import Exchange, Step
from mqhost.server.registry import CloseConnection


def inject_faults(exchange: Exchange, faults: ArmedFaults, around: Step) -> Awaitable[None]:
    """Run the step that handles the request, unless a fault prevents that."""
    if not faults.watching:
        return around(exchange)
    return _handle_under_faults(exchange, faults, around)


async def _handle_under_faults(exchange: Exchange, faults: ArmedFaults, handle: Step) -> None:
    from mqhost.server.faults.effects import carry_out  # Loaded with the first fault, as the filters are.

    matching = _matching(exchange, faults)
    api, client_id = exchange.request.API_NAME, exchange.context.client_id
    granted = await faults.claim_hits(list(matching), api, client_id) if matching else []
    hits = {id: matching[id] for id in granted}
    exchange.is_faulted = bool(hits)
    closing = None
    try:
        await carry_out(exchange, handle, next((f for f in hits.values() if f.ENDS_REQUEST), None), faults)
    except CloseConnection as error:
        closing = error
    response, exchange.response = exchange.response, None  # The monitor must not see a reply that is lost.
    for fault_id, fault in hits.items():
        if isinstance(fault, Delay):
            await faults.wait_unless_cleared(fault_id, fault.seconds)
    if closing:
        raise closing
    exchange.response = response


def _matching(exchange: Exchange, faults: ArmedFaults) -> dict[int, RequestFault]:
    """The request faults that match. Of the others, note how near this came, in case they never hit."""
    from mqhost.server.faults.filters import Candidate

    candidate, matching = Candidate(exchange), {}
    for fault_id, fault in faults.watching.items():
        misses = candidate.misses(fault)
        if not misses and isinstance(fault, RequestFault):
            matching[fault_id] = fault
        elif (
            fault_id in faults.nearest and (distance := candidate.distance(misses)) < faults.nearest[fault_id]
        ):
            broker_id = exchange.context.broker.environment.broker_id
            faults.report(NearMiss(fault_id, distance, broker_id, candidate.api, candidate.client_id, misses))
    return matching
