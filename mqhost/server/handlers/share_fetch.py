"""ShareFetch: apply a member's acknowledgements, wait until records are available, and lock some for it.

Unlike a Fetch, it names no offset: the leader picks the records (`share/acquisition.py`). The reply holds
whole batches, with ranges that say which of their records are the member's. The client skips the others.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial

from mqhost.groups.modern.partitions import by_topic, flatten
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import share_fetch as api
from mqhost.server import share_requests
from mqhost.server.context import Context
from mqhost.server.registry import SessionHooks, handles
from mqhost.server.share_requests import (
    PARTITION_WORK,
    Acknowledgements,
    acknowledgements_of,
    assemble_reply,
    identify,
    readable_topic,
)
from mqhost.share.acquisition import Acquired, Demand, has_room
from mqhost.share.partition import SharePartition
from mqhost.share.sessions import CLOSING_EPOCH, OPENING_EPOCH, Partition, ShareSession

_BATCH_OPTIMIZED, _RECORD_LIMIT = 0, 1


def _refuse(request: api.ShareFetchRequest, code: int) -> api.ShareFetchResponse:
    if code in share_requests.WHOLE_REQUEST_ERRORS or not (named := acknowledgements_of(request)):
        return api.ShareFetchResponse(error_code=code)
    entries = {
        key: api.PartitionData(
            partition_index=key[1], error_code=code, acknowledge_error_code=code * bool(some)
        )
        for key, some in named.items()
    }
    assemble_reply(response := api.ShareFetchResponse(), entries)
    return response


def _in_full(context: Context, request: api.ShareFetchRequest) -> api.ShareFetchRequest:
    session = context.broker.share.sessions.find(request.group_id or "", request.member_id or "")
    if session is None or request.share_session_epoch <= OPENING_EPOCH:
        return request
    unnamed = (
        session.partitions.keys() - acknowledgements_of(request) - flatten(request.forgotten_topics_data)
    )
    whole = copy(request)
    whole.topics = request.topics + [
        api.FetchTopic(topic_id=topic_id, partitions=[api.FetchPartition(partition_index=i) for i in indexes])
        for topic_id, indexes in by_topic(unnamed).items()
    ]
    return whole


def _skip(context: Context, request: api.ShareFetchRequest) -> None:
    with suppress(ApiError):
        session = _session_for(context, request)
        if request.share_session_epoch == CLOSING_EPOCH:
            context.broker.share.close_session(session)


@handles(api.ShareFetchRequest, versions=(1, 2), error_reply=_refuse, session=SessionHooks(_in_full, _skip))
async def share_fetch(context: Context, request: api.ShareFetchRequest) -> api.ShareFetchResponse:
    """v2 adds the exact limit on records (KIP-1206), and renewals (KIP-1222)."""
    return await share_fetch_with(PendingShareFetch, context, request)


async def share_fetch_with(
    new_fetch: Callable[[Context, api.ShareFetchRequest, ShareSession], "PendingShareFetch"],
    context: Context,
    request: api.ShareFetchRequest,
) -> api.ShareFetchResponse:
    environment = context.broker.environment
    try:
        session = _session_for(context, request)
    except ApiError as error:
        if error.code is ErrorCode.SHARE_SESSION_LIMIT_REACHED:  # Or the client would ask again at once.
            await _Wait(context).until_woken(request.max_wait_ms)
        raise
    acknowledgements = Acknowledgements(context, request, session)
    await acknowledgements.start()
    entries = {}
    if request.share_session_epoch != CLOSING_EPOCH and not request.is_renew_ack:
        entries = await new_fetch(context, request, session).run()
    for key, refusal in (await acknowledgements.finish()).items():
        entry = entries.setdefault(key, api.PartitionData(partition_index=key[1]))
        if refusal:
            entry.acknowledge_error_code, entry.acknowledge_error_message = refusal.code, refusal.message
    lock_ms = environment.group_config(session.group_id).share_record_lock_duration_ms
    assemble_reply(response := api.ShareFetchResponse(acquisition_lock_timeout_ms=lock_ms), entries, context)
    return response


def _session_for(context: Context, request: api.ShareFetchRequest) -> ShareSession:
    group_id, member_id = identify(context, request)
    share, named = context.broker.share, acknowledgements_of(request)
    limits = request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records
    if request.is_renew_ack and any(limits):
        raise ApiError(ErrorCode.INVALID_REQUEST, "A renewal fetches nothing, so its limits must be 0.")
    if request.share_acquire_mode not in (_BATCH_OPTIMIZED, _RECORD_LIMIT):
        raise ApiError(ErrorCode.INVALID_REQUEST, f"There is no acquire mode {request.share_acquire_mode}.")
    if request.share_session_epoch != OPENING_EPOCH:
        session = share.sessions.resume(group_id, member_id, request.share_session_epoch)
        if request.share_session_epoch != CLOSING_EPOCH:
            session.update(named, flatten(request.forgotten_topics_data))
        return session
    if any(named.values()):
        raise ApiError(ErrorCode.INVALID_REQUEST, "The request that opens a session cannot acknowledge.")
    if context.has_hung_up:  # Nothing would ever close the session.
        raise ApiError(ErrorCode.SHARE_SESSION_NOT_FOUND)
    session = share.sessions.open(group_id, member_id, context, context.config.group_share_max_share_sessions)
    context.on_close[group_id] = partial(share.on_connection_closed, context, group_id)
    session.update(named, ())
    return session


class _Wait:
    """A wait that ends early when it is woken, or when the client hangs up."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._woken: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    async def until_woken(self, timeout_ms: int, on_interrupt: Callable[[], None] | None = None) -> None:
        context = self._context
        if context.has_hung_up:
            return
        self._woken = asyncio.get_running_loop().create_future()
        timer = context.broker.environment.clock.liveness.call_later(max(0, timeout_ms), self.wake)
        context.end_share_wait = on_interrupt or self.wake
        try:
            await self._woken
        finally:
            timer.cancel()
            context.end_share_wait = None


