"""Past each limit there is a quick refusal, and whatever one client does costs bounded memory."""

import resource
import select
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from mqhost import Cluster, ConfigError, MqhostError, faults
from mqhost.protocol import codec
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.records.compression import MAX_DECOMPRESSED_BYTES, Codec
from tests.support.clusters import (
    Stream,
    connect,
    roles,
    values,
    wait_for_equal_replicas,
    wait_for_event,
    wait_for_isr,
    write,
)
from tests.support.requests import fetch_request, fetched, outcome, produce_request
from tools.waiting import until
from tools.wire import ConnectionClosed, batch, frame, read_records, request_header

pytestmark = pytest.mark.processes

MIB = 2**20


def is_served(connection):
    try:
        return connection.call(ApiVersionsRequest(), 0).error_code == 0
    except ConnectionClosed:
        return False


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (struct.pack(">i", 100 * MIB + 1), "socket.request.max.bytes"),
        (struct.pack(">i", -1), "socket.request.max.bytes"),
        (b"\x16\x03\x01\x02\x00", "it spoke TLS"),
        (frame(b""), "header is cut short"),
        (frame(request_header(999, 0, 1)), "API 999 is not served"),
        (frame(request_header(0, 2, 1)), "Produce v2 is not served"),
        (frame(request_header(3, 1, 1) + b"\0\0\0\5"), "cut short"),
    ],
)
def test_a_malformed_request_closes_only_its_own_connection(cluster, data, cause):
    with connect(cluster.broker(1)) as good, connect(cluster.broker(1)) as bad:
        bad.send(ApiVersionsRequest(), 0)
        bad.send_bytes(data)
        assert bad.receive().error_code == 0
        assert bad.is_closed()
        assert is_served(good)
    until(lambda: any(e.kind == "connection_closed" and cause in e.cause for e in cluster.events()))


def test_a_data_directory_in_use_is_refused_and_its_cluster_is_left_alone(tmp_path, topic):
    with Cluster(1, topics=[topic], data_dir=tmp_path) as cluster:
        cluster.produce(topic, b"before")
        pid = cluster.snapshot().controller.pid
        with pytest.raises(ConfigError, match=rf"in use by another cluster \(pid {pid}\).*`mqhost down`"):
            Cluster(2, topics=["other"], data_dir=tmp_path).start()
        found = Cluster.attach(tmp_path)
        found.produce(topic, b"after")
        assert values(found, topic) == [b"before", b"after"]
        assert (len(found.brokers), found.snapshot().topic("other")) == (1, None)


def test_a_request_is_understood_however_it_is_cut_up(cluster, topic):
    cluster.create_topic(topic, 1, 1)
    sent = [b"a", bytes(70_000), b"b", bytes(300_000), b"c"]
    with connect(roles(cluster, topic)[0]) as connection:
        data = b"".join(
            frame(request_header(0, 8, 1) + codec.encode(produce_request(topic, batch(value)), 8))
            for value in sent
        )
        with connect(roles(cluster, topic)[0]) as other:
            for start, end in zip([*range(200), 200], [*range(1, 201), None], strict=True):
                connection.send_bytes(data[start:end])
                assert is_served(other)  # So the broker has read that piece by itself.
        for _ in sent:
            connection.receive_frame()
    assert values(cluster, topic) == sent


def test_writes_with_acks_0_are_stored_though_the_client_has_hung_up(cluster, topic):
    cluster.create_topic(topic, 1, 1)
    with connect(roles(cluster, topic)[0]) as connection:
        for _ in range(500):
            connection.send(produce_request(topic, batch(bytes(10_000)), acks=0), 9, expect_reply=False)
    cluster.wait_for_records(topic, 500)


def test_a_batch_that_decompresses_past_the_limit_is_refused(cluster, topic):
    cluster.create_topic(topic, 1, 1)
    bomb = batch(bytes(MAX_DECOMPRESSED_BYTES + 1), codec=Codec.ZSTD)
    with connect(roles(cluster, topic)[0]) as connection:
        response = connection.call(produce_request(topic, bomb), 9)
    assert outcome(response) != ErrorCode.NONE
    assert str(MAX_DECOMPRESSED_BYTES) in response.responses[0].partition_responses[0].error_message
    assert values(cluster, topic) == []


def test_too_many_partitions_are_refused(cluster, topic):
    with pytest.raises(MqhostError, match="at most 10000 partitions"):
        cluster.create_topic(topic, 2**31 - 1)


