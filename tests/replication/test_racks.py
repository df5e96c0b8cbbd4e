"""Racks on real brokers: what clients are told, where replicas go, and reading from a follower."""

import pytest

from mqhost import Cluster
from mqhost.config.broker import RACK_AWARE_SELECTOR
from mqhost.protocol.messages.describe_cluster import DescribeClusterRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from tests.support.requests import fetch_request, fetched, new_topic, produce_request
from tools.waiting import until
from tools.wire import Connection, batch


@pytest.fixture(scope="module")
def cluster():
    with Cluster(racks=["a", "b"], config={"replica.selector.class": RACK_AWARE_SELECTOR}) as started:
        yield started


def connect(cluster, broker_id):
    return Connection(cluster.bootstrap_servers.split(",")[broker_id - 1])


def test_clients_and_people_are_told_the_racks(cluster, mqhost):
    with connect(cluster, 1) as connection:
        for request in (MetadataRequest(), DescribeClusterRequest()):
            assert [broker.rack for broker in connection.call(request).brokers] == ["a", "b", "a"]
    assert [broker["rack"] for broker in mqhost.json("status")["brokers"]] == ["a", "b", "a"]
    assert [line.split()[-1] for line in mqhost("status").lines[-4:]] == ["RACK", "a", "b", "a"]


def test_new_and_added_partitions_span_the_racks(cluster, topic):
    cluster.create_topic(topic, partitions=3, replication_factor=2)
    cluster.add_partitions(topic, 6)
    assert all(2 in cluster.partition(topic, index).replicas for index in range(6))


def test_a_consumer_is_sent_to_the_follower_in_its_rack_while_that_is_in_sync(cluster):
    with connect(cluster, 1) as leader, connect(cluster, 2) as follower:
        topic = new_topic(leader, replicas=3)

        def read(rack, offset=0, **fields):
            (data,) = fetched(leader.call(fetch_request(topic, offset, rack_id=rack, **fields), 11))
            return data.preferred_read_replica, bool(data.records)

        follower.send(fetch_request(topic, 0, rack_id="b", min_bytes=1, max_wait_ms=600_000), 11)
        leader.call(produce_request(topic, batch(b"x")), 9)
        assert fetched(follower.receive())[0].records  # No later write brings it the high watermark.
        assert read("b") == read("b", 1, min_bytes=1, max_wait_ms=600_000) == (2, False)
        assert read("a") == read("c") == read("") == (-1, True)
        cluster.broker(2).stop()
        assert read("b") == (-1, True)
        cluster.broker(2).start()
        until(lambda: read("b") == (2, False))


@pytest.mark.slow
def test_a_removed_brokers_replicas_stay_in_its_rack(cluster, mqhost, topic):
    cluster.wait_until_healthy()
    cluster.create_topic(topic, partitions=4, replication_factor=2)
    assert cluster.add_broker().id == 4
    mqhost("broker remove 2")
    assert all(4 in cluster.partition(topic, index).replicas for index in range(4))
