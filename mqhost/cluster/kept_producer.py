"""The producer behind `Cluster.produce`, which keeps its connections from one call to the next.

A kept librdkafka producer would go on believing old ports, topics and partition counts, and its threads would
not survive a fork. This one has no threads, and a broker refuses its write if the topic's id or leader has
changed. No broker refuses a key in the wrong partition, so before placing a key it asks if the topic grew.

Each connection has a producer id of its own, and any failure ends the connection. So no id outlives a reset,
which drops all connections. A batch whose fate is unknown is sent again unchanged, so it is stored once.
"""

import os
import random
import select
import socket
import time
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from confluent_kafka import KafkaError

from mqhost.client import direct
from mqhost.client.connection import TIMEOUT_SECONDS
from mqhost.client.errors import ClientError, failure, no_leader, no_partition, not_found, reason_for
from mqhost.client.partitioner import partition_for_key
from mqhost.client.records import NewRecord, Record
from mqhost.cluster.session import Session
from mqhost.config.listeners import join_address
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from mqhost.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from mqhost.protocol.schema import Request
from mqhost.real_time import real_seconds
from mqhost.records import record as layout
from mqhost.records.batch import SEQUENCE_MASK, BatchHeader, assemble_batch

_BATCH_BYTES = 500_000
_IDLE_PRODUCERS = 8
_USUAL_MAX_REQUEST_BYTES = 100 * 1024 * 1024
_AUTO_CREATION_SECONDS = 2.0  # While Kafka auto-creates a topic, it still answers that the topic is unknown.
_SILENCE_MS = 200  # After this long with no answer, see whether another broker leads by now.
_LOOKUP_TIMEOUT_SECONDS = 2.0
_RETRY_SECONDS = 0.01
# Adding partitions takes longer than this gap, so it cannot have happened between two writes of such a run.
_RUN_GAP_SECONDS = 0.001
_TRUSTED_SECONDS = 0.02  # Another thread or process may add some during a run, so ask this often even then.
_ISOLATION_CHECK_SECONDS = 0.2  # Well within the time after which an isolated leader is replaced.
_CHECK_REPLICAS = "Check the brokers and min.insync.replicas."
_random = random.SystemRandom()  # Drawing from the `random` module would disturb a test that seeds it.
# These say that the broker has lost track of our producer id, and has stored nothing.
_NEEDS_NEW_ID = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_PRODUCER_ID)
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)
_PASSING = (
    *_NEEDS_NEW_ID,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)


class _Route(NamedTuple):
    topic_id: bytes
    leaders: list[direct.Address | None]  # By partition.


class _TopicReplaced(Exception):
    """The topic was made anew, perhaps with other partitions. What was written went with the old one."""


class _TryAgain(Exception):
    """Its text is the reason to give if time runs out."""


class _Connection:
    def __init__(self, address: direct.Address, settings: dict[str, str]) -> None:
        self.socket = direct.open_connection(address, settings, _LOOKUP_TIMEOUT_SECONDS)
        self.close = weakref.finalize(self, self.socket.close)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(TIMEOUT_SECONDS)
        self.replies = select.poll()
        self.replies.register(self.socket, select.POLLIN)
        self.producer_id: int | None = None
        self.sequences: Counter[tuple[bytes, int]] = Counter()
        self._last_checks: dict[str, tuple[bytes, bytes, _Route]] = {}  # By topic: request, reply and route.

    def route(self, topic: str) -> _Route | None:
        """As this broker knows it, or None if it is silent. Nearly always the reply is the last one again."""
        request, last_reply, route = self._last_checks.get(topic) or (
            direct.framed(_about(topic), 12),
            b"",
            None,
        )
        self.socket.sendall(request)
        if not self.replies.poll(_SILENCE_MS):
            return None
        if (reply := direct.receive_frame(self.socket)) != last_reply:
            route = _route(direct.decoded(reply, _about(topic), 12), topic)
            self._last_checks[topic] = request, reply, route
        return route

    def next_batch(self, topic_id: bytes, partition: int, records: Sequence[NewRecord]) -> bytearray:
        assert self.producer_id is not None
        laid_out = [
            layout.Record(index, each.timestamp or 0, each.key, each.value, each.headers)
            for index, each in enumerate(records)
        ]
        header = BatchHeader(
            last_offset_delta=len(records) - 1,
            base_timestamp=laid_out[0].timestamp,
            max_timestamp=max(each.timestamp for each in laid_out),
            producer_id=self.producer_id,
            producer_epoch=0,
            base_sequence=self.sequences[topic_id, partition] & SEQUENCE_MASK,
            record_count=len(records),
        )
        self.sequences[topic_id, partition] += len(records)
        return assemble_batch(header, layout.encode_records(laid_out, 0, header.base_timestamp))


