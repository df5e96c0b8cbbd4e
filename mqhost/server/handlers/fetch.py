"""Fetch, for consumers: wait until enough records are visible, then answer with the bytes as they are stored.

A consumer sees less than the log holds. Say that the log ends at offset 50, the high watermark is 45, and a
transaction that began at 42 is still open, so that the last stable offset is 42:

    read_uncommitted, from 40:  gets 40-44. Records 45-49 could still be lost in a failover.
    read_committed, from 40:    gets 40-41, and a list of aborted transactions to skip (KIP-98).
    either, from 45:            waits until min_bytes become visible, or max_wait_ms has passed.
    either, from 51:            gets OFFSET_OUT_OF_RANGE.

Invariant: no reply holds a record at or past the high watermark. Replies hold whole batches, so a consumer
may get records from before its offset, which it drops.

`wait` only measures what is visible, and `respond` then reads it. `fetch_session.py` spares both a look at
idle partitions. Unlike in Kafka, followers do not send Fetch requests: see `replication/links/`.
"""

from collections.abc import Callable

from mqhost.metadata.nodes import Endpoint
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.records.batch import offset_after
from mqhost.replication.replica import Replica
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.fetch_session import MAX_PARTITIONS, CachedPartition, FetchSession
from mqhost.server.partition_access import (
    FIRST_VERSION_WITH_TOPIC_IDS,
    leader_hint,
    topic_name,
)
from mqhost.server.registry import handles
from mqhost.tasks import let_others_run

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_OPEN_SESSION, _NO_SESSION = 0, -1
_MAX_INT32 = 2**31 - 1
_DEBUGGING_REPLICA = -2
_PARTITION_WORK = 20  # See `pacing.py`.
# A read_committed fetch walks the batches that it reads from a partition, and lists the aborted transactions
# among them, in one turn of the event loop. The client asks again for the rest.
_MAX_COMMITTED_READ_BYTES = 4 * 1024 * 1024
_REDIRECTS = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)
# Kafka lists partitions with these errors last in its reply.
_TOPIC_ERRORS = (
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)
_SESSION_ERRORS = (
    ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode.INVALID_FETCH_SESSION_EPOCH,
    ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
)


def _refuse(request: FetchRequest, code: int) -> FetchResponse:
    if code in _SESSION_ERRORS:
        return FetchResponse(error_code=code)
    return FetchResponse(responses=refuse_each(request, code, high_watermark=-1).responses)


@handles(FetchRequest, versions=(4, 18), error_reply=_refuse)
async def fetch(context: Context, request: FetchRequest) -> FetchResponse:
    """v7 adds sessions, v9 epochs, v11 reading from followers, v13 topic ids and v16 leader hints."""
    return await fetch_with(PendingFetch, context, request)


async def fetch_with(
    new_pending: Callable[[Context, FetchRequest, FetchSession], "PendingFetch"],
    context: Context,
    request: FetchRequest,
) -> FetchResponse:
    """Faults pass a subclass that gives the consumer less (`server/faults/limited_fetch.py`)."""
    if request.isolation_level not in (_READ_UNCOMMITTED, _READ_COMMITTED):
        code = ErrorCode.UNKNOWN_SERVER_ERROR
        refusal = _refuse(request, code).responses if context.version < FIRST_VERSION_WITH_TOPIC_IDS else []
        return FetchResponse(error_code=code, responses=refusal)
    session = _session_for(context, request)
    session.update(request)
    if not session.wanted and request.session_epoch != _OPEN_SESSION:
        session.id = 0  # A session ends when its client has dropped every partition.
    try:
        pending = new_pending(context, request, session)
        await pending.wait()
        return await pending.respond()
    finally:
        if not session.id or len(session.wanted) > MAX_PARTITIONS or context.has_hung_up:
            session.close()
            context.fetch_session = None


def _session_for(context: Context, request: FetchRequest) -> FetchSession:
    session, uses_topic_ids = context.fetch_session, context.version >= FIRST_VERSION_WITH_TOPIC_IDS
    if request.session_epoch in (_OPEN_SESSION, _NO_SESSION):
        if session:
            session.close()
        opens = request.session_epoch == _OPEN_SESSION
        session_id = context.broker.environment.random.randint(1, _MAX_INT32) if opens else 0
        context.fetch_session = FetchSession(session_id, uses_topic_ids)
        return context.fetch_session
    if session is None or session.id != request.session_id:
        raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    if session.next_epoch != request.session_epoch:
        raise ApiError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
    if session.uses_topic_ids != uses_topic_ids:
        raise ApiError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
    session.next_epoch = session.next_epoch % _MAX_INT32 + 1
    return session


