"""The step at which armed faults hit a request, of any API.

To add a request fault, declare it in `mqhost/faults.py` and give it a `case` in `_handle_under_faults`.
Its command and its passage over the bus follow from the declaration.
"""

from collections.abc import Awaitable, Callable
from copy import copy

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import Delay, Disconnect, ErrorReply, LostReply, RequestFault
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest, FetchTopic
from mqhost.protocol.messages.metadata import MetadataResponse
from mqhost.protocol.named_resources import named_resources
from mqhost.protocol.schema import Message, Request
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange
from mqhost.server.handlers.metadata import listed_brokers, live_brokers
from mqhost.server.registry import CloseConnection

Step = Callable[[Exchange], Awaitable[None]]


def inject_faults(exchange: Exchange, faults: ArmedFaults, around: Step) -> Awaitable[None]:
    """Run the step that handles the request, unless a fault prevents that."""
    if not faults.on_requests or exchange.context.client_id.startswith(OWN_CLIENT_PREFIX):
        return around(exchange)
    return _handle_under_faults(exchange, faults, around)


async def _handle_under_faults(exchange: Exchange, faults: ArmedFaults, handle: Step) -> None:
    matching = {id: fault for id, fault in faults.on_requests.items() if _matches(fault, exchange)}
    api, client_id = exchange.request.API_NAME, exchange.context.client_id
    granted = await faults.claim_hits(list(matching), api, client_id) if matching else []
    hits = {id: matching[id] for id in granted}
    exchange.is_faulted = bool(hits)
    must_disconnect = False
    match next((fault for fault in hits.values() if fault.ENDS_REQUEST), None):
        case None:
            await handle(exchange)
        case ErrorReply(error):
            exchange.response = _refuse(exchange, ErrorCode[error])
        case LostReply():
            await handle(exchange)
            must_disconnect = True
        case Disconnect():
            must_disconnect = True
    response, exchange.response = exchange.response, None  # The monitor must not see a reply that is lost.
    for fault_id, fault in hits.items():
        if isinstance(fault, Delay):
            await faults.wait_unless_cleared(fault_id, fault.seconds)
    if must_disconnect:
        raise CloseConnection("a fault hit it")
    exchange.response = response


def _matches(fault: RequestFault, exchange: Exchange) -> bool:
    context, request = exchange.context, exchange.request
    if fault.api not in (None, request.API_NAME) or fault.client_id not in (None, context.client_id):
        return False
    if fault.topic is None and fault.group is None:
        return True
    named = named_resources(_in_full(context, request), context.image.topics_by_id)
    return fault.topic in (None, *named.topics) and fault.group in (None, *named.groups)


def _refuse(exchange: Exchange, code: ErrorCode) -> Message:
    context, request = exchange.context, exchange.request
    response = exchange.api.error_reply(_in_full(context, request), code)
    if isinstance(response, MetadataResponse):  # A client that is told of no brokers may never ask again.
        response.brokers = listed_brokers(live_brokers(context))
    if isinstance(request, FetchRequest) and context.fetch_session:
        # The session has missed this request's changes. The reply has no session id, so the client opens
        # a new session.
        context.fetch_session.close()
        context.fetch_session = None
    return response


def _in_full(context: Context, request: Request) -> Request:
    """A fetch in a session lists only the partitions that changed, yet asks for all of the session's."""
    session = context.fetch_session
    if not isinstance(request, FetchRequest) or session is None:
        return request
    if request.session_id != session.id or request.session_epoch <= 0:
        return request
    asked = {key: wanted.asked for key, wanted in session.wanted.items()}
    asked |= {(t.topic, t.topic_id, each.partition): each for t in request.topics for each in t.partitions}
    for forgotten in request.forgotten_topics_data:
        for partition in forgotten.partitions:
            asked.pop((forgotten.topic, forgotten.topic_id, partition), None)
    topics = {(name, topic_id): FetchTopic(topic=name, topic_id=topic_id) for name, topic_id, _ in asked}
    for (name, topic_id, _), each in asked.items():
        topics[name, topic_id].partitions.append(each)
    whole = copy(request)
    whole.topics = list(topics.values())
    return whole