class _Producer:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._connections: dict[direct.Address, _Connection] = {}
        self._routes: dict[str, _Route] = {}
        self._trusted_until: dict[str, float] = {}
        self._written_at = self._next_isolation_check = 0.0
        self._settings: dict[str, str] = {}
        self._turns: Counter[str] = Counter()  # Records with no key take the partitions in turn.

    def forget(self) -> None:
        for connection in self._connections.values():
            connection.close()
        self._connections.clear()
        self._routes.clear()
        self._trusted_until.clear()

    def write(self, session: Session, topic: str, records: Sequence[NewRecord]) -> list[Record]:
        while True:
            with suppress(_TopicReplaced):
                written = self._place_and_write(session, topic, records)
                self._written_at = real_seconds()
                return written

    def _place_and_write(self, session: Session, topic: str, records: Sequence[NewRecord]) -> list[Record]:
        turn = self._turns[topic]
        self._turns[topic] += len(records)
        route = self._checked_route(session, topic, records, turn)
        by_partition: dict[int, list[int]] = {}
        for index, record in enumerate(records):
            partition = _partition(record, len(route.leaders), turn + index)
            if not 0 <= partition < len(route.leaders):
                raise no_partition(topic, partition, len(route.leaders))
            by_partition.setdefault(partition, []).append(index)
        written: dict[int, Record] = {}
        topic_id = route.topic_id
        try:
            for partition, indexes in by_partition.items():
                chunks = _chunks([records[index] for index in indexes])
                stored = (
                    each
                    for chunk in chunks
                    for each in self._write(session, topic, topic_id, partition, chunk)
                )
                written.update(zip(indexes, stored, strict=True))
        except ClientError as error:
            if len(records) == 1:
                raise
            count = f"{len(written):,} of {len(records):,} records were acknowledged before that."
            raise ClientError(f"{error} {count}", error.code) from None
        return [written[index] for index in range(len(records))]

    def _checked_route(self, session: Session, topic: str, records: Sequence[NewRecord], turn: int) -> _Route:
        """Ask the broker that will get the write. If it is isolated, its old answer misplaces nothing."""
        # An idle connection that has something to read was closed, as by a reset.
        if any(each.replies.poll(0) for each in self._connections.values()):
            self.forget()
        # An isolated broker goes on believing that it leads, and only the controller knows better.
        if real_seconds() > self._next_isolation_check:
            if self._connections and any(each.state == "isolated" for each in session.overview().brokers):
                self.forget()
            self._next_isolation_check = real_seconds() + _ISOLATION_CHECK_SECONDS
        if real_seconds() > self._written_at + _RUN_GAP_SECONDS:
            self._trusted_until.clear()
        if known := self._routes.get(topic):
            partition = _partition(first := records[0], len(known.leaders), turn)
            leader = known.leaders[partition] if 0 <= partition < len(known.leaders) else None
            if leader in self._connections:
                if first.partition is not None or real_seconds() < self._trusted_until.get(topic, 0):
                    return known
                with suppress(OSError, _TryAgain):
                    if self._connections[leader].route(topic) == known:
                        self._trusted_until[topic] = real_seconds() + _TRUSTED_SECONDS
                        return known
                self.forget()
        return self._look_up(session, topic)

    def _look_up(self, session: Session, topic: str) -> _Route:
        """Ask a broker that the controller knows to be up. As for any producer, that may create the topic."""
        deadline = real_seconds() + _AUTO_CREATION_SECONDS
        while True:
            self._settings = session.owner_settings()
            host, _, port = _random.choice(self._settings["bootstrap.servers"].split(",")).rpartition(":")
            try:
                address = host.strip("[]"), int(port)
                with direct.open_connection(address, self._settings, _LOOKUP_TIMEOUT_SECONDS) as connection:
                    direct.send(connection, _about(topic), 12)
                    self._routes[topic] = _route(direct.receive(connection, _about(topic), 12), topic)
                    return self._routes[topic]
            except _TryAgain:
                if real_seconds() > deadline:
                    raise not_found("topic", topic, session.image().topics) from None
            except OSError as error:
                if real_seconds() > deadline + TIMEOUT_SECONDS:
                    raise ClientError(f"Cannot reach the broker at {host}:{port}: {error}.") from None
            time.sleep(_RETRY_SECONDS)

    def _write(
        self, session: Session, topic: str, topic_id: bytes, partition: int, records: Sequence[NewRecord]
    ) -> Iterator[Record]:
        result = self._deliver(session, topic, topic_id, partition, records)
        if result.error_code in _TOO_LARGE and len(records) > 1:
            yield from self._write(session, topic, topic_id, partition, records[: len(records) // 2])
            yield from self._write(session, topic, topic_id, partition, records[len(records) // 2 :])
            return
        if result.error_code:
            raise failure(
                f"write to '{topic}'", KafkaError(result.error_code, *filter(None, [result.error_message]))
            )
        for offset, each in enumerate(records, result.base_offset):
            timestamp = result.log_append_time_ms if result.log_append_time_ms >= 0 else each.timestamp or 0
            yield Record(topic, partition, offset, timestamp, each.key, each.value, list(each.headers))

    def _deliver(
        self, session: Session, topic: str, topic_id: bytes, partition: int, records: Sequence[NewRecord]
    ) -> Any:
        """Send one batch until a leader stores it or refuses it for good. Returns that leader's answer."""
        deadline = real_seconds() + TIMEOUT_SECONDS
        batch = bytearray()
        while True:
            route = self._routes.get(topic) or self._look_up(session, topic)
            if route.topic_id != topic_id:
                raise _TopicReplaced
            try:
                if partition >= len(route.leaders):
                    raise _TryAgain(f"A broker has not heard of partition {partition}.")
                if (leader := route.leaders[partition]) is None:
                    raise _TryAgain(no_leader(topic, partition))
                if leader not in self._connections:
                    self._connections[leader] = _Connection(leader, self._settings)
                connection = self._connections[leader]
                call = partial(self._call, session, topic, partition, leader, deadline)
                if not batch:
                    if connection.producer_id is None:
                        reply = call(
                            InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=-1), 1
                        )
                        if reply.error_code:
                            raise _TryAgain(reason_for(KafkaError(reply.error_code)))
                        connection.producer_id = reply.producer_id
                    batch = connection.next_batch(topic_id, partition, records)
                data = TopicProduceData(
                    topic_id=route.topic_id,
                    partition_data=[PartitionProduceData(index=partition, records=batch)],
                )
                request = ProduceRequest(acks=-1, timeout_ms=int(TIMEOUT_SECONDS * 1000), topic_data=[data])
                (result,) = call(request, 13).responses[0].partition_responses
                if result.error_code:
                    self.forget()  # The batch used up sequence numbers that the broker did not count.
                if result.error_code not in _PASSING:
                    return result
                if result.error_code in _NEEDS_NEW_ID:
                    batch = bytearray()
                raise _TryAgain(f"{reason_for(KafkaError(result.error_code))} {_CHECK_REPLICAS}")
            except (OSError, _TryAgain) as reason:
                self.forget()
                if isinstance(reason, OSError) and len(batch) > _USUAL_MAX_REQUEST_BYTES:
                    advice = (
                        f"A record has {len(batch):,} bytes. Check the brokers' socket.request.max.bytes."
                    )
                    raise ClientError(f"Cannot write to '{topic}': the broker hung up. {advice}") from None
                if real_seconds() > deadline:
                    raise ClientError(
                        f"Cannot write to '{topic}': time ran out. {reason}", "_MSG_TIMED_OUT"
                    ) from None
            time.sleep(_RETRY_SECONDS + min(0.1, (real_seconds() + TIMEOUT_SECONDS - deadline) / 10))

    def _call(
        self,
        session: Session,
        topic: str,
        partition: int,
        leader: direct.Address,
        deadline: float,
        request: Request,
        version: int,
    ) -> Any:
        """Wait for the answer only while that broker leads. A paused or isolated one would never give it."""
        connection = self._connections[leader]
        direct.send(connection.socket, request, version)
        while not connection.replies.poll(_SILENCE_MS):
            if (
                real_seconds() > deadline
                or leader not in self._look_up(session, topic).leaders[partition:][:1]
            ):
                raise _TryAgain(f"The broker at {join_address(*leader)} did not answer. {_CHECK_REPLICAS}")
        return direct.receive(connection.socket, request, version)


def _about(topic: str) -> MetadataRequest:
    return MetadataRequest(topics=[MetadataRequestTopic(name=topic)])


def _route(reply: Any, topic: str) -> _Route:
    (found,) = reply.topics
    if found.error_code in _PASSING:
        raise _TryAgain
    if found.error_code:
        raise failure(f"write to '{topic}'", KafkaError(found.error_code))
    addresses = {broker.node_id: (broker.host, broker.port) for broker in reply.brokers}
    partitions = sorted(found.partitions, key=attrgetter("partition_index"))
    return _Route(bytes(found.topic_id), [addresses.get(each.leader_id) for each in partitions])


def _partition(record: NewRecord, count: int, turn: int) -> int:
    if record.partition is not None:
        return record.partition
    return turn % count if record.key is None or count == 1 else partition_for_key(record.key, count)


def _chunks(records: Sequence[NewRecord]) -> Iterator[Sequence[NewRecord]]:
    start = size_bytes = 0
    for index, record in enumerate(records):
        parts = [record.key, record.value, *(data for _, data in record.headers)]
        size_bytes += (own_bytes := 20 + sum(len(part or b"") for part in parts))
        if size_bytes > _BATCH_BYTES and index > start:
            yield records[start:index]
            start, size_bytes = index, own_bytes
    yield records[start:]


# Those that no thread is using. A fork starts with none, as two processes cannot share a connection.
_idle: weakref.WeakKeyDictionary[Session, list[_Producer]] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_idle.clear)


def write(session: Session, topic: str, records: Sequence[NewRecord]) -> list[Record]:
    """Write them with `acks=all`, and return them with their places. Each must have a timestamp."""
    idle = _idle.setdefault(session, [])
    try:
        producer = idle.pop()
    except IndexError:
        producer = _Producer()
    try:
        return producer.write(session, topic, records) if records else []
    except BaseException:
        producer.forget()  # After Ctrl-C, say, an answer may still be on its way.
        raise
    finally:
        if len(idle) < _IDLE_PRODUCERS:
            idle.append(producer)
