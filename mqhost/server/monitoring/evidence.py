"""Notes the few things about clients' requests that findings need. It draws no conclusions.

It is always on, since `doctor` is asked after the fact. So every table is bounded, and the oldest
entry makes room.
"""

from collections import deque
from contextlib import suppress
from typing import TypeVar

from mqhost.broker.broker import Broker
from mqhost.metadata.image import Topic
from mqhost.observe.findings.consumers import Join, OffsetLookup, Read, Start
from mqhost.observe.findings.producers import Writes
from mqhost.observe.findings.refusals import DamagedLog, Refusal
from mqhost.observe.reports import Evidence
from mqhost.protocol.codec import Buffer
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from mqhost.protocol.messages.fetch import FetchRequest, FetchResponse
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
from mqhost.protocol.schema import Message, Request
from mqhost.records.batch import HEADER_BYTES, iter_batches
from mqhost.records.compression import DecompressionError, decompress
from mqhost.records.paced_compression import ORDINARY_BATCH_BYTES
from mqhost.records.record import MalformedRecordError, record_spans

K = TypeVar("K")
V = TypeVar("V")

_MAX_ENTRIES = 500
_NEW_TOPICS_PER_PRODUCE = 16  # Each costs a decompression. The others are noted at a later write.
_LATEST, _EARLIEST = -1, -2
_FETCH_FOLLOWS_WITHIN_MS = 35_000  # A fetch is seen when it is answered, which may be after a long poll.
_TELLING_REFUSALS = (
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
)


def _put(table: dict[K, V], key: K, value: V) -> V:
    table.pop(key, None)
    table[key] = value
    if len(table) > _MAX_ENTRIES:
        del table[next(iter(table))]
    return value


