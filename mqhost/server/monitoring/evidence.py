"""Notes the few things about clients' requests that findings need. It draws no conclusions.

It is always on, since `doctor` is asked after the fact. So every table is bounded, and the oldest
entry makes room.
"""

import sys
from collections import deque
from contextlib import suppress
from typing import Any

from mqhost.broker.broker import Broker
from mqhost.metadata.image import Topic
from mqhost.observe.findings.consumers import Commits, Join, OffsetLookup, Read, Start
from mqhost.observe.findings.instances import BRIEF_RECORDS, Takeover
from mqhost.observe.findings.losses import Deleted
from mqhost.observe.findings.producers import Writes
from mqhost.observe.findings.refusals import DamagedLog, Refusal
from mqhost.observe.findings.streams import FIXES, REFUSED, Obstacle
from mqhost.observe.reports import Evidence
from mqhost.protocol.codec import Buffer
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from mqhost.protocol.messages.fetch import FetchRequest, FetchResponse
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from mqhost.protocol.messages.metadata import MetadataResponse
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
)
from mqhost.protocol.messages.produce import ProduceRequest, ProduceResponse
from mqhost.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from mqhost.protocol.schema import Message
from mqhost.records.batch import HEADER_BYTES, NO_PRODUCER_ID, iter_batches
from mqhost.records.compression import DecompressionError, decompress
from mqhost.records.paced_compression import ORDINARY_BATCH_BYTES
from mqhost.records.record import MalformedRecordError, record_spans
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange
from mqhost.server.monitoring.errors import ErrorCollector
from mqhost.server.monitoring.habits import HabitCollector
from mqhost.server.monitoring.tables import MAX_ENTRIES, put

_NEW_TOPICS_PER_PRODUCE = 16  # Each costs a decompression. The others are noted at a later write.
_OFFSETS_PER_LOOKUP = 64
_LATEST, _EARLIEST = -1, -2
_FETCH_FOLLOWS_WITHIN_MS = 35_000  # A fetch is seen when it is answered, which may be after a long poll.
_TELLING_REFUSALS = (
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
)
_TOPOLOGY_REFUSALS = (ErrorCode.INVALID_REQUEST, ErrorCode.STREAMS_INVALID_TOPOLOGY)
_MAX_DETAIL_LENGTH = 500


