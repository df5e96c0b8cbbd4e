"""A shard: one partition of an internal topic that this broker leads, and the state machine over it.

The shard does the state machine's IO. It loads the log, appends each decision's records, waits until
they are committed, and sets timers.

Decisions do not wait for each other's commits, so the state is ahead of the high watermark. Suppose
that a consumer's commit is in the log at offset 7, and the high watermark is still 7. An OffsetFetch
already sees that commit, yet a failover could lose it. So the OffsetFetch waits for offset 7 too.

Invariant: the state is the replay of the leader's whole log, committed or not. No reply leaves,
not even one to a read, until every record that it may have seen is committed.

If a write fails, the state holds a change that the log may lack. Kafka rolls its state back to a
snapshot. Here the state is thrown away and loaded again.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from mqhost.clock import Progress, Step, Timeline, Timer
from mqhost.coordinator.state_machine import Decision, Now, StateMachine
from mqhost.environment import Environment
from mqhost.observe.events import EventKind
from mqhost.observe.repeats import Repeats
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import build_batch, iter_batches, iter_records
from mqhost.records.markers import read_marker
from mqhost.replication.replica import Replica
from mqhost.tasks import let_others_run

S = TypeVar("S", bound=StateMachine)
T = TypeVar("T")

_REPLAY_SLICE_BYTES = 64 * 1024  # Other requests are served between slices of a load.
_REPLAY_SLICE_RECORDS = 512  # One batch can hold the offsets of every partition.
_RELOAD_BACKOFF_MS = 100
_UNREADABLE_BACKOFF_MS = 1000
_RECENT_JUMP_MS = 60_000  # Later than this, what has expired may have done so while the cluster was down.
# What a client is told when a write fails. It knows nothing of the partition behind its coordinator.
_CLIENT_ERRORS = {
    ErrorCode.NOT_LEADER_OR_FOLLOWER: ErrorCode.NOT_COORDINATOR,
    ErrorCode.KAFKA_STORAGE_ERROR: ErrorCode.NOT_COORDINATOR,
    ErrorCode.MESSAGE_TOO_LARGE: ErrorCode.UNKNOWN_SERVER_ERROR,
    ErrorCode.RECORD_LIST_TOO_LARGE: ErrorCode.UNKNOWN_SERVER_ERROR,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NETWORK_EXCEPTION: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
}


class Producer(NamedTuple):
    id: int
    epoch: int


class _Alarm:
    """Wakes a shard at the earliest deadline in one kind of time."""

    def __init__(
        self, timeline: Timeline, call_later: Callable[..., Timer], wake: Callable[[], None]
    ) -> None:
        self._timeline = timeline
        self._call_later = call_later
        self._wake = wake
        self._timer: Timer | None = None
        self._due_ms = 0

    def set(self, due_ms: int | None) -> None:
        """Keep a timer that is due sooner: waking for nothing is cheaper than a new timer per heartbeat."""
        if due_ms is not None and (self._timer is None or due_ms < self._due_ms):
            self.cancel()
            self._due_ms = due_ms
            self._timer = self._call_later(max(1, due_ms - self._timeline.now_ms()), self._ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        self._wake()


class Shard(Generic[S]):
    def __init__(
        self, environment: Environment, replica: Replica, new_state: Callable[["Shard[S]"], S]
    ) -> None:
        self.replica = replica
        self.partition = replica.log.partition
        self.epoch = replica.state.leader_epoch  # The coordinator epoch, which fences the last coordinator.
        self.is_loaded = False
        self._environment = environment
        self._new_state = new_state
        self._replayed_offset = 0
        self._tickets = count(1)
        self._parked: dict[int, asyncio.Future[Any]] = {}
        liveness, kafka = environment.clock.liveness, environment.clock.kafka
        self._liveness_alarm = _Alarm(liveness, liveness.call_later, self.run_due_timers)
        # Lazily, because `take_step` tells a jump of time better where to stop.
        self._kafka_alarm = _Alarm(kafka, kafka.call_lazily, self.run_due_timers)
        self.state = new_state(self)
        self.loading = environment.tasks.spawn(self._load(delay_ms=0))

    async def run(self, action: Callable[[S], T], transaction: Producer | None = None) -> T:
        """Carry out one decision, and return or raise its reply. Its records may be part of a transaction."""
        reply = await self._commit(self._decide(action, transaction), self.state, self._replayed_offset)
        if isinstance(reply, ApiError):
            raise reply
        return reply

    def run_in_background(self, action: Callable[[S], None]) -> None:
        """Decide now, and commit later, for a decision that no request waits for."""

        async def commit(decision: Decision[Any], state: S, offset: int) -> None:
            with suppress(ApiError):
                await self._commit(decision, state, offset)

        with suppress(ApiError):
            self._environment.tasks.spawn(
                commit(self._decide(action, None), self.state, self._replayed_offset)
            )

    def run_due_timers(self) -> None:
        self.run_in_background(StateMachine.run_due_timers)

    async def take_step(self, step: Step) -> Progress:
        """Run the timers that a jump of time has made due, and wait until their records are committed."""
        timers = self.state.kafka_timers
        if timers.next_deadline_ms() is None and self._replayed_offset <= self.replica.log.high_watermark:
            return Progress()
        if self.lacks_replicas:
            return Progress()  # No write would be taken. The timers go on trying after the jump.
        with suppress(ApiError):
            if step.is_last:
                await self.run(lambda state: state.run_checks(step.checks_within_ms))
            while True:
                await self.run(StateMachine.run_due_timers)
                if (due_ms := timers.earliest_ms()) is None or due_ms > self.state.now.kafka_ms:
                    break
        return Progress(timers.earliest_ms(self.state.RECURRING_CHECKS))

    def park(self) -> tuple[int, asyncio.Future[Any]]:
        """A numbered ticket, by which a later decision can answer a request, and the future of that answer.

        Cancel the future if no decision will answer.
        """
        ticket = next(self._tickets)
        reply = self._parked[ticket] = asyncio.get_running_loop().create_future()
        reply.add_done_callback(lambda _: self._parked.pop(ticket, None))
        return ticket, reply

    @property
    def lacks_replicas(self) -> bool:
        return self.replica.leader is not None and self.replica.leader.is_under_min_isr

    def check_writable(self) -> None:
        """Refuse a write before its decision. If the append refused it later, the state would be reloaded."""
        if self.lacks_replicas:
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)

    def catch_up(self) -> None:
        """Replay transaction markers, which are the only batches that this shard does not append itself."""
        try:
            for _ in self._replay_in_slices():
                pass
        except OSError:  # The load meets the same error, reports it, and keeps clients waiting.
            self._reload()

    def unload(self) -> None:
        self.is_loaded = False
        self.loading.cancel()
        self._liveness_alarm.cancel()
        self._kafka_alarm.cancel()
        self.state.on_unloaded()
        self.state, self._replayed_offset = self._new_state(self), 0
        for reply in self._parked.values():
            if not reply.done():
                reply.set_exception(ApiError(ErrorCode.NOT_COORDINATOR))

    def _decide(self, action: Callable[[S], T], transaction: Producer | None) -> Decision[T | ApiError]:
        if self.is_loaded:
            self.catch_up()
        if not self.is_loaded:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        clock = self._environment.clock
        now = Now(clock.liveness.now_ms(), clock.kafka.now_ms())
        try:
            decision = self.state.decide(now, action)
        except Exception:  # It stopped halfway, so the state may no longer be what the log says.
            self._reload()
            raise
        if decision.records:
            producer = transaction or Producer(-1, -1)
            batch = build_batch(
                decision.records,
                clock.timestamp_ms(),
                producer_id=producer.id,
                producer_epoch=producer.epoch,
                transactional=transaction is not None,
            )
            try:
                self.replica.append(memoryview(batch), acks_all=True, from_client=False)
            except ApiError as error:
                raise self._reload_after(error) from None
            self._replayed_offset = self.replica.log.log_end_offset
        self._liveness_alarm.set(self.state.liveness_timers.next_deadline_ms())
        self._kafka_alarm.set(self.state.kafka_timers.next_deadline_ms())
        return decision

    async def _commit(self, decision: Decision[T], state: S, offset: int) -> T:
        timeout_ms = self._environment.config.offsets_commit_timeout_ms
        try:
            await self.replica.wait_until_committed(offset, self.epoch, timeout_ms)
        except ApiError as error:
            is_only_a_read = not (decision.records or decision.parked_replies or decision.after_commit)
            if is_only_a_read or state is not self.state:
                raise client_error(error) from None
            raise self._reload_after(error) from None
        for event in decision.events:
            self._environment.emit(event)
        for ticket, value in decision.parked_replies:
            if (reply := self._parked.get(ticket)) and not reply.done():
                reply.set_result(value)
        if state is self.state:
            for callback in decision.after_commit:
                callback()
        return decision.reply

    def _reload_after(self, error: ApiError) -> ApiError:
        """The decision may have changed more than its records say, so start again from the log."""
        self._reload()
        return client_error(error)

    def _reload(self) -> None:
        if self.is_loaded:
            self.unload()
            self.loading = self._environment.tasks.spawn(self._load(_RELOAD_BACKOFF_MS))

    async def _load(self, delay_ms: int) -> None:
        if delay_ms:
            await self._environment.clock.liveness.sleep(delay_ms)
        failures = Repeats()
        while True:
            try:
                for _ in self._replay_in_slices():
                    await let_others_run()
                break
            except OSError as error:
                # A state built from part of the log would give wrong answers, so keep clients retrying.
                if failures.is_news():
                    text = f"{self.replica.name}: its coordinator cannot load"
                    self._environment.report(EventKind.STORAGE_FAILED, self.replica.key, text, str(error))
                await self._environment.clock.liveness.sleep(_UNREADABLE_BACKOFF_MS)
        self.is_loaded = True
        self.run_in_background(lambda state: state.on_loaded())
        if skipped_ms := self._recently_skipped_ms():
            self.run_in_background(lambda state: state.run_checks(skipped_ms))

    def _recently_skipped_ms(self) -> int:
        """How far time has just jumped with no record written here, as when the coordinator was paused."""
        log, clock = self.replica.log, self._environment.clock
        if not clock.kafka.ahead_ms or clock.kafka.now_ms() > log.aging.advanced_to_ms + _RECENT_JUMP_MS:
            return 0
        return log.aging.ahead_ms - log.aging.ahead_at(log.high_watermark - 1, log.segments[-1].newest_ms)

    def _replay_in_slices(self) -> Iterator[None]:
        """Replay the rest of the log, and yield wherever other requests may be served."""
        log = self.replica.log
        while (offset := max(self._replayed_offset, log.log_start_offset)) < log.log_end_offset:
            batches = log.read(
                offset, _REPLAY_SLICE_BYTES, end_offset=log.log_end_offset, at_least_one_batch=True
            )
            if not batches:
                return
            yield from self._replay(batches)
            yield

    def _replay(self, batches: Buffer) -> Iterator[None]:
        for header, batch in iter_batches(batches):
            if not header.is_control:
                for number, record in enumerate(iter_records(batch), 1):
                    self.state.replay(header, record)
                    if number % _REPLAY_SLICE_RECORDS == 0:
                        yield
            elif header.record_count:  # Compaction can leave a marker's batch empty.
                self.state.replay_marker(header, read_marker(batch))
            self._replayed_offset = header.last_offset + 1


def client_error(error: ApiError) -> ApiError:
    return ApiError(_CLIENT_ERRORS.get(error.code, error.code))
