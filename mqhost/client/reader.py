"""Consuming: alone or in a group, from any position, for ever or to the end."""

import operator
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self, cast

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message
from confluent_kafka.admin import ClusterMetadata  # type: ignore[attr-defined]

from mqhost.client.connection import LEADER_UNSETTLED, TIMEOUT_SECONDS, Settings, connect, patiently
from mqhost.client.errors import ClientError, explained, failure, no_leader, no_partition, not_found
from mqhost.client.positions import END, START, Position, Span, TopicPartition, locate
from mqhost.client.records import Header, Record
from mqhost.real_time import real_seconds

# For a reader that will stop after a few records.
SMALL_READS = {"max.partition.fetch.bytes": 16_384, "queued.min.messages": 1}

_NEW_PARTITION_CHECK_SECONDS = 2.0
_REPLY_TOO_LARGE = re.compile(r"Invalid response size (\d+)")


class Reader:
    """Reads topics, in order within each partition. Use it from one thread, and close it.

    `start` is one position for all, or an offset for each partition that is to be read. In a `group` it
    applies where the group has no offset. With `until_end`, reading stops at the ends as they were when
    it began. Only committed records are read, unless the settings give another `isolation.level`.
    With `lossless`, headers that the library cannot read are an error, and else a placeholder.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str],
        *,
        start: Position | Mapping[TopicPartition, int] = START,
        partitions: Collection[int] = (),
        group: str | None = None,
        until_end: bool = False,
        lossless: bool = False,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self._topics = list(dict.fromkeys(topics))
        self._start = start
        self._group = group
        self._until_end = until_end
        self._lossless = lossless
        self._timeout_seconds = timeout_seconds
        self._doing = f"read {', '.join(self._topics)}"
        self._assigned: set[TopicPartition] | None = None
        self._spans: dict[TopicPartition, Span] = {}  # What `until_end` has yet to read.
        self._offset_count = 0
        self._failure: ClientError | None = None
        self._handed_out: dict[TopicPartition, int] = {}
        self._last_heard = self._last_partition_check = real_seconds()
        self._takes_new_partitions = isinstance(start, Position) and not (partitions or group or until_end)
        self._incremental = settings.get("group.protocol") == "consumer" or "cooperative" in settings.get(
            "partition.assignment.strategy", ""
        )
        defaults = {
            "auto.offset.reset": "earliest",
            "check.crcs": True,  # Brokers serve batches as they lie on disk.
            "fetch.wait.max.ms": 10 if until_end else 100,  # Closing waits for the last fetch.
            "fetch.queue.backoff.ms": 5,
            "fetch.error.backoff.ms": 50,
            "auto.commit.interval.ms": 1000,
        }
        required = {
            # librdkafka requires a group id. Without `group`, we never join it.
            "group.id": group or "mqhost-reader",
            "enable.auto.commit": group is not None,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
        }
        settings = {**defaults, **settings, **required}
        # A callback that referred to this object would keep it and the consumer alive in a cycle.
        self._retried_errors: deque[KafkaError] = deque(maxlen=100)
        self._consumer, metadata = connect(
            Consumer, "reader", settings, timeout_seconds, self._retried_errors.append
        )
        self._retried_errors.clear()
        try:
            with explained(self._doing):
                self._begin(metadata, partitions)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Record]:
        while not self.finished:
            yield from self.poll(0.1)

    @property
    def finished(self) -> bool:
        return self._until_end and self._assigned is not None and not self._spans and not self._failure

    @property
    def is_joining(self) -> bool:
        """Whether it still waits for its group to give it partitions."""
        return self._assigned is None

    @property
    def progress(self) -> tuple[int, int]:
        """With `until_end`: the offsets passed so far, and in all."""
        left = sum(span.end - self._handed_out.get(key, span.start) for key, span in self._spans.items())
        return self._offset_count - left, self._offset_count

    def poll(self, timeout_seconds: float, max_records: int = 1000) -> list[Record]:
        """The records that are ready, after waiting up to the timeout for the first. May be empty."""
        if self._failure is not None:
            raise self._failure
        with explained(self._doing):
            self._check_reply_sizes()
            if self._takes_new_partitions:
                self._take_new_partitions()
            first = self._consumer.poll(timeout_seconds)
            if first is None:
                self._check_patience()
                return []
            self._last_heard = real_seconds()
            # A rebalance may be served inside either call, so each one's result is dealt with at once.
            records: list[Record] = []
            try:
                self._accept([first], records)
                if max_records > 1:
                    self._accept(self._consumer.consume(max_records - 1, 0), records)
            except ClientError as error:
                if not records:
                    raise
                self._failure = error  # Return the good records now, and raise at the next poll.
            return records

    def acknowledge(self) -> None:
        """Let the group commit all that `poll` has returned, soon or on closing."""
        if self._group is not None and self._handed_out:
            with explained(f"commit offsets of group '{self._group}'"):
                self._consumer.store_offsets(offsets=_listed(self._handed_out))

    def commit(self) -> None:
        """Commit all that `poll` has returned now, and raise if the group does not take it."""
        if self._group is not None and self._handed_out:
            with explained(f"commit offsets of group '{self._group}'"):
                self._consumer.commit(offsets=_listed(self._handed_out), asynchronous=False)

    def close(self) -> None:
        self._consumer.close()

    def _begin(self, metadata: ClusterMetadata, partitions: Collection[int]) -> None:
        keys: list[TopicPartition] = []
        for topic in self._topics:
            if topic not in metadata.topics:
                raise not_found("topic", topic, metadata.topics)
            states = metadata.topics[topic].partitions
            for partition in partitions or sorted(states):
                if partition not in states:
                    raise no_partition(topic, partition, len(states))
                if isinstance(self._start, Position) or (topic, partition) in self._start:
                    if states[partition].leader < 0 and (self._until_end or self._start != START):
                        raise no_leader(topic, partition)
                    keys.append((topic, partition))
        if self._group is None:
            self._consumer.assign(self._take(list(dict.fromkeys(keys)), {}))
        else:
            self._consumer.subscribe(self._topics, on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _on_assign(self, consumer: Consumer, given: list[confluent_kafka.TopicPartition]) -> None:
        found = consumer.committed(given, self._timeout_seconds) if given else []
        committed = {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}
        assignment = self._take([(each.topic, each.partition) for each in given], committed)
        (consumer.incremental_assign if self._incremental else consumer.assign)(assignment)

    def _on_revoke(self, consumer: Consumer, taken: list[confluent_kafka.TopicPartition]) -> None:
        for each in taken:
            self._spans.pop((each.topic, each.partition), None)
            self._handed_out.pop((each.topic, each.partition), None)
        if not self._incremental:
            self._assigned = None

    def _take(
        self, keys: list[TopicPartition], committed: Mapping[TopicPartition, int]
    ) -> list[confluent_kafka.TopicPartition]:
        """Note that these partitions are ours, and say where to start in each."""
        self._assigned = {*(self._assigned or ()), *keys}
        if self._start == START and not self._until_end:
            return _listed(dict.fromkeys(keys, OFFSET_BEGINNING) | dict(committed))
        firsts, ends = self._look_up(keys, OFFSET_BEGINNING), self._look_up(keys, OFFSET_END)
        spans = {key: Span(firsts[key], ends[key]) for key in keys}
        if isinstance(self._start, Position):
            by_time = self._look_up(keys, self._start.amount) if self._start.kind == "time" else {}
            offsets = locate(self._start, spans, by_time) | dict(committed)
        else:
            offsets = {key: max(self._start[key], firsts[key]) for key in keys}
        if self._start == END:  # Commit the start, or the group's next run would skip to the end again.
            self._handed_out |= offsets
        if self._until_end:
            unread = {key: Span(offsets[key], ends[key]) for key in keys if offsets[key] < ends[key]}
            self._spans |= unread
            self._offset_count += sum(span.end - span.start for span in unread.values())
        return _listed(offsets)

    def _look_up(self, keys: list[TopicPartition], timestamp: int) -> dict[TopicPartition, int]:
        """ListOffsets. Its timestamps for the two ends equal librdkafka's logical offsets."""
        if not keys:
            return {}
        ask = partial(self._consumer.offsets_for_times, _listed(dict.fromkeys(keys, timestamp)))
        found = patiently(self._consumer, self._timeout_seconds, ask, LEADER_UNSETTLED)
        for each in found:
            if each.error is not None:
                raise failure(f"read {each.topic}-{each.partition}", each.error)
        return {(each.topic, each.partition): each.offset for each in found}

    def _accept(self, messages: list[Message], records: list[Record]) -> None:
        for message in messages:
            error = message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                if self._group is None and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    continue
                is_damage = error.code() == KafkaError._BAD_MSG
                if is_damage and message.topic() is None:
                    continue  # Another reply broke this connection. `_check_reply_sizes` names the cause.
                raise failure(
                    f"read {message.topic()}-{message.partition()}" if is_damage else self._doing, error
                )
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            assert topic is not None and partition is not None and offset is not None
            key = (topic, partition)
            span = self._spans.get(key)
            if self._until_end and span is None:
                continue
            if error is None and (span is None or offset < span.end):
                headers = self._headers(message)
                timestamp = message.timestamp()[1]
                records.append(
                    Record(topic, partition, offset, timestamp, message.key(), message.value(), headers)
                )
                offset += 1
            # The end of a partition may lie past its last record, behind a transaction's marker.
            self._handed_out[key] = offset
            if span is not None and (error is not None or offset >= span.end):
                del self._spans[key]

    def _headers(self, message: Message) -> list[Header]:
        try:
            # For a name that is not UTF-8, confluent-kafka returns a broken list and also sets an exception.
            # Python checks for that only in an indirect call.
            return cast("list[Header]", operator.call(message.headers) or [])
        except (SystemError, UnicodeDecodeError):
            if not self._lossless:
                return [("(headers with a name that is not UTF-8)", None)]
            raise ClientError(
                f"The record at offset {message.offset()} of {message.topic()}-{message.partition()} has a "
                "header whose name is not UTF-8, so it cannot be copied. Skip it, or trim it away."
            ) from None

    def _check_reply_sizes(self) -> None:
        """librdkafka drops the connection at a reply that is too large, and asks again for ever."""
        while self._retried_errors:
            if found := _REPLY_TOO_LARGE.search(self._retried_errors.popleft().str()):
                raise ClientError(
                    f"Cannot {self._doing}: a broker's reply has {int(found[1]):,} bytes. "
                    "Raise this client's receive.message.max.bytes, or leave it out."
                )

    def _check_patience(self) -> None:
        if self._until_end and real_seconds() - self._last_heard > self._timeout_seconds:
            waiting_for = ", ".join(f"{topic}-{partition}" for topic, partition in list(self._spans)[:3])
            if waiting_for:
                raise ClientError(
                    f"Nothing came from {waiting_for} for {self._timeout_seconds:g} s. "
                    "Check that the brokers are up.",
                    "_TIMED_OUT",
                )

    def _take_new_partitions(self) -> None:
        if real_seconds() - self._last_partition_check < _NEW_PARTITION_CHECK_SECONDS:
            return
        with suppress(KafkaException):  # The cluster is unreachable. Try again at the next check.
            for topic in self._topics:
                partitions = self._consumer.list_topics(topic, 0.5).topics[topic].partitions
                assert self._assigned is not None
                if new := {(topic, partition) for partition in partitions} - self._assigned:
                    self._consumer.incremental_assign(_listed(dict.fromkeys(new, OFFSET_BEGINNING)))
                    self._assigned |= new
        self._last_partition_check = real_seconds()


def _listed(offsets: Mapping[TopicPartition, int]) -> list[confluent_kafka.TopicPartition]:
    return [confluent_kafka.TopicPartition(*key, offset) for key, offset in offsets.items()]


def read_records(settings: Settings, topic: str, *, timeout_seconds: float = TIMEOUT_SECONDS) -> list[Record]:
    """Every committed record of a topic, by partition and then offset."""
    with Reader(settings, [topic], until_end=True, timeout_seconds=timeout_seconds) as reader:
        return sorted(reader, key=lambda record: record.partition)