class EvidenceCollector:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._image = broker.environment.image
        self._clock = broker.environment.clock
        self._starts: deque[Start] = deque(maxlen=MAX_ENTRIES)
        self._unconfirmed: dict[tuple[str, str, int], tuple[int, Start]] = {}  # With the offset it was told.
        self._offset_lookups: deque[OffsetLookup] = deque(maxlen=MAX_ENTRIES)
        self._refusals: dict[tuple[str, str, int], Refusal] = {}
        # The first and the last time, by client and topic id: a recreated topic starts anew.
        self._reads: dict[tuple[str, bytes], list[int]] = {}
        self._joins: dict[tuple[str, str], Join] = {}
        self._writes: dict[bytes, Writes] = {}
        self._commits: dict[str, Commits] = {}
        self._began_reading_ms: dict[str, int] = {}  # By group, until its next commit.
        self._takeovers: deque[Takeover] = deque(maxlen=MAX_ENTRIES)
        self._obstacles: dict[tuple[str, bool], Obstacle] = {}  # By group, and whether it is a refusal.
        self._errors = ErrorCollector(broker.environment)
        self._habits = HabitCollector(broker.environment)
        self._started_ms = self._clock.wall_ms()

    def note(self, exchange: Exchange, has_error: bool) -> None:
        """There is no response if the request takes none, or if its connection was closed."""
        context, request, response = exchange.context, exchange.request, exchange.response
        client_id = context.client_id
        if has_error and response is not None:
            self._on_error(exchange, response)
        # The busiest APIs stay out of the `match`, whose class patterns are slow.
        if type(request) is ProduceRequest:
            if context.habits.written_records <= BRIEF_RECORDS:
                # This runs in the dispatcher's `finally`, so an exception means a closing connection.
                is_sound = not (has_error or exchange.is_faulted or sys.exception())
                self._habits.note_early_write(context, request, is_sound)
            return self._on_produce(request)
        if type(request) is FetchRequest:
            return self._on_fetch(context, request, response if type(response) is FetchResponse else None)
        if type(request) is OffsetCommitRequest or type(request) is TxnOffsetCommitRequest:
            return self._on_commit(request.group_id)
        match request, response:
            case ListOffsetsRequest() as asked, ListOffsetsResponse() as listed:
                self._on_list_offsets(client_id, asked, listed)
            case OffsetFetchRequest(group_id=group), OffsetFetchResponse() as offsets:
                self._on_offset_fetch(client_id, group, offsets)
            case (
                InitProducerIdRequest(transactional_id=str(name)) as claim,
                InitProducerIdResponse(error_code=0, producer_epoch=epoch),
            ) if claim.producer_id == NO_PRODUCER_ID and not (exchange.is_faulted or context.has_hung_up):
                self._takeovers.append(Takeover(self._clock.wall_ms(), client_id, name, epoch))
            case JoinGroupRequest(group_id=group), JoinGroupResponse(error_code=0) as joined:
                self._note_join(client_id, group, joined.member_id)
            case (
                ConsumerGroupHeartbeatRequest(group_id=group, member_epoch=0),
                ConsumerGroupHeartbeatResponse(error_code=0) as member,
            ):  # Under this protocol a member keeps its id when it comes back.
                self._note_join(client_id, group, f"{member.member_id}/{member.member_epoch}")
            case _ if request.API_NAME == "StreamsGroupHeartbeat" and response and not exchange.is_faulted:
                self._on_streams_heartbeat(client_id, request, response)

    def first_offset(self, client_id: str, topic: str, partition: int) -> int | None:
        """Where a client with no commit began. If several share its id, the lowest offset skips nothing."""
        own = (
            s for s in self._starts if (s.client_id, s.topic, s.partition) == (client_id, topic, partition)
        )
        return min((start.offset for start in own), default=None)

    def evidence(self) -> Evidence:
        existing, share = self._image.topics_by_id, self._broker.share_if_used
        return Evidence(
            starts=list(self._starts),
            offset_lookups=list(self._offset_lookups),
            refusals=list(self._refusals.values()),
            reads=[
                Read(client_id, existing[topic_id].name, *times)
                for (client_id, topic_id), times in self._reads.items()
                if topic_id in existing
            ],
            joins=list(self._joins.values()),
            writes=[
                w._replace(batches=dict(w.batches)) for key, w in self._writes.items() if key in existing
            ],
            commits=list(self._commits.values()),
            deliveries=self._habits.deliveries(),
            fetching=self._habits.fetching(),
            misses=self._habits.misses(),
            brief_writers=self._habits.brief_writers(),
            takeovers=list(self._takeovers),
            fencings=list(self._errors.fencings.values()),
            failures=list(self._errors.failures.values()),
            obstacles=list(self._obstacles.values()),
            deletions=self._deletions(),
            archived=[e for e in share.last_archived() if e.time_ms >= self._started_ms] if share else [],
            damaged_logs=[
                DamagedLog(self._broker.environment.broker_id, *key, str(damage))
                for key, damage in self._broker.replicas.mender.damage().items()
            ],
        )

    def _deletions(self) -> list[Deleted]:
        found = [
            Deleted(each.time_ms, *key, each.start_offset, each.end_offset, each.cause)
            for key, replica in self._broker.replicas.replicas.items()
            for each in replica.log.deletions
            if each.time_ms >= self._started_ms
        ]
        return sorted(found)[-MAX_ENTRIES:]

    def _on_error(self, exchange: Exchange, response: Message) -> None:
        context, request = exchange.context, exchange.request
        self._errors.note(exchange, response)
        if exchange.is_faulted:
            return
        match request, response:
            case ProduceRequest() as written, ProduceResponse() as answer:
                self._note_refused_writes(context.client_id, written, answer)
            case FetchRequest() as asked, FetchResponse() as fetched:
                self._on_fetch_error(context, asked, fetched)
            case _, MetadataResponse(topics=topics):
                for topic in topics:
                    if topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and topic.name:
                        self._note_refusal(context.client_id, topic.name, topic.error_code)

    def _on_commit(self, group: str) -> None:
        now_ms, earlier = self._clock.wall_ms(), self._commits.get(group)
        since_ms = self._began_reading_ms.pop(group, earlier.last_ms if earlier else 0)
        put(self._commits, group, Commits(now_ms, group, now_ms - since_ms))

    def _topic(self, name: str, topic_id: bytes) -> Topic | None:
        return self._image.topics.get(name) or self._image.topics_by_id.get(topic_id)

    def _on_produce(self, request: ProduceRequest) -> None:
        new_topics = 0
        for written in request.topic_data:
            if (topic := self._topic(written.name, written.topic_id)) and written.partition_data:
                if (writes := self._writes.get(topic.id)) is None:
                    if (new_topics := new_topics + 1) > _NEW_TOPICS_PER_PRODUCE:
                        continue
                    is_keyed = _has_key(written.partition_data[0].records)
                    writes = put(self._writes, topic.id, Writes(topic.name, is_keyed, {}))
                for data in written.partition_data:
                    if data.index in topic.partitions:
                        writes.batches[data.index] = writes.batches.get(data.index, 0) + 1

    def _note_refused_writes(
        self, client_id: str, request: ProduceRequest, response: ProduceResponse
    ) -> None:
        sizes = {
            (written.name, written.topic_id, data.index): len(data.records or b"")
            for written in request.topic_data
            for data in written.partition_data
        }
        for answered in response.responses:
            topic = self._topic(answered.name, answered.topic_id)
            for outcome in answered.partition_responses:
                code, index = outcome.error_code, outcome.index
                if code in _TELLING_REFUSALS and topic and index in topic.partitions:
                    size_bytes = sizes.get((answered.name, answered.topic_id, index), 0)
                    in_sync = len(topic.partitions[index].isr)
                    self._note_refusal(client_id, topic.name, code, index, size_bytes, in_sync)

    def _note_refusal(self, client_id: str, topic: str, code: int, *details: int) -> None:
        key = (client_id, topic, int(code))
        times = self._refusals[key].times + 1 if key in self._refusals else 1
        put(self._refusals, key, Refusal(self._clock.wall_ms(), *key, times, *details))

    def _on_fetch(self, context: Context, request: FetchRequest, response: FetchResponse | None) -> None:
        client_id, habits, now_ms = context.client_id, context.habits, self._clock.wall_ms()
        if self._unconfirmed:
            self._confirm_starts(client_id, request)
        if habits.last_fetch is None:
            self._habits.note_reader(context)
        habits.last_fetch, habits.last_fetch_ms = request, now_ms
        last_sent, notable = habits.last_sent, []
        for fetched in response.responses if response else ():
            topic = None
            for partition in fetched.partitions:
                if partition.records and (topic := topic or self._topic(fetched.topic, fetched.topic_id)):
                    # A batch begins with its base offset, big-endian, so the bytes compare as the numbers do.
                    key, base_offset = (topic.id, partition.partition_index), bytes(partition.records[:8])
                    earlier = last_sent.get(key)
                    last_sent[key] = base_offset
                    if earlier is None or base_offset <= earlier:
                        notable.append((topic, partition.partition_index, earlier is not None))
            if topic and (times := self._reads.get((client_id, topic.id))):
                times[1] = now_ms
            elif topic:
                put(self._reads, (client_id, topic.id), [now_ms, now_ms])
        if notable:
            self._habits.note_deliveries(context, request, notable)

    def _on_fetch_error(self, context: Context, request: FetchRequest, response: FetchResponse) -> None:
        missed = [
            (topic, partition.partition_index)
            for fetched in response.responses
            for partition in fetched.partitions
            if partition.error_code == ErrorCode.OFFSET_OUT_OF_RANGE
            if (topic := self._topic(fetched.topic, fetched.topic_id))
        ]
        if missed:
            self._habits.note_misses(context, request, missed)

    def _on_list_offsets(
        self, client_id: str, request: ListOffsetsRequest, response: ListOffsetsResponse
    ) -> None:
        asked = {(t.name, p.partition_index): p.timestamp for t in request.topics for p in t.partitions}
        now_ms = self._clock.wall_ms()
        for topic in response.topics:
            for answer in topic.partitions:
                key = (topic.name, answer.partition_index)
                replica = self._broker.replicas.replicas.get(key)
                if answer.error_code or replica is None:
                    continue
                start_offset = replica.log.log_start_offset
                had_read = (client_id, self._image.topics[topic.name].id) in self._reads
                start = Start(now_ms, client_id, *key, 0, had_read, answer.offset)
                if asked.get(key) == _LATEST and answer.offset > start_offset:
                    skipping = start._replace(skipped=answer.offset - start_offset)
                    put(self._unconfirmed, (client_id, *key), (answer.offset, skipping))
                elif asked.get(key) in (_EARLIEST, _LATEST):
                    self._starts.append(start)

    def _confirm_starts(self, client_id: str, request: FetchRequest) -> None:
        """Asking for the end is harmless. It is a skip only if the next fetch begins there."""
        for wanted in request.topics:
            if topic := self._topic(wanted.topic, wanted.topic_id):
                for partition in wanted.partitions:
                    told = self._unconfirmed.pop((client_id, topic.name, partition.partition), None)
                    if told and told[0] == partition.fetch_offset:
                        self._starts.append(told[1])
        too_old_ms = self._clock.wall_ms() - _FETCH_FOLLOWS_WITHIN_MS
        while self._unconfirmed and next(iter(self._unconfirmed.values()))[1].time_ms < too_old_ms:
            del self._unconfirmed[next(iter(self._unconfirmed))]

    def _on_offset_fetch(self, client_id: str, only_group: str, response: OffsetFetchResponse) -> None:
        # Before version 8 a request names one group, and its offsets are at the top of the response.
        answers: list[tuple[str, OffsetFetchResponse | OffsetFetchResponseGroup]]
        answers = [(group.group_id, group) for group in response.groups] or [(only_group, response)]
        for group, answer in answers:
            for found in answer.topics if not answer.error_code else ():
                if topic := self._topic(found.name, getattr(found, "topic_id", b"")):
                    unset = [
                        p.partition_index
                        for p in found.partitions
                        if p.committed_offset < 0 and not p.error_code
                    ]
                    committed = {
                        p.partition_index: p.committed_offset
                        for p in found.partitions[:_OFFSETS_PER_LOOKUP]
                        if p.committed_offset >= 0
                    }
                    now_ms = self._clock.wall_ms()
                    self._offset_lookups.append(
                        OffsetLookup(now_ms, client_id, group, topic.name, unset, committed)
                    )
                    if group not in self._commits and group not in self._began_reading_ms:
                        put(self._began_reading_ms, group, now_ms)

    def _on_streams_heartbeat(self, client_id: str, request: Any, response: Any) -> None:
        """Its messages are not imported, since few clusters need them."""
        group, is_join = request.group_id, request.member_epoch == 0
        if is_join and response.error_code in _TOPOLOGY_REFUSALS:
            self._note_obstacle(client_id, group, REFUSED, response.error_message or "")
        if response.error_code or request.member_epoch < 0:
            return
        if is_join:
            self._obstacles.pop((group, True), None)
            self._note_join(client_id, group, f"{response.member_id}/{response.member_epoch}")
        if told := next((each for each in response.status if each.status_code in FIXES), None):
            self._note_obstacle(client_id, group, told.status_code, told.status_detail)
        else:
            self._obstacles.pop((group, False), None)

    def _note_obstacle(self, client_id: str, group: str, status: int, detail: str) -> None:
        now_ms, earlier = self._clock.wall_ms(), self._obstacles.get(key := (group, status == REFUSED))
        first_ms = earlier.first_ms if earlier and earlier.status == status else now_ms
        put(
            self._obstacles,
            key,
            Obstacle(now_ms, first_ms, group, client_id, status, detail[:_MAX_DETAIL_LENGTH]),
        )

    def _note_join(self, client_id: str, group: str, member: str) -> None:
        if (group, member) not in self._joins:
            join = Join(self._clock.wall_ms(), client_id, group, self._broker.groups.member_count(group))
            put(self._joins, (group, member), join)
            put(self._began_reading_ms, group, join.time_ms)


def _has_key(batches: Buffer | None) -> bool:
    """Whether the first record has one. False if its batch is malformed, or too large to inflate here."""
    with suppress(MalformedRecordError, DecompressionError):
        for header, batch in iter_batches(batches or b""):
            if header.codec and len(batch) > ORDINARY_BATCH_BYTES:
                return False
            data = decompress(header.codec, batch[HEADER_BYTES:], ORDINARY_BATCH_BYTES)
            return next(record_spans(data, 1)).key is not None
    return False
