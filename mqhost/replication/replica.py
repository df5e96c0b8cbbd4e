"""One broker's copy of a partition: its log, its role, and whoever waits on either."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from mqhost.disk.log import Appended, Log
from mqhost.disk.log_manager import LogManager
from mqhost.environment import Environment
from mqhost.metadata.nodes import PartitionState, TopicPartition
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.commit_waiters import CommitWaiters
from mqhost.replication.isr_proposer import IsrProposer
from mqhost.replication.leader_state import LeaderState, Rules
from mqhost.replication.storage_alarm import RETRY_MS, StorageAlarm

# A batch that the disk refused leaves a gap before the producer's other batches in flight. Kafka never
# reports that gap, since it gives the disk up. Nor may we: told of a gap, librdkafka takes a new producer
# epoch, under which its retries to other partitions are stored twice. So for this long after a refusal, a gap
# is a storage error too.
_BLAME_DISK_MS = 5000


class FollowerFeed(Protocol):
    """A link on which a follower pulls from this replica."""

    def on_append(self, replica: "Replica", base_offset: int, batch: memoryview) -> None: ...
    def on_progress(self, replica: "Replica") -> None: ...


class ReplicaHost:
    """What the replicas of one broker share."""

    def __init__(self, environment: Environment, logs: LogManager) -> None:
        self.environment = environment
        self.logs = logs
        self.proposer = IsrProposer(environment)
        self.alarm = StorageAlarm(environment)
        self.changed: set[TopicPartition] = set()  # Offsets moved. Whoever reports them empties it.
        self.unsettled: dict[Replica, None] = {}  # Leaders whose ISR may change as time passes.


class Replica:
    def __init__(self, host: ReplicaHost, log: Log, state: PartitionState) -> None:
        self.key = (log.topic, log.partition)
        self.link_key = (log.topic_id, log.partition)
        self.log = log
        self.state = state
        self.leader: LeaderState | None = None
        self.feeds: dict[int, FollowerFeed] = {}  # By follower.
        # Called with this replica when what a reader may see, or the replica's role, has changed.
        self.watchers: dict[Callable[[Replica], None], None] = {}
        self.records_in = self.bytes_in = self.bytes_out = 0
        self._host = host
        self._clock = host.environment.clock
        self._leading_since_epoch = 0
        self._commit_waiters = CommitWaiters()
        self._flushing: asyncio.Task[None] | None = None
        self._blame_disk_until_ms = 0

    @property
    def name(self) -> str:
        return f"{self.log.topic}-{self.log.partition}"

    # Following the metadata

    def take_state(self, state: PartitionState) -> None:
        environment, now_ms = self._host.environment, self._clock.liveness.now_ms()
        self.state = state
        if state.leader != environment.broker_id:
            self.resign(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            return
        rules = Rules(
            self.log.config.min_insync_replicas,
            environment.config.replica_lag_time_max_ms,
            environment.config.replica_lag_max_messages,
            environment.image.brokers,
        )
        if self.leader is None:
            self._leading_since_epoch = state.leader_epoch
        if self.leader is None or self.leader.state.leader_epoch != state.leader_epoch:
            # The whole log is kept, and where followers stood under another epoch means nothing.
            self.log.begin_epoch(state.leader_epoch)
            self.leader = LeaderState(state, rules, self.log.log_end_offset, now_ms)
            self.feeds.clear()
        else:
            self.leader.rules = rules
            self.leader.update(state, now_ms)
        self._host.unsettled[self] = None
        self.flush_if_due()
        self.review(now_ms)
        self.announce()

    def resign(self, reason: ErrorCode) -> None:
        """Stop leading, if it did. The writes that were waiting may survive all the same."""
        self.leader = None
        self.feeds.clear()
        self._host.unsettled.pop(self, None)
        self._commit_waiters.fail_all(reason)
        self.announce()

    def check_leader_epoch(self, claimed_epoch: int) -> None:
        if claimed_epoch != self.state.leader_epoch and claimed_epoch != -1:
            is_old = claimed_epoch < self.state.leader_epoch
            raise ApiError(ErrorCode.FENCED_LEADER_EPOCH if is_old else ErrorCode.UNKNOWN_LEADER_EPOCH)

    def require_leader(self) -> LeaderState:
        if self.leader is None:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return self.leader

    # Writing, as the leader

    def append(
        self, batch: memoryview, *, acks_all: bool, from_client: bool = True, transaction_version: int = 0
    ) -> Appended:
        leader, log = self.require_leader(), self.log
        if acks_all and leader.is_under_min_isr:
            raise ApiError(
                ErrorCode.NOT_ENOUGH_REPLICAS,
                f"{self.name} has {len(self.state.isr)} in-sync replicas, "
                f"and min.insync.replicas is {leader.rules.min_insync_replicas}.",
            )
        try:
            appended = log.append_as_leader(
                batch,
                self.state.leader_epoch,
                self._clock.kafka.now_ms(),
                from_client=from_client,
                transaction_version=transaction_version,
            )
        except OSError as error:
            self._blame_disk_until_ms = self._clock.liveness.now_ms() + _BLAME_DISK_MS
            raise self._host.alarm.refusal(self.key, error) from None
        except ApiError as error:
            is_gap = error.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
            if is_gap and self._clock.liveness.now_ms() < self._blame_disk_until_ms:
                raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "The disk refused an earlier batch.") from None
            raise
        if not appended.duplicate:
            now_ms = self._clock.liveness.now_ms()
            self.records_in += appended.last_offset - appended.base_offset + 1
            self.bytes_in += len(batch)
            self._host.changed.add(self.key)
            self._host.unsettled[self] = None
            leader.on_append(appended.base_offset, now_ms)
            for feed in self.feeds.values():
                feed.on_append(self, appended.base_offset, batch)
            self.flush_if_due()
            self._advance_high_watermark(leader, now_ms)
        return appended

    async def wait_until_committed(self, end_offset: int, leader_epoch: int, timeout_ms: int) -> None:
        """Wait for the high watermark to reach the end of something appended in this epoch."""
        if self.leader is None or leader_epoch < self._leading_since_epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        if self.log.high_watermark >= end_offset:
            return
        if code := await self._commit_waiters.add(end_offset, timeout_ms):
            raise ApiError(code)

    def delete_records_before(self, offset: int) -> None:
        try:
            self.log.advance_log_start_offset(offset)
        except OSError as error:
            raise self._host.alarm.refusal(self.key, error) from None
        self.announce()

    # Flushing

    def flush_if_due(self) -> asyncio.Task[None] | None:
        """Start the flush that `flush.messages` asks for, if any, and return it."""
        if self._flushing is None and self.log.needs_flush:
            self._flushing = self._host.environment.tasks.spawn(self._flush())
        return self._flushing

    async def wait_until_flushed(self, end_offset: int) -> None:
        """Wait for the flush that `flush.messages` asks for, as a write with acks=1 must."""
        for _ in range(2):  # The one under way may have begun before the write.
            if self.log.recovery_point < end_offset and (flushing := self.flush_if_due()):
                await asyncio.wait([flushing])
        if self.log.recovery_point < end_offset and self.log.needs_flush:
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "The broker could not flush its log.")

    async def _flush(self) -> None:
        try:
            await self._host.logs.flush(self.log)
        except OSError as error:
            self._host.alarm.sound(self.key, error)
            await asyncio.sleep(RETRY_MS / 1000)
        self._flushing = None
        if self.leader is not None:
            self.flush_if_due()
            self._advance_high_watermark(self.leader, self._clock.liveness.now_ms())

    # The high watermark and the ISR, as the leader

    def on_pull(self, broker_id: int, broker_epoch: int, offset: int, log_start_offset: int) -> None:
        leader, now_ms = self.require_leader(), self._clock.liveness.now_ms()
        trimmed = log_start_offset != leader.followers[broker_id].log_start_offset
        leader.on_pull(broker_id, broker_epoch, offset, log_start_offset, self.log.log_end_offset, now_ms)
        if broker_id not in self.state.isr:
            self._host.unsettled[self] = None
            self._grow_isr(leader, now_ms)
        self._advance_high_watermark(leader, now_ms)
        if trimmed:
            self._wake_watchers()

    def review(self, now_ms: int) -> None:
        """Act on whatever time or the metadata has changed."""
        leader, end_offset = self.require_leader(), self.log.log_end_offset
        if leader.propose_shrinking(end_offset, now_ms):
            self._host.proposer.submit(self.log, leader)
        self._grow_isr(leader, now_ms)
        self._advance_high_watermark(leader, now_ms)
        if leader.is_settled(end_offset) and not leader.proposal:
            self._host.unsettled.pop(self, None)

    def _grow_isr(self, leader: LeaderState, now_ms: int) -> None:
        if leader.propose_growth(self.log.high_watermark, self.log.log_end_offset, now_ms):
            self._host.proposer.submit(self.log, leader)

    def _advance_high_watermark(self, leader: LeaderState, now_ms: int) -> None:
        log = self.log
        own_offset = log.recovery_point if log.needs_flush else log.log_end_offset
        offset = leader.committed_offset(own_offset, log.log_end_offset, now_ms)
        if offset > log.high_watermark:
            log.set_high_watermark(offset)
            self._commit_waiters.on_high_watermark(offset)
            self.announce()

    # Telling others

    def announce(self) -> None:
        """The log's bounds or the replica's role changed."""
        self._host.changed.add(self.key)
        for feed in self.feeds.values():
            feed.on_progress(self)
        self._wake_watchers()

    def _wake_watchers(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    def report(self, kind: EventKind, text: str, cause: str) -> None:
        topic, partition = self.key
        self._host.environment.emit(
            Event(kind, f"{self.name}: {text}", cause, topic=topic, partition=partition)
        )
