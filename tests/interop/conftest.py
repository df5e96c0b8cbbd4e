import pytest

import mqhost
from tools.reference_kafka import ReferenceKafka

pytest.register_assert_rewrite("tests.interop.programs")


@pytest.fixture(scope="session")
def reference_kafka():
    """Three nodes of Apache Kafka on its default settings, shared by every test that asks."""
    with ReferenceKafka(nodes=3) as kafka:
        yield kafka


@pytest.fixture
def cluster():
    with mqhost.Cluster(topics=["orders:3:3"], config={"min.insync.replicas": 2}) as cluster:
        yield cluster


@pytest.fixture
def connection(cluster):
    return {"bootstrap.servers": cluster.bootstrap_servers}
