"""Notes the few things about clients' requests that findings need. It draws no conclusions.

It is always on, since `doctor` is asked after the fact. So every table is bounded, and the oldest
entry makes room.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from mqhost.environment import Environment
from mqhost.observe.findings.consumers import Join, OffsetLookup, Read, Start
from mqhost.observe.findings.producers import Writes
from mqhost.observe.findings.refusals import Refusal
from mqhost.observe.reports import Evidence
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import HEADER_BYTES, MalformedRecordError, iter_batches, read_varint
from mqhost.records.compression import DecompressionError, decompress
from mqhost.records.paced_compression import ORDINARY_BATCH_BYTES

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


class Witness:
    def __init__(
        self,
        environment: Environment,
        start_offset: Callable[[str, int], int | None],
        member_count: Callable[[str], int],
    ) -> None:
        self._image = environment.image
        self._clock = environment.clock
        self._start_offset = start_offset
        self._member_count = member_count
        self._starts: deque[Start] = deque(maxlen=_MAX_ENTRIES)
        self._unconfirmed: dict[tuple[str, str, int], tuple[int, Start]] = {}  # With the offset it was told.
        self._offset_lookups: deque[OffsetLookup] = deque(maxlen=_MAX_ENTRIES)
        self._refusals: dict[tuple[str, str, int], Refusal] = {}
        self._reads: dict[tuple[str, bytes], Read] = {}  # Keyed by topic id: a namesake starts afresh.
        self._joins: dict[tuple[str, str], Join] = {}
        self._writes: dict[bytes, Writes] = {}
        self._committing_groups: dict[str, None] = {}
        # Each takes a client id, a request and its reply.
        self.hooks: dict[str, Callable[[str, Any, Any], None]] = {
            "Produce": self._on_produce,
            "Fetch": self._on_fetch,
            "ListOffsets": self._on_list_offsets,
            "Metadata": self._on_metadata,
            "OffsetFetch": self._on_offset_fetch,
            "OffsetCommit": self._on_commit,
            "TxnOffsetCommit": self._on_commit,
            "JoinGroup": self._on_join,
            "ConsumerGroupHeartbeat": self._on_consumer_heartbeat,
        }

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
        )

    def _topic(self, name: str, topic_id: bytes) -> Any:
        return self._image.topics.get(name) or self._image.topics_by_id.get(topic_id)

    def _on_produce(self, client_id: str, request: Any, response: Any) -> None:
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
        refused = [
            (answered, outcome)
            for answered in (response.responses if response else ())
            for outcome in answered.partition_responses
            if outcome.error_code and outcome.error_code in _TELLING_REFUSALS
        ]
        if refused:
            self._note_refused_writes(client_id, request, refused)

    def _note_refused_writes(self, client_id: str, request: Any, refused: list[tuple[Any, Any]]) -> None:
        sizes = {
            (written.name, written.topic_id, data.index): len(data.records or b"")
            for written in request.topic_data
            for data in written.partition_data
        }
        for answered, outcome in refused:
            topic = self._topic(answered.name, answered.topic_id)
            if topic and outcome.index in topic.partitions:
                size_bytes = sizes.get((answered.name, answered.topic_id, outcome.index), 0)
                in_sync = len(topic.partitions[outcome.index].isr)
                self._note_refusal(
                    client_id, topic.name, outcome.error_code, outcome.index, size_bytes, in_sync
                )

    def _note_refusal(self, client_id: str, topic: str, code: int, *details: int) -> None:
        key = (client_id, topic, int(code))
        times = self._refusals[key].times + 1 if key in self._refusals else 1
        _put(self._refusals, key, Refusal(self._clock.wall_ms(), *key, times, *details))

    def _on_metadata(self, client_id: str, request: Any, response: Any) -> None:
        for topic in response.topics if response else ():
            if topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and topic.name:
                self._note_refusal(client_id, topic.name, topic.error_code)

    def _on_fetch(self, client_id: str, request: Any, response: Any) -> None:
        if self._unconfirmed:
            self._confirm_starts(client_id, request)
        for fetched in response.responses if response else ():
            if any(partition.records for partition in fetched.partitions) and (
                topic := self._topic(fetched.topic, fetched.topic_id)
            ):
                now_ms, earlier = self._clock.wall_ms(), self._reads.get((client_id, topic.id))
                first_ms = earlier.first_ms if earlier else now_ms
                _put(self._reads, (client_id, topic.id), Read(client_id, topic.name, first_ms, now_ms))

    def _on_list_offsets(self, client_id: str, request: Any, response: Any) -> None:
        asked = {(t.name, p.partition_index): p.timestamp for t in request.topics for p in t.partitions}
        now_ms = self._clock.wall_ms()
        for topic in response.topics if response else ():
            for answer in topic.partitions:
                key = (topic.name, answer.partition_index)
                start_offset = self._start_offset(*key)
                if answer.error_code or start_offset is None:
                    continue
                had_read = (client_id, self._image.topics[topic.name].id) in self._reads
                start = Start(now_ms, client_id, *key, 0, had_read)
                if asked.get(key) == _LATEST and answer.offset > start_offset:
                    skipping = start._replace(skipped=answer.offset - start_offset)
                    _put(self._unconfirmed, (client_id, *key), (answer.offset, skipping))
                elif asked.get(key) in (_EARLIEST, _LATEST):
                    self._starts.append(start)

    def _confirm_starts(self, client_id: str, request: Any) -> None:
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

    def _on_offset_fetch(self, client_id: str, request: Any, response: Any) -> None:
        if response is None:
            return
        # Before version 8 a request names one group, and the answer stands at the top.
        answers = [(group.group_id, group) for group in response.groups] or [(request.group_id, response)]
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

    def _on_commit(self, client_id: str, request: Any, response: Any) -> None:
        _put(self._committing_groups, request.group_id, None)

    def _on_join(self, client_id: str, request: Any, response: Any) -> None:
        if response and not response.error_code:
            self._note_join(client_id, request.group_id, response.member_id)

    def _on_consumer_heartbeat(self, client_id: str, request: Any, response: Any) -> None:
        if request.member_epoch == 0 and response and not response.error_code:
            # Under this protocol a member keeps its id when it comes back.
            self._note_join(client_id, request.group_id, f"{response.member_id}/{response.member_epoch}")

    def _note_join(self, client_id: str, group: str, member: str) -> None:
        if (group, member) not in self._joins:
            join = Join(self._clock.wall_ms(), client_id, group, self._member_count(group))
            _put(self._joins, (group, member), join)


def _has_key(batches: Any) -> bool:
    """Whether the first record has one. False if its batch is malformed, or too large to inflate here."""
    with suppress(MalformedRecordError, DecompressionError, IndexError):
        for header, batch in iter_batches(batches or b""):
            if header.codec and len(batch) > ORDINARY_BATCH_BYTES:
                return False
            data = decompress(header.codec, batch[HEADER_BYTES:], ORDINARY_BATCH_BYTES)
            _, position = read_varint(data, 0)  # The length, which the attributes follow.
            _, position = read_varint(data, position + 1, 64)  # The timestamp.
            _, position = read_varint(data, position)  # The offset.
            return read_varint(data, position)[0] >= 0
    return False
