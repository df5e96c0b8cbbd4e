"""The follower's end of a link: fetch, append, and fetch again. Kafka's `ReplicaFetcherThread`.

One link fetches every partition that this broker follows on one leader. If it breaks, it connects again and
fetches from where each log ends, so a link keeps nothing that could be lost.
"""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import Buffer
from mqhost.replication import high_watermark, truncation
from mqhost.replication.links import protocol
from mqhost.replication.links.protocol import OFFSETS_ONLY, PIECE, RECORDS, LinkKey, Response
from mqhost.replication.replica import Replica, ReplicaHost
from mqhost.replication.storage_alarm import RETRY_MS
from mqhost.shm_ring import RingReader


class FollowerEnd:
    def __init__(self, host: ReplicaHost, transport: protocol.LinkTransport, address: str) -> None:
        self._address = address
        self.replicas: dict[LinkKey, Replica] = {}
        self._environment, self._alarm = host.environment, host.alarm
        self._call_later = host.environment.clock.liveness.call_later
        self._transport = transport
        self._channel: protocol.Channel | None = None
        self._ring: RingReader | None = None
        self._pieces = bytearray()  # What has arrived of a batch that is larger than the ring.
        self._to_fetch: dict[LinkKey, None] = {}  # The partitions whose next fetch has not been sent.
        self._is_closed = False
        self._connect()

    def follow(self, replica: Replica) -> None:
        self.replicas[replica.link_key] = replica
        self._fetch_soon(replica.link_key)

    def unfollow(self, replica: Replica) -> None:
        del self.replicas[replica.link_key]
        self._fetch_soon(replica.link_key)  # To tell the leader that the partition is FORGOTTEN.

    def close(self) -> None:
        self._is_closed = True
        if self._channel:
            self._channel.close()

    def _connect(self) -> None:
        if self._is_closed:
            return
        try:
            self._channel = self._transport.connect(self._address)
        except OSError:
            return self._on_close()
        self._channel.open(self._on_message, self._on_close)
        for key in self.replicas:
            self._fetch_soon(key)

    def _on_close(self) -> None:
        self._channel = self._ring = None
        self._pieces, self._to_fetch = bytearray(), {}
        self._call_later(RETRY_MS, self._connect)

    # Responses

    def _on_message(self, payload: bytes) -> None:
        has_read_ring = False
        for fields in protocol.RESPONSE.iter_unpack(payload):
            response = tuple.__new__(Response, fields)  # `Response(*fields)`, without a Python call.
            records: Buffer = b""
            if response.size_bytes:
                has_read_ring = True
                records = self._read_ring(response)
            if response.kind != PIECE:
                self._on_response(response, records)
        # Even with nothing to fetch, the leader must hear that its ring has room again.
        if has_read_ring or self._to_fetch:
            self._send_fetches()

    def _read_ring(self, response: Response) -> Buffer:
        if self._ring is None:
            assert self._channel is not None
            self._ring = RingReader(self._channel.received_memory())
        data = self._ring.read(response.cursor, response.size_bytes)
        if response.kind != PIECE and not self._pieces:
            return data
        whole = self._pieces
        whole += data
        if response.kind != PIECE:
            self._pieces = bytearray()
        return whole

    def _on_response(self, response: Response, records: Buffer) -> None:
        key = (response.topic_id, response.partition)
        replica = self.replicas.get(key)
        if replica is None:
            return
        log, log_start_offset = replica.log, replica.log.log_start_offset
        if response.leader_epoch != replica.state.leader_epoch or response.fetch_offset != log.log_end_offset:
            return  # This answers an older fetch. The current fetch will get its own response.
        try:
            if response.kind in (RECORDS, OFFSETS_ONLY):
                self._append(replica, response, records)
            else:
                truncation.truncate_to_match_leader(replica, response)
            replica.announce()
        except (OSError, ApiError) as error:
            doing = "write" if isinstance(error, OSError) else f"copy broker {replica.state.leader}'s"
            self._alarm.report(replica.key, error, doing)
            self._call_later(RETRY_MS, self._fetch_soon, key)
            return
        # OFFSETS_ONLY leaves the fetch open. But DeleteRecords waits to hear of our new log start offset.
        if response.kind != OFFSETS_ONLY or log.log_start_offset != log_start_offset:
            self._to_fetch[key] = None

    def _append(self, replica: Replica, response: Response, records: Buffer) -> None:
        log = replica.log
        if response.kind == RECORDS:
            offset = response.removals_end_offset
            if offset > log.log_end_offset and not log.removals.is_saved(offset):
                # Our copy will lack the tombstones and markers that the leader's compaction removed.
                # Save that first, for if we come to lead, our own followers depend on it (`refills.py`).
                log.removals.write(offset)
                log.removals.flush()
            log.append_as_follower(records, self._environment.clock.timestamp_ms())
        high_watermark.advance_on_follower(log, response.high_watermark)
        if response.log_start_offset > log.log_start_offset:
            log.advance_log_start_offset(min(response.log_start_offset, log.high_watermark))

    # Fetches

    def _fetch_soon(self, key: LinkKey) -> None:
        """After this turn of the event loop, so that one message carries all the fetches of the turn."""
        if not self._to_fetch:
            self._call_later(0, self._send_fetches)
        self._to_fetch[key] = None

    def _send_fetches(self) -> None:
        keys, self._to_fetch = self._to_fetch, {}
        if self._channel is not None:
            environment, cursor = self._environment, self._ring.read_cursor if self._ring else 0
            header = protocol.FETCH_HEADER.pack(environment.broker_id, environment.broker_epoch, cursor)
            self._channel.send(header + b"".join(map(self._encode_fetch, keys)))

    def _encode_fetch(self, key: LinkKey) -> bytes:
        replica = self.replicas.get(key)
        if replica is None:
            return protocol.FETCH.pack(*key, protocol.FORGOTTEN, -1, -1, -1, -1)
        log = replica.log
        if log.needs_flush and (flushing := replica.flush_if_due()):
            # A fetch acknowledges the records before it, so it waits for the flush of `flush.messages`.
            flushing.add_done_callback(lambda _: self._fetch_soon(key))
            return b""
        offsets = log.log_end_offset, log.latest_epoch, log.log_start_offset, log.high_watermark
        return protocol.FETCH.pack(*key, replica.state.leader_epoch, *offsets)