class PendingShareFetch:
    """One ShareFetch under way. After a first look at its partitions, it looks only at those with news."""

    def __init__(self, context: Context, request: api.ShareFetchRequest, session: ShareSession) -> None:
        self._context = context
        self._request = request
        self._session = session
        self._environment = environment = context.broker.environment
        self._settings = environment.group_config(session.group_id)
        self._max_bytes = min(request.max_bytes, context.fetch_max_bytes)
        self._deadline_ms = environment.clock.liveness.now_ms() + request.max_wait_ms
        self._entries: dict[Partition, api.PartitionData] = {}
        self._watched: list[SharePartition] = []
        self._changed: dict[SharePartition, None] = {}
        self._ready_bytes: dict[SharePartition, int] = {}
        self._wait = _Wait(context)
        self._pacer = Pacer()
        self._without_waiting = context.broker.logs.page_cache.without_waiting

    async def run(self) -> dict[Partition, api.PartitionData]:
        """The partitions that the reply must list."""
        session = self._session
        session.end_wait = self._wait.wake
        try:
            await self._find_partitions()
            await self._wait_and_acquire()
        finally:
            session.end_wait = None
            for partition in self._watched:
                del partition.watchers[self._on_change]
        for key, must_list in session.partitions.items():
            if entry := self._entries.get(key):
                session.partitions[key] = bool(entry.error_code)
            elif must_list:
                session.partitions[key] = False
                if not self._is_full(key):  # Kafka leaves out a partition whose window is full.
                    self._entries[key] = api.PartitionData(partition_index=key[1])
        return self._entries

    def _is_full(self, key: Partition) -> bool:
        partition = self._context.broker.share.find_partition(self._session.group_id, key)
        return bool(partition and partition.window and not has_room(partition.window, self._settings))

    async def _find_partitions(self) -> None:
        keys = list(self._session.partitions)
        first = self._request.share_session_epoch % max(
            1, len(keys)
        )  # So that each gets its turn to be first.
        for key in keys[first:] + keys[:first]:
            try:
                partition = self._load(readable_topic(self._context, key), key[1])
                partition.watchers[self._on_change] = self._changed[partition] = None
                self._watched.append(partition)
                self._session.known_topic_ids.add(key[0])
            except ApiError as error:
                is_deleted = (
                    error.code is ErrorCode.UNKNOWN_TOPIC_ID and key[0] in self._session.known_topic_ids
                )
                self._fail(key, ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) if is_deleted else error)
            if self._pacer.is_due_after(PARTITION_WORK):
                await self._pacer.give_way()

    def _load(self, topic: str, index: int) -> SharePartition:
        return self._context.broker.share.load_partition(self._session.group_id, topic, index)

    def _on_change(self, partition: SharePartition) -> None:
        self._changed[partition] = None
        self._wait.wake()

    def _stop_waiting(self) -> None:
        self._deadline_ms = 0
        self._wait.wake()

    @property
    def _is_wanted(self) -> bool:
        """Records that were locked for a member that has gone would be stuck until the locks expire."""
        return self._session.is_open and not self._context.has_hung_up

    async def _wait_and_acquire(self) -> None:
        min_bytes = min(self._request.min_bytes, self._max_bytes)
        while self._is_wanted:
            await self._measure(min_bytes)
            left_ms = self._deadline_ms - self._environment.clock.liveness.now_ms()
            has_lost_one = any(partition.failure for partition in self._watched) if self._entries else False
            is_loaded = min_bytes > 0 or all(partition.window for partition in self._watched)
            is_due = left_ms <= 0 or has_lost_one or not self._watched or (min_bytes <= 0 and is_loaded)
            has_enough = sum(self._ready_bytes.values()) >= max(1, min_bytes)
            if ((is_due or has_enough) and await self._acquire()) or is_due:
                return
            if self._changed:
                await self._pacer.give_way()
            else:
                await self._wait.until_woken(left_ms, self._stop_waiting)
            self._settings = self._environment.group_config(self._session.group_id)

    async def _measure(self, min_bytes: int) -> None:
        changed, self._changed = self._changed, {}
        for partition in changed:
            try:
                size_bytes = await self._without_waiting(self._bytes_in, partition, min_bytes)
            except ApiError as error:
                self._fail(partition.replica.link_key, error)
                size_bytes = 0
            if size_bytes:
                self._ready_bytes[partition] = size_bytes
            else:
                self._ready_bytes.pop(partition, None)
            if self._pacer.is_due_after(PARTITION_WORK):
                await self._pacer.give_way()

    def _bytes_in(self, partition: SharePartition, min_bytes: int) -> int:
        return partition.ready_bytes(self._settings, min_bytes)

    async def _acquire(self) -> bool:
        """Return whether there is now anything to tell the client."""
        request, ready, self._ready_bytes = self._request, list(self._ready_bytes), {}
        records_left, bytes_left, has_news = request.max_records, self._max_bytes, False
        for place, partition in enumerate(ready):
            if records_left <= 0 or not self._is_wanted:
                break
            key, is_exact = partition.replica.link_key, request.share_acquire_mode == _RECORD_LIMIT
            demand = Demand(self._session.member_id, records_left, request.batch_size, is_exact)
            max_bytes, is_first = bytes_left // (len(ready) - place), bytes_left == self._max_bytes
            try:
                found = await self._without_waiting(
                    self._acquire_from, partition, demand, max_bytes, is_first
                )
            except ApiError as error:
                self._fail(key, error)
                has_news = True
                continue
            if found:
                records, ranges = found
                acquired = [
                    api.AcquiredRecords(first_offset=first, last_offset=last, delivery_count=count)
                    for first, last, count in ranges
                ]
                entry = api.PartitionData(partition_index=key[1], records=records, acquired_records=acquired)
                self._entries[key], has_news = entry, True
                records_left -= sum(last - first + 1 for first, last, _ in ranges)
                bytes_left -= len(records)
            if self._pacer.is_due_after(5 * PARTITION_WORK + (len(found[0]) >> 9 if found else 0)):
                await self._pacer.give_way()
        return has_news or (bool(ready) and request.max_records <= 0)

    def _acquire_from(
        self, partition: SharePartition, demand: Demand, max_bytes: int, is_first: bool
    ) -> tuple[memoryview, list[Acquired]] | None:
        if not self._is_wanted:  # The member may have left while its records were loaded from the disk.
            return None
        return partition.acquire(demand, self._settings, max_bytes, at_least_one_batch=is_first)

    def _fail(self, key: Partition, error: ApiError) -> None:
        self._entries[key] = api.PartitionData(
            partition_index=key[1], error_code=error.code, error_message=error.message
        )
