"""Consuming as a member of a share group, over connections of our own.

librdkafka's share consumer is missing from most releases that mqhost supports. It also takes whole batches,
so a reader that wanted one record would use up a delivery of all the others, and five such readers would get
them archived. This one asks for an exact number of records (KIP-1206), and accepts all that it was given.
"""

import base64
import socket
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from mqhost.client import direct, share_groups
from mqhost.client.admin import Admin
from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.client.positions import Position
from mqhost.client.records import Record
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import share_acknowledge, share_fetch
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from mqhost.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from mqhost.protocol.schema import Request
from mqhost.real_time import real_seconds
from mqhost.records.batch import checksum, iter_batches, iter_records
from mqhost.records.record import MalformedRecordError

Partition = tuple[bytes, int]  # By its topic's id.

_VERSION = 2  # Of ShareFetch and ShareAcknowledge.
_RECORD_LIMIT, _ACCEPT, _CLOSING_EPOCH = 1, 1, -1
_REPLY_SECONDS = 10.0
_BACKOFF_SECONDS = 0.05
_LONGEST_HEARTBEAT_SECONDS = 1.0
_QUIET_SECONDS = 2.0  # With lag but no record for this long, other members or a transaction hold the rest.
_MUST_REJOIN = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_MEMBER_EPOCH)
_PASSING = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.FENCED_LEADER_EPOCH,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.OFFSET_NOT_AVAILABLE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.SHARE_SESSION_NOT_FOUND,
    ErrorCode.INVALID_SHARE_SESSION_EPOCH,
    ErrorCode.SHARE_SESSION_LIMIT_REACHED,
)


@dataclass
class _Session:
    connection: socket.socket
    epoch: int = 0
    partitions: set[Partition] = field(default_factory=set)
    held: dict[Partition, list[Any]] = field(default_factory=dict)  # The ranges of the last fetch.


