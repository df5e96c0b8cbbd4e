"""What logs need in the background: checkpoints, flushes, retention, compaction and the expiry of producers.

Each recurring job visits only the logs that have changed, and those whose last visit named a time to come
back. So idle partitions cost nothing, however many there are.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from mqhost.clock import Clock, Progress, Step, Timeline
from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import grace_ms
from mqhost.disk import compaction
from mqhost.disk.flushing import Flusher
from mqhost.disk.log import Log
from mqhost.disk.record_search import deletion_before
from mqhost.disk.retention import find_expired
from mqhost.observe.events import Event, EventKind
from mqhost.observe.repeats import Repeats
from mqhost.pacing import StaleWorkError
from mqhost.tasks import Tasks, let_others_run

CHECKPOINT_INTERVAL_MS = 1000

_SHORTEST_INTERVAL_MS = 10
_MOST_ROUNDS_PER_STEP = 8  # A log whose disk keeps failing is due again after every round.
_NEVER_MS = 2**53
_NEXT_TIME = 0  # A due time that has always passed.

Visit = Callable[[Log], Awaitable[int | None]]
"""Does a job's work on one log, and returns when to visit it again even if it does not change."""


@dataclass
class _RecurringJob:
    verb: str
    visit: Visit
    timeline: Timeline
    interval_ms: Callable[[], int]
    changed: dict[Log, None] = field(default_factory=dict)
    due_ms: dict[Log, int] = field(default_factory=dict)
    earliest_due_ms: int = _NEVER_MS
    visiting: asyncio.Lock = field(default_factory=asyncio.Lock)  # A jump of time runs the job too.

    def forget(self, log: Log) -> None:
        self.changed.pop(log, None)
        self.due_ms.pop(log, None)


@dataclass
class _LogUpkeep:
    """One log's work in progress."""

    flusher: Flusher
    cleaning: asyncio.Lock = field(default_factory=asyncio.Lock)  # Retention and compaction take turns.
    compaction_due_ms: int = _NEVER_MS  # When a compaction that is being held back may start.
    failing: Repeats = field(default_factory=Repeats)  # So that a job's failure is reported once.


