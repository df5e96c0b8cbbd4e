"""Clients with their production settings: TLS, each SASL mechanism, and both."""

import pytest

import mqhost
from tests.interop.clients import CLIENTS
from tests.interop.records import by_key, numbered

pytestmark = pytest.mark.timeout(600)  # the first use of a driver builds it

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
LOGIN = {"sasl.username": "alice", "sasl.password": "correct horse"}


@pytest.mark.parametrize("client", [client for client in CLIENTS if client.security], ids=str)
@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        *((protocol, each) for protocol in ("SASL_PLAINTEXT", "SASL_SSL") for each in MECHANISMS),
    ],
)
def test_a_client_produces_and_consumes(client, protocol, mechanism):
    tls = protocol.endswith("SSL")
    users = {LOGIN["sasl.username"]: LOGIN["sasl.password"]} if mechanism else {}
    with mqhost.Cluster(topics=["orders:3:3"], tls=tls, users=users) as cluster:
        connection = {"bootstrap.servers": cluster.bootstrap_servers, "security.protocol": protocol}
        if tls:
            connection["ssl.ca.location"] = cluster.client_config()["ssl.ca.location"]
        if mechanism:
            connection |= {"sasl.mechanism": mechanism, **LOGIN}
        orders = numbered(0, 100)

        with client.start("consume", connection, topic="orders", group="billing") as consumer:
            client.run("produce", connection, orders, topic="orders")
            consumer.wait_for_lines(orders)
            assert by_key(consumer.stop()) == by_key(orders)
