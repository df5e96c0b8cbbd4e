"""One broker's copy of a partition: its log, whether it leads, and who waits on it. Kafka's `Partition`.

The controller names one replica as the leader, and raises the *leader epoch* each time it names another.
Only the leader takes writes. An acks=all write of offsets 5 to 7 goes through it like this:

1. `append` refuses the batch if the ISR is smaller than `min.insync.replicas`. Otherwise it writes the batch
   to the log, stamped with the leader epoch, and hands it to the links on which followers wait.
2. `wait_until_committed(8)` holds the producer's response back.
3. Each follower appends the batch and fetches from 8, which reaches `on_follower_fetch`.
4. The last of those fetches moves the high watermark to 8. That releases the response, and wakes the
   consumers that wait for records.

The decisions are made in `high_watermark.py` and `isr.py`. This file calls them at the right moments.

Invariant: a write is acknowledged to acks=all only if this broker has led without a break from the append
to the commit. After a break, the same offsets may hold another leader's records.
"""

import asyncio
from collections.abc import Callable
from typing import Protocol

from mqhost.disk.log import Appended, Log
from mqhost.disk.log_manager import LogManager
from mqhost.environment import Environment
from mqhost.metadata.nodes import PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication import high_watermark
from mqhost.replication.alter_partition import AlterPartitionSender
from mqhost.replication.commit_waiters import CommitWaiters
from mqhost.replication.isr import IsrRules, LeaderState
from mqhost.replication.links.protocol import Fetch
from mqhost.replication.storage_alarm import RETRY_MS, StorageAlarm

# A batch that the disk refused leaves a gap before the producer's other batches in flight. Kafka never
# reports that gap, since it takes the disk offline. Nor may we: told of a gap, librdkafka takes a new
# producer epoch, under which its retries to other partitions are stored twice. So for this long after a
# refusal, a gap is reported as a storage error too.
_BLAME_DISK_MS = 5000


class LinkToFollower(Protocol):
    """What a leader tells each link on which a follower fetches. `links/leader.py` implements it."""

    def on_append(self, replica: "Replica", base_offset: int, batch: memoryview) -> None: ...
    def on_offsets_moved(self, replica: "Replica") -> None: ...


class ReplicaHost:
    """What the replicas of one broker share."""

    def __init__(self, environment: Environment, logs: LogManager) -> None:
        self.environment = environment
        self.logs = logs
        self.alter_partition = AlterPartitionSender(environment)
        self.alarm = StorageAlarm(environment)
        self.changed: set[TopicPartition] = set()  # Whose offsets moved since monitoring last reported.
        self.isr_checks_due: dict[Replica, None] = {}  # The leaders whose ISR the next tick must check.


