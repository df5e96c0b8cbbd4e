"""What the explorer is told of a request and its reply. What changes nothing is left out."""

from contextlib import suppress
from typing import Any

from mqhost.bus.messages.gate import Entry, Summary
from mqhost.config.listeners import OWNER_LISTENER
from mqhost.groups.consumer_protocol import read_assignment
from mqhost.observe.messages import error_codes, error_name
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.partition_entries import partition_entries
from mqhost.protocol.schema import Message
from mqhost.records.batch import HEADER_BYTES, crc32c, iter_batches, iter_records, read_header
from mqhost.records.record import MalformedRecordError
from mqhost.server.exchange import Exchange

_COMMITS = ("OffsetCommit", "TxnOffsetCommit")
_MEMBERSHIP = (
    "JoinGroup",
    "SyncGroup",
    "Heartbeat",
    "LeaveGroup",
    "ConsumerGroupHeartbeat",
    "StreamsGroupHeartbeat",
)
_SHARING = ("ShareFetch", "ShareAcknowledge")
_WATCHED = {"Produce", "Fetch", "EndTxn", *_COMMITS, *_MEMBERSHIP, *_SHARING}
_MAX_SAMPLE_BYTES = 4096


def summarize_request(exchange: Exchange) -> Summary | None:
    context, api = exchange.context, exchange.request.API_NAME
    request: Any = exchange.request
    is_own = context.client_id.startswith(OWN_CLIENT_PREFIX) or context.listener == OWNER_LISTENER
    if api not in _WATCHED or (is_own and api != "Produce"):  # Their writes are the app's input.
        return None
    summary = Summary(
        api,
        context.broker.environment.broker_id,
        context.client_id,
        context.client_port,
        f"{context.client_software_name} {context.client_software_version}".strip(),
        is_own,
        group=getattr(request, "group_id", None) or "",
        member=getattr(request, "member_id", None) or "",
        transactional_id=getattr(request, "transactional_id", None) or "",
        commits_transaction=api == "EndTxn" and request.committed,
        is_leaving=api == "LeaveGroup" or getattr(request, "member_epoch", 0) < 0,
        acks=getattr(request, "acks", -1),
        reads_committed=api == "Fetch" and request.isolation_level == 1,
    )
    if api == "Produce":
        summary.entries = [_write(exchange, *each) for each in _partitions(exchange, request)]
    elif api in _COMMITS:
        summary.entries = [
            Entry(topic, index, each.committed_offset)
            for topic, index, each in _partitions(exchange, request)
        ]
    elif api in _SHARING:
        from mqhost.server.gate import share

        share.add_request(exchange, summary)
    return summary


def summarize_reply(exchange: Exchange, summary: Summary, response: Message | None) -> Summary | None:
    """Add the reply to its request's summary."""
    reply: Any = response
    summary.is_reply = True
    if summary.api == "Fetch":
        summary.entries = _deliveries(exchange, reply) if reply and not summary.is_lost else []
        return summary if summary.entries else None
    if summary.api in _SHARING:
        from mqhost.server.gate import share

        return share.add_reply(exchange, summary, reply)
    if code := next(filter(None, error_codes(reply)), 0) if reply else 0:
        summary.error = error_name(code)
    if summary.api in _MEMBERSHIP:
        if reply and not summary.error:
            summary.assignor = reply.protocol_name if summary.api == "JoinGroup" else ""
            _add_assignment(exchange, summary, reply)
        is_news = summary.error or summary.is_assignment or summary.assignor or summary.is_leaving
        return summary if is_news else None
    if reply and summary.entries:
        results = {(topic, index): each for topic, index, each in _partitions(exchange, reply)}
        for entry in summary.entries:
            if result := results.get((entry.topic, entry.partition)):
                entry.error = error_name(result.error_code) if result.error_code else ""
                entry.offset = getattr(result, "base_offset", entry.offset)
    return summary


def _partitions(exchange: Exchange, message: Message) -> list[tuple[str, int, Any]]:
    entries = partition_entries(message, exchange.context.image.topics_by_id)
    return [(topic, index, each) for topic, index, each in entries if topic]


def _write(exchange: Exchange, topic: str, partition: int, data: Any) -> Entry:
    entry = Entry(topic, partition)
    if state := exchange.context.image.partition(topic, partition):
        entry.in_sync_replicas = len(state.isr)
    if data.records and len(data.records) >= HEADER_BYTES:
        header = read_header(data.records)
        entry.count, entry.is_idempotent = max(header.record_count, 0), header.producer_id >= 0
        with suppress(MalformedRecordError, StopIteration):  # The handler refuses such a batch.
            first = next(iter_records(data.records))
            content = (first.key or b"") + (first.value or b"")
            entry.digest = crc32c(content)
            if len(content) <= _MAX_SAMPLE_BYTES:
                entry.key, entry.value = first.key, first.value
    return entry


def _deliveries(exchange: Exchange, response: Message) -> list[Entry]:
    filled = [each for each in _partitions(exchange, response) if each[2].records]
    if not filled:
        return []
    session = exchange.context.fetch_session
    if session:
        asked = {(each.known_name, each.asked.partition): each.asked for each in session.wanted.values()}
    else:
        asked = {(topic, index): each for topic, index, each in _partitions(exchange, exchange.request)}
    entries = []
    for topic, index, data in filled:
        start = asked[topic, index].fetch_offset
        spans = [
            (max(header.base_offset, start), header.last_offset + 1)
            for header, _ in iter_batches(data.records)
            if not header.is_control and header.last_offset >= start
        ]
        if spans:
            entries.append(Entry(topic, index, spans=spans))
    return entries


def _add_assignment(exchange: Exchange, summary: Summary, reply: Any) -> None:
    if summary.api == "SyncGroup":
        assignment = read_assignment(bytes(reply.assignment))
        topics = (
            [(each.topic, each.partitions) for each in assignment.assigned_partitions] if assignment else []
        )
    elif summary.api == "ConsumerGroupHeartbeat" and reply.assignment is not None:
        known = exchange.context.image.topics_by_id
        given = reply.assignment.topic_partitions
        topics = [(known[each.topic_id].name, each.partitions) for each in given if each.topic_id in known]
        summary.member = reply.member_id or summary.member
    elif summary.api == "StreamsGroupHeartbeat" and reply.active_tasks is not None:
        topics = _inputs_of_tasks(exchange, summary.group, reply.active_tasks)
    else:
        return
    summary.is_assignment = True
    summary.entries = [Entry(topic, index) for topic, indexes in topics for index in indexes]


def _inputs_of_tasks(exchange: Exchange, group_id: str, tasks: Any) -> list[tuple[str, list[int]]]:
    from mqhost.groups.streams.group import StreamsGroup
    from mqhost.groups.streams.tasks import Role, read_duties

    group = exchange.context.broker.groups.find(group_id)
    if not isinstance(group, StreamsGroup):
        return []
    return [(topic, [index]) for topic, index in group.partitions_of(read_duties(tasks), Role.ACTIVE)]
