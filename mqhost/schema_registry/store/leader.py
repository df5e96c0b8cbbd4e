"""The registry's own Kafka client: one connection to the leader of `_schemas`, and three requests.

librdkafka would add threads, memory and start-up time, and it addresses a topic by name. Produce and Fetch
here name the topic's id, so a write from before a reset can never land in the new topic.
"""

import asyncio
import struct
from collections.abc import Awaitable, Callable
from typing import Any

from mqhost.bus.messages.schema_registry import SchemasLocation
from mqhost.clock import Clock
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import decode, encode
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from mqhost.protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from mqhost.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from mqhost.protocol.schema import Request

# What a request can fail with. Whether a write then reached the log is unknown.
FAILURES = (ApiError, MqhostError, OSError, EOFError)

_CLIENT_ID = f"{OWN_CLIENT_PREFIX}schema-registry".encode()  # Faults and findings leave this prefix alone.
_PATIENCE_MS = 2000  # Then ask again who leads: a paused leader closes no connection, but is replaced.
_FETCH_BYTES = 128 * 1024  # Replaying this much holds up other requests for a few milliseconds.
_LATEST_OFFSET = -1


class Leader:
    """It makes one request at a time. After any failure it is disconnected, and `connect` starts afresh."""

    def __init__(self, locate: Callable[[], Awaitable[SchemasLocation]], clock: Clock) -> None:
        self.topic_id = b""
        self._locate = locate
        self._clock = clock
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def connect(self) -> None:
        self.close()
        location = await self._locate()
        self.topic_id = location.topic_id
        async with self._clock.liveness.timeout(_PATIENCE_MS):
            self._streams = await asyncio.open_connection(*location.leader)
        if location.owner_secret is not None:
            await self._call(SaslHandshakeRequest(mechanism="PLAIN"), 1)
            token = f"\0owner\0{location.owner_secret}".encode()
            self._check((await self._call(SaslAuthenticateRequest(auth_bytes=token), 1)).error_code)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None

    async def append(self, batch: bytearray) -> int:
        """Return the batch's first offset, once it is committed."""
        topic = TopicProduceData(topic_id=self.topic_id, partition_data=[PartitionProduceData(records=batch)])
        reply = await self._call(ProduceRequest(acks=-1, timeout_ms=_PATIENCE_MS, topic_data=[topic]), 13)
        partition = reply.responses[0].partition_responses[0]
        self._check(partition.error_code)
        return int(partition.base_offset)

    async def fetch(self, offset: int, wait_ms: int = 0) -> bytes:
        wanted = FetchPartition(fetch_offset=offset, partition_max_bytes=_FETCH_BYTES)
        topic = FetchTopic(topic_id=self.topic_id, partitions=[wanted])
        reply = await self._call(FetchRequest(max_wait_ms=wait_ms, min_bytes=1, topics=[topic]), 13, wait_ms)
        self._check(reply.error_code)
        partition = reply.responses[0].partitions[0]
        self._check(partition.error_code)
        return bytes(partition.records or b"")

    async def offset(self, timestamp: int = _LATEST_OFFSET) -> int:
        """By default the high watermark. A new leader refuses to say until its own has caught up."""
        topic = ListOffsetsTopic(name=SCHEMAS_TOPIC, partitions=[ListOffsetsPartition(timestamp=timestamp)])
        reply = await self._call(ListOffsetsRequest(replica_id=-1, topics=[topic]), 5)
        partition = reply.topics[0].partitions[0]
        self._check(partition.error_code)
        return int(partition.offset)

    def _check(self, error_code: int) -> None:
        if error_code:
            self.close()
            raise ApiError(ErrorCode(error_code))

    async def _call(self, request: Request, version: int, wait_ms: int = 0) -> Any:
        if self._streams is None or self._streams[0].at_eof():
            raise ConnectionError("its leader closed the connection")
        reader, writer = self._streams
        no_tagged_fields = b"\0" * (version in request.FLEXIBLE_VERSIONS)
        header = struct.pack(">hhih", request.API_KEY, version, 0, len(_CLIENT_ID)) + _CLIENT_ID
        frame = header + no_tagged_fields + encode(request, version)
        try:
            async with self._clock.liveness.timeout(wait_ms + _PATIENCE_MS):
                writer.write(len(frame).to_bytes(4) + frame)
                reply = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
        except BaseException:
            self.close()  # The late reply would be taken for the next request's.
            raise
        return decode(request.RESPONSE, version, reply, 4 + len(no_tagged_fields))
