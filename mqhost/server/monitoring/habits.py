"""Notes how single connections read and write: which go back to a record, and which write one and end.

A client id cannot show this, as every instance of an app has the same one. Each connection has a `Habits`,
which ends with it. A connection that reads on, or keeps writing, costs a comparison for each partition.
"""

from collections.abc import Iterator
from weakref import WeakSet

from mqhost.environment import Environment
from mqhost.metadata.image import Topic
from mqhost.observe.findings.instances import BRIEF_RECORDS, BriefWriter
from mqhost.observe.findings.losses import Miss
from mqhost.observe.findings.stuck import Deliveries, Delivery, Fetching
from mqhost.protocol.messages.fetch import FetchPartition, FetchRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.records.batch import HEADER_BYTES, read_header
from mqhost.server.context import Context
from mqhost.server.fetch_session import MAX_PARTITIONS
from mqhost.server.monitoring.tables import put

_DELIVERIES_KEPT = 8  # Of each offset.
_NOTES_PER_FETCH = 32  # A consumer's first fetch may bring thousands of partitions.
_NEXT_FETCH_WITHIN_MS = 1000


class HabitCollector:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._clock = environment.clock
        self._deliveries: dict[tuple[bytes, int, int], list[Delivery]] = {}  # By topic id, partition, offset.
        self._misses: dict[tuple[str, bytes, int], Miss] = {}
        self._brief_writers: dict[object, tuple[bytes, BriefWriter]] = {}  # By connection, with the topic id.
        self._readers: WeakSet[Context] = WeakSet()
        self._writers: WeakSet[Context] = WeakSet()

    def note_reader(self, context: Context) -> None:
        self._readers.add(context)

    def note_deliveries(
        self, context: Context, request: FetchRequest, sent: list[tuple[Topic, int, bool]]
    ) -> None:
        """`sent` has each partition that the connection got for the first time, or got again (True)."""
        now_ms = self._clock.wall_ms()
        if len(context.habits.last_sent) > MAX_PARTITIONS:  # Most are of topics that have been deleted.
            context.habits.last_sent.clear()
        offsets = self._fetch_offsets(context, request)
        for topic, partition, is_rewind in sent[:_NOTES_PER_FETCH]:
            if (offset := offsets.get((topic.id, partition))) is not None:
                earlier = self._deliveries.get(key := (topic.id, partition, offset), [])
                delivery = Delivery(now_ms, context.client_id, is_rewind)
                put(self._deliveries, key, [*earlier[1 - _DELIVERIES_KEPT :], delivery])

    def note_misses(self, context: Context, request: FetchRequest, missed: list[tuple[Topic, int]]) -> None:
        offsets = self._fetch_offsets(context, request)
        for topic, partition in missed[:_NOTES_PER_FETCH]:
            if (offset := offsets.get((topic.id, partition))) is not None:
                miss = Miss(self._clock.wall_ms(), context.client_id, topic.name, partition, offset)
                put(self._misses, (context.client_id, topic.id, partition), miss)

    def note_early_write(self, context: Context, request: ProduceRequest, is_sound: bool) -> None:
        """Call until the connection has written more than `BRIEF_RECORDS`."""
        habits = context.habits
        if not is_sound:  # The client may reconnect because of this write, and so is not to blame for that.
            habits.written_records = BRIEF_RECORDS + 1
        for written in request.topic_data:
            topic = self._topic(written.name, written.topic_id)
            for data in written.partition_data:
                if habits.written_records > BRIEF_RECORDS:
                    break
                if topic and data.records and len(data.records) >= HEADER_BYTES:
                    header = read_header(data.records)
                    habits.written_records += header.record_count
                    writer = BriefWriter(
                        self._clock.wall_ms(),
                        context.client_id,
                        topic.name,
                        self._environment.broker_id,
                        header.producer_id,
                        header.producer_epoch,
                        habits.written_records,
                        is_closed=False,
                    )
                    put(self._brief_writers, habits.token, (topic.id, writer))
                    self._writers.add(context)
        if habits.written_records > BRIEF_RECORDS:
            self._brief_writers.pop(habits.token, None)

    def deliveries(self) -> list[Deliveries]:
        topics = self._environment.image.topics_by_id
        return [
            Deliveries(topics[topic_id].name, partition, offset, latest)
            for (topic_id, partition, offset), latest in self._deliveries.items()
            if topic_id in topics
        ]

    def misses(self) -> list[Miss]:
        topics = self._environment.image.topics_by_id
        return [miss for (_, topic_id, _), miss in self._misses.items() if topic_id in topics]

    def brief_writers(self) -> list[BriefWriter]:
        still_open = {context.habits.token for context in self._writers if not context.has_hung_up}
        return [
            writer._replace(is_closed=token not in still_open)
            for token, (topic_id, writer) in self._brief_writers.items()
            if topic_id in self._environment.image.topics_by_id
        ]

    def fetching(self) -> list[Fetching]:
        now_ms = self._clock.wall_ms()
        found: dict[tuple[str, str], set[int]] = {}
        for context in self._readers:
            request = context.habits.last_fetch
            if request is None or context.has_hung_up:
                continue
            if now_ms - context.habits.last_fetch_ms < request.max_wait_ms + _NEXT_FETCH_WITHIN_MS:
                for topic, asked in self._wanted(context, request):
                    found.setdefault((context.client_id, topic.name), set()).add(asked.partition)
        return [Fetching(*key, sorted(partitions)) for key, partitions in sorted(found.items())]

    def _topic(self, name: str, topic_id: bytes) -> Topic | None:
        image = self._environment.image
        return image.topics.get(name) or image.topics_by_id.get(topic_id)

    def _fetch_offsets(self, context: Context, request: FetchRequest) -> dict[tuple[bytes, int], int]:
        wanted = self._wanted(context, request)
        return {(topic.id, asked.partition): asked.fetch_offset for topic, asked in wanted}

    def _wanted(self, context: Context, request: FetchRequest) -> Iterator[tuple[Topic, FetchPartition]]:
        """A fetch in a session lists only the partitions that changed, and the session has them all."""
        if session := context.fetch_session:
            for wanted in session.wanted.values():
                if topic := self._topic(wanted.topic, wanted.topic_id):
                    yield topic, wanted.asked
        else:
            for listed in request.topics:
                if topic := self._topic(listed.topic, listed.topic_id):
                    yield from ((topic, asked) for asked in listed.partitions)
