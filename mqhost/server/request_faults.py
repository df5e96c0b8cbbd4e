"""What armed faults do to a request. It stands on the registry alone, so it covers every API."""

from collections.abc import Awaitable, Callable
from copy import copy

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import Delay, Disconnect, ErrorReply, LostReply, _RequestFault
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest, FetchTopic
from mqhost.protocol.messages.metadata import MetadataResponse
from mqhost.protocol.named_resources import named_resources
from mqhost.protocol.schema import Message, Request
from mqhost.server.context import Context
from mqhost.server.handlers.metadata import listed_brokers, live_brokers
from mqhost.server.registry import Api, CloseConnection

Handle = Callable[[Context, Api, Request], Awaitable[Message | None]]


async def handle_under_faults(
    faults: ArmedFaults, context: Context, api: Api, request: Request, handle: Handle
) -> Message | None:
    hits = await _hits(faults, context, api, request)
    ending = next((fault for fault in hits.values() if not isinstance(fault, Delay)), None)
    if isinstance(ending, Disconnect):
        response = None
    elif isinstance(ending, ErrorReply):
        response = _refuse(context, api, request, ErrorCode[ending.error])
    else:
        response = await handle(context, api, request)
    for fault_id, fault in hits.items():
        if isinstance(fault, Delay):
            await faults.hold(fault_id, fault.seconds)
    if isinstance(ending, Disconnect | LostReply):
        raise CloseConnection(f"{ending} hit it")
    return response


async def _hits(
    faults: ArmedFaults, context: Context, api: Api, request: Request
) -> dict[int, _RequestFault]:
    if context.client_id.startswith(OWN_CLIENT_PREFIX):
        return {}
    passed = {id: fault for id, fault in faults.on_requests.items() if _passes(fault, context, api, request)}
    granted = await faults.claim(list(passed), request.API_NAME, context.client_id) if passed else []
    return {id: passed[id] for id in granted}


def _passes(fault: _RequestFault, context: Context, api: Api, request: Request) -> bool:
    if fault.api not in (None, request.API_NAME) or fault.client_id not in (None, context.client_id):
        return False
    if fault.topic is None and fault.group is None:
        return True
    named = named_resources(_in_full(context, request), context.image.topics_by_id)
    return fault.topic in (None, *named.topics) and fault.group in (None, *named.groups)


def _refuse(context: Context, api: Api, request: Request, code: ErrorCode) -> Message:
    response = api.error_reply(_in_full(context, request), code)
    if isinstance(response, MetadataResponse):  # A client that is told of no brokers may never ask again.
        response.brokers = listed_brokers(live_brokers(context))
    if isinstance(request, FetchRequest) and context.fetch_session:
        # The session has missed this request's changes. The reply names none, so the client opens another.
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
