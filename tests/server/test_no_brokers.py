"""No client is told that the cluster has no brokers: some would never ask again."""

import asyncio
from types import SimpleNamespace

import pytest

from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import BrokerRegistration, Endpoint
from mqhost.protocol.messages.describe_cluster import DescribeClusterRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.security.login import Login
from mqhost.server.context import Context
from mqhost.server.registry import CloseConnection, served_apis

REQUESTS = pytest.mark.parametrize("asked", [MetadataRequest, DescribeClusterRequest])


def ask_broker_1(asked, *, fenced):
    image = MetadataImage()
    registrations = {
        f"{nodes.BROKERS}{id}": BrokerRegistration(
            id, 1, "", {"LOCAL": Endpoint("127.0.0.1", 9091 + id)}, fenced=id in fenced
        ).to_node()
        for id in (1, 2)
    }
    image.apply(1, {nodes.CLUSTER_ID: {"id": "test"}, **registrations})
    broker = SimpleNamespace(environment=SimpleNamespace(image=image, broker_id=1))
    return asyncio.run(served_apis()[asked.API_KEY].handler(Context(broker, "LOCAL", "", Login()), asked()))


@REQUESTS
def test_a_broker_hangs_up_while_every_broker_is_starting_or_stopping(asked):
    with pytest.raises(CloseConnection):
        ask_broker_1(asked, fenced={1, 2})


@REQUESTS
def test_a_stopping_broker_points_at_those_that_stay(asked):
    assert [broker.port for broker in ask_broker_1(asked, fenced={1}).brokers] == [9093]
