"""One group's share-partition on the partition's leader. It does the IO for a `Window`.

It is made by the group's first fetch: it reads the stored state, which fences any earlier leader, and starts
where `share.auto.offset.reset` says if no start offset is stored. From then on each acknowledgement, release
and expiry is one write to the share coordinator.

Invariant: a member hears that its acknowledgement succeeded only once that write is committed. A copy whose
write is fenced, or whose broker stops leading, ends for good, and the next fetch loads a new one.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from mqhost.bus.messages.share import StateAction, StateOperation, StateResult
from mqhost.clock import Timer
from mqhost.config.group import GroupConfig, reset_duration_ms
from mqhost.disk.time_lookup import first_offset_within
from mqhost.environment import Environment
from mqhost.observe.findings.archived import Archived
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.replica import Replica
from mqhost.replication.storage_alarm import StorageAlarm
from mqhost.share import acquisition
from mqhost.share.acquisition import Acquired, Demand
from mqhost.share.dead_letters import DeadLetters
from mqhost.share.persister import Persister
from mqhost.share.ranges import Failure, Range, RecordState
from mqhost.share.reading import aborted_batches, read_batches
from mqhost.share.window import Acknowledgement, Window

_REMEMBERED_FAILURES = 100
# What a client is told when the share coordinator refuses. Any other refusal is UNKNOWN_SERVER_ERROR.
_CLIENT_ERRORS: dict[int, ErrorCode] = {
    ErrorCode.COORDINATOR_NOT_AVAILABLE: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.FENCED_LEADER_EPOCH: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.FENCED_STATE_EPOCH: ErrorCode.NOT_LEADER_OR_FOLLOWER,
}

Write = asyncio.Task[ApiError | None]  # Its result is the refusal, if there is one.


@dataclass
class PartitionHost:
    """What the share-partitions of one broker have in common."""

    environment: Environment
    alarm: StorageAlarm
    persister: Persister
    dead_letters: DeadLetters
    # By group id, then by topic id and partition.
    partitions: dict[str, dict[tuple[bytes, int], "SharePartition"]] = field(default_factory=dict)
    archived: deque[Archived] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_FAILURES))


class SharePartition:
    def __init__(self, host: PartitionHost, group_id: str, replica: Replica) -> None:
        self.group_id = group_id
        self.replica = replica
        self.window: Window | None = None  # None until the state is loaded.
        self.failure: ApiError | None = None  # Why this copy has ended, if it has.
        # Each is called when a fetch may have something new to get.
        self.watchers: dict[Callable[[SharePartition], None], None] = {}
        self.writes: set[Write] = set()
        self._host = host
        self._environment = host.environment
        self._kafka_time = host.environment.clock.kafka
        self._leader_epoch = self._seen_leader_epoch = replica.state.leader_epoch
        self._state_epoch = 0
        self._marker_offsets: frozenset[int] = frozenset()  # Of the transaction markers in the window.
        self._timer: Timer | None = None
        self._timer_due_ms: int | None = None
        host.partitions.setdefault(group_id, {})[replica.link_key] = self
        replica.watchers[self._on_replica_changed] = None
        self._environment.tasks.spawn(self._load())

    @property
    def settings(self) -> GroupConfig:
        return self._environment.group_config(self.group_id)

    # Beginning and ending

    async def _load(self) -> None:
        read = StateOperation(StateAction.READ, self.group_id, *self.replica.link_key, 0, self._leader_epoch)
        [stored] = await self._host.persister.run([read])
        try:
            if stored.error_code:
                raise _client_error(stored)
            start_offset = stored.start_offset if stored.start_offset >= 0 else await self._reset_offset()
        except ApiError as error:
            return self.close(error)
        except OSError as error:
            return self.close(self._host.alarm.refusal(self.replica.key, error, "read"))
        if self.failure is None:
            self._state_epoch = stored.state_epoch
            self.window = Window(start_offset, stored.batches)
            limit = self.settings.share_delivery_count_limit
            for each in self.window.ranges:
                if each.state is RecordState.ARCHIVING:  # The last leader may not have written its letters.
                    each.failure = Failure.REJECTED if each.delivery_count < limit else Failure.DELIVERY_LIMIT
            self._send_dead_letters(self.window.ranges)
            self._wake()

    async def _reset_offset(self) -> int:
        log, strategy = self.replica.log, self.settings.share_auto_offset_reset
        if strategy == "earliest":
            return log.log_start_offset
        if strategy == "latest":
            if log.high_watermark >= self.replica.require_leader().epoch_start_offset:  # See KIP-207.
                return log.high_watermark
        else:
            wall_ms = self._environment.clock.wall_ms()
            offset = await first_offset_within(log, reset_duration_ms(strategy), wall_ms, Pacer())
            if offset is not None and offset < log.high_watermark:
                return offset
        raise ApiError(
            ErrorCode.OFFSET_NOT_AVAILABLE, f"No offset fits share.auto.offset.reset={strategy} yet."
        )

    def close(self, reason: ApiError) -> None:
        if self.failure is not None:
            return
        self.failure = reason
        self._set_timer(None)
        of_group = self._host.partitions[self.group_id]
        del of_group[self.replica.link_key]
        if not of_group:
            del self._host.partitions[self.group_id]
        # Later, since the replica may be calling its watchers right now.
        asyncio.get_running_loop().call_soon(self.replica.watchers.pop, self._on_replica_changed)
        self._wake()

    def _on_replica_changed(self, replica: Replica) -> None:
        # If an epoch was skipped, another broker may have led in it, and changed the state.
        if replica.leader is None or replica.state.leader_epoch > self._seen_leader_epoch + 1:
            return self.close(ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER))
        self._seen_leader_epoch = replica.state.leader_epoch
        self._wake()

    def _wake(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    # Fetching

    def _visible_end(self, settings: GroupConfig) -> int:
        log = self.replica.log
        return (
            log.last_stable_offset
            if settings.share_isolation_level == "read_committed"
            else log.high_watermark
        )

    def ready_bytes(self, settings: GroupConfig, min_bytes: int) -> int:
        """How much the log has for a fetch. It is measured exactly only if `min_bytes` makes that matter."""
        if self.failure:
            raise ApiError(self.failure.code, self.failure.message)
        if (window := self.window) is None:
            return 0
        log, end_offset = self.replica.log, self._visible_end(settings)
        if window.next_offset() < log.log_start_offset:  # Retention or DeleteRecords has overtaken the group.
            window.skip_to(log.log_start_offset)
            window.advance()
        if window.next_offset() >= end_offset or not acquisition.has_room(window, settings):
            return 0
        try:
            return 1 if min_bytes <= 1 else log.bytes_between(window.next_offset(), end_offset)
        except OSError as error:
            raise self._host.alarm.refusal(self.replica.key, error, "read") from None

    def acquire(
        self, demand: Demand, settings: GroupConfig, max_bytes: int, *, at_least_one_batch: bool
    ) -> tuple[memoryview, list[Acquired]] | None:
        """Lock records for a member, and return the whole batches that hold them."""
        if not self.ready_bytes(settings, 1):
            return None
        window, log, end_offset = self._loaded(), self.replica.log, self._visible_end(settings)
        wanted = window.next_offset(), acquisition.last_offset_wanted(window, demand.max_records, settings)
        try:
            batches = read_batches(log, wanted, end_offset, max_bytes, at_least_one=at_least_one_batch)
            if not batches.spans:
                return None
            reads_committed = settings.share_isolation_level == "read_committed"
            aborted = aborted_batches(log, batches) if reads_committed else []
        except OSError as error:
            raise self._host.alarm.refusal(self.replica.key, error, "read") from None
        acquired = acquisition.acquire(
            window, demand, batches.spans, aborted, settings, self._kafka_time.now_ms()
        )
        if not acquired:
            if window.next_offset() > wanted[0]:  # All of it was aborted or compacted. More may follow.
                self._wake()
            return None
        if batches.marker_offsets:
            kept = (offset for offset in self._marker_offsets if offset >= window.start_offset)
            self._marker_offsets = frozenset((*kept, *batches.marker_offsets))
        self._set_timer(window.next_expiry_ms)
        records = batches.holding(acquired[0].first_offset, acquired[-1].last_offset)
        self.replica.bytes_out += len(records)
        return records, acquired

    # Changes that are stored

    def _loaded(self) -> Window:
        if self.window is None:
            raise ApiError(ErrorCode.INVALID_RECORD_STATE, "No record of this partition is acquired.")
        return self.window

    def acknowledge(self, member_id: str, batches: Sequence[Acknowledgement]) -> Write | None:
        window = self._loaded()
        write = self._store(window.acknowledge(member_id, batches, self.settings, self._kafka_time.now_ms()))
        self._set_timer(window.next_expiry_ms)
        return write

    def release_all(self, member_id: str) -> Write | None:
        return self._store(self.window.release_all(member_id, self.settings)) if self.window else None

    def expire_locks(self, member_id: str) -> None:
        """Bring the end of a member's locks forward to now."""
        if self.window:
            for each in self.window.ranges:
                if each.state is RecordState.ACQUIRED and each.member_id == member_id:
                    each.expires_ms = self._kafka_time.now_ms()
            self._set_timer(None)
            self._expire()

    def _expire(self) -> Write | None:
        self._timer = self._timer_due_ms = None
        window = self._loaded()
        write = self._store(window.expire(self.settings, self._kafka_time.now_ms()))
        self._set_timer(window.next_expiry_ms)
        self._wake()
        return write  # A jump of time waits for it.

    def _set_timer(self, due_ms: int | None) -> None:
        if due_ms != self._timer_due_ms:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_due_ms = None, due_ms
            if due_ms is not None:
                self._timer = self._kafka_time.call_later(
                    max(1, due_ms - self._kafka_time.now_ms()), self._expire
                )

    def _store(self, changed: list[Range]) -> Write | None:
        if not changed:
            return None
        window = self._loaded()
        operation = StateOperation(
            StateAction.WRITE,
            self.group_id,
            *self.replica.link_key,
            self._state_epoch,
            self._leader_epoch,
            window.start_offset,
            window.finished_count,
            [each.as_stored() for each in changed],
        )
        # Decided now, since an expired lock's records may be handed out again while the write is under way.
        unsettled = [each for each in changed if each.is_writing]
        given_up = [each for each in changed if each.failure]
        out_of_deliveries = list(self._out_of_deliveries(given_up))
        result = self._host.persister.submit(operation)
        write = self._environment.tasks.spawn(self._settle(result, unsettled, given_up, out_of_deliveries))
        self.writes.add(write)
        write.add_done_callback(self.writes.discard)
        return write

    async def _settle(
        self,
        result: asyncio.Future[StateResult],
        unsettled: list[Range],
        given_up: list[Range],
        out_of_deliveries: list[tuple[Range, Archived]],
    ) -> ApiError | None:
        error = _client_error(await result) if (await result).error_code else None
        if error and error.code is not ErrorCode.COORDINATOR_NOT_AVAILABLE:
            self.close(error)
        if self.failure is None:
            window = self._loaded()
            window.settle(unsettled, is_stored=error is None)
            self._set_timer(window.next_expiry_ms)
            # A write that failed has cleared the failure of what it undid.
            self._host.archived.extend(archived for each, archived in out_of_deliveries if each.failure)
            self._send_dead_letters(given_up)
            self._wake()
        return error

    def _out_of_deliveries(self, given_up: Sequence[Range]) -> Iterator[tuple[Range, Archived]]:
        """For the doctor. A marker can run out of deliveries too, but the app has lost nothing by that."""
        for each in given_up:
            if each.failure is Failure.DELIVERY_LIMIT and each.state is RecordState.ARCHIVED:
                now_ms, offsets = self._environment.clock.wall_ms(), range(each.first, each.last + 1)
                for are_markers, alike in groupby(offsets, self._marker_offsets.__contains__):
                    if not are_markers:
                        run = list(alike)
                        place = *self.replica.key, run[0], run[-1]
                        yield each, Archived(now_ms, self.group_id, *place, each.delivery_count)

    def _send_dead_letters(self, ranges: Sequence[Range]) -> None:
        if archiving := [each for each in ranges if each.failure and each.state is RecordState.ARCHIVING]:
            write = self._environment.tasks.spawn(self._archive(archiving))
            self.writes.add(write)
            write.add_done_callback(self.writes.discard)

    async def _archive(self, archiving: list[Range]) -> ApiError | None:
        await self._host.dead_letters.send(self.group_id, self.replica, archiving)
        if self.failure is not None:
            return None  # The next leader sends the letters again.
        for each in archiving:
            each.state, each.failure = RecordState.ARCHIVED, None
        write = self._store(archiving)
        return await write if write else None


def _client_error(result: StateResult) -> ApiError:
    if result.error_code == ErrorCode.INVALID_REQUEST:
        return ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, "The group was never assigned this partition.")
    return ApiError(_CLIENT_ERRORS.get(result.error_code, ErrorCode.UNKNOWN_SERVER_ERROR))
