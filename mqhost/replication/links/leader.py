"""The leader's end of a link: it answers one follower's fetches, for every partition that the two share.

A fetch is first checked against the leader epoch and the log (`truncation.py`). If it passes, the replica
counts it towards the high watermark and the ISR, and the fetch stays open until there are records for it:

- A follower that is caught up gets each new batch straight from the produce request's buffer.
- A follower that is behind gets batches from the segments, a partition at a time (`fair_queue.py`).
- A partition whose batches must come from the disk steps out of that queue until a thread has loaded them
  (`disk/page_cache.py`).

A full ring pauses this link alone, until the follower says that it has read some more.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from mqhost.disk.damage import DamagedLogError
from mqhost.disk.leader_epochs import NO_EPOCH
from mqhost.disk.page_cache import MAX_LOADS, NotCachedError
from mqhost.replication.isr import LeaderState
from mqhost.replication.links import protocol
from mqhost.replication.links.fair_queue import FairQueue
from mqhost.replication.links.protocol import FORGOTTEN, PIECE, RECORDS, Channel, Fetch, LinkKey
from mqhost.replication.refills import Refills
from mqhost.replication.replica import Replica, ReplicaHost
from mqhost.replication.storage_alarm import RETRY_MS
from mqhost.replication.truncation import find_mismatch
from mqhost.shm_ring import RingWriter

MAX_RING_BYTES = 1024 * 1024
ALL_RINGS_BYTES = 32 * 1024 * 1024  # Rings shrink in a large cluster, to fit a container's /dev/shm.
_PAGE_BYTES = 16 * 1024
# A new high watermark travels with the next records. The follower is woken for it only if none come by then.
_OFFSETS_ONLY_DELAY_MS = 20


class _OpenFetch(NamedTuple):
    replica: Replica
    leader: LeaderState  # As when the fetch was checked. The fetch is void once the replica has another.
    offset: int


class LeaderEnd:
    def __init__(
        self,
        host: ReplicaHost,
        replicas: Mapping[LinkKey, Replica],
        channel: Channel,
        admit: Callable[["LeaderEnd"], bool],
    ) -> None:
        self.follower_id = -1
        self.channel = channel
        self.ring: RingWriter | None = None  # Made when there are first records to send.
        self._host = host
        self._call_later = host.environment.clock.liveness.call_later
        self._call_soon = asyncio.get_running_loop().call_soon
        self._replicas = replicas
        self._admit = admit  # Says whether this is the follower's newest link, once we know who it is.
        self._follower_broker_epoch = -1
        self._ahead_of_metadata: dict[LinkKey, Fetch] = {}  # Fetches in a leader epoch that is new to us.
        self._open: dict[LinkKey, _OpenFetch] = {}
        self._behind = FairQueue()  # The open fetches for which the log has records.
        self._damaged: set[LinkKey] = set()  # Behind too, but unreadable, and waiting for a retry.
        self._uncached: dict[LinkKey, NotCachedError] = {}  # Behind too, and waiting for the disk, in order.
        self._loads: dict[LinkKey, int] = {}  # How often the open fetch has waited for the disk.
        self._offsets_moved: dict[LinkKey, None] = {}  # The follower has not heard their newest offsets.
        self._sending: tuple[_OpenFetch, memoryview] | None = None  # Records that wait for room in the ring.
        self._refills = Refills(host.environment.clock)
        self._responses = bytearray()
        self._is_send_scheduled = self._are_offsets_scheduled = self._is_backing_off = False

    # What the channel, the replicas and the table of links tell us

    def on_message(self, payload: bytes) -> None:
        is_first = self.follower_id < 0
        self.follower_id, self._follower_broker_epoch, cursor = protocol.FETCH_HEADER.unpack_from(payload)
        if is_first and not self._admit(self):
            return
        if self.ring is not None:
            self.ring.release(cursor)
        for fields in protocol.FETCH.iter_unpack(payload[protocol.FETCH_HEADER.size :]):
            self._on_fetch(tuple.__new__(Fetch, fields))  # `Fetch(*fields)`, without a Python call.
        self._fill_ring()

    def on_close(self) -> None:
        self._ahead_of_metadata.clear()
        self._open.clear()
        self.ring = self._sending = None

    def on_replicas_updated(self, keys: Iterable[LinkKey]) -> None:
        for key in keys:
            if fetch := self._ahead_of_metadata.get(key):
                self._on_fetch(fetch)
        self._fill_ring()

    def on_append(self, replica: Replica, base_offset: int, batch: memoryview) -> None:
        fetch, ring = self._open.get(replica.link_key), self.ring
        if fetch is None:
            return
        if fetch.offset != base_offset or self._behind or self._sending or ring is None:
            self._behind.add(replica.link_key)
            return self._fill_ring()
        self._close_fetch(replica.link_key)
        if len(batch) <= ring.room:
            is_first_of_turn = not self._is_send_scheduled
            self._respond(fetch, RECORDS, -1, -1, ring.write(batch), len(batch))
            if is_first_of_turn:  # Often it is the only one. The follower wakes while we finish the request.
                self._send_responses()
        else:
            self._sending = fetch, batch
            self._fill_ring()

    def on_offsets_moved(self, replica: Replica) -> None:
        self._offsets_moved[replica.link_key] = None
        if not self._are_offsets_scheduled:
            self._are_offsets_scheduled = True
            # Consumers that read from the follower get no record until it has heard the high watermark.
            has_readers = self._host.environment.config.replica_selector_class
            self._call_later(0 if has_readers else _OFFSETS_ONLY_DELAY_MS, self._send_offsets)

    # Checking a fetch

    def _on_fetch(self, fetch: Fetch) -> None:
        topic_id, partition, leader_epoch, offset, last_fetched_epoch, _, _ = fetch
        key = (topic_id, partition)
        self._ahead_of_metadata.pop(key, None)
        self._close_fetch(key)
        replica = self._replicas.get(key)
        own_epoch = replica.state.leader_epoch if replica else FORGOTTEN
        if leader_epoch == FORGOTTEN or leader_epoch < own_epoch:
            return  # A follower with older metadata fetches again when it gets the new.
        leader = replica.leader if replica and leader_epoch == own_epoch else None
        if replica is None or leader is None or self.follower_id not in leader.followers:
            self._ahead_of_metadata[key] = fetch
            return
        log, opened = replica.log, tuple.__new__(_OpenFetch, (replica, leader, offset))
        if mismatch := find_mismatch(log, leader, self.follower_id, fetch):
            # The fetch offset counts records that are not ours, so the replica must not hear of it.
            return self._respond(opened, *mismatch)
        if last_fetched_epoch == NO_EPOCH and offset == log.log_start_offset:
            self._refills.on_empty_follower(replica)
        if not self._refills.may_continue(replica, leader, self.follower_id, offset):
            return self._respond(opened, protocol.REFILL)
        self._open[key] = opened
        if offset < log.log_end_offset:
            self._behind.add(key)
        elif log.log_end_offset:
            self.on_offsets_moved(replica)
        replica.on_follower_fetch(self, self.follower_id, self._follower_broker_epoch, fetch)

    def _close_fetch(self, key: LinkKey) -> None:
        self._open.pop(key, None)
        self._behind.discard(key)
        self._loads.pop(key, None)
        self._offsets_moved.pop(key, None)

    # Sending records from the segments

    def _fill_ring(self) -> None:
        """Send records until the ring is full, or the follower is behind on no partition."""
        while (self._sending or self._behind) and not self._is_backing_off:
            if self._sending is None:
                self._read_segments(self._behind.pop())
                continue
            assert self.ring is not None
            fetch, data = self._sending
            piece, rest = data[: self.ring.capacity], data[self.ring.capacity :]
            if len(piece) > self.ring.room:
                return
            self._respond(fetch, PIECE if rest else RECORDS, -1, -1, self.ring.write(piece), len(piece))
            self._sending = (fetch, rest) if rest else None

    def _read_segments(self, key: LinkKey) -> None:
        fetch = self._open.get(key)
        if fetch is None or fetch.leader is not fetch.replica.leader:
            return self._close_fetch(key)
        replica, leader, offset = fetch
        log = replica.log
        # Retention or compaction may have run while this fetch waited for its turn.
        if offset < log.log_start_offset:
            self._respond(fetch, protocol.OUT_OF_RANGE, end_offset=log.log_end_offset)
        elif not self._refills.may_continue(replica, leader, self.follower_id, offset):
            self._respond(fetch, protocol.REFILL)
        else:
            try:
                self.ring = ring = self.ring or RingWriter(self.channel.create_memory(self._ring_bytes()))
                read = partial(
                    log.read, offset, ring.capacity, end_offset=log.log_end_offset, at_least_one_batch=True
                )
                data = log.files.page_cache.attempt(read) if self._loads.get(key, 0) < MAX_LOADS else read()
            except NotCachedError as miss:
                if not self._uncached:
                    self._host.environment.tasks.spawn(self._load_uncached())
                self._uncached.setdefault(key, miss.with_traceback(None))
                return
            except OSError as error:
                return self._retry_later(replica, error)
            self._sending = fetch, memoryview(data)
        self._close_fetch(key)

    async def _load_uncached(self) -> None:
        """One partition at a time, so that a follower leaves threads for the other readers."""
        while self._uncached:
            key = next(iter(self._uncached))
            if key in self._open:
                await self._host.logs.page_cache.load(self._uncached[key])
            del self._uncached[key]
            if self._is_behind(key):
                self._loads[key] = self._loads.get(key, 0) + 1
                self._behind.add(key)
                self._call_soon(self._fill_ring)  # Not now, or a miss could start a second task like this.

    def _is_behind(self, key: LinkKey) -> bool:
        fetch = self._open.get(key)
        return fetch is not None and fetch.offset < fetch.replica.log.log_end_offset

    def _ring_bytes(self) -> int:
        brokers = max(len(self._host.environment.image.brokers), 2)
        share_bytes = ALL_RINGS_BYTES // (brokers * (brokers - 1))
        return max(_PAGE_BYTES, min(MAX_RING_BYTES, share_bytes - share_bytes % _PAGE_BYTES))

    def _retry_later(self, replica: Replica, error: OSError) -> None:
        key = replica.link_key
        if not isinstance(error, DamagedLogError):
            self._host.alarm.report(
                replica.key, error, "read" if self.ring else "get shared memory to replicate"
            )
            self._behind.add(key)
            self._is_backing_off = True
            self._call_later(RETRY_MS, self._end_backoff)
        elif key not in self._damaged:
            # Damage is reported by the log, and can last long. The other partitions must not wait for it.
            self._damaged.add(key)
            self._call_later(RETRY_MS, self._retry_damaged, key)

    def _end_backoff(self) -> None:
        self._is_backing_off = False
        self._fill_ring()

    def _retry_damaged(self, key: LinkKey) -> None:
        self._damaged.remove(key)
        if self._is_behind(key):
            self._behind.add(key)
            self._fill_ring()

    # Responding

    def _send_offsets(self) -> None:
        self._are_offsets_scheduled = False
        for key in self._offsets_moved:
            if (fetch := self._open.get(key)) and fetch.leader is fetch.replica.leader:
                self._respond(fetch, protocol.OFFSETS_ONLY)
        self._offsets_moved.clear()

    def _respond(
        self,
        fetch: _OpenFetch,
        kind: int,
        epoch: int = -1,
        end_offset: int = -1,
        cursor: int = 0,
        size_bytes: int = 0,
    ) -> None:
        if not self._is_send_scheduled:
            self._is_send_scheduled = True
            self._call_soon(self._end_turn)  # Wake the follower once for all that this turn brings.
        replica, leader, offset = fetch
        log = replica.log
        self._responses += protocol.RESPONSE.pack(
            log.topic_id,
            log.partition,
            leader.state.leader_epoch,
            offset,
            # If we lost the leadership while this batch waited for the ring, our high watermark refers to
            # the new leader's log, and says nothing of this batch. Send 0.
            log.high_watermark if leader is replica.leader else 0,
            log.log_start_offset,
            log.removals.end_offset,
            cursor,
            size_bytes,
            kind,
            epoch,
            end_offset,
        )

    def _end_turn(self) -> None:
        self._is_send_scheduled = False
        if self._responses:
            self._send_responses()

    def _send_responses(self) -> None:
        responses, self._responses = self._responses, bytearray()
        self.channel.send(bytes(responses))