def test_clients_that_stall_or_never_read_cost_bounded_memory(cluster, topic):
    cluster.create_topic(topic, 1, 1)
    leader = roles(cluster, topic)[0]
    assert write(leader, topic, bytes(1_000_000)) == ErrorCode.NONE
    process = psutil.Process(leader.pid)
    before_bytes = process.memory_info().rss
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(connect(leader)).send_bytes(struct.pack(">i", 100 * MIB) + bytes(1000))
        deaf = stack.enter_context(connect(leader))
        deaf.socket.settimeout(0.5)
        fetch = fetch_request(topic, 0, partition_max_bytes=10 * MIB, min_bytes=1)
        requests = frame(request_header(1, 4, 1) + codec.encode(fetch, 4)) * 1000
        with pytest.raises(TimeoutError):  # The broker has stopped reading.
            for _ in range(10_000):
                deaf.send_bytes(requests)
        assert write(leader, topic, b"still served") == ErrorCode.NONE
        assert process.memory_info().rss - before_bytes < 20 * MIB


def test_a_parked_fetch_goes_with_its_client(cluster, topic):
    cluster.create_topic(topic, 1, 1)
    leader = roles(cluster, topic)[0]

    def client_ports():
        return [each.raddr.port for each in psutil.Process(leader.pid).net_connections("tcp") if each.raddr]

    def park_fetch(connection, offset):
        connection.send(fetch_request(topic, offset, min_bytes=1, max_wait_ms=2**31 - 1), 4)
        with connect(leader) as other:  # A broker serves its connections in turn, so the fetch has begun.
            assert is_served(other) and is_served(other)
        assert not select.select([connection.socket], [], [], 0)[0], "the fetch was answered"

    with connect(leader) as connection:
        park_fetch(connection, 0)
        assert write(leader, topic, b"news") == ErrorCode.NONE  # To show that such a fetch does wait.
        assert [row.value for row in read_records(fetched(connection.receive())[0].records)] == [b"news"]
        park_fetch(connection, 1)
        port = connection.socket.getsockname()[1]
        assert port in client_ports()
    until(lambda: port not in client_ports())


def test_connections_past_the_limit_are_refused_and_idle_ones_closed():
    with Cluster(1, config={"max.connections": 2, "connections.max.idle.ms": 2000}) as cluster:
        broker = cluster.broker(1)
        with connect(broker) as first, connect(broker) as second:
            assert is_served(first) and is_served(second)
            with connect(broker) as third:
                assert not is_served(third)
            assert first.is_closed() and second.is_closed()
        assert wait_for_event(cluster, "connection_refused").cause == "max.connections is 2"
        with connect(broker) as later:
            assert is_served(later)


def test_a_low_limit_on_open_files_bounds_connections_but_not_partitions(tmp_path):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    command = [sys.executable, "-m", "mqhost", "up", "-d", "-n", "1", "--port", "0", "--topic", "wide:300"]
    subprocess.run(
        [*command, "--data-dir", tmp_path], preexec_fn=lower_limit, check=True, capture_output=True
    )
    try:
        cluster = Cluster.attach(tmp_path)
        with ExitStack() as stack:
            served = [is_served(stack.enter_context(connect(cluster.broker(1)))) for _ in range(100)]
        assert served == [True] * 64 + [False] * 36
        assert "ulimit -n" in wait_for_event(cluster, "connection_refused").cause
        with Stream(cluster, "wide") as stream:
            stream.progress(3000)
    finally:
        with suppress(subprocess.CalledProcessError):
            subprocess.run([*command[:3], "down", "--data-dir", tmp_path], check=True, capture_output=True)


def test_a_full_disk_gives_errors_and_an_event_and_corrupts_nothing():
    with Cluster(topics=["orders:1:3"], config={"replica.lag.time.max.ms": 1000}) as cluster:
        leader, follower, other = roles(cluster, "orders")
        with Stream(cluster, "orders") as stream:
            with cluster.inject(faults.DiskFull(leader.id)):
                assert write(leader, "orders", b"refused") == ErrorCode.KAFKA_STORAGE_ERROR
            stream.progress()
            with cluster.inject(faults.DiskFull(follower.id)):
                wait_for_isr(cluster, "orders", [leader, other])
                stream.progress()
            cluster.wait_until_healthy()
        for broker in (leader, follower):
            assert "No space left" in wait_for_event(cluster, "storage_failed", broker=broker.id).cause
        wait_for_equal_replicas(cluster, "orders")
