"""A blocking client that speaks the Kafka protocol one request at a time, and hides nothing.

It works with any Kafka. Unlike a real client it never retries, unless asked to by `until`.
"""

import socket
import struct
import time
from collections import deque

from mqhost.protocol import codec
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.framing import body_position
from mqhost.protocol.messages.api_versions import ApiVersionsResponse
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.records.batch import MAGIC, BatchHeader, assemble_batch, iter_batches, iter_records
from mqhost.records.record import Record, encode_records
from tools.waiting import until

GROUP, TRANSACTION = 0, 1  # FindCoordinator's key types


class ConnectionClosed(Exception):
    """The broker closed the connection instead of replying."""


def make(layout, **values):
    """Build a message, with plain dicts standing for its nested structs."""

    def convert(kind, value):
        if isinstance(value, list):
            return [convert(kind, element) for element in value]
        return make(kind, **value) if isinstance(value, dict) else value

    return layout(**{name: convert(layout.FIELDS[name].kind, value) for name, value in values.items()})


def frame(payload):
    return struct.pack(">i", len(payload)) + payload


def request_header(api_key, version, correlation_id, client_id="wire", flexible=False):
    name = (
        b"\xff\xff" if client_id is None else struct.pack(">h", len(client_id.encode())) + client_id.encode()
    )
    return struct.pack(">hhi", api_key, version, correlation_id) + name + bytes(flexible)


class Connection:
    """One socket. `call` is `send` then `receive`; send several first to pipeline them."""

    def __init__(self, address, client_id="wire", timeout_seconds=30):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host.strip("[]"), int(port)), timeout_seconds)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self._correlation_id = 0
        self._awaited = deque()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, request, version=None):
        self.send(request, version)
        return self.receive()

    def send(self, request, version=None, *, expect_reply=True):
        """Send at `version`, or at the newest that the layout has."""
        version = request.VERSIONS[-1] if version is None else version
        self._correlation_id += 1
        flexible = version in request.FLEXIBLE_VERSIONS
        header = request_header(request.API_KEY, version, self._correlation_id, self.client_id, flexible)
        self.send_bytes(frame(header + codec.encode(request, version)))
        if expect_reply:
            self._awaited.append((self._correlation_id, request.RESPONSE, version))

    def receive(self):
        """The reply to the oldest unanswered request, which must be the next to arrive."""
        correlation_id, layout, version = self._awaited.popleft()
        data = memoryview(self.receive_frame())
        assert int.from_bytes(data[:4]) == correlation_id, "the reply is to another request"
        position = 4 if layout is ApiVersionsResponse else body_position(data, 4, layout, version)
        return codec.decode(layout, version, data, position)

    def send_bytes(self, data):
        try:
            self.socket.sendall(data)
        except (BrokenPipeError, ConnectionResetError):
            raise ConnectionClosed from None

    def receive_frame(self):
        """The next frame, without its size."""
        return self._read(int.from_bytes(self._read(4)))

    def is_closed(self):
        """Wait for the broker's next move: whether it closes the connection rather than sends something."""
        try:
            return not self.socket.recv(1, socket.MSG_PEEK)
        except ConnectionResetError:
            return True

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            try:
                chunk = self.socket.recv(size - len(data))
            except ConnectionResetError:
                chunk = b""
            if not chunk:
                raise ConnectionClosed
            data += chunk
        return bytes(data)


class Client:
    """Finds the right broker of a cluster. Each method returns a new connection; `close` closes them all."""

    def __init__(self, bootstrap_servers, client_id="wire"):
        self._bootstrap = bootstrap_servers.split(",")
        self._client_id = client_id
        self._connections = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        while self._connections:
            self._connections.pop().close()

    def connect(self, address):
        self._connections.append(Connection(address, self._client_id))
        return self._connections[-1]

    def any_broker(self):
        for address in self._bootstrap[:-1]:
            try:
                return self.connect(address)
            except ConnectionRefusedError:
                continue
        return self.connect(self._bootstrap[-1])

    def call(self, request, version=None):
        """One request to any broker."""
        with self.any_broker() as connection:
            return connection.call(request, version)

    def metadata(self, *topics):
        names = [{"name": topic} for topic in topics]
        return self.call(make(MetadataRequest, topics=names, allow_auto_topic_creation=False), 12)

    def broker(self, broker_id):
        (found,) = [broker for broker in self.metadata().brokers if broker.node_id == broker_id]
        return self.connect(f"{found.host}:{found.port}")

    def topic_id(self, topic):
        return until(lambda: self.metadata(topic).topics[0], lambda found: not found.error_code).topic_id

    def leader_id(self, topic, partition=0):
        def leaders():
            partitions = self.metadata(topic).topics[0].partitions
            return [p.leader_id for p in partitions if p.partition_index == partition and p.leader_id >= 0]

        return until(leaders)[0]

    def leader(self, topic, partition=0):
        return self.broker(self.leader_id(topic, partition))

    def coordinator_id(self, key, key_type=GROUP):
        request = FindCoordinatorRequest(key=key, key_type=key_type)
        reply = until(
            lambda: self.call(request, 3), lambda r: r.error_code != ErrorCode.COORDINATOR_NOT_AVAILABLE
        )
        assert not reply.error_code, reply
        return reply.node_id

    def coordinator(self, key, key_type=GROUP):
        return self.broker(self.coordinator_id(key, key_type))


def batch(*values, timestamp_ms=None, codec=0, attributes=0, **header):
    """One record batch. A record is a value, a (key, value) pair or a `Record`, whose offset is its delta.

    `header` overrides fields of `BatchHeader` (`producer_id`, `base_sequence`...). The checksum is right.
    """
    now_ms = time.time_ns() // 1_000_000 if timestamp_ms is None else timestamp_ms
    pairs = [value if isinstance(value, tuple) else (None, value) for value in values]
    rows = [
        pair if isinstance(pair, Record) else Record(index, now_ms, *pair) for index, pair in enumerate(pairs)
    ]
    timestamps = [row.timestamp for row in rows] or [now_ms]
    usual = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=-1,
        magic=MAGIC,
        crc=0,
        attributes=attributes | codec,
        last_offset_delta=len(rows) - 1,
        base_timestamp=timestamps[0],
        max_timestamp=max(timestamps),
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        record_count=len(rows),
    )
    body = encode_records(rows, 0, timestamps[0])
    return bytes(assemble_batch(usual._replace(**header), body))


def read_records(data):
    """The records of every whole data batch in a fetched run of bytes."""
    batches = iter_batches(data)
    return [row for header, whole in batches if not header.is_control for row in iter_records(whole)]
