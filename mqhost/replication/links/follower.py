"""The follower's end of a link: it pulls from one life of one leader, for every partition led there."""

import asyncio

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer
from mqhost.replication.following import take_answer
from mqhost.replication.links.protocol import (
    ANSWER,
    PIECE,
    PROGRESS,
    PULL,
    STANDING,
    WITHDRAWN,
    Answer,
    Channel,
    LinkKey,
    LinkTransport,
)
from mqhost.replication.replica import Replica, ReplicaHost
from mqhost.replication.storage_alarm import RETRY_MS
from mqhost.shm_ring import RingReader


class FollowerLink:
    def __init__(self, host: ReplicaHost, transport: LinkTransport, address: str) -> None:
        self.address = address
        self.replicas: dict[LinkKey, Replica] = {}
        self.delay_ms = 0  # An injected fault: how long each pull is held back.
        self._host = host
        self._environment = host.environment
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._channel: Channel | None = None
        self._ring: RingReader | None = None
        self._pieces = bytearray()
        self._due: dict[LinkKey, None] = {}  # Partitions whose next pull has not been sent.
        self._scheduled_send: asyncio.TimerHandle | None = None
        self._is_closed = False
        self._connect()

    def follow(self, replica: Replica) -> None:
        """Start to pull a partition, or pull it anew under a new leader epoch."""
        self.replicas[replica.link_key] = replica
        self._pull_soon(replica.link_key)

    def unfollow(self, replica: Replica) -> None:
        del self.replicas[replica.link_key]
        self._pull_soon(replica.link_key)

    def set_delay(self, delay_ms: int) -> None:
        """A pull that is being held back waits only for the new delay."""
        earlier_ms, self.delay_ms = self.delay_ms, delay_ms
        if self._scheduled_send and delay_ms < earlier_ms:
            self._scheduled_send.cancel()
            self._scheduled_send = None
            self._send_soon()

    def close(self) -> None:
        self._is_closed = True
        if self._channel:
            self._channel.close()

    def _connect(self) -> None:
        if self._is_closed:
            return
        try:
            self._channel = self._transport.connect(self.address)
        except OSError:
            return self._on_close()
        self._channel.on_message = self._on_message
        self._channel.on_close = self._on_close
        for key in self.replicas:
            self._pull_soon(key)

    def _on_close(self) -> None:
        self._channel = self._ring = None
        self._pieces = bytearray()
        self._loop.call_later(RETRY_MS / 1000, self._connect)

    def _on_message(self, payload: bytes) -> None:
        has_read = False
        for fields in ANSWER.iter_unpack(payload):
            answer = tuple.__new__(Answer, fields)
            records: Buffer = b""
            if answer.size_bytes:
                has_read = True
                records = self._read_ring(answer)
            if answer.kind != PIECE:
                self._on_answer(answer, records)
        if has_read or self._due:
            self._send_soon() if self.delay_ms else self._send()

    def _read_ring(self, answer: Answer) -> Buffer:
        if self._ring is None:
            assert self._channel is not None
            self._ring = RingReader(self._channel.received_memory())
        data = self._ring.read(answer.cursor, answer.size_bytes)
        if answer.kind != PIECE and not self._pieces:
            return data
        whole = self._pieces
        whole += data
        if answer.kind != PIECE:
            self._pieces = bytearray()
        return whole

    def _on_answer(self, answer: Answer, records: Buffer) -> None:
        key = (answer.topic_id, answer.partition)
        replica = self.replicas.get(key)
        if replica is None:
            return
        log = replica.log
        if answer.leader_epoch != replica.state.leader_epoch or answer.offset != log.log_end_offset:
            return  # It answers an earlier pull, and the present one is on its way.
        log_start_offset = log.log_start_offset
        try:
            take_answer(replica, answer, records, self._environment.clock.kafka.now_ms())
        except (OSError, ApiError) as error:
            doing = "write" if isinstance(error, OSError) else f"copy broker {replica.state.leader}'s"
            self._host.alarm.sound(replica.key, error, doing)
            self._loop.call_later(RETRY_MS / 1000, self._pull_soon, key)
            return
        if answer.kind != PROGRESS or log.log_start_offset != log_start_offset:
            self._due[key] = None

    def _pull_soon(self, key: LinkKey) -> None:
        self._due[key] = None
        self._send_soon()

    def _send_soon(self) -> None:
        if self._scheduled_send is None:
            self._scheduled_send = self._loop.call_later(self.delay_ms / 1000, self._send_scheduled)

    def _send_scheduled(self) -> None:
        self._scheduled_send = None
        self._send()

    def _send(self) -> None:
        due, self._due = self._due, {}
        if self._channel is not None:
            read_cursor = self._ring.read_cursor if self._ring else 0
            standing = STANDING.pack(self._environment.broker_id, self._environment.broker_epoch, read_cursor)
            self._channel.send(standing + b"".join(map(self._pull_for, due)))

    def _pull_for(self, key: LinkKey) -> bytes:
        replica = self.replicas.get(key)
        if replica is None:
            return PULL.pack(*key, WITHDRAWN, -1, -1, -1, -1)
        log = replica.log
        if log.needs_flush and (flushing := replica.flush_if_due()):
            # A pull acknowledges, so it waits for the flush that `flush.messages` asks for.
            flushing.add_done_callback(lambda _: self._pull_soon(key))
            return b""
        bounds = log.log_start_offset, log.high_watermark
        return PULL.pack(*key, replica.state.leader_epoch, log.log_end_offset, log.latest_epoch, *bounds)
