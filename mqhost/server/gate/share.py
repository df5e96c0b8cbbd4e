"""Share groups at the gate. Loaded with the first request of one.

One ShareFetch both acknowledges records and asks for more. The explorer is told of these as two things: a
ShareAcknowledge on the way in, and a ShareFetch on the way out if it brings records.
"""

from typing import Any

from mqhost.bus.messages.gate import Entry, Summary
from mqhost.observe.events import Event, EventKind
from mqhost.observe.messages import error_name
from mqhost.records.batch import iter_batches
from mqhost.server.exchange import Exchange
from mqhost.server.share_requests import acknowledgements_of
from mqhost.share.window import AcknowledgeType, runs_of

_FINISHING = (AcknowledgeType.ACCEPT, AcknowledgeType.REJECT)


def add_request(exchange: Exchange, summary: Summary) -> None:
    """Its entries count the records that the request accepts or rejects."""
    request: Any = exchange.request
    topics = exchange.context.image.topics_by_id
    summary.api = "ShareAcknowledge"
    for (topic_id, index), batches in acknowledgements_of(request).items():
        runs = (run for batch in batches for run in runs_of(batch))
        count = sum(last - first + 1 for first, last, kind in runs if kind in _FINISHING)
        if count > 0 and topic_id in topics:
            summary.entries.append(Entry(topics[topic_id].name, index, count=count))


def add_reply(exchange: Exchange, summary: Summary, reply: Any) -> Summary | None:
    topics, deliveries = exchange.context.image.topics_by_id, []
    is_fetch = exchange.request.API_NAME == "ShareFetch"
    for topic in reply.responses if reply else ():
        for each in topic.partitions:
            if code := each.acknowledge_error_code if is_fetch else each.error_code:
                summary.error = error_name(code)
            is_delivered = is_fetch and each.acquired_records and not summary.is_lost
            if is_delivered and topic.topic_id in topics and (spans := _acquired_spans(each)):
                deliveries.append(Entry(topics[topic.topic_id].name, each.partition_index, spans=spans))
    if deliveries:
        summary.api, summary.entries = "ShareFetch", deliveries
    return summary if summary.entries else None


def _acquired_spans(partition: Any) -> list[tuple[int, int]]:
    """Without transactions' markers, which a member acquires but its app never sees."""
    markers = {header.base_offset for header, _ in iter_batches(partition.records) if header.is_control}
    spans = []
    for held in partition.acquired_records:
        start, end = held.first_offset, held.last_offset + 1
        for stop in (*sorted(marker for marker in markers if start <= marker < end), end):
            if start < stop:
                spans.append((start, stop))
            start = stop + 1
    return spans


def expire_locks(exchange: Exchange, summary: Summary, cause: str) -> None:
    """Those that the sender holds on this broker."""
    broker = exchange.context.broker
    broker.share.expire_locks(summary.group, summary.member)
    text = f"The locks of client {summary.client_id!r} in share group {summary.group!r} expired"
    broker.environment.emit(Event(EventKind.LOCKS_EXPIRED, text, cause, group=summary.group))
