"""Quotas on real brokers. `advance_time` stands in for the waits."""

import select

import pytest

from mqhost import Cluster, MqhostError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from tests.support.clusters import wait_for_event
from tests.support.requests import fetch_request, fetched, produce_request, produced
from tests.support.security import logged_in
from tools.waiting import until
from tools.wire import Connection, ConnectionClosed, batch, make

LARGE = batch(b"x" * 110_000)


@pytest.fixture(scope="module")
def shared():
    config = {"controller.quota.window.num": 2, "controller.quota.window.size.seconds": 50}
    with Cluster(1, topics=["orders"], config=config) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared):
    yield shared
    shared.reset()


@pytest.fixture
def connect(cluster):
    opened = []

    def connect(client_id="shop"):
        opened.append(Connection(cluster.bootstrap_servers, client_id))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()


def throttle_of_a_write(connection):
    return connection.call(produce_request("orders", LARGE), 9).throttle_time_ms


def test_a_throttled_write_is_stored_and_answered_and_then_the_connection_is_muted(cluster, connect):
    cluster.set_quota(client_id="shop", producer_byte_rate=1000)
    shop = connect()
    reply = shop.call(produce_request("orders", LARGE), 9)
    assert produced(reply) == (0, 0) and 100_000 < reply.throttle_time_ms < 101_000
    shop.send(produce_request("orders", batch(b"late")), 9)
    assert throttle_of_a_write(connect("other")) == 0
    assert len(cluster.records("orders")) == 2 and not select.select([shop.socket], [], [], 0)[0]
    cluster.advance_time(seconds=101)
    reply = shop.receive()
    assert (produced(reply), reply.throttle_time_ms) == ((0, 2), 0)
    (event,) = [str(event) for event in cluster.events() if event.kind == "client_throttled"]
    assert "Client 'shop' was throttled" in event and "producer_byte_rate=1000" in event


def test_a_throttled_fetch_is_empty_and_its_session_loses_nothing(cluster, connect):
    cluster.set_quota(client_id="shop", consumer_byte_rate=1000)
    shop = connect()
    session_id = shop.call(fetch_request("orders", 0, session_epoch=0), 12).session_id
    connect("other").call(produce_request("orders", LARGE), 9)
    reply = shop.call(FetchRequest(session_id=session_id, session_epoch=1), 12)
    assert (reply.responses, reply.session_id) == ([], session_id) and reply.throttle_time_ms > 90_000
    cluster.delete_quota(client_id="shop")
    cluster.advance_time(seconds=101)
    (data,) = fetched(shop.call(FetchRequest(session_id=session_id, session_epoch=2), 12))
    assert len(data.records) == len(LARGE)


def test_a_fetch_is_cut_down_to_what_can_pass(cluster, connect):
    cluster.set_quota(client_id="shop", consumer_byte_rate=12_000)
    for _ in range(2):
        throttle_of_a_write(connect())
    (data,) = fetched(connect().call(fetch_request("orders", 0), 12))
    assert len(data.records) == len(LARGE)


def test_a_share_fetch_counts_against_the_fetch_quota(cluster, connect):
    cluster.set_quota(client_id="shop", consumer_byte_rate=1)
    shop = connect()
    (topic,) = shop.call(make(MetadataRequest, topics=[{"name": "orders"}])).topics
    asked = [{"topic_id": topic.topic_id, "partitions": [{}]}]
    reply = shop.call(
        make(ShareFetchRequest, group_id="workers", member_id="one", topics=asked, max_records=1)
    )
    assert reply.throttle_time_ms > 10_000 and (reply.error_code, reply.responses) == (0, [])


def test_request_time_is_throttled_for_one_sample_at_most(cluster, connect):
    cluster.set_quota(client_id="shop", request_percentage=1e-9)
    assert connect().call(MetadataRequest()).throttle_time_ms == 1000


def test_time_spent_waiting_is_not_request_time(cluster, connect):
    cluster.set_quota(client_id="shop", request_percentage=0.5)  # 50 ms in the window.
    assert connect().call(fetch_request("orders", 0, min_bytes=1, max_wait_ms=150), 12).throttle_time_ms == 0


