"""Where other Kafka-compatible brokers have gone wrong. Each test is one such kind of fault."""

import socket
from contextlib import suppress

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from mqhost import Cluster
from mqhost.protocol import codec
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.protocol.messages.describe_acls import DescribeAclsRequest
from mqhost.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.records.compression import Codec
from mqhost.records.record import Record
from tests.support.requests import fetch_request, fetched, new_topic, produce_request, produced
from tools.waiting import until
from tools.wire import Client, Connection, batch, frame, make, read_records, request_header

pytestmark = pytest.mark.processes


@pytest.fixture
def client(cluster):
    with Client(cluster.bootstrap_servers) as client:
        yield client


@pytest.fixture(scope="module")
def lone_broker():
    listeners = {
        "listeners": "HOST://127.0.0.1:0,CONTAINER://127.0.0.1:0",
        "advertised.listeners": "CONTAINER://kafka.invalid:0",
        "listener.security.protocol.map": "HOST:PLAINTEXT,CONTAINER:PLAINTEXT",
    }
    with Cluster(1, config=listeners) as cluster:
        yield cluster


def test_api_versions_from_the_future_is_refused_in_the_oldest_layout(client):
    connection = client.any_broker()
    connection.send_bytes(frame(request_header(ApiVersionsRequest.API_KEY, 99, 7, flexible=True) + b"?"))
    data = connection.receive_frame()
    reply = codec.decode(ApiVersionsResponse, 0, data, 4)
    assert data == (7).to_bytes(4) + codec.encode(reply, 0)
    assert reply.error_code == ErrorCode.UNSUPPORTED_VERSION
    (known,) = reply.api_keys
    retry = ApiVersionsRequest(client_software_name="test", client_software_version="1")
    assert not connection.call(retry, known.max_version).error_code


def test_an_empty_partition_has_empty_records_and_never_null(client):
    topic = new_topic(client)
    connection, topic_id = client.leader(topic), client.topic_id(topic)
    for version in FetchRequest.VERSIONS:
        for offset in (0, 1):  # The second is an error.
            request = fetch_request(topic, offset)
            request.topics[0].topic_id = topic_id
            assert [data.records for data in fetched(connection.call(request, version))] == [b""]


@pytest.mark.parametrize("compression", Codec, ids=lambda compression: compression.name)
def test_a_time_inside_a_batch_finds_the_exact_record(client, compression):
    topic = new_topic(client, settings={"retention.ms": "-1"})
    connection = client.leader(topic)
    rows = [Record(index, 1000 + 10 * index, None, b"value") for index in range(5)]
    connection.call(produce_request(topic, batch(*rows, codec=compression)), 9)
    asked = [{"name": topic, "partitions": [{"timestamp": 1025}]}]
    found = connection.call(make(ListOffsetsRequest, replica_id=-1, topics=asked)).topics[0].partitions[0]
    assert (found.offset, found.timestamp) == (3, 1030)


def test_a_topic_works_on_every_broker_as_soon_as_it_is_created(client):
    connections = {broker_id: client.broker(broker_id) for broker_id in (1, 2, 3)}
    for number in range(6):
        topic = f"fresh-{number}"
        new = {"name": topic, "num_partitions": 3, "replication_factor": 3}
        connections[number % 3 + 1].call(make(CreateTopicsRequest, topics=[new]))
        for broker_id, connection in connections.items():
            request = make(MetadataRequest, topics=[{"name": topic}], allow_auto_topic_creation=False)
            (led,) = [p for p in connection.call(request).topics[0].partitions if p.leader_id == broker_id]
            written = connection.call(produce_request(topic, batch(b"first"), led.partition_index), 9)
            assert produced(written) == (ErrorCode.NONE, 0)


def test_pipelined_requests_are_answered_in_order(client):
    topic = new_topic(client, replicas=3)
    connection = client.leader(topic)
    connection.send(fetch_request(topic, 0, min_bytes=1, max_wait_ms=50), 12)
    for _ in range(50):
        connection.send(produce_request(topic, batch(b"value")), 9)
        connection.send(ApiVersionsRequest(), 0)
    assert fetched(connection.receive())[0].high_watermark == 0
    for offset in range(50):
        assert produced(connection.receive()) == (ErrorCode.NONE, offset)
        assert connection.receive().api_keys


def test_a_new_leader_recognises_the_retry_of_a_write_that_was_never_acknowledged(cluster, client):
    topic = new_topic(client, replicas=3)
    producer_id = client.call(InitProducerIdRequest(transactional_id=None), 4).producer_id
    write = produce_request(topic, batch(b"once", producer_id=producer_id, producer_epoch=0, base_sequence=0))
    old_leader = client.leader_id(topic)
    client.broker(old_leader).send(write, 9)
    watcher = client.broker(old_leader)
    until(lambda: fetched(watcher.call(fetch_request(topic, 0), 12))[0].records)
    cluster.broker(old_leader).kill()
    try:
        connection = client.leader(topic)
        assert produced(connection.call(write, 9)) == (ErrorCode.NONE, 0)
        (data,) = fetched(connection.call(fetch_request(topic, 0), 12))
        assert (data.high_watermark, [row.value for row in read_records(data.records)]) == (1, [b"once"])
    finally:
        cluster.broker(old_leader).start()
        cluster.wait_until_healthy()


def test_what_an_admin_ui_asks_for_is_answered(cluster, client):
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
    (future,) = admin.describe_configs([ConfigResource("broker", "2")]).values()
    assert future.result(30)["num.partitions"].value == "1"

    anything = dict.fromkeys(
        ["resource_type_filter", "pattern_type_filter", "operation", "permission_type"], 1
    )
    assert client.call(DescribeAclsRequest(**anything)).error_code == ErrorCode.SECURITY_DISABLED

    topic = new_topic(client)
    connection, records = client.leader(topic), batch(b"value")
    connection.call(produce_request(topic, records), 9)
    (directory,) = connection.call(DescribeLogDirsRequest(topics=None)).results
    sizes = [p.partition_size for each in directory.topics if each.name == topic for p in each.partitions]
    assert sizes == [len(records)]


def test_localhost_works_whichever_loopback_it_resolves_to(cluster):
    hosts = ["127.0.0.1"]
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        hosts.append("[::1]")  # This machine has IPv6.
    for address in cluster.bootstrap_servers.split(","):
        for host in hosts:
            with Connection(address.replace("127.0.0.1", host)) as connection:
                assert len(connection.call(MetadataRequest()).brokers) == 3


def test_transactions_work_on_one_broker_with_no_tuning(lone_broker):
    producer = Producer({"bootstrap.servers": lone_broker.bootstrap_servers, "transactional.id": "lone"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("orders", b"paid")
    producer.commit_transaction(30)
    assert [record.value for record in lone_broker.wait_for_records("orders", 1)] == [b"paid"]


def test_each_listener_advertises_its_own_address(lone_broker):
    listeners = {listener.name: listener for listener in lone_broker.snapshot().brokers[0].listeners}
    for name, host in [("HOST", "127.0.0.1"), ("CONTAINER", "kafka.invalid")]:
        port = listeners[name].port
        with Connection(f"127.0.0.1:{port}") as connection:
            (broker,) = connection.call(MetadataRequest()).brokers
            coordinator = connection.call(FindCoordinatorRequest(key="group"), 3)
        assert (broker.host, broker.port) == (coordinator.host, coordinator.port) == (host, port)
