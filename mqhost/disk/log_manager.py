"""One broker's log directory: it opens the logs that it finds there, and creates, deletes and closes them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from mqhost import layout
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import TopicConfig
from mqhost.disk.checkpoints import decode_numbers, encode_numbers, is_same_topic_id, read_topic_id
from mqhost.disk.damage import DamagedLogError
from mqhost.disk.divergence import last_batch_of_damaged_log
from mqhost.disk.files import Files
from mqhost.disk.flushing import sync_all
from mqhost.disk.log import Log, LogHooks, LogId
from mqhost.disk.recovery import create_log, load_log
from mqhost.disk.scrubbing import scrub
from mqhost.disk.trash import Trash
from mqhost.disk.upkeep import Upkeep
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import TopicPartition
from mqhost.metadata.time_jumps import TimeJump
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import Pacer, StaleWorkError
from mqhost.records.batch import BatchHeader
from mqhost.tasks import Tasks

_DELETE_SUFFIX = "-delete"
_STRAY_SUFFIX = "-stray"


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
        self.logs: dict[TopicPartition, Log] = {}
        # The topic id and the damage of each log that could not be opened. Its files are left as they are.
        self.unopened: dict[TopicPartition, tuple[bytes, DamagedLogError]] = {}
        self.page_cache = files.page_cache
        self._files = files
        self._clock = clock
        self._emit = emit
        self._durable = durable
        self._on_damage = on_damage
        self._upkeep = Upkeep(self.logs, config, clock, tasks, emit, on_log_start_moved, durable)
        self._trash = Trash(files, clock, tasks)
        self._hooks = LogHooks(self._upkeep.on_change, self._report_damage, self._trash.add)
        self._clean_shutdown_path = f"{directory}/{layout.CLEAN_SHUTDOWN_FILE}"
        self._deleted_count = 0
        self._time_jumps: list[TimeJump] = []

    async def open(self) -> int:
        """Load every log. Return the broker epoch that a clean shutdown saved, or else -1."""
        self._files.make_directory(self.directory)
        if not self._files.lock(f"{self.directory}/{layout.BROKER_LOCK_FILE}"):
            raise MqhostError(f"Another broker is using {self.directory}. Stop it, or use another directory.")
        broker_epoch, logs, losses = await Pacer().in_thread(self._load, self._clock.wall_ms())
        self.logs.update({(log.topic, log.partition): log for log in logs})
        for event in losses:
            self._emit(event)
        return -1 if losses else broker_epoch  # The controller must not count on a broker that lost records.

    def _load(self, wall_ms: int) -> tuple[int, list[Log], list[Event]]:
        files, logs, losses = self._files, [], []
        mark = decode_numbers(files.read_all(self._clean_shutdown_path))
        if mark is not None:  # Remove it before any write, or a crash would look like a clean shutdown.
            files.remove(self._clean_shutdown_path)
            if self._durable:
                files.sync(self.directory)

        def on_cut(key: TopicPartition, end_offset: int, lost_bytes: int) -> None:
            cause = f"the {lost_bytes} bytes after it were damaged"
            text = f"Recovery ended {key[0]}-{key[1]} at offset {end_offset}"
            losses.append(Event(EventKind.LOG_RECOVERED, text, cause, topic=key[0], partition=key[1]))

        for name in files.names(self.directory):
            path = f"{self.directory}/{name}"
            if name.endswith(_DELETE_SUFFIX):
                files.remove(path)
            elif (key := layout.parse_partition_name(name)) is None:
                continue
            elif (topic_id := read_topic_id(files, path)) is not None:
                log_id, report = LogId(*key, topic_id), partial(on_cut, key)
                try:
                    logs.append(load_log(files, path, log_id, self._hooks, wall_ms, bool(mark), report))
                except DamagedLogError as damage:
                    self.unopened[key] = topic_id, damage
            elif any(files.size(f"{path}/{file}") for file in files.names(path) if file.endswith(".log")):
                losses.append(self._rename_as_stray(key, path, wall_ms, "its topic id is unreadable"))
            else:
                files.remove(path)
        return mark["broker_epoch"] if mark else -1, logs, losses

    async def run(self) -> None:
        """Keep the logs up until cancelled or closed."""
        await self._upkeep.run()

    async def close(self, broker_epoch: int) -> None:
        """Flush everything and mark the shutdown as clean, or raise OSError and leave no mark."""
        try:
            await self._upkeep.close()
            await self._trash.close()
            self._files.write_all(self._clean_shutdown_path, encode_numbers({"broker_epoch": broker_epoch}))
            if self._durable:
                paths = [self._clean_shutdown_path, self.directory]
                await Pacer().in_thread(sync_all, self._files, paths)
        finally:
            self._files.unlock(f"{self.directory}/{layout.BROKER_LOCK_FILE}")

    def save_metadata_version(self, version: int) -> None:
        """A start with older metadata would delete the newer topics' logs as strays. This makes it refuse."""
        if self._durable:
            with suppress(OSError):  # A full disk must not hold the metadata up.
                mark = encode_numbers({"version": version})
                self._files.write(f"{self.directory}/{layout.METADATA_VERSION_FILE}", 0, mark)

    def set_time_jumps(self, jumps: list[TimeJump]) -> None:
        self._time_jumps = jumps
        for log in self.logs.values():
            log.aging.set_jumps(jumps, log.topic_id, log.partition)
            if log.log_start_offset < log.log_end_offset:
                self._upkeep.on_change(log)

    def create(self, topic: str, partition: int, topic_id: bytes, config: TopicConfig) -> Log:
        """The log of this topic id, new if need be. The log of an earlier topic of that name is deleted."""
        key = topic, partition
        if key in self.unopened:
            unopened_topic_id, damage = self.unopened[key]
            if is_same_topic_id(unopened_topic_id, topic_id):
                raise damage.with_traceback(None)
            self.delete_unopened(key)
        log = self.logs.get(key)
        if log is None or not is_same_topic_id(log.topic_id, topic_id):
            if log is not None:
                self.delete(log)
            directory = layout.partition_directory(self.directory, *key)
            log = self.logs[key] = create_log(self._files, directory, LogId(*key, topic_id), self._hooks)
        elif log.topic_id != topic_id:
            log.repair_topic_id(topic_id)
            text, cause = f"The topic id of {log.name} was restored", f"{layout.TOPIC_ID_FILE} was damaged"
            self._emit(Event(EventKind.LOG_RECOVERED, text, cause, topic=topic, partition=partition))
        log.aging.set_jumps(self._time_jumps, topic_id, partition)
        log.configure(config)
        return log

    def delete(self, log: Log) -> None:
        """Rename the directory now, which frees its name, and remove its files in the background."""
        if not log.is_deleted:
            self._deleted_count += 1
            log.delete(f"{self.directory}/{log.topic_id.hex()}.{self._deleted_count}{_DELETE_SUFFIX}")
            del self.logs[log.topic, log.partition]
            self._upkeep.forget(log)

    async def flush(self, log: Log) -> None:
        await self._upkeep.flush(log)

    async def run_cleanup(self, log: Log) -> None:
        await self._upkeep.clean_now(log)

    # Damaged logs

    async def scrub(self, log: Log) -> bool:
        """Check every batch, or raise `DamagedLogError`. False means that a truncation interrupted."""
        with suppress(StaleWorkError):
            await scrub(log, log.pacer())
            return True
        return False

    async def last_batch_of_unopened(self, key: TopicPartition) -> BatchHeader | None:
        path = layout.partition_directory(self.directory, *key)
        with suppress(OSError):
            return await Pacer().in_thread(last_batch_of_damaged_log, self._files, path)
        return None

    def set_aside(self, key: TopicPartition) -> None:
        """Keep the files of an unopened log under another name, so that `create` makes an empty log."""
        path = layout.partition_directory(self.directory, *key)
        self._emit(self._rename_as_stray(key, path, self._clock.wall_ms(), "it is damaged"))
        del self.unopened[key]

    def delete_unopened(self, key: TopicPartition) -> None:
        if key in self.unopened:
            self._files.remove(layout.partition_directory(self.directory, *key))
            del self.unopened[key]

    def _rename_as_stray(self, key: TopicPartition, path: str, wall_ms: int, cause: str) -> Event:
        name = path.rpartition("/")[2]
        stray = f"{name[-200:]}.{wall_ms}{_STRAY_SUFFIX}"  # A file's name has at most 255 bytes.
        self._files.rename(path, f"{self.directory}/{stray}")
        text = f"{name} was set aside as {stray}"
        return Event(EventKind.LOG_SET_ASIDE, text, cause, topic=key[0], partition=key[1])

    def _report_damage(self, log_id: LogId, damage: DamagedLogError) -> None:
        """A log that is still loading is not listed yet. Its damage puts it in `unopened` instead."""
        log = self.logs.get((log_id.topic, log_id.partition))
        if log and is_same_topic_id(log.topic_id, log_id.topic_id):
            self._on_damage(log, damage)