def test_partitions_past_the_mutation_quota_are_refused_until_a_reset(cluster, connect):
    def create(*names, version=7):
        topics = [{"name": name, "num_partitions": 2, "replication_factor": 1} for name in names]
        reply = connect().call(make(CreateTopicsRequest, topics=topics), version)
        return [ErrorCode(each.error_code).name for each in reply.topics], round(reply.throttle_time_ms, -5)

    for _ in range(2):
        cluster.set_quota(client_id="shop", controller_mutation_rate=0.01)
        assert create("orders", "a", "b") == (
            ["TOPIC_ALREADY_EXISTS", "NONE", "THROTTLING_QUOTA_EXCEEDED"],
            100_000,
        )
        assert create("b", version=5) == (["NONE"], 300_000)
        (unmade,) = connect().call(make(MetadataRequest, topics=[{"name": "c"}])).topics
        assert unmade.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        cluster.reset()
        assert cluster.quotas() == []


@pytest.mark.slow
def test_connections_that_come_too_quickly_are_closed(cluster, connect):
    cluster.set_quota(ip="<default>", connection_creation_rate=1)
    with pytest.raises(ConnectionClosed):
        for _ in range(100):
            connect().call(ApiVersionsRequest(), 0)
    assert cluster.delete_quota(ip="<default>")
    connect().call(ApiVersionsRequest(), 0)


@pytest.mark.processes
def test_connections_past_the_brokers_rate_wait_and_are_served():
    with Cluster(1, config={"max.connection.creation.rate": 1, "quota.window.num": 2}) as cluster:
        for _ in range(2):
            with Connection(cluster.bootstrap_servers) as connection:
                assert not connection.call(ApiVersionsRequest(), 0).error_code
        assert wait_for_event(cluster, "client_throttled").cause.endswith("max.connection.creation.rate=1")


def test_default_quotas_do_not_starve_our_own_clients(cluster):
    limits = {"producer_byte_rate": 1, "consumer_byte_rate": 1, "request_percentage": 1e-9}
    cluster.set_quota(user="<default>", **limits)
    for _ in range(2):
        cluster.produce("orders", "x" * 10_000)
    assert len(cluster.records("orders")) == 2
    assert "client_throttled" not in [event.kind for event in cluster.events()]


def test_the_command_sets_lists_and_deletes(cluster, mqhost):
    mqhost("quota set --user ada --client-defaults producer_byte_rate=1024,request_percentage=0.5")
    mqhost("quota set --ip 10.0.0.1 connection_creation_rate=3")
    ada = {"user": "ada", "client_id": "<default>", "ip": None}
    assert mqhost.json("quota list --user ada") == [
        ada | {"key": "producer_byte_rate", "value": 1024},
        ada | {"key": "request_percentage", "value": 0.5},
    ]
    assert mqhost.json("quota delete --user ada") == []
    assert len(mqhost.json("quota delete --user ada --client-defaults request_percentage")) == 1
    assert [line.split()[-1] for line in mqhost("quota list").lines[1:]] == ["3", "1024"]
    assert "producer_byte_rate" in mqhost.refusal("quota set --user ada producer_bytes_rate=1")
    assert "above 0" in mqhost.refusal("quota set --user ada request_percentage=nan")
    assert "not an IP address" in mqhost.refusal("quota set --ip a..b connection_creation_rate=1")
    assert "say whose" in mqhost.refusal("quota set producer_byte_rate=1", status=2)
    with pytest.raises(MqhostError, match="whole number"):
        cluster.set_quota(user="ada", producer_byte_rate=1.5)
    until(lambda: "quota_changed" in [event.kind for event in cluster.events()])


@pytest.mark.slow
@pytest.mark.processes
def test_a_users_quota_outlasts_a_restart_and_any_client_id_but_its_debt_ends_with_a_reset(tmp_path):
    with Cluster(1, topics=["orders"], users={"ada": "secret"}, data_dir=tmp_path) as cluster:
        cluster.set_quota(user="ada", producer_byte_rate=1000)
    with cluster:
        for _ in range(2):
            with logged_in(cluster, "ada", "secret") as connection:
                connection.client_id = "mqhost-admin"
                assert 100_000 < throttle_of_a_write(connection) < 101_000
            cluster.reset(force=True)