class ShareReader:
    """`start` applies to partitions in which the group has never stood, unless it has members."""

    def __init__(
        self, settings: Settings, topics: Sequence[str], group: str, *, start: Position, until_end: bool
    ) -> None:
        direct.require_following(settings, "join a share group")
        self.finished = False
        self.unconfirmed = 0  # How many records were returned, and may yet come again.
        self._settings, self._group, self._until_end = settings, group, until_end
        self._topics = list(dict.fromkeys(topics))
        self._doing = f"read {', '.join(self._topics)} in share group '{group}'"
        self._member_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self._member_epoch, self._heartbeat_due = 0, 0.0
        self._assigned: list[Partition] = []
        self._names: dict[bytes, str] = {}
        self._leaders: dict[Partition, direct.Address] = {}
        self._sessions: dict[direct.Address, _Session] = {}
        self._turn = 0
        with Admin(settings) as admin:
            keys = [key for topic in admin.named_topics(self._topics) for key in topic.select()]
            self._brokers = admin.broker_addresses()
            served = self._ask_any(ApiVersionsRequest(), 0).api_keys
            api_key = share_fetch.ShareFetchRequest.API_KEY
            if not any(each.api_key == api_key and each.max_version >= _VERSION for each in served):
                raise ClientError(f"Cannot {self._doing}: that needs Kafka 4.2 or later.")
            Groups(admin).begin_sharing(group, keys, start)
        self._coordinator: direct.Address | None = None
        self._last_heard = self._last_record = real_seconds()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions.values():
            with suppress(OSError), session.connection:
                session.epoch = _CLOSING_EPOCH
                self._call(session, share_acknowledge.ShareAcknowledgeRequest())
        if self._coordinator and self._member_epoch:
            with suppress(ClientError):
                share_groups.remove_members(
                    self._settings, self._coordinator, self._group, [self._member_id], 2
                )

    @property
    def is_joining(self) -> bool:
        return not self._assigned

    def poll(self, timeout_seconds: float, max_records: int) -> list[Record]:
        """Call `acknowledge` before the next poll. Records that never get one go back to the group."""
        try:
            records = self._poll(timeout_seconds, max_records)
        except ClientError as error:
            if error.code != "_TRANSPORT" or real_seconds() > self._last_heard + TIMEOUT_SECONDS:
                raise
            self._coordinator, self._leaders = None, {}
            time.sleep(_BACKOFF_SECONDS)
            return []
        self._last_heard = real_seconds()
        return records

    def _poll(self, timeout_seconds: float, max_records: int) -> list[Record]:
        if real_seconds() >= self._heartbeat_due:
            self._heartbeat()
        if any(key not in self._leaders for key in self._assigned):
            self._find_leaders()
        by_leader: dict[direct.Address, set[Partition]] = {}
        for key in self._assigned:
            if key in self._leaders:
                by_leader.setdefault(self._leaders[key], set()).add(key)
        leaders = sorted(by_leader)
        for _ in leaders:
            self._turn += 1
            leader = leaders[self._turn % len(leaders)]
            wait_ms = int(1000 * timeout_seconds / len(leaders))
            if records := self._fetch(leader, by_leader[leader], wait_ms, max_records):
                self._last_record = real_seconds()
                return records
        if not leaders:
            time.sleep(_BACKOFF_SECONDS)
        if not self._assigned or any(key not in self._leaders for key in self._assigned):
            self._last_record = real_seconds()  # It is no sign of the end that a partition cannot be read.
        if self._until_end and self._member_epoch:
            self.finished = real_seconds() > self._last_record + _QUIET_SECONDS or self._has_no_lag()
        return []

    def acknowledge(self) -> None:
        """Accept all that the last poll returned, and wait until that is stored."""
        for leader, session in list(self._sessions.items()):
            held, session.held = session.held, {}
            if not held:
                continue
            topics: dict[bytes, list[Any]] = {}
            for (topic_id, index), ranges in held.items():
                batches = [
                    share_acknowledge.AcknowledgementBatch(
                        first_offset=each.first_offset,
                        last_offset=each.last_offset,
                        acknowledge_types=[_ACCEPT],
                    )
                    for each in ranges
                ]
                topics.setdefault(topic_id, []).append(
                    share_acknowledge.AcknowledgePartition(
                        partition_index=index, acknowledgement_batches=batches
                    )
                )
            listed = [share_acknowledge.AcknowledgeTopic(topic_id=t, partitions=p) for t, p in topics.items()]
            with suppress(OSError):
                reply = self._call(session, share_acknowledge.ShareAcknowledgeRequest(topics=listed))
                for topic in reply.responses:
                    for each in topic.partitions:
                        if not (reply.error_code or each.error_code):
                            held.pop((topic.topic_id, each.partition_index), None)
            if held:
                self.unconfirmed += sum(
                    r.last_offset - r.first_offset + 1 for rs in held.values() for r in rs
                )
                self._drop(leader)

    def _heartbeat(self) -> None:
        if self._coordinator is None:
            found = self._ask_any(FindCoordinatorRequest(key=self._group), 2)
            if not self._is_fine(found):
                return
            self._coordinator = found.host, found.port
        request = ShareGroupHeartbeatRequest(
            group_id=self._group,
            member_id=self._member_id,
            member_epoch=self._member_epoch,
            subscribed_topic_names=self._topics,
        )
        reply = direct.call(self._settings, self._coordinator, request, 1, _REPLY_SECONDS)
        if reply.error_code in _MUST_REJOIN:
            self._member_epoch = 0
        elif not self._is_fine(reply):
            self._coordinator = None
        else:
            self._member_epoch = reply.member_epoch
            if reply.assignment is not None:
                given = reply.assignment.topic_partitions
                self._assigned = [(each.topic_id, index) for each in given for index in each.partitions]
            interval = min(reply.heartbeat_interval_ms / 1000, _LONGEST_HEARTBEAT_SECONDS)
            self._heartbeat_due = real_seconds() + (interval if self._assigned else _BACKOFF_SECONDS)

    def _find_leaders(self) -> None:
        topics = [MetadataRequestTopic(name=name) for name in self._topics]
        reply = self._ask_any(MetadataRequest(topics=topics, allow_auto_topic_creation=False), 12)
        brokers = {each.node_id: (each.host, each.port) for each in reply.brokers}
        self._brokers = list(dict.fromkeys([*brokers.values(), *self._brokers]))
        self._names |= {topic.topic_id: topic.name for topic in reply.topics}
        self._leaders = {
            (topic.topic_id, each.partition_index): brokers[each.leader_id]
            for topic in reply.topics
            for each in topic.partitions
            if each.leader_id in brokers
        }

    def _fetch(self, leader: direct.Address, keys: set[Partition], wait_ms: int, count: int) -> list[Record]:
        if leader in self._sessions and not self._sessions[leader].partitions <= keys:
            self._drop(leader)  # It holds no record, so a new session is the simplest way to forget some.
        topics: dict[bytes, list[Any]] = {}
        for topic_id, index in sorted(keys):
            topics.setdefault(topic_id, []).append(share_fetch.FetchPartition(partition_index=index))
        request = share_fetch.ShareFetchRequest(
            max_wait_ms=wait_ms,
            min_bytes=1,
            max_bytes=2**23,
            max_records=count,
            batch_size=count,
            share_acquire_mode=_RECORD_LIMIT,
            topics=[share_fetch.FetchTopic(topic_id=t, partitions=p) for t, p in topics.items()],
        )
        try:
            if leader not in self._sessions:
                self._sessions[leader] = _Session(
                    direct.open_connection(leader, self._settings, _REPLY_SECONDS)
                )
            session = self._sessions[leader]
            session.partitions = keys
            reply = self._call(session, request)
        except OSError:
            reply = None
        if reply is None or not self._is_fine(reply):
            self._drop(leader)
            return []
        records: list[Record] = []
        for topic in reply.responses:
            for data in topic.partitions:
                key = topic.topic_id, data.partition_index
                if not self._is_fine(data):
                    self._leaders.pop(key, None)
                elif data.acquired_records:
                    records += self._acquired(self._names[topic.topic_id], data)
                    session.held[key] = data.acquired_records
        return records

    def _acquired(self, topic: str, data: Any) -> list[Record]:
        """The reply has whole batches, of which only some records are ours."""
        spans = [range(each.first_offset, each.last_offset + 1) for each in data.acquired_records]
        records: list[Record] = []
        for header, batch in iter_batches(data.records):
            try:
                if checksum(batch) != header.crc:
                    raise MalformedRecordError("its checksum is wrong")
                records += (
                    Record(topic, data.partition_index, offset, timestamp, key, value, list(headers))
                    for offset, timestamp, key, value, headers in iter_records(batch)
                    if not header.is_control and any(offset in span for span in spans)
                )
            except MalformedRecordError as error:
                place = f"offset {header.base_offset} of {topic}-{data.partition_index}"
                raise ClientError(f"Cannot read the batch at {place}: {error}.") from None
        return records

    def _has_no_lag(self) -> bool:
        if self._coordinator is None:
            return False
        found = share_groups.progress(self._settings, self._coordinator, self._group, _REPLY_SECONDS)
        lags = {(topic, lag) for (topic, _), (_, lag) in found.items() if topic in self._topics}
        return lags == {(topic, 0) for topic in self._topics}

    def _call(self, session: _Session, request: Any) -> Any:
        request.group_id, request.member_id = self._group, self._member_id
        request.share_session_epoch = session.epoch
        session.epoch += 1
        direct.send(session.connection, request, _VERSION, self._settings.get("client.id", "mqhost-reader"))
        return direct.receive(session.connection, request, _VERSION)

    def _drop(self, leader: direct.Address) -> None:
        if session := self._sessions.pop(leader, None):
            session.connection.close()
        self._leaders = {key: address for key, address in self._leaders.items() if address != leader}
        time.sleep(_BACKOFF_SECONDS)

    def _ask_any(self, request: Request, version: int) -> Any:
        # In turn, so that one broker with stale metadata cannot mislead us.
        self._brokers.append(self._brokers.pop(0))
        for address in self._brokers[:-1]:
            with suppress(ClientError):
                return direct.call(self._settings, address, request, version, _REPLY_SECONDS)
        return direct.call(self._settings, self._brokers[-1], request, version, _REPLY_SECONDS)

    def _is_fine(self, result: Any) -> bool:
        """False after an error that will pass. Any other is raised."""
        if result.error_code in _PASSING:
            time.sleep(_BACKOFF_SECONDS)
            return False
        direct.check(self._doing, result.error_code, result.error_message)
        return True