class Upkeep:
    def __init__(
        self,
        logs: Mapping[tuple[str, int], Log],
        config: Callable[[], BrokerConfig],
        clock: Clock,
        tasks: Tasks,
        emit: Callable[[Event], None],
        on_log_start_moved: Callable[[Log], None],
        durable: bool,
    ) -> None:
        self._logs = logs
        self._config = config
        self._clock = clock
        self._tasks = tasks
        self._emit = emit
        self._on_log_start_moved = on_log_start_moved
        self._durable = durable
        self._retention = _RecurringJob(
            "trim", self._trim, clock.kafka, lambda: config().log_retention_check_interval_ms
        )
        self._compaction = _RecurringJob(
            "compact", self._compact, clock.kafka, lambda: config().log_cleaner_backoff_ms
        )
        self._jobs = (
            _RecurringJob("checkpoint", self._checkpoint, clock.liveness, lambda: CHECKPOINT_INTERVAL_MS),
            _RecurringJob("flush", self._flush_rolled, clock.liveness, lambda: CHECKPOINT_INTERVAL_MS),
            self._retention,
            self._compaction,
        )
        self._by_log: dict[Log, _LogUpkeep] = {}
        self._flush_timers: dict[Log, asyncio.Task[None]] = {}
        self._running: list[asyncio.Task[None]] = []
        self._started_ms = 0
        self._is_closed = False
        self._skipped_ms = 0  # During a step of a jump of time: how much of a grace period is not waited for.
        clock.kafka.on_step(self._take_step)

    def on_change(self, log: Log) -> None:
        for job in self._jobs:
            job.changed[log] = None
        needs_no_timer = log.config.flush_ms >= _NEVER_MS or log in self._flush_timers
        if not (needs_no_timer or log.is_deleted or self._is_closed):
            self._flush_timers[log] = self._tasks.spawn(self._flush_on_time(log))

    def forget(self, log: Log) -> None:
        for job in self._jobs:
            job.forget(log)
        self._by_log.pop(log, None)
        if timer := self._flush_timers.pop(log, None):
            timer.cancel()

    async def run(self) -> None:
        """Until it is cancelled or closed."""
        if self._is_closed:
            return
        self._started_ms = self._clock.wall_ms()
        work = (*map(self._repeat, self._jobs), self._keep_expiring_producers())
        self._running = [self._tasks.spawn(coroutine) for coroutine in work]
        try:
            await asyncio.gather(*self._running)
        except asyncio.CancelledError:
            if not self._is_closed:
                raise

    async def close(self) -> None:
        """End all work, and flush every log for the last time."""
        self._is_closed = True
        tasks = [*self._running, *self._flush_timers.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for log in self._logs.values():
            log.interrupt_jobs()  # Those that a request began, such as a forced cleanup.
        closings = [self._of(log).flusher.close(log.pacer()) for log in self._logs.values()]
        for error in await asyncio.gather(*closings, return_exceptions=True):
            if error and not isinstance(error, StaleWorkError):
                raise error

    async def flush(self, log: Log) -> None:
        with suppress(StaleWorkError):
            await self._of(log).flusher.flush(log.pacer())

    async def clean_now(self, log: Log) -> None:
        """Roll, then apply retention and compact, however little of the log is dirty."""
        log.roll()
        async with self._of(log).cleaning:
            if not log.is_deleted:
                self._apply_retention(log, wait_ms=0)
        with suppress(StaleWorkError):
            await self._compact(log, force=True)

    def _of(self, log: Log) -> _LogUpkeep:
        upkeep = self._by_log.get(log) or _LogUpkeep(Flusher(log, durable=self._durable))
        if not log.is_deleted:
            self._by_log[log] = upkeep
        return upkeep

    async def _repeat(self, job: _RecurringJob) -> None:
        while True:
            await job.timeline.sleep_until_tick(max(job.interval_ms(), _SHORTEST_INTERVAL_MS))
            await self._visit_due_logs(job)

    async def _take_step(self, step: Step) -> Progress:
        """Do what a jump of time has made due. Only compaction sets off more, so only it asks for steps."""
        jobs = [
            job for job in (self._retention, self._compaction) if job.interval_ms() <= step.checks_within_ms
        ]
        if self._config().producer_id_expiration_check_interval_ms <= step.checks_within_ms:
            self._expire_producers()
        self._skipped_ms = step.checks_within_ms
        try:
            for _ in range(_MOST_ROUNDS_PER_STEP):
                for job in jobs if not self._is_closed else ():
                    await self._visit_due_logs(job)
                if not any(job.changed or job.earliest_due_ms == _NEXT_TIME for job in jobs):
                    break
        finally:
            self._skipped_ms = 0
        now_ms = self._clock.kafka.now_ms()
        return Progress(min((ms for ms in self._compaction.due_ms.values() if ms > now_ms), default=None))

    async def _visit_due_logs(self, job: _RecurringJob) -> None:
        async with job.visiting:
            if job.earliest_due_ms <= (now_ms := job.timeline.now_ms()):
                job.changed |= {log: None for log, due_ms in job.due_ms.items() if due_ms <= now_ms}
                job.earliest_due_ms = min(
                    (ms for ms in job.due_ms.values() if ms > now_ms), default=_NEVER_MS
                )
            for log in list(job.changed):
                job.forget(log)
                if log.is_configured and not log.is_deleted:
                    due_ms = await self._attempt(job.verb, job.visit, log)
                    if due_ms is not None and not log.is_deleted:
                        job.due_ms[log], job.earliest_due_ms = due_ms, min(job.earliest_due_ms, due_ms)
                    await let_others_run()

    async def _attempt(self, verb: str, visit: Visit, log: Log) -> int | None:
        """A failure, such as a full disk, is reported once, and then the visit is tried at each interval."""
        try:
            due_ms = await visit(log)
        except StaleWorkError:
            return _NEXT_TIME
        except OSError as error:
            if self._of(log).failing.is_news(verb):
                cause = error.strerror or str(error)
                self._report(EventKind.STORAGE_FAILED, log, f"Could not {verb} {log.name}", cause)
            return _NEXT_TIME
        self._of(log).failing.solved(verb)
        return due_ms

    def _report(self, kind: EventKind, log: Log, text: str, cause: str) -> None:
        self._emit(Event(kind, text, cause, topic=log.topic, partition=log.partition))

    # Checkpoints and flushes

    async def _checkpoint(self, log: Log) -> None:
        log.save_checkpoint()
        log.segments[-1].write_indexes()

    async def _flush_rolled(self, log: Log) -> None:
        await self._of(log).flusher.flush_rolled(log.pacer())

    async def _flush_on_time(self, log: Log) -> None:
        time = self._clock.liveness
        while log.recovery_point < log.log_end_offset and log.config.flush_ms < _NEVER_MS:
            # Short sleeps, so that a new flush.ms applies to the records that are already waiting.
            since_ms = time.now_ms()
            while (wait_ms := since_ms + log.config.flush_ms - time.now_ms()) > 0:
                await time.sleep(min(wait_ms, CHECKPOINT_INTERVAL_MS))
            if await self._attempt("flush", self.flush, log) is not None:
                await time.sleep(CHECKPOINT_INTERVAL_MS)
        del self._flush_timers[log]

    # Retention and compaction. mqhost checks more often than Kafka, so each first waits for a *grace* period,
    # in which a test on Kafka would still find the records: see `config/short_timers.py`.

    async def _trim(self, log: Log) -> int | None:
        if self._of(log).cleaning.locked():
            return _NEXT_TIME
        self._roll_if_aged_by_a_jump(log)
        timer = BrokerConfig.log_retention_check_interval_ms
        return self._apply_retention(log, grace_ms(self._config(), timer, log.config.retention_ms))

    def _roll_if_aged_by_a_jump(self, log: Log) -> int | None:
        """Kafka rolls an old segment at the next write. Nobody writes during a jump, so the jump rolls it.

        Return when it will, if that is later in the jump.
        """
        aging, active = log.aging, log.segments[-1]
        if not aging.has_reached_latest_jump(log.log_end_offset) or active.first_timestamp < 0:
            return None
        first_ms = aging.first_ms(active)
        due_ms = first_ms + log.age_limit_ms(active) + 1
        if first_ms == active.first_timestamp + aging.ahead_ms or due_ms > aging.advanced_to_ms:
            return None  # It was begun after the latest jump, or that jump was too short.
        if due_ms > self._clock.kafka.now_ms():
            return due_ms
        log.roll()
        return None

    def _apply_retention(self, log: Log, wait_ms: int) -> int | None:
        if "compact" in log.config.cleanup_policy and not self._config().log_cleaner_enable:
            return None  # In Kafka, it is the cleaner that applies retention to a compacted log.
        count, cause, due_ms = find_expired(log, self._clock.kafka.now_ms(), wait_ms, self._started_ms)
        if count:
            start_offset = log.log_start_offset
            deletion = deletion_before(log, log.segments[count - 1].next_offset, self._clock.wall_ms(), cause)
            log.drop_oldest_segments(count)
            log.note_deletion(deletion)
            text = f"{log.name} dropped its segments below offset {log.segments[0].base_offset}"
            self._report(EventKind.SEGMENTS_DELETED, log, text, cause)
            if log.log_start_offset != start_offset:
                self._on_log_start_moved(log)
        return due_ms

    async def _compact(self, log: Log, force: bool = False) -> int | None:
        upkeep, now_ms = self._of(log), self._clock.kafka.now_ms
        if "compact" not in log.config.cleanup_policy or not self._config().log_cleaner_enable:
            upkeep.compaction_due_ms = _NEVER_MS
            return None
        async with upkeep.cleaning:
            roll_due_ms = None if log.is_deleted else self._roll_if_aged_by_a_jump(log)
            while (plan := compaction.plan(log, now_ms(), force=force)).cause:
                # Kafka's cleaner may sleep for 15 s after a log gets dirty, so a test can read every value.
                timer = BrokerConfig.log_cleaner_backoff_ms
                wait_ms = grace_ms(self._config(), timer, log.config.max_compaction_lag_ms)
                due_ms = now_ms() + (wait_ms if wait_ms > self._skipped_ms else 0)
                upkeep.compaction_due_ms = min(upkeep.compaction_due_ms, due_ms)
                if not force and upkeep.compaction_due_ms > now_ms():
                    return upkeep.compaction_due_ms
                # Flush first. If a newer value were lost after the older was removed, the key would vanish.
                pacer = log.pacer()
                await upkeep.flusher.flush_rolled(pacer)
                if removed := await compaction.compact(log, plan.end_offset, now_ms(), pacer):
                    text = f"Compaction removed {removed} records from {log.name}"
                    self._report(EventKind.LOG_COMPACTED, log, text, plan.cause)
                if log.first_dirty_offset >= plan.end_offset:
                    upkeep.compaction_due_ms = _NEVER_MS
                    return _NEXT_TIME
                if not force:  # The key map was full. Let other logs have their turn before the next pass.
                    return _NEXT_TIME
            upkeep.compaction_due_ms = _NEVER_MS
            return min((ms for ms in (plan.next_due_ms, roll_due_ms) if ms is not None), default=None)

    async def _keep_expiring_producers(self) -> None:
        while True:
            await self._clock.kafka.sleep_until_tick(self._config().producer_id_expiration_check_interval_ms)
            self._expire_producers()

    def _expire_producers(self) -> None:
        config, now_ms = self._config(), self._clock.kafka.now_ms()
        cutoff_ms = now_ms - config.producer_id_expiration_ms
        timer = BrokerConfig.producer_id_expiration_check_interval_ms
        wait_ms = grace_ms(config, timer, config.producer_id_expiration_ms)
        for log in self._logs.values():
            if log.producers.earliest_ms <= cutoff_ms and log.is_configured:
                log.producers.expire(cutoff_ms, now_ms, wait_ms, log.aging.ahead_for_producer)
