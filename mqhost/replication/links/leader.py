"""The leader's end of a link: it answers one follower's pulls, for every partition that they share."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from mqhost.disk.damage import DamagedLogError
from mqhost.replication.leader_state import LeaderState
from mqhost.replication.links.fair_queue import FairQueue
from mqhost.replication.links.protocol import (
    ANSWER,
    DIVERGED,
    OUT_OF_RANGE,
    PIECE,
    PROGRESS,
    PULL,
    RECORDS,
    REFILL,
    STANDING,
    WITHDRAWN,
    Channel,
    LinkKey,
    Pull,
)
from mqhost.replication.refills import Refills
from mqhost.replication.replica import Replica, ReplicaHost
from mqhost.replication.storage_alarm import RETRY_MS
from mqhost.shm_ring import RingWriter

MAX_RING_BYTES = 1024 * 1024
ALL_RINGS_BYTES = 32 * 1024 * 1024  # Rings shrink in a large cluster, to fit a container's /dev/shm.
_PAGE_BYTES = 16 * 1024
# A new high watermark travels with the next records. Only if none come is the follower woken for it.
_PROGRESS_DELAY_S = 0.02


class _OpenPull(NamedTuple):
    replica: Replica
    leader: LeaderState  # The pull lapses with the leader epoch that it was checked against.
    offset: int


class LeaderLink:
    def __init__(
        self,
        host: ReplicaHost,
        replicas: Mapping[LinkKey, Replica],
        channel: Channel,
        admit: Callable[["LeaderLink"], bool],
    ) -> None:
        self.follower_id = -1
        self.channel = channel
        self.ring: RingWriter | None = None
        self._host = host
        self._replicas = replicas
        self._admit = admit  # Asked once the follower has said who it is.
        self._loop = asyncio.get_running_loop()
        self._follower_epoch = -1
        self._early: dict[LinkKey, Pull] = {}  # From a follower whose metadata is newer than ours.
        self._open: dict[LinkKey, _OpenPull] = {}
        self._behind = FairQueue()
        self._unreadable: set[LinkKey] = set()  # Behind, but stopped by damage until their retry.
        self._uninformed: dict[LinkKey, None] = {}
        self._sending: tuple[_OpenPull, memoryview] | None = None  # Waiting for room in the ring.
        self._refills = Refills(host.environment.clock)
        self._answers = bytearray()
        self._is_progress_scheduled = self._is_retry_scheduled = False
        channel.on_message = self._on_message

    def forget_pulls(self) -> None:
        """The channel has closed."""
        self._early.clear()
        self._open.clear()
        self.ring = self._sending = None

    def on_replicas_updated(self, keys: Iterable[LinkKey]) -> None:
        for key in keys:
            if pull := self._early.get(key):
                self._on_pull(pull)
        self._serve()

    def on_append(self, replica: Replica, base_offset: int, batch: memoryview) -> None:
        pull = self._open.get(replica.link_key)
        if pull is None:
            return
        ring = self.ring
        if pull.offset != base_offset or self._behind or self._sending or ring is None:
            self._behind.add(replica.link_key)
            return self._serve()
        # Straight from the produce request's buffer.
        self._close(replica.link_key)
        if len(batch) <= ring.room:
            self._answer(pull, RECORDS, ring.write(batch), len(batch))
        else:
            self._sending = pull, batch
            self._serve()

    def on_progress(self, replica: Replica) -> None:
        self._uninformed[replica.link_key] = None
        if not self._is_progress_scheduled:
            self._is_progress_scheduled = True
            self._loop.call_later(_PROGRESS_DELAY_S, self._send_progress)

    def _on_message(self, payload: bytes) -> None:
        is_first = self.follower_id < 0
        self.follower_id, self._follower_epoch, read_cursor = STANDING.unpack_from(payload)
        if is_first and not self._admit(self):
            return
        if self.ring is not None:
            self.ring.release(read_cursor)
        for fields in PULL.iter_unpack(payload[STANDING.size :]):
            self._on_pull(tuple.__new__(Pull, fields))
        self._serve()

    def _on_pull(self, pull: Pull) -> None:
        topic_id, partition, leader_epoch, offset, last_epoch, log_start_offset, _ = pull
        key = (topic_id, partition)
        self._early.pop(key, None)
        self._close(key)
        replica = self._replicas.get(key)
        own_epoch = replica.state.leader_epoch if replica else WITHDRAWN
        if leader_epoch == WITHDRAWN or leader_epoch < own_epoch:
            return
        leader = replica.leader if replica and leader_epoch == own_epoch else None
        if replica is None or leader is None or self.follower_id not in leader.followers:
            self._early[key] = pull
            return
        log, opened = replica.log, tuple.__new__(_OpenPull, (replica, leader, offset))
        if last_epoch >= 0 and offset >= log.log_start_offset:
            epoch, end_offset = log.end_offset_for_epoch(last_epoch)
            if epoch < last_epoch or end_offset < offset:
                # Its offset counts records that are not ours, so it acknowledges nothing.
                return self._answer(opened, DIVERGED, epoch=epoch, end_offset=end_offset)
        if not log.log_start_offset <= offset <= log.log_end_offset or self._is_in_doubt(pull, opened):
            return self._answer(opened, OUT_OF_RANGE, end_offset=log.log_end_offset)
        if last_epoch < 0 and offset == log.log_start_offset:
            self._refills.on_empty_follower(replica)
        if not self._refills.may_continue(replica, leader, self.follower_id, offset):
            return self._answer(opened, REFILL)
        self._open[key] = opened
        if offset < log.log_end_offset:
            self._behind.add(key)
        elif log.log_end_offset:
            self.on_progress(replica)
        replica.feeds[self.follower_id] = self
        replica.on_pull(self.follower_id, self._follower_epoch, offset, log_start_offset)

    def _is_in_doubt(self, pull: Pull, opened: _OpenPull) -> bool:
        """Whether the follower's log ends in records that may have diverged, and that ours has deleted.

        It must then start afresh: a producer's retry would otherwise be taken for one of those records.
        """
        log = opened.replica.log
        return (
            pull.high_watermark < pull.offset == log.log_start_offset
            and pull.last_epoch != log.epoch_at(pull.offset)
            and self.follower_id not in opened.leader.maximal_isr + opened.leader.state.eligible_leaders
        )

    def _close(self, key: LinkKey) -> None:
        self._open.pop(key, None)
        self._behind.discard(key)
        self._uninformed.pop(key, None)

    def _serve(self) -> None:
        """Fill the ring from the segments, until it is full or no follower is behind."""
        while (self._sending or self._behind) and not self._is_retry_scheduled:
            if self._sending is None:
                self._read_next()
                continue
            assert self.ring is not None
            pull, data = self._sending
            piece = data[: self.ring.capacity]
            if len(piece) > self.ring.room:
                return
            rest = data[len(piece) :]
            self._answer(pull, PIECE if rest else RECORDS, self.ring.write(piece), len(piece))
            self._sending = (pull, rest) if rest else None

    def _read_next(self) -> None:
        key = self._behind.pop()
        pull = self._open.get(key)
        if pull is None or pull.leader is not pull.replica.leader:
            return self._close(key)
        log = pull.replica.log
        if pull.offset < log.log_start_offset:
            self._close(key)
            return self._answer(pull, OUT_OF_RANGE, end_offset=log.log_end_offset)
        # Compaction may have run while this pull waited for its turn.
        if not self._refills.may_continue(pull.replica, pull.leader, self.follower_id, pull.offset):
            self._close(key)
            return self._answer(pull, REFILL)
        try:
            if self.ring is None:
                self.ring = RingWriter(self.channel.create_memory(self._ring_bytes()))
            data = log.read(
                pull.offset, self.ring.capacity, end_offset=log.log_end_offset, at_least_one_batch=True
            )
        except DamagedLogError:
            # It is reported already, and may last long. The link's other partitions must not wait for it.
            if key not in self._unreadable:
                self._unreadable.add(key)
                self._loop.call_later(RETRY_MS / 1000, self._retry_unreadable, key)
            return
        except OSError as error:
            doing = "read" if self.ring else "get shared memory to replicate"
            self._host.alarm.sound(pull.replica.key, error, doing)
            self._behind.add(key)
            self._is_retry_scheduled = True
            self._loop.call_later(RETRY_MS / 1000, self._retry)
            return
        self._close(key)
        self._sending = pull, memoryview(data)

    def _retry(self) -> None:
        self._is_retry_scheduled = False
        self._serve()

    def _retry_unreadable(self, key: LinkKey) -> None:
        self._unreadable.remove(key)
        if (pull := self._open.get(key)) and pull.offset < pull.replica.log.log_end_offset:
            self._behind.add(key)
            self._serve()

    def _ring_bytes(self) -> int:
        brokers = max(len(self._host.environment.image.brokers), 2)
        share_bytes = ALL_RINGS_BYTES // (brokers * (brokers - 1))
        return max(_PAGE_BYTES, min(MAX_RING_BYTES, share_bytes - share_bytes % _PAGE_BYTES))

    def _send_progress(self) -> None:
        self._is_progress_scheduled = False
        for key in self._uninformed:
            if (pull := self._open.get(key)) and pull.leader is pull.replica.leader:
                self._answer(pull, PROGRESS)
        self._uninformed.clear()

    def _answer(
        self,
        pull: _OpenPull,
        kind: int,
        cursor: int = 0,
        size_bytes: int = 0,
        epoch: int = -1,
        end_offset: int = -1,
    ) -> None:
        if not self._answers:
            self._loop.call_soon(self._send_answers)  # One wake-up for all that this turn of the loop brings.
        replica, leader, offset = pull
        log = replica.log
        # Records can wait for room until after a resignation, when the high watermark counts other ones.
        high_watermark = log.high_watermark if leader is replica.leader else 0
        self._answers += ANSWER.pack(
            log.topic_id,
            log.partition,
            leader.state.leader_epoch,
            offset,
            kind,
            high_watermark,
            log.log_start_offset,
            log.removals.end_offset,
            cursor,
            size_bytes,
            epoch,
            end_offset,
        )

    def _send_answers(self) -> None:
        answers, self._answers = self._answers, bytearray()
        self.channel.send(bytes(answers))
