"""One broker's log directory: its lock, its logs, and the upkeep that they need in the background."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import grace_ms
from mqhost.config.topic import TopicConfig
from mqhost.disk import compaction, flushing, jobs
from mqhost.disk.checkpoints import decode_numbers, encode_numbers, read_topic_id
from mqhost.disk.damage import DamagedLogError
from mqhost.disk.files import Files
from mqhost.disk.log import Log
from mqhost.disk.recovery import create_log, load_log
from mqhost.disk.retention import find_expired
from mqhost.disk.scrubbing import scrub
from mqhost.disk.trash import Trash
from mqhost.disk.upkeep import Chore
from mqhost.errors import MqhostError
from mqhost.layout import BROKER_LOCK_FILE, CLEAN_SHUTDOWN_FILE, METADATA_VERSION_FILE, parse_partition_name
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import Pacer, StaleWorkError
from mqhost.tasks import Tasks

CHECKPOINT_INTERVAL_MS = 1000

_DELETE_SUFFIX = "-delete"
_STRAY_SUFFIX = "-stray"
_NEVER_MS = 2**53


class LogManager:
    def __init__(
        self,
        files: Files,
        directory: str,
        config: Callable[[], BrokerConfig],
        clock: Clock,
        tasks: Tasks,
        emit: Callable[[Event], None],
        *,
        durable: bool,
        on_damage: Callable[[Log, DamagedLogError], None],
        on_log_start_moved: Callable[[Log], None],
    ) -> None:
        self.directory = directory
        self.logs: dict[tuple[str, int], Log] = {}
        # The topic id and the damage of each log that could not be opened. Its files are left as they are.
        self.unopened: dict[tuple[str, int], tuple[bytes, DamagedLogError]] = {}
        self.on_damage = on_damage
        self.on_log_start_moved = on_log_start_moved
        self._files = files
        self._config = config
        self._clock = clock
        self._emit = emit
        self._durable = durable
        self._chores = (
            Chore(clock, lambda: CHECKPOINT_INTERVAL_MS, self._guarded("checkpoint", self._checkpoint)),
            Chore(clock, lambda: CHECKPOINT_INTERVAL_MS, self._guarded("flush", self._flush_rolled)),
            Chore(clock, lambda: config().log_retention_check_interval_ms, self._guarded("trim", self._trim)),
            Chore(clock, lambda: config().log_cleaner_backoff_ms, self._guarded("compact", self._compact)),
        )
        self._flush_locks: dict[Log, asyncio.Lock] = {}
        self._cleanup_locks: dict[Log, asyncio.Lock] = {}
        self._flush_timers: dict[Log, asyncio.Task[None]] = {}
        self._compaction_due_ms: dict[Log, int] = {}  # Of the logs that are waiting out their grace.
        self._opened_ms = 0
        self._upkeep: list[asyncio.Task[None]] = []
        self._failing: set[tuple[str, Log]] = set()
        self._trash = Trash(files)
        self._is_closed = False
        self._deleted_count = 0

    async def open(self) -> int:
        """Load every log. Return the broker epoch that a clean shutdown saved, or else -1."""
        self._files.make_directory(self.directory)
        if not self._files.lock(f"{self.directory}/{BROKER_LOCK_FILE}"):
            raise MqhostError(f"Another broker is using {self.directory}. Stop it, or use another directory.")
        events: list[Event] = []
        loop = asyncio.get_running_loop()
        broker_epoch, logs = await loop.run_in_executor(None, self._load, self._clock.kafka.now_ms(), events)
        self._opened_ms = self._clock.kafka.now_ms()
        for log in logs:
            self._adopt(log)
        for event in events:
            self._emit(event)
        return broker_epoch

    def _load(self, wall_ms: int, events: list[Event]) -> tuple[int, list[Log]]:
        files, logs = self._files, []
        mark = decode_numbers(files.read_all(f"{self.directory}/{CLEAN_SHUTDOWN_FILE}"))
        if mark is not None:  # It must be gone for good before anything new is written.
            files.remove(f"{self.directory}/{CLEAN_SHUTDOWN_FILE}")
            if self._durable:
                files.sync(self.directory)

        def on_cut(topic: str, partition: int, end_offset: int, lost_bytes: int) -> None:
            nonlocal mark
            mark = None
            text = f"Recovery ended {topic}-{partition} at offset {end_offset}"
            cause = f"the {lost_bytes} bytes after it were damaged" if lost_bytes else "the rest was missing"
            events.append(Event(EventKind.LOG_RECOVERED, text, cause, topic=topic, partition=partition))

        for name in files.names(self.directory):
            path = f"{self.directory}/{name}"
            if name.endswith(_DELETE_SUFFIX):
                files.remove(path)
            elif (key := parse_partition_name(name)) is None:
                continue
            elif (topic_id := read_topic_id(files, path)) is not None:
                try:
                    logs.append(load_log(files, path, *key, topic_id, wall_ms, partial(on_cut, *key)))
                except DamagedLogError as damage:
                    self.unopened[key] = topic_id, damage
            elif any(files.size(f"{path}/{file}") for file in files.names(path) if file.endswith(".log")):
                mark = None
                events.append(self._rename_as_stray(name, key, wall_ms, "its topic id is unreadable"))
            else:
                files.remove(path)
        return mark["broker_epoch"] if mark else -1, logs

    def _rename_as_stray(self, name: str, key: tuple[str, int], wall_ms: int, cause: str) -> Event:
        stray = f"{name[-200:]}.{wall_ms}{_STRAY_SUFFIX}"
        self._files.rename(f"{self.directory}/{name}", f"{self.directory}/{stray}")
        text = f"{name} was set aside as {stray}"
        return Event(EventKind.LOG_SET_ASIDE, text, cause, topic=key[0], partition=key[1])

    def set_aside(self, key: tuple[str, int]) -> None:
        """Keep the files of an unopened log under another name, so that `create` makes an empty log."""
        self._emit(
            self._rename_as_stray(f"{key[0]}-{key[1]}", key, self._clock.kafka.now_ms(), "it is damaged")
        )
        del self.unopened[key]

    def delete_unopened(self, key: tuple[str, int]) -> None:
        if key in self.unopened:
            self._files.remove(f"{self.directory}/{key[0]}-{key[1]}")
            del self.unopened[key]

    async def scrub(self, log: Log) -> bool:
        """Check every batch, or raise `DamagedLogError`. False means that a truncation interrupted."""
        return await self._run(log, scrub(log))

    def save_metadata_version(self, version: int) -> None:
        """Say which metadata the logs follow, so that no start with older metadata takes them for strays."""
        if self._durable:
            with contextlib.suppress(OSError):  # A full disk must not hold the metadata up.
                mark = encode_numbers({"version": version})
                self._files.write(f"{self.directory}/{METADATA_VERSION_FILE}", 0, mark)

    def create(self, topic: str, partition: int, topic_id: bytes, config: TopicConfig) -> Log:
        """The log of this topic id, new if need be. One left by an earlier topic of the name is deleted."""
        if unopened := self.unopened.get((topic, partition)):
            unopened_topic_id, damage = unopened
            if unopened_topic_id == topic_id:
                raise damage.with_traceback(None)
            self.delete_unopened((topic, partition))
        log = self.logs.get((topic, partition))
        if log is None or log.topic_id != topic_id:
            if log is not None:
                self.delete(log)
            log = create_log(self._files, f"{self.directory}/{topic}-{partition}", topic, partition, topic_id)
            self._adopt(log)
        log.configure(config)
        return log

    def delete(self, log: Log) -> None:
        if log.is_deleted:
            return
        self._deleted_count += 1
        path = f"{self.directory}/{log.topic_id.hex()}.{self._deleted_count}{_DELETE_SUFFIX}"
        with contextlib.suppress(FileNotFoundError):
            self._files.rename(log.directory, path)
        log.is_deleted = True
        del self.logs[log.topic, log.partition]
        for chore in self._chores:
            chore.forget(log)
        self._flush_locks.pop(log, None)
        self._cleanup_locks.pop(log, None)
        self._compaction_due_ms.pop(log, None)
        if timer := self._flush_timers.pop(log, None):
            timer.cancel()
        log.remove_later(path)
        # These refer back to the log, and a cycle may stay in memory for long (see `garbage.py`).
        log.remove_later = lambda path: None
        log.checks.on_damage = lambda damage: None

    async def flush(self, log: Log) -> None:
        """Flush what the log holds now. Callers that wait together share one fsync."""
        end_offset, truncations = log.log_end_offset, log.truncations
        async with self._lock(self._flush_locks, log):
            if log.recovery_point < end_offset and log.truncations == truncations:
                await self._run(log, flushing.flush(log))

    async def run_cleanup(self, log: Log) -> None:
        """Roll, then apply retention and compact, however little of the log is dirty."""
        log.roll()
        async with self._lock(self._cleanup_locks, log):
            self._apply_retention(log, force=True)
        await self._compact(log, force=True)

    async def run(self) -> None:
        """Keep the logs up until cancelled or closed."""
        if self._is_closed:
            return
        work = (*(chore.run() for chore in self._chores), self._expire_producers())
        self._upkeep = [asyncio.ensure_future(coroutine) for coroutine in work]
        try:
            done, _ = await asyncio.wait(self._upkeep, return_when=asyncio.FIRST_COMPLETED)
            if not self._is_closed:
                done.pop().result()
        finally:
            for task in self._upkeep:
                task.cancel()

    async def close(self, broker_epoch: int) -> None:
        """Flush everything and mark the shutdown as clean, or raise OSError and leave no mark."""
        self._is_closed = True
        tasks = [*self._upkeep, *self._flush_timers.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        try:
            for result in await asyncio.gather(*map(self._close, self.logs.values()), return_exceptions=True):
                if result is not None:
                    raise result
            await self._trash.close()
            mark = encode_numbers({"broker_epoch": broker_epoch})
            self._files.write_all(f"{self.directory}/{CLEAN_SHUTDOWN_FILE}", mark)
            if self._durable:
                for path in (f"{self.directory}/{CLEAN_SHUTDOWN_FILE}", self.directory):
                    await asyncio.get_running_loop().run_in_executor(None, self._files.sync, path)
        finally:
            self._files.unlock(f"{self.directory}/{BROKER_LOCK_FILE}")

    async def _close(self, log: Log) -> None:
        log.on_change = lambda log: None
        log.truncations += 1  # Ends any job that is still running.
        async with self._lock(self._flush_locks, log):
            await self._run(log, flushing.close(log, sync=self._durable))

    def _adopt(self, log: Log) -> None:
        self.logs[log.topic, log.partition] = log
        log.on_change = self._on_change
        log.checks.on_damage = lambda damage: self.on_damage(log, damage)
        log.remove_later = partial(self._remove_later, log)

    def _remove_later(self, log: Log, path: str) -> None:
        self._trash.add(path, log.config.file_delete_delay_ms if log.is_configured else 0)

    def _on_change(self, log: Log) -> None:
        for chore in self._chores:
            chore.changed[log] = None
        if log.config.flush_ms < _NEVER_MS and log not in self._flush_timers and not log.is_deleted:
            self._flush_timers[log] = asyncio.ensure_future(self._flush_on_time(log))

    def _lock(self, locks: dict[Log, asyncio.Lock], log: Log) -> asyncio.Lock:
        return asyncio.Lock() if log.is_deleted else locks.setdefault(log, asyncio.Lock())

    def _pacer_for(self, log: Log) -> Pacer:
        truncations = log.truncations
        return Pacer(is_stale=lambda: log.is_deleted or log.truncations != truncations)

    async def _run(self, log: Log, job: jobs.Job) -> bool:
        truncations = log.truncations
        return await jobs.run_beside(job, lambda: log.is_deleted or log.truncations != truncations)

    def _guarded(
        self, verb: str, visit: Callable[[Log], Awaitable[int | None]]
    ) -> Callable[[Log], Awaitable[int | None]]:
        """Make a failure, such as a full disk, one event and then a retry at each interval."""

        async def guarded_visit(log: Log) -> int | None:
            try:
                due_ms = await visit(log)
            except OSError as error:
                if (verb, log) not in self._failing:
                    self._failing.add((verb, log))
                    cause = error.strerror or str(error)
                    self._report(EventKind.STORAGE_FAILED, log, f"Could not {verb} {{}}", cause)
                return 0
            self._failing.discard((verb, log))
            return due_ms

        return guarded_visit

    def _report(self, kind: EventKind, log: Log, text: str, cause: str) -> None:
        text = text.format(f"{log.topic}-{log.partition}")
        self._emit(Event(kind, text, cause, topic=log.topic, partition=log.partition))

    async def _checkpoint(self, log: Log) -> None:
        log.save_checkpoint()
        log.segments[-1].write_indexes()

    async def _flush_rolled(self, log: Log) -> None:
        if flushing.has_unflushed_roll(log):
            async with self._lock(self._flush_locks, log):
                await self._run(log, flushing.flush(log, include_active=False))

    async def _flush_on_time(self, log: Log) -> None:
        flush = self._guarded("flush", self.flush)
        while log.recovery_point < log.log_end_offset and log.config.flush_ms < _NEVER_MS:
            # Short sleeps, so that a new flush.ms applies to the records that are already waiting.
            since_ms = self._clock.liveness.now_ms()
            while (wait_ms := since_ms + log.config.flush_ms - self._clock.liveness.now_ms()) > 0:
                await asyncio.sleep(min(wait_ms, CHECKPOINT_INTERVAL_MS) / 1000)
            if await flush(log) is not None:
                await asyncio.sleep(CHECKPOINT_INTERVAL_MS / 1000)
        del self._flush_timers[log]

    async def _trim(self, log: Log) -> int | None:
        lock = self._cleanup_locks.get(log)
        return 0 if lock and lock.locked() else self._apply_retention(log)

    def _apply_retention(self, log: Log, force: bool = False) -> int | None:
        if log.is_deleted:
            return None
        timer = BrokerConfig.log_retention_check_interval_ms
        wait_ms = 0 if force else grace_ms(self._config(), timer, log.config.retention_ms)
        count, cause, due_ms = find_expired(log, self._clock.kafka.now_ms(), wait_ms, self._opened_ms)
        if count:
            start_offset = log.log_start_offset
            log.drop_oldest_segments(count)
            text = f"{{}} dropped its segments below offset {log.segments[0].base_offset}"
            self._report(EventKind.SEGMENTS_DELETED, log, text, cause)
            if log.log_start_offset != start_offset:
                self.on_log_start_moved(log)
        return due_ms

    async def _compact(self, log: Log, force: bool = False) -> int | None:
        if "compact" not in log.config.cleanup_policy:
            self._compaction_due_ms.pop(log, None)
            return None
        async with self._lock(self._cleanup_locks, log):
            while True:
                plan = compaction.plan(log, self._clock.kafka.now_ms(), force=force)
                if not plan.cause:
                    self._compaction_due_ms.pop(log, None)
                    return plan.next_due_ms
                if (
                    not force
                    and (due_ms := self._end_of_compaction_grace_ms(log)) > self._clock.kafka.now_ms()
                ):
                    return due_ms
                # A value may displace an older one only once a power cut cannot take it back.
                pacer = self._pacer_for(log)
                await self._flush_rolled(log)
                try:
                    removed = await compaction.compact(
                        log, plan.end_offset, self._clock.kafka.now_ms(), pacer
                    )
                except StaleWorkError:
                    return 0
                if log.first_dirty_offset >= plan.end_offset:
                    self._compaction_due_ms.pop(log, None)
                if removed:
                    text = f"Compaction removed {removed} records from {{}}"
                    self._report(EventKind.LOG_COMPACTED, log, text, plan.cause)
                if not force or log.first_dirty_offset >= plan.end_offset:
                    return 0

    def _end_of_compaction_grace_ms(self, log: Log) -> int:
        """Kafka's cleaner may sleep for 15 s after a log becomes dirty, so a test can read every value."""
        wall_ms = self._clock.kafka.now_ms()
        timer = BrokerConfig.log_cleaner_backoff_ms
        due_ms = wall_ms + grace_ms(self._config(), timer, log.config.max_compaction_lag_ms)
        self._compaction_due_ms[log] = due_ms = min(due_ms, self._compaction_due_ms.get(log, due_ms))
        return due_ms

    async def _expire_producers(self) -> None:
        while True:
            await asyncio.sleep(self._config().producer_id_expiration_check_interval_ms / 1000)
            config, wall_ms = self._config(), self._clock.kafka.now_ms()
            cutoff_ms = wall_ms - config.producer_id_expiration_ms
            timer = BrokerConfig.producer_id_expiration_check_interval_ms
            wait_ms = grace_ms(config, timer, config.producer_id_expiration_ms)
            for log in self.logs.values():
                if log.producers.earliest_ms <= cutoff_ms and log.is_configured:
                    log.producers.expire(cutoff_ms, wall_ms, wait_ms)
