"""Producing, with a count of what was and was not acknowledged."""

import time
from collections.abc import Callable, Iterable
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from mqhost.client.connection import TIMEOUT_SECONDS, Settings, connect
from mqhost.client.errors import ClientError, explained, failure, no_partition, not_found, reason_for
from mqhost.client.records import NewRecord
from mqhost.real_time import real_seconds
from mqhost.text import counted

# While Kafka auto-creates a topic, it still answers that the topic is unknown.
_AUTO_CREATION_SECONDS = 2.0
DEFAULT_BATCH_BYTES = 1_000_000
_USUAL_MAX_REQUEST_BYTES = 100 * 1024 * 1024
_MAX_QUEUED_BYTES = 128 * 1024 * 1024  # Of values that await an answer. A larger record goes alone.


class Writer:
    """Writes to one topic. Leaving a `with` block flushes, unless an exception ends it.

    librdkafka cannot split a batch that a broker finds too large, so give the topic's
    `max.message.bytes` as `max_batch_bytes` if it may be below the default.
    """

    def __init__(
        self,
        settings: Settings,
        topic: str,
        *,
        max_batch_bytes: int = DEFAULT_BATCH_BYTES,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self.topic = topic
        self.sent = 0
        self.acknowledged = 0
        self.last_offsets: dict[int, int] = {}  # By partition, of acknowledged records.
        self.oldest_timestamp: int | None = None  # Of the records that brought their own.
        self._first_failure: tuple[KafkaError, int | None] | None = None
        self._stalled = False
        self._queued_bytes = self._largest_bytes = 0
        self._timeout_seconds = timeout_seconds
        acks = str(settings.get("acks", settings.get("request.required.acks", "all")))
        defaults = {
            "enable.idempotence": acks in ("all", "-1"),
            "partitioner": "murmur2_random",  # A key goes where Kafka's own producer would send it.
            "message.max.bytes": 1_000_000_000,  # The topic's limit decides.
            "batch.size": min(max_batch_bytes, DEFAULT_BATCH_BYTES),
            "queue.buffering.max.kbytes": 2**31 - 1,  # It must fit any record. `write` keeps it short.
            "message.timeout.ms": max(10, int(timeout_seconds * 1000)),
            "topic.metadata.refresh.interval.ms": 250,  # Finds a new leader sooner than a retry does.
            "metadata.max.age.ms": 300_000,
        }
        self._producer, metadata = connect(Producer, "writer", {**defaults, **settings}, timeout_seconds)
        self.partition_count = self._await_topic(list(metadata.topics))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        try:
            if exception_type is None:
                self.flush()
        finally:
            self.close()

    def close(self) -> None:
        """Drop whatever is unsent, and the connections."""
        self._producer.purge()
        _serve(self._producer.poll, 0)  # Queued reports refer to this object, and would keep it alive.
        del self._producer

    def write(self, record: NewRecord) -> None:
        """Queue a record. A refused one is counted and reported by `flush`; a timeout ends the writing."""
        if self._stalled:
            self.flush()
        if record.partition is not None and not 0 <= record.partition < self.partition_count:
            self.partition_count = self._await_topic([])
            if not 0 <= record.partition < self.partition_count:
                raise no_partition(self.topic, record.partition, self.partition_count)
        self.sent += 1
        if record.timestamp is not None and record.timestamp > 0:
            self.oldest_timestamp = min(record.timestamp, self.oldest_timestamp or record.timestamp)
        while not self._enqueue(record):
            _serve(self._producer.poll, 0.05)
        if self.sent % 256 == 0:
            _serve(self._producer.poll, 0)

    def flush(self) -> None:
        """Wait for every answer. Raises, with a count, if any record so far was not acknowledged."""
        try:
            while _serve(self._producer.flush, 0.1):  # In short waits, so that Ctrl-C is heard.
                pass
        except KafkaException as exception:
            self._fail(exception.args[0], None)
        if self._first_failure is not None:
            error, partition = self._first_failure
            lost = self.sent - self.acknowledged
            raise ClientError(
                f"{lost:,} of {counted(self.sent, 'record')} for '{self.topic}' "
                f"{'was' if lost == 1 else 'were'} not acknowledged: {self._reason(error, partition)}",
                error.name(),
            )

    def _enqueue(self, record: NewRecord) -> bool:
        """False if the queue has no room yet."""
        size_bytes = len(record.value or b"")
        if self._queued_bytes + size_bytes > _MAX_QUEUED_BYTES and len(self._producer):
            return False
        try:
            self._producer.produce(
                self.topic,
                record.value,
                record.key,
                -1 if record.partition is None else record.partition,
                on_delivery=self._on_delivery,
                # To librdkafka 0 means now, so the nearest time that it can write is 1.
                timestamp=0 if record.timestamp is None else record.timestamp or 1,
                headers=list(record.headers),
            )
            self._queued_bytes += size_bytes
            if size_bytes > self._largest_bytes:
                self._largest_bytes = size_bytes
        except BufferError:
            if len(self._producer):
                return False
            self._fail(KafkaError(KafkaError._QUEUE_FULL), None)  # The settings made the queue smaller.
        except KafkaException as exception:
            self._fail(exception.args[0], None)
        return True

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        self._queued_bytes -= len(message)
        if error is not None:
            self._fail(error, message.partition())
            return
        self.acknowledged += 1
        partition, offset = message.partition(), message.offset()
        if partition is not None and offset is not None:
            self.last_offsets[partition] = offset

    def _fail(self, error: KafkaError, partition: int | None) -> None:
        # A bare _FATAL names no cause, and may come before the error that does.
        if self._first_failure is None or self._first_failure[0].code() == KafkaError._FATAL:
            self._first_failure = (error, partition)
        self._stalled |= error.code() in (KafkaError._MSG_TIMED_OUT, KafkaError._FATAL) or error.fatal()

    def _reason(self, error: KafkaError, partition: int | None) -> str:
        """librdkafka hides what it retried behind a timeout, so look at the partition for the cause."""
        if error.code() != KafkaError._MSG_TIMED_OUT:
            return reason_for(error)
        if self._largest_bytes > _USUAL_MAX_REQUEST_BYTES:  # A broker hangs up on these without an answer.
            return (
                f"time ran out, and a record has {self._largest_bytes:,} bytes. "
                "Check the brokers' socket.request.max.bytes."
            )
        try:
            state = self._producer.list_topics(timeout=1).topics[self.topic].partitions[partition]
        except (KafkaException, KeyError):
            return "time ran out. Check that the brokers are up."
        if state.leader < 0:
            return f"partition {partition} has no leader. Start the brokers that hold it."
        return (
            f"time ran out, with {len(state.isrs)} of partition {partition}'s {len(state.replicas)} replicas "
            "in sync. Check the brokers and min.insync.replicas."
        )

    def _await_topic(self, known_topics: list[str]) -> int:
        deadline = real_seconds() + _AUTO_CREATION_SECONDS
        doing = f"write to '{self.topic}'"
        while True:
            with explained(doing):
                (topic,) = self._producer.list_topics(self.topic, self._timeout_seconds).topics.values()
            if topic.error is None:
                return len(topic.partitions)
            if topic.error.code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE):
                raise failure(doing, topic.error)
            if real_seconds() > deadline:
                raise not_found("topic", self.topic, known_topics)
            time.sleep(0.02)


def _serve(wait: Callable[[float], int], timeout_seconds: float) -> int:
    """Run delivery callbacks. The library loses a Ctrl-C that lands in one, and fails with no exception."""
    try:
        return wait(timeout_seconds)
    except SystemError:
        raise KeyboardInterrupt from None


def write_records(
    settings: Settings,
    topic: str,
    records: Iterable[NewRecord],
    *,
    max_batch_bytes: int = DEFAULT_BATCH_BYTES,
) -> dict[int, int]:
    """Write them all and wait for the answers. Returns the last offset written to each partition."""
    with Writer(settings, topic, max_batch_bytes=max_batch_bytes) as writer:
        for record in records:
            writer.write(record)
    return writer.last_offsets
