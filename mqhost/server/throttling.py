"""The step that charges a request to its client's quotas, and throttles the client (KIP-219).

A broker that held the reply back would make the client time out and send the request again. So it answers at
once, with `throttle_time_ms`, and then *mutes* the connection: it takes no request from it for that long. A
client that understands the field waits by itself, and one that does not is slowed down all the same.

    Produce   Its records are stored. The whole request counts against producer_byte_rate.
    Fetch     A reply that would pass consumer_byte_rate is sent empty, and its bytes are not counted.
    any       The processor time that it took counts against request_percentage.

Invariant: of several throttle times the longest applies, and not their sum, since all run down together.

The dispatcher runs this step only while some quota exists.
"""

import sys
from collections.abc import Coroutine, Generator
from typing import Any

from mqhost.clock import Clock
from mqhost.config.listeners import OWNER_LISTENER
from mqhost.metadata.quotas import FETCH, PRODUCE, REQUEST
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.codec import encode_chunks
from mqhost.protocol.messages.fetch import FetchResponse
from mqhost.protocol.schema import Message
from mqhost.quotas.manager import Quota, QuotaManager
from mqhost.security.login import ANONYMOUS, Stage
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange, Step
from mqhost.server.registry import CloseConnection

_FETCHES = ("Fetch", "ShareFetch")
_CORRELATION_ID_BYTES = 4
_NS_IN_ONE_PERCENT = 10**7  # Of a second.


def find_quota(context: Context, key: str) -> Quota | None:
    if context.broker.quotas is None or _is_own_client(context):
        return None
    return context.broker.quotas.find(key, context.login.principal.partition(":")[2], context.client_id)


def _is_own_client(context: Context) -> bool:
    """A default quota must not starve the dashboard, or the very command that would delete it.

    A user who has logged in cannot escape a quota by choosing a client id.
    """
    has_own_id = context.client_id.startswith(OWN_CLIENT_PREFIX) and context.login.principal == ANONYMOUS
    return has_own_id or context.listener == OWNER_LISTENER


def throttle(context: Context, quota: Quota, throttle_ms: int) -> None:
    if throttle_ms and context.broker.quotas:
        context.throttle_ms = max(context.throttle_ms, throttle_ms)
        context.broker.quotas.report(quota, context.client_id, throttle_ms)


async def enforce_quotas(exchange: Exchange, quotas: QuotaManager, around: Step) -> None:
    context, api = exchange.context, exchange.request.API_NAME
    if context.is_uncounted:
        await _count_connection(context, quotas)
    if context.login.stage is not Stage.LOGGED_IN:  # Nobody knows yet whose quotas apply.
        return await around(exchange)
    time_quota = find_quota(context, REQUEST)
    fetch_quota = find_quota(context, FETCH) if api in _FETCHES else None
    if fetch_quota:  # A reply larger than a whole window's quota would never get through.
        context.fetch_quota_bytes = int(
            fetch_quota.value * (quotas.window.length_ms - quotas.window.sample_ms) / 1000
        )
    work = _TimedWork(context.broker.environment.clock, _call(around, exchange))
    try:
        await (work if time_quota else work.coroutine)
    finally:
        context.fetch_quota_bytes = sys.maxsize
    response = exchange.response
    if api == "Produce" and (produce_quota := find_quota(context, PRODUCE)):
        throttle(context, produce_quota, quotas.record(produce_quota, len(exchange.frame)))
    if response is None:
        return  # With acks=0 the connection is muted too, though no reply can say so.
    if time_quota:
        throttle_ms = quotas.record(time_quota, work.used_ns / _NS_IN_ONE_PERCENT)
        # At most one sample, so that a single slow request does not cost a client a long wait.
        throttle(context, time_quota, min(throttle_ms, quotas.window.sample_ms))
    if api in _FETCHES:
        exchange.response = response = _charge_fetch(exchange, response, quotas, fetch_quota)
    if context.throttle_ms and "throttle_time_ms" in response.FIELDS:
        vars(response)["throttle_time_ms"] = context.throttle_ms


async def _count_connection(context: Context, quotas: QuotaManager) -> None:
    """A connection past connection_creation_rate is left unanswered for a while, and then closed (KIP-612).

    It is counted at its first request, because only that tells whether it is one of mqhost's own.
    """
    context.is_uncounted = False
    if _is_own_client(context):
        return
    await quotas.admit_connection(context.client_id)
    quota = quotas.find_for_address(context.client_host)
    if quota and (throttle_ms := min(quotas.record(quota, 1), quotas.window.sample_ms)):
        quotas.refund(quota, 1)
        quotas.report(quota, context.client_id, throttle_ms)
        await context.broker.environment.clock.liveness.sleep(throttle_ms)
        raise CloseConnection("its address opens connections too quickly")


def _charge_fetch(
    exchange: Exchange, response: Message, quotas: QuotaManager, quota: Quota | None
) -> Message:
    context = exchange.context
    if quota:
        chunks = encode_chunks(response, context.version, bytearray())
        size_bytes = _CORRELATION_ID_BYTES + sum(map(len, chunks))
        throttle(context, quota, quotas.record(quota, size_bytes))
        if context.throttle_ms:
            quotas.refund(quota, size_bytes)
    if not context.throttle_ms or vars(response)["error_code"]:  # A client must hear of its session's errors.
        return response
    if isinstance(response, FetchResponse):
        return _withhold(exchange, response)
    # As in Kafka, the records of a ShareFetch stay locked until their time is up.
    vars(response).update(responses=[], node_endpoints=[])
    return response


def _withhold(exchange: Exchange, response: FetchResponse) -> FetchResponse:
    """Undo what the broker has noted as sent, so that the client's next fetch gets all of it."""
    context, session = exchange.context, exchange.context.fetch_session
    if session and vars(exchange.request)["session_epoch"] <= 0:
        session.close()  # The reply that opens a session must list every partition.
        context.fetch_session = session = None
    for topic in response.responses:
        known = context.image.topics_by_id.get(topic.topic_id)
        for data in topic.partitions:
            key = (known.name if known else topic.topic, data.partition_index)
            if data.records and (replica := context.broker.replicas.replicas.get(key)):
                replica.bytes_out -= len(data.records)
            if session and (
                wanted := session.wanted.get((topic.topic, topic.topic_id, data.partition_index))
            ):
                wanted.reported_bounds = None
                session.unsettled[wanted] = None
    return FetchResponse(session_id=session.id if session else 0)


async def _call(step: Step, exchange: Exchange) -> None:
    await step(exchange)


class _TimedWork:
    """Awaits a coroutine, and adds up the processor time of its own turns, without those of its waits."""

    def __init__(self, clock: Clock, coroutine: Coroutine[Any, Any, None]) -> None:
        self.coroutine = coroutine
        self.used_ns = 0
        self._clock = clock

    def __await__(self) -> Generator[Any, None, None]:
        interruption: BaseException | None = None
        while True:
            started_ns = self._clock.processor_ns()
            try:
                awaited = self.coroutine.throw(interruption) if interruption else self.coroutine.send(None)
            except StopIteration:
                return
            finally:
                self.used_ns += self._clock.processor_ns() - started_ns
            try:
                interruption = yield awaited
            except BaseException as error:  # Such as a cancellation, which is meant for the coroutine.
                interruption = error
