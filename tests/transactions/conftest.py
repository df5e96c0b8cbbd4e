import pytest

from mqhost import Cluster
from tools.wire import Client

SETTINGS = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 50,
    "transaction.max.timeout.ms": 120_000,
}


@pytest.fixture(scope="package")
def cluster():
    with Cluster(config=SETTINGS) as started:
        yield started


@pytest.fixture
def wire(cluster):
    with Client(cluster.bootstrap_servers) as client:
        yield client


@pytest.fixture
def name(request, cluster):
    """This test's own topic, with a partition on each broker. It serves as its other ids too."""
    name = "".join(letter if letter.isalnum() else "-" for letter in request.node.name)
    cluster.create_topic(name, 3)
    yield name
    for broker in cluster.brokers:  # Even after a failure, or the tests that follow would fail too.
        if broker.state == "down":
            broker.start()
    cluster.wait_until_healthy()
    cluster.delete_topic(name)
