"""Edges of framing, versions, fetch limits and fetch sessions. The judge holds many more against Kafka."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.server.registry import served_apis
from tests.support.requests import fetch_request, fetched, new_topic, produce_request, produced
from tools.wire import Client, batch, frame, make, read_records, request_header

BATCH = batch(b"even", b"odd")
LONG_WAIT = {"min_bytes": 1, "max_wait_ms": 600_000}
MALFORMED = {
    "an unknown API": frame(request_header(999, 0, 1)),
    "a version too new": frame(request_header(MetadataRequest.API_KEY, 99, 1) + bytes(16)),
    "Produce as it is advertised but not served": frame(request_header(0, 2, 1) + bytes(16)),
    "a body cut short": frame(request_header(MetadataRequest.API_KEY, 1, 1) + b"\0\0\0\1\0\5top"),
    "a header cut short": frame(b"\0\3\0"),
    "an empty frame": frame(b""),
    "a negative size": b"\xff\xff\xff\xff",
    "a size past the limit": b"\x7f\xff\xff\xff",
}


@pytest.fixture
def client(cluster):
    with Client(cluster.bootstrap_servers) as client:
        yield client


@pytest.fixture
def filled(client):
    """A topic of three partitions on broker 1, each holding offsets 0 to 3 in two batches."""
    topic, connection = new_topic(client, partitions=3), client.broker(1)
    for partition in (0, 0, 1, 1, 2, 2):
        connection.call(produce_request(topic, BATCH, partition), 9)
    return topic


def offsets_by_partition(reply):
    return {
        data.partition_index: [row.offset for row in read_records(data.records)] for data in fetched(reply)
    }


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_request_closes_its_own_connection_unanswered(client, fault):
    bystander, connection = client.broker(1), client.broker(1)
    connection.send(ApiVersionsRequest(), 0)
    connection.send_bytes(MALFORMED[fault])
    assert connection.receive().api_keys
    assert connection.is_closed()
    assert bystander.call(ApiVersionsRequest(), 0).api_keys


def test_a_request_may_arrive_a_byte_at_a_time(client):
    connection = client.any_broker()
    for byte in frame(request_header(MetadataRequest.API_KEY, 12, 7, None, flexible=True) + b"\1\0\0\0"):
        connection.send_bytes(bytes([byte]))
    assert connection.receive_frame()[:5] == b"\0\0\0\7\0"


def test_what_is_advertised_is_what_is_served_but_produce_starts_at_0(client):
    advertised = {
        a.api_key: range(a.min_version, a.max_version + 1)
        for a in client.call(ApiVersionsRequest(), 0).api_keys
    }
    served = {key: api.versions for key, api in served_apis().items()}
    assert advertised == served | {ProduceRequest.API_KEY: range(served[ProduceRequest.API_KEY].stop)}


def test_acks_0_gets_no_reply_and_a_failure_closes_the_connection(client):
    topic, connection = new_topic(client), client.broker(1)
    connection.send(produce_request(topic, BATCH, acks=0), 9, expect_reply=False)
    assert produced(connection.call(produce_request(topic, BATCH), 9)) == (ErrorCode.NONE, 2)
    connection.send(produce_request(topic, BATCH, partition=1, acks=0), 9, expect_reply=False)
    assert connection.is_closed()


def test_null_records_are_refused(client):
    reply = client.broker(1).call(produce_request(new_topic(client), None), 9)
    assert produced(reply) == (ErrorCode.INVALID_RECORD, -1)


def test_the_newest_versions_go_by_topic_id(client):
    topic, connection = new_topic(client), client.broker(1)
    for topic_id, code in [
        (client.topic_id(topic), ErrorCode.NONE),
        (b"\7" * 16, ErrorCode.UNKNOWN_TOPIC_ID),
    ]:
        write, read = produce_request(topic, BATCH), fetch_request(topic, 0)
        write.topic_data[0].topic_id = read.topics[0].topic_id = topic_id
        assert produced(connection.call(write, 13))[0] == code
        assert fetched(connection.call(read, 13))[0].error_code == code


def test_an_empty_list_means_all_topics_only_in_version_0(client):
    topic = new_topic(client)
    for topics, version, is_listed in [([], 0, True), ([], 1, False), (None, 1, True)]:
        listed = [each.name for each in client.call(MetadataRequest(topics=topics), version).topics]
        assert (topic in listed) == is_listed


def test_metadata_creates_a_topic_only_if_the_request_allows_it(client):
    def ask(name, version, may_create):
        request = make(MetadataRequest, topics=[{"name": name}], allow_auto_topic_creation=may_create)
        return client.call(request, version).topics[0].error_code

    assert ask("by-flag", 4, False) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    for name, version, may_create in [("by-flag", 4, True), ("by-age", 3, False)]:
        ask(name, version, may_create)
        assert client.leader_id(name) in (1, 2, 3)


def test_the_wrong_broker_names_the_leader(client):
    topic, connection = new_topic(client), client.broker(2)
    leader_port = client.metadata().brokers[0].port
    written = connection.call(produce_request(topic, BATCH), 10)
    request = fetch_request(topic, 0)
    request.topics[0].topic_id = client.topic_id(topic)
    read = connection.call(request, 16)
    for reply, result in [(written, written.responses[0].partition_responses[0]), (read, fetched(read)[0])]:
        assert (result.error_code, result.current_leader.leader_id) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, 1)
        assert [(node.node_id, node.port) for node in reply.node_endpoints] == [(1, leader_port)]
    assert fetched(read)[0].preferred_read_replica == -1


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"partition_max_bytes": 1}, {0: [], 1: [0, 1], 2: []}),
        ({"max_bytes": 1}, {0: [], 1: [0, 1], 2: []}),
        ({"partition_max_bytes": 2 * len(BATCH) - 1}, {0: [], 1: [0, 1], 2: [0, 1]}),
        ({"max_bytes": 3 * len(BATCH)}, {0: [], 1: [0, 1, 2, 3], 2: [0, 1]}),
    ],
)
def test_only_the_first_batch_of_a_reply_may_pass_a_limit(client, filled, limits, expected):
    assert (
        offsets_by_partition(client.broker(1).call(fetch_request(filled, 4, 1, 0, **limits), 12)) == expected
    )


def test_a_fetch_waits_for_min_bytes_but_not_with_an_error(client, filled):
    reader, writer = client.broker(1), client.broker(1)
    reader.send(fetch_request(filled, 4, 4, min_bytes=len(BATCH) + 1, max_wait_ms=600_000), 12)
    for partition in (0, 1):
        writer.call(produce_request(filled, BATCH, partition), 9)
    assert offsets_by_partition(reader.receive()) == {0: [4, 5], 1: [4, 5]}
    codes = [data.error_code for data in fetched(reader.call(fetch_request(filled, 6, 7, **LONG_WAIT), 12))]
    assert codes == [ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE]


def test_a_session_reports_only_news_until_a_partition_is_forgotten(client, filled):
    reader, writer = client.broker(1), client.broker(1)
    session_id = reader.call(fetch_request(filled, 4, 4, 4, session_epoch=0), 12).session_id
    assert fetched(reader.call(FetchRequest(session_id=session_id, session_epoch=1), 12)) == []
    reader.send(FetchRequest(session_id=session_id, session_epoch=2, **LONG_WAIT), 12)
    writer.call(produce_request(filled, BATCH, 1), 9)
    assert offsets_by_partition(reader.receive()) == {1: [4, 5]}
    forgotten = [{"topic": filled, "partitions": [1]}]
    request = make(FetchRequest, session_id=session_id, session_epoch=3, forgotten_topics_data=forgotten)
    assert fetched(reader.call(request, 12)) == []


def test_a_session_takes_turns_among_busy_partitions(client, filled):
    reader = client.broker(1)
    session_id = reader.call(fetch_request(filled, 0, 0, 0, session_epoch=0, max_bytes=1), 12).session_id
    requests = [FetchRequest(session_id=session_id, session_epoch=epoch, max_bytes=1) for epoch in (1, 2, 3)]
    assert [list(offsets_by_partition(reader.call(request, 12))) for request in requests] == [[0], [1], [2]]


def test_a_wrong_session_or_epoch_is_an_error_of_the_whole_request(client, filled):
    reader = client.broker(1)
    session_id = reader.call(fetch_request(filled, 4, session_epoch=0), 12).session_id
    for claimed_id, epoch, code in [
        (session_id ^ 1, 1, ErrorCode.FETCH_SESSION_ID_NOT_FOUND),
        (session_id, 2, ErrorCode.INVALID_FETCH_SESSION_EPOCH),
        (session_id, -1, ErrorCode.NONE),
        (session_id, 1, ErrorCode.FETCH_SESSION_ID_NOT_FOUND),
    ]:
        reply = reader.call(FetchRequest(session_id=claimed_id, session_epoch=epoch), 12)
        assert (reply.error_code, reply.session_id, reply.responses) == (code, 0, [])
