"""Requests and batches with random damage must harm nothing but their own connection."""

import os
import random
import resource
import select
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from mqhost import Cluster
from mqhost.bus.locator import locate
from mqhost.layout import output_path
from mqhost.protocol import codec
from mqhost.protocol.schema import parse_versions
from mqhost.records.batch import HEADER_BYTES, LOG_OVERHEAD_BYTES, checksum, iter_batches, iter_records, seal
from mqhost.server.registry import served_apis
from tests.support.clusters import Stream, segments, wait_for_equal_replicas
from tests.support.requests import produce_request
from tools.wire import batch, frame, request_header

pytestmark = pytest.mark.processes

SEED = int(os.environ.get("MQHOST_SEED", "1"))
MEMORY_CAP_BYTES = 512 * 2**20  # More address space than it started with.
TARGET = "target"  # The only name that requests use, so that a well-formed one disturbs no bystander.
EDGES = (b"\0", b"\xff", b"\x7f", b"\x80", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\xff" * 10)


def mutate(chance, data):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 5))):
        position = chance.randrange(len(data) + 1)
        match chance.randrange(5):
            case 0:
                edge = chance.choice(EDGES)
                data[position : position + len(edge)] = edge
            case 1:
                data[position : position + 1] = chance.randbytes(1)
            case 2:
                data[position:position] = chance.randbytes(chance.randint(1, 8))
            case 3:
                del data[position : position + chance.randint(1, 8)]
            case 4:
                del data[max(position, len(data) // 2) :]
    return data


def example(chance, layout, version, topic_id):
    """A plausible message, so that damage reaches past the decoder."""

    def value(field):
        if not isinstance(field.kind, str):
            return example(chance, field.kind, version, topic_id)
        if field.kind.startswith(("int", "uint")):
            lowest = 0 if field.kind == "uint16" else -2
            return chance.choice((0, 0, 1, 1, chance.randint(lowest, 5)))
        return {
            "string": TARGET,
            "bool": chance.random() < 0.5,
            "float64": chance.choice((0.0, -1.0, 0.5, 1e18, 1e308, float("nan"))),
            "uuid": topic_id,
            "bytes": chance.randbytes(chance.randrange(20)),
            "records": batch(b"value"),
        }[field.kind]

    return layout(
        **{
            name: [value(field) for _ in range(chance.choice((0, 1, 1, 2)))]
            if field.is_array
            else value(field)
            for name, field in layout.FIELDS.items()
            if version in parse_versions(field.versions) and chance.random() < 0.9
        }
    )


def damaged_request(chance, topic_id):
    api = chance.choice([api for api in served_apis().values() if api.request.API_NAME != "DeleteTopics"])
    version = chance.choice(api.versions)
    header = request_header(
        api.request.API_KEY, version, 1, flexible=version in api.request.FLEXIBLE_VERSIONS
    )
    body = codec.encode(example(chance, api.request, version, topic_id), version)
    return mutate(chance, header) + body if chance.random() < 0.05 else header + mutate(chance, body)


def damaged_batch(chance):
    rows = [
        (chance.randbytes(4), chance.randbytes(chance.randrange(40))) for _ in range(chance.randint(1, 4))
    ]
    whole = batch(*rows, codec=chance.choice((0, 0, 0, 1, 2, 3, 4)))
    data = mutate(chance, whole)
    if len(data) >= HEADER_BYTES and chance.random() < 0.9:  # Or the checksum would catch it all.
        data[8:12] = (len(data) - LOG_OVERHEAD_BYTES).to_bytes(4)
        seal(data)
    return request_header(0, 8, 1) + codec.encode(produce_request(TARGET, data, acks=1), 8)


class Sender:
    """Keeps several requests under way, since a well-formed one may take no reply or be parked for long."""

    def __init__(self, address):
        self.replies = 0
        self._address = address
        self._idle, self._waiting = [], []

    def send(self, request):
        if len(self._waiting) >= 32:
            self._collect()
        connection = self._idle.pop() if self._idle else socket.create_connection(self._address)
        connection.sendall(frame(request))
        self._waiting.append(connection)

    def _collect(self):
        answered, _, _ = select.select(self._waiting, [], [], 0.5)
        for connection in answered:
            self._waiting.remove(connection)
            with suppress(ConnectionError):
                reply = connection.recv(2**16)
                if len(reply) == 4 + int.from_bytes(reply[:4]):
                    self.replies += 1
                    self._idle.append(connection)
                    continue
            connection.close()
        if not answered:
            self.close()

    def close(self):
        for connection in self._idle + self._waiting:
            connection.close()
        self._idle, self._waiting = [], []


def test_damaged_requests_kill_no_broker_store_nothing_invalid_and_disturb_nobody(pytestconfig):
    count = int(os.environ.get("MQHOST_MUTATIONS", 10_000 if pytestconfig.getoption("full") else 3000))
    chance = random.Random(SEED)
    settings = {"auto.create.topics.enable": False}
    with Cluster(2, topics=[f"{TARGET}:1:2", "bystander:2:2"], config=settings) as cluster:
        broker = cluster.broker(cluster.partition(TARGET).leader)
        pids = [each.pid for each in cluster.brokers]
        if sys.platform == "linux":
            cap_bytes = psutil.Process(broker.pid).memory_info().vms + MEMORY_CAP_BYTES
            resource.prlimit(broker.pid, resource.RLIMIT_AS, (cap_bytes, cap_bytes))
        topic_id = cluster._session.image().topics[TARGET].id
        sender = Sender((broker.host, broker.port))
        with Stream(cluster, "bystander") as stream:
            for number in range(count):
                sender.send(damaged_batch(chance) if number % 2 else damaged_request(chance, topic_id))
            stream.progress()
        sender.close()

        assert sender.replies > count / 2
        assert [each.pid for each in cluster.brokers] == pids
        storage_dir = locate(str(cluster.data_dir)).storage_dir
        for name in ("controller", "broker-1", "broker-2"):
            assert "Traceback" not in Path(output_path(storage_dir, name)).read_text()
        stored = b"".join(segments(cluster, cluster.partition(TARGET).leader, TARGET).values())
        batches = list(iter_batches(stored))
        assert sum(len(whole) for _, whole in batches) == len(stored) > 0
        for header, whole in batches:
            offsets = [record.offset for record in iter_records(whole)]
            assert checksum(whole) == header.crc
            assert offsets == list(range(header.base_offset, header.last_offset + 1))
        assert cluster.records(TARGET)  # And librdkafka reads it all.
        wait_for_equal_replicas(cluster, "bystander")