class Replica:
    def __init__(self, host: ReplicaHost, log: Log, state: PartitionState) -> None:
        self.key = (log.topic, log.partition)
        self.link_key = (log.topic_id, log.partition)
        self.name = f"{log.topic}-{log.partition}"
        self.log = log
        self.state = state
        self.leader: LeaderState | None = None  # None on a follower.
        # Each is called when what a reader may see, or the replica's role, has changed.
        self.watchers: dict[Callable[[Replica], None], None] = {}
        self.records_in = self.bytes_in = self.bytes_out = 0
        self._host = host
        self._clock = host.environment.clock
        self._links: dict[int, LinkToFollower] = {}  # By the follower's broker id.
        self._leading_since_epoch = 0
        self._commit_waiters = CommitWaiters(self._clock.liveness)
        self._flushing: asyncio.Task[None] | None = None
        self._blame_disk_until_ms = 0

    # Becoming the leader or a follower

    def on_metadata(self, state: PartitionState) -> None:
        """Take up the role, and the ISR, that the controller has published."""
        environment, now_ms = self._host.environment, self._clock.liveness.now_ms()
        self.state = state
        if state.leader != environment.broker_id:
            return self.resign(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        rules = IsrRules(self.log.config.min_insync_replicas, environment.config, environment.image.brokers)
        if self.leader is None:
            self._leading_since_epoch = state.leader_epoch
        if self.leader is None or self.leader.state.leader_epoch != state.leader_epoch:
            # A new leader keeps its whole log, since any of it may be committed. It forgets the followers'
            # offsets, since they may have truncated under another leader.
            self.log.begin_epoch(state.leader_epoch)
            self.leader = LeaderState(state, rules, self.log.log_end_offset, now_ms)
            self._links.clear()
        else:
            self.leader.on_metadata(state, rules, now_ms)
        self._host.isr_checks_due[self] = None
        self.flush_if_due()
        self.check_isr(now_ms)
        self.announce()

    def resign(self, reason: ErrorCode) -> None:
        """Stop leading. The waiting writes fail, though the next leader may have their records."""
        self.leader = None
        self._links.clear()
        self._host.isr_checks_due.pop(self, None)
        self._commit_waiters.fail_all(reason)
        self.announce()

    def check_leader_epoch(self, claimed_epoch: int) -> None:
        """Refuse a client whose metadata is older or newer than ours (KIP-320). -1 claims nothing."""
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
                self._clock.wall_ms() if from_client else self._clock.timestamp_ms(),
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
            self._host.isr_checks_due[self] = None
            leader.on_append(appended.base_offset, now_ms)
            for link in self._links.values():
                link.on_append(self, appended.base_offset, batch)
            self.flush_if_due()
            self._advance_high_watermark(leader, now_ms)  # At once, if the leader is the whole ISR.
        return appended

    async def wait_until_committed(self, end_offset: int, leader_epoch: int, timeout_ms: int) -> None:
        """Wait for the high watermark to reach the end of a batch that was appended in this leader epoch."""
        if self.leader is None or leader_epoch < self._leading_since_epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        if self.log.high_watermark < end_offset and (
            code := await self._commit_waiters.add(end_offset, timeout_ms)
        ):
            raise ApiError(code)

    def delete_records_before(self, offset: int) -> None:
        try:
            self.log.advance_log_start_offset(offset)
        except OSError as error:
            raise self._host.alarm.refusal(self.key, error) from None
        self.announce()

    # The high watermark and the ISR, as the leader

    def on_follower_fetch(
        self, link: LinkToFollower, broker_id: int, broker_epoch: int, fetch: Fetch
    ) -> None:
        """A follower has every record before its fetch offset, and waits on this link for more."""
        leader, now_ms = self.require_leader(), self._clock.liveness.now_ms()
        follower = leader.followers[broker_id]
        has_moved_log_start = fetch.log_start_offset != follower.log_start_offset
        self._links[broker_id] = link
        leader.on_fetch(follower, broker_epoch, fetch, self.log.log_end_offset, now_ms)
        if broker_id not in self.state.isr:
            self._host.isr_checks_due[self] = None
            self._expand_isr(leader, now_ms)
        self._advance_high_watermark(leader, now_ms)
        if has_moved_log_start:  # DeleteRecords waits until the followers have deleted too.
            for watcher in self.watchers:
                watcher(self)

    def check_isr(self, now_ms: int) -> None:
        """Act on what time or new metadata has changed: a follower may have to leave the ISR, or may join."""
        leader, end_offset = self.require_leader(), self.log.log_end_offset
        if proposal := leader.propose_shrink(end_offset, now_ms):
            self._host.alter_partition.submit(self.link_key, leader, proposal)
        self._expand_isr(leader, now_ms)
        self._advance_high_watermark(leader, now_ms)
        if not leader.needs_periodic_check(end_offset):
            self._host.isr_checks_due.pop(self, None)

    def _expand_isr(self, leader: LeaderState, now_ms: int) -> None:
        if proposal := leader.propose_expand(self.log.high_watermark, self.log.log_end_offset, now_ms):
            self._host.alter_partition.submit(self.link_key, leader, proposal)

    def _advance_high_watermark(self, leader: LeaderState, now_ms: int) -> None:
        if high_watermark.advance_on_leader(self.log, leader, now_ms):
            self._commit_waiters.on_high_watermark(self.log.high_watermark)
            self.announce()

    # Flushing, which only `flush.messages` makes a write wait for

    def flush_if_due(self) -> asyncio.Task[None] | None:
        """Start a flush if one is called for, and return the flush that is under way."""
        if self._flushing is None and self.log.needs_flush:
            self._flushing = self._host.environment.tasks.spawn(self._flush())
        return self._flushing

    async def wait_until_flushed(self, end_offset: int) -> None:
        """For acks=1. With acks=all there is no need, because the high watermark waits for the flush."""
        for _ in range(2):  # The flush under way may have begun before this write.
            if self.log.recovery_point < end_offset and (flushing := self.flush_if_due()):
                await asyncio.wait([flushing])
        if self.log.recovery_point < end_offset and self.log.needs_flush:
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "The broker could not flush its log.")

    async def _flush(self) -> None:
        try:
            await self._host.logs.flush(self.log)
        except OSError as error:
            self._host.alarm.report(self.key, error)
            await self._clock.liveness.sleep(RETRY_MS)
        self._flushing = None
        if self.leader is not None:
            self.flush_if_due()
            self._advance_high_watermark(self.leader, self._clock.liveness.now_ms())

    # Telling others

    def announce(self) -> None:
        """Tell monitoring, followers and waiting requests that the log's offsets or our role changed."""
        self._host.changed.add(self.key)
        for link in self._links.values():
            link.on_offsets_moved(self)
        for watcher in self.watchers:
            watcher(self)

    def report_truncation(self, dropped: str, reason: str) -> None:
        text = f"{self.name}: a follower dropped {dropped}"
        cause = f"its leader, broker {self.state.leader}, {reason}"
        self._host.environment.report(EventKind.LOG_TRUNCATED, self.key, text, cause)
