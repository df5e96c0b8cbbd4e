"""The dead-letter queue (KIP-1191): a topic that gets a letter for each record that a group gives up.

If a member rejects offset 7 of orders-0, the leader stores the record as archiving, produces a letter whose
headers name that offset, and then stores the record as archived. A new leader that finds a record archiving
sends its letter again, so a letter can repeat.

As in Kafka, the record is archived even if its letter cannot be written, and no client hears of that. Here an
event tells of it.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.bus.messages.share import AppendDeadLetters
from mqhost.environment import Environment
from mqhost.metadata.image import Topic
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.records.batch import HEADER_BYTES, BatchHeader, assemble_batch, iter_batches, iter_records
from mqhost.records.record import MalformedRecordError, Record, encode_records
from mqhost.records.validation import validate_produced
from mqhost.replication.manager import ReplicaManager
from mqhost.replication.replica import Replica
from mqhost.share.ranges import Failure, Range
from mqhost.share.reading import read_batches
from mqhost.transactions.peers import Peers

# Apps may match on these, so they are Kafka's.
_MESSAGES = {
    Failure.REJECTED: "Offset rejected by client.",
    Failure.DELIVERY_LIMIT: "Offset delivery count exceeded the threshold.",
}
_BACKOFFS_MS = (1000, 2000, 4000, 8000)  # Between Kafka's five tries.
_COMMIT_TIMEOUT_MS = 5000
_READ_BYTES = 1024 * 1024
_LETTER_WORK = 15  # See `pacing.py`.
_LETTER_OVERHEAD_BYTES = 48  # More than the lengths, offset and timestamp of a letter can take.
_NEVER_TAKEN = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE, ErrorCode.INVALID_RECORD)


class DeadLetters:
    def __init__(self, environment: Environment, replicas: ReplicaManager, peers: Peers) -> None:
        self._environment = environment
        self._replicas = replicas
        self._peers = peers

    async def send(self, group_id: str, source: Replica, ranges: Sequence[Range]) -> None:
        """Return once the letters are committed, or are known to be lost."""
        name = self._environment.group_config(group_id).errors_deadletterqueue_topic_name
        try:
            topic = await self._find_topic(name)
        except ApiError as error:
            return self._report(group_id, source, error)
        max_bytes = self._environment.topic_config(name).max_message_bytes
        letters: list[Record] = []
        size_bytes = HEADER_BYTES
        async for letter in self._letters(group_id, source, ranges):
            if size_bytes + _size_bytes(letter) > max_bytes and letters:
                await self._produce(group_id, source, topic, letters)
                letters, size_bytes = [], HEADER_BYTES
            letters.append(letter._replace(offset=len(letters)))
            size_bytes += _size_bytes(letter)
        if letters:
            await self._produce(group_id, source, topic, letters)

    async def _find_topic(self, name: str) -> Topic:
        environment, config = self._environment, self._environment.config
        if not name.startswith(prefix := config.errors_deadletterqueue_topic_name_prefix):
            message = (
                f"the name {name!r} does not begin with {prefix!r} (errors.deadletterqueue.topic.name.prefix)"
            )
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
        if name not in environment.image.topics and config.errors_deadletterqueue_auto_create_topics_enable:
            topic = NewTopic(name, settings={"errors.deadletterqueue.group.enable": "true"})
            with suppress(NoReplyError):
                await environment.ask(CONTROLLER, CreateTopics([topic], "a share group has dead letters"))
        if name not in environment.image.topics:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"there is no topic {name!r}")
        if not environment.topic_config(name).errors_deadletterqueue_group_enable:
            message = f"the topic {name!r} lacks errors.deadletterqueue.group.enable=true"
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
        return environment.image.topics[name]

    async def _letters(
        self, group_id: str, source: Replica, ranges: Sequence[Range]
    ) -> AsyncIterator[Record]:
        copies = self._environment.group_config(group_id).errors_deadletterqueue_copy_record_enable
        originals, pacer = _Originals(source), Pacer()
        now_ms = self._environment.clock.timestamp_ms()
        for each in ranges:
            assert each.failure
            for offset in range(each.first, each.last + 1):
                facts = {
                    "topic": source.log.topic,
                    "partition": source.log.partition,
                    "offset": offset,
                    "group": group_id,
                    "delivery.count": each.delivery_count,
                    "message": _MESSAGES[each.failure],
                }
                headers = [(f"__dlq.errors.{name}", str(value).encode()) for name, value in facts.items()]
                key, value = await originals.find(offset, pacer) if copies else (None, None)
                yield Record(0, now_ms, key, value, headers)
                await pacer.spend(_LETTER_WORK)

    async def _produce(self, group_id: str, source: Replica, topic: Topic, letters: list[Record]) -> None:
        now_ms, count = letters[0].timestamp, len(letters)
        header = BatchHeader(
            last_offset_delta=count - 1, base_timestamp=now_ms, max_timestamp=now_ms, record_count=count
        )
        batch = bytes(assemble_batch(header, encode_records(letters, 0, now_ms)))
        call = AppendDeadLetters(topic.id, source.log.partition % len(topic.partitions), batch)
        for backoff_ms in (*_BACKOFFS_MS, None):
            try:
                leader = topic.partitions[call.partition].leader
                return await self._peers.call(leader, call, _COMMIT_TIMEOUT_MS + 1000)
            except (ApiError, NoReplyError) as error:
                if backoff_ms is None or (isinstance(error, ApiError) and error.code in _NEVER_TAKEN):
                    return self._report(group_id, source, error)
            await self._environment.clock.liveness.sleep(backoff_ms)
            if source.leader is None:
                return

    async def append(self, call: AppendDeadLetters) -> None:
        """On the leader of the dead-letter topic's partition. The topic's settings apply, as to any write."""
        if (topic := self._environment.image.topics_by_id.get(call.topic_id)) is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID)
        replica = self._replicas.find_leader(topic.name, call.partition)
        now_ms, version = self._environment.clock.wall_ms(), ProduceRequest.VERSIONS[-1]
        records = memoryview(bytearray(call.batch))
        batch = await validate_produced(records, replica.log.config, now_ms, version, Pacer())
        end_offset = replica.append(batch, acks_all=True).last_offset + 1
        await replica.wait_until_committed(end_offset, replica.state.leader_epoch, _COMMIT_TIMEOUT_MS)

    def _report(self, group_id: str, source: Replica, error: Exception) -> None:
        topic, partition = source.key
        text, cause = f"{group_id} archived records of {source.name} with no dead letter", str(error)
        kind = EventKind.DEAD_LETTER_LOST
        self._environment.emit(Event(kind, text, cause, topic=topic, partition=partition, group=group_id))


class _Originals:
    """Finds records by rising offsets, and parses each batch once."""

    def __init__(self, source: Replica) -> None:
        self._log = source.log
        self._records: dict[int, Record] = {}
        self._last_offset = -1

    async def find(self, offset: int, pacer: Pacer) -> tuple[bytes | None, bytes | None]:
        """Its key and value. A record that the log no longer has gives neither."""
        if offset > self._last_offset and not self._log.is_deleted:
            with suppress(ApiError, OSError, MalformedRecordError):
                log = self._log
                read = read_batches(log, (offset, offset), log.high_watermark, _READ_BYTES, at_least_one=True)
                self._records = {}
                for header, batch in iter_batches(read.data):
                    self._last_offset = header.last_offset
                    for record in () if header.is_control else iter_records(batch):
                        self._records[record.offset] = record
                        await pacer.spend(2)
        found = self._records.get(offset)
        return (found.key, found.value) if found else (None, None)


def _size_bytes(letter: Record) -> int:
    headers_bytes = sum(len(name) + len(value or b"") for name, value in letter.headers)
    return len(letter.key or b"") + len(letter.value or b"") + headers_bytes + _LETTER_OVERHEAD_BYTES