class PendingFetch:
    """One Fetch request under way."""

    def __init__(self, context: Context, request: FetchRequest, session: FetchSession) -> None:
        self._context = context
        self._request = request
        self._session = session
        self._replica_id = request.replica_state.replica_id if request.replica_state else request.replica_id
        self._reads_committed = request.isolation_level == _READ_COMMITTED
        self._max_bytes = min(request.max_bytes, context.fetch_max_bytes)
        self._read_bytes = 0
        is_consumer = self._replica_id < 0
        self._client_rack = request.rack_id if is_consumer and context.config.replica_selector_class else ""
        self._names: dict[tuple[str, bytes], str] = {}  # Of the topics that this client may read.
        self._leaders: dict[int, Endpoint] = {}
        self._examined: dict[CachedPartition, None] = {}
        self._pacer = Pacer()
        self._without_waiting = context.broker.logs.page_cache.without_waiting

    async def wait(self) -> None:
        context, session = self._context, self._session
        min_bytes = min(self._request.min_bytes, self._max_bytes)
        if min_bytes <= 0 or not session.wanted or context.has_hung_up:
            return
        clock = context.broker.environment.clock
        left_ms = self._request.max_wait_ms
        deadline_ms = clock.liveness.now_ms() + left_ms
        visible_bytes: dict[CachedPartition, int] = {}
        total_bytes = 0
        while left_ms > 0 and session.may_wait:
            for wanted in list(session.unsettled):
                measured = await self._without_waiting(
                    self._measure, wanted, min_bytes, after_load=self._names.clear
                )
                if measured is None:
                    return
                replica, size_bytes = measured
                total_bytes += size_bytes - visible_bytes.get(wanted, 0)
                if total_bytes >= min_bytes:
                    return
                visible_bytes[wanted] = size_bytes
                self._examined[wanted] = None
                session.settle(wanted, replica)
                if self._pacer.is_due_after(_PARTITION_WORK):
                    await self._give_turn()
            if not session.unsettled and session.may_wait:  # Either may have changed during a turn.
                await session.wait_for_news(clock, left_ms)
                self._names.clear()
            left_ms = deadline_ms - clock.liveness.now_ms()

    def _measure(self, wanted: CachedPartition, min_bytes: int) -> tuple[Replica, int] | None:
        """The replica and its visible bytes, or None if the client must be told something at once."""
        try:
            replica = self._replica_of(wanted)
            if self._client_rack and self._nearer_replica(wanted, replica) is not None:
                return None
            if wanted.asked.last_fetched_epoch >= 0 and self._divergence(wanted, replica):
                return None
            return replica, self._visible_bytes(wanted, replica, min_bytes)
        except (ApiError, OSError):
            return None

    async def _give_turn(self) -> None:
        await let_others_run()
        self._names.clear()  # A topic may have been deleted meanwhile, and its name given to another.

    async def respond(self) -> FetchResponse:
        session = self._session
        session.unsettled = self._examined | session.unsettled
        news: list[tuple[CachedPartition, PartitionData]] = []
        unknown: list[tuple[CachedPartition, PartitionData]] = []
        for wanted in list(session.unsettled):
            data = await self._without_waiting(self._read, wanted, after_load=self._names.clear)
            bounds = (data.high_watermark, data.log_start_offset)
            has_news = data.records or data.error_code or data.diverging_epoch
            if has_news or data.preferred_read_replica >= 0 or bounds != wanted.reported_bounds:
                wanted.reported_bounds = bounds
                (unknown if data.error_code in _TOPIC_ERRORS else news).append((wanted, data))
            if data.records and self._request.session_epoch > _OPEN_SESSION:
                session.unsettled[wanted] = session.unsettled.pop(
                    wanted
                )  # Last next time, so that all get a turn.
            work = (
                _PARTITION_WORK + (len(data.records or b"") >> 9) + 2 * len(data.aborted_transactions or ())
            )
            if self._pacer.is_due_after(work):
                await self._give_turn()
        response = FetchResponse(session_id=session.id)
        topic: FetchableTopicResponse | None = None
        for wanted, data in news + unknown:
            if topic is None or (topic.topic, topic.topic_id) != (wanted.topic, wanted.topic_id):
                topic = FetchableTopicResponse(topic=wanted.topic, topic_id=wanted.topic_id)
                response.responses.append(topic)
            topic.partitions.append(data)
        for node_id, (host, port) in self._leaders.items():
            rack = self._context.image.rack_of(node_id)
            response.node_endpoints.append(NodeEndpoint(node_id=node_id, host=host, port=port, rack=rack))
        return response

    def _replica_of(self, wanted: CachedPartition) -> Replica:
        context, asked = self._context, wanted.asked
        name = self._names.get((wanted.topic, wanted.topic_id))
        if name is None:
            name = self._names[wanted.topic, wanted.topic_id] = self._readable_name(wanted)
        wanted.known_name = name
        replica = context.broker.replicas.find(name, asked.partition)
        if asked.current_leader_epoch >= 0:
            replica.check_leader_epoch(asked.current_leader_epoch)
        if self._replica_id >= 0:  # What Kafka tells a broker that holds no replica of the partition.
            knows_epoch = asked.current_leader_epoch != -1
            raise ApiError(
                ErrorCode.UNKNOWN_LEADER_EPOCH if knows_epoch else ErrorCode.NOT_LEADER_OR_FOLLOWER
            )
        if context.version < 11 and self._replica_id != _DEBUGGING_REPLICA:
            replica.require_leader()
        return replica

    def _readable_name(self, wanted: CachedPartition) -> str:
        context = self._context
        if self._replica_id >= 0 and not context.allows_on_cluster(Operation.CLUSTER_ACTION):
            raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
        try:
            name = topic_name(context, wanted.topic, wanted.topic_id)
        except ApiError:
            if wanted.known_name is None:
                raise
            if wanted.known_name in context.image.topics:
                raise ApiError(ErrorCode.INCONSISTENT_TOPIC_ID) from None
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) from None
        if self._replica_id < 0:
            context.require(Operation.READ, ResourceType.TOPIC, name)
        return name

    def _nearer_replica(self, wanted: CachedPartition, replica: Replica) -> int | None:
        from mqhost.replication.replica_selector import select_replica

        if replica.leader is None:
            return None
        rack_of = self._context.image.rack_of
        return select_replica(replica.leader, rack_of, self._client_rack, wanted.asked.fetch_offset)

    def _divergence(self, wanted: CachedPartition, replica: Replica) -> EpochEndOffset | None:
        """For a client that gives the epoch of its last record: where its log parts from ours, if at all."""
        asked, log = wanted.asked, replica.log
        epoch, end_offset = log.end_offset_for_epoch(asked.last_fetched_epoch)
        if end_offset < 0 or asked.fetch_offset < log.log_start_offset:
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
        if epoch < asked.last_fetched_epoch or end_offset < asked.fetch_offset:
            return EpochEndOffset(epoch=epoch, end_offset=end_offset)
        return None

    def _visible_end(self, replica: Replica) -> int:
        return replica.log.last_stable_offset if self._reads_committed else replica.log.high_watermark

    def _visible_bytes(self, wanted: CachedPartition, replica: Replica, min_bytes: int) -> int:
        log, offset, end_offset = replica.log, wanted.asked.fetch_offset, self._visible_end(replica)
        if not log.log_start_offset <= offset <= log.log_end_offset:
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
        if offset >= end_offset:
            return 0
        if min_bytes == 1:
            return 1
        return min(log.bytes_between(offset, end_offset), max(wanted.asked.partition_max_bytes, 1))

    def _read(self, wanted: CachedPartition) -> PartitionData:
        asked = wanted.asked
        try:
            replica = self._replica_of(wanted)
            log, end_offset = replica.log, self._visible_end(replica)
            data = PartitionData(
                partition_index=asked.partition,
                high_watermark=log.high_watermark,
                last_stable_offset=log.last_stable_offset,
                log_start_offset=log.log_start_offset,
                aborted_transactions=None,
            )
            if self._client_rack and (nearer := self._nearer_replica(wanted, replica)) is not None:
                data.preferred_read_replica = nearer
                return data
            if self._reads_committed:
                data.aborted_transactions = []
            if asked.last_fetched_epoch >= 0:
                data.diverging_epoch = self._divergence(wanted, replica)
            if data.diverging_epoch is None:
                self._fill(data, wanted, replica, end_offset)
        except ApiError as error:
            return self._refusal(wanted, error.code)
        if self._session.id and asked.fetch_offset >= end_offset and data.diverging_epoch is None:
            self._session.settle(wanted, replica)
        return data

    def _fill(self, data: PartitionData, wanted: CachedPartition, replica: Replica, end_offset: int) -> None:
        offset = wanted.asked.fetch_offset
        if wanted.asked.partition_max_bytes < 0:
            raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR)
        max_bytes = min(wanted.asked.partition_max_bytes, self._max_bytes - self._read_bytes)
        if self._reads_committed:
            max_bytes = min(max_bytes, max(_MAX_COMMITTED_READ_BYTES, self._request.min_bytes))
        try:
            # The first batch comes whole whatever the limits, or a large one would block its reader for ever.
            records = replica.log.read(
                offset,
                max_bytes,
                end_offset=end_offset,
                at_least_one_batch=not self._read_bytes,
                for_consumer=True,
            )
            if records and self._reads_committed:
                data.aborted_transactions = [
                    AbortedTransaction(producer_id=producer_id, first_offset=first_offset)
                    for producer_id, first_offset in replica.log.aborted_transactions(
                        offset, offset_after(records)
                    )
                ]
        except OSError as error:
            raise self._context.broker.replicas.alarm.refusal(replica.key, error, "read") from None
        data.records = records
        self._read_bytes += len(records)
        replica.bytes_out += len(records)

    def _refusal(self, wanted: CachedPartition, code: ErrorCode) -> PartitionData:
        context, partition = self._context, wanted.asked.partition
        if code is ErrorCode.KAFKA_STORAGE_ERROR and context.version < 6:  # Such old clients would not retry.
            code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        data = PartitionData(partition_index=partition, error_code=code, high_watermark=-1)
        if code not in _TOPIC_ERRORS:
            data.aborted_transactions = None
        if code in _REDIRECTS and context.version >= 16:
            name = self._names[wanted.topic, wanted.topic_id]
            data.current_leader = LeaderIdAndEpoch(**leader_hint(context, name, partition, self._leaders))
        return data
