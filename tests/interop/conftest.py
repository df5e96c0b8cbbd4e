import pytest

import mqhost

pytest.register_assert_rewrite("tests.interop.programs")


@pytest.fixture
def cluster():
    with mqhost.Cluster(topics=["orders:3:3"], config={"min.insync.replicas": 2}) as cluster:
        yield cluster


@pytest.fixture
def connection(cluster):
    return {"bootstrap.servers": cluster.bootstrap_servers}