class EvidenceCollector:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._image = broker.environment.image
        self._clock = broker.environment.clock
        self._starts: deque[Start] = deque(maxlen=_MAX_ENTRIES)
        self._unconfirmed: dict[tuple[str, str, int], tuple[int, Start]] = {}  # With the offset it was told.
        self._offset_lookups: deque[OffsetLookup] = deque(maxlen=_MAX_ENTRIES)
        self._refusals: dict[tuple[str, str, int], Refusal] = {}
        self._reads: dict[tuple[str, bytes], Read] = {}  # Keyed by topic id: a recreated topic starts anew.
        self._joins: dict[tuple[str, str], Join] = {}
        self._writes: dict[bytes, Writes] = {}
        self._committing_groups: dict[str, None] = {}

    def note(self, client_id: str, request: Request, response: Message | None) -> None:
        """There is no response if the request takes none, or if its connection was closed."""
        # The two busiest APIs stay out of the `match`, whose class patterns are slow.
        if type(request) is ProduceRequest:
            return self._on_produce(
                client_id, request, response if type(response) is ProduceResponse else None
            )
        if type(request) is FetchRequest:
            return self._on_fetch(client_id, request, response if type(response) is FetchResponse else None)
        match request, response:
            case _, MetadataResponse(topics=topics):
                for topic in topics:
                    if topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and topic.name:
                        self._note_refusal(client_id, topic.name, topic.error_code)
            case ListOffsetsRequest() as asked, ListOffsetsResponse() as listed:
                self._on_list_offsets(client_id, asked, listed)
            case OffsetFetchRequest(group_id=group), OffsetFetchResponse() as offsets:
                self._on_offset_fetch(client_id, group, offsets)
            case OffsetCommitRequest(group_id=group) | TxnOffsetCommitRequest(group_id=group), _:
                _put(self._committing_groups, group, None)
            case JoinGroupRequest(group_id=group), JoinGroupResponse(error_code=0) as joined:
                self._note_join(client_id, group, joined.member_id)
            case (
                ConsumerGroupHeartbeatRequest(group_id=group, member_epoch=0),
                ConsumerGroupHeartbeatResponse(error_code=0) as member,
            ):  # Under this protocol a member keeps its id when it comes back.
                self._note_join(client_id, group, f"{member.member_id}/{member.member_epoch}")

    def evidence(self) -> Evidence:
        existing = self._image.topics_by_id
        return Evidence(
            starts=list(self._starts),
            offset_lookups=list(self._offset_lookups),
            refusals=list(self._refusals.values()),
            reads=[read for (_, topic_id), read in self._reads.items() if topic_id in existing],
            joins=list(self._joins.values()),
            writes=[
                w._replace(batches=dict(w.batches)) for key, w in self._writes.items() if key in existing
            ],
            committing_groups=list(self._committing_groups),
            damaged_logs=[
                DamagedLog(self._broker.environment.broker_id, *key, str(damage))
                for key, damage in self._broker.replicas.mender.damage().items()
            ],
        )

    def _topic(self, name: str, topic_id: bytes) -> Topic | None:
        return self._image.topics.get(name) or self._image.topics_by_id.get(topic_id)

    def _on_produce(self, client_id: str, request: ProduceRequest, response: ProduceResponse | None) -> None:
        new_topics = 0
        for written in request.topic_data:
            if (topic := self._topic(written.name, written.topic_id)) and written.partition_data:
                if (writes := self._writes.get(topic.id)) is None:
                    if (new_topics := new_topics + 1) > _NEW_TOPICS_PER_PRODUCE:
                        continue
                    is_keyed = _has_key(written.partition_data[0].records)
                    writes = _put(self._writes, topic.id, Writes(topic.name, is_keyed, {}))
                for data in written.partition_data:
                    if data.index in topic.partitions:
                        writes.batches[data.index] = writes.batches.get(data.index, 0) + 1
        if response is None:
            return
        for answered in response.responses:
            for outcome in answered.partition_responses:
                if outcome.error_code and outcome.error_code in _TELLING_REFUSALS:
                    return self._note_refused_writes(client_id, request, response)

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
        _put(self._refusals, key, Refusal(self._clock.wall_ms(), *key, times, *details))

    def _on_fetch(self, client_id: str, request: FetchRequest, response: FetchResponse | None) -> None:
        if self._unconfirmed:
            self._confirm_starts(client_id, request)
        for fetched in response.responses if response else ():
            for partition in fetched.partitions:
                if partition.records and (topic := self._topic(fetched.topic, fetched.topic_id)):
                    now_ms, earlier = self._clock.wall_ms(), self._reads.get((client_id, topic.id))
                    first_ms = earlier.first_ms if earlier else now_ms
                    _put(self._reads, (client_id, topic.id), Read(client_id, topic.name, first_ms, now_ms))
                    break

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
                start = Start(now_ms, client_id, *key, 0, had_read)
                if asked.get(key) == _LATEST and answer.offset > start_offset:
                    skipping = start._replace(skipped=answer.offset - start_offset)
                    _put(self._unconfirmed, (client_id, *key), (answer.offset, skipping))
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
                    self._offset_lookups.append(
                        OffsetLookup(self._clock.wall_ms(), client_id, group, topic.name, unset)
                    )

    def _note_join(self, client_id: str, group: str, member: str) -> None:
        if (group, member) not in self._joins:
            join = Join(self._clock.wall_ms(), client_id, group, self._broker.groups.member_count(group))
            _put(self._joins, (group, member), join)


def _has_key(batches: Buffer | None) -> bool:
    """Whether the first record has one. False if its batch is malformed, or too large to inflate here."""
    with suppress(MalformedRecordError, DecompressionError):
        for header, batch in iter_batches(batches or b""):
            if header.codec and len(batch) > ORDINARY_BATCH_BYTES:
                return False
            data = decompress(header.codec, batch[HEADER_BYTES:], ORDINARY_BATCH_BYTES)
            return next(record_spans(data, 1)).key is not None
    return False
