"""A pytest plugin in place of mqhost's own, whose `kafka_cluster` is the one that `mqhost run` disturbs."""

import os

import pytest

from mqhost import Cluster


def pytest_configure(config):
    config.addinivalue_line("markers", "mqhost: `mqhost run` has been given this shape")


@pytest.fixture
def kafka_cluster():
    with Cluster.attach(os.environ["MQHOST_DATA_DIR"]) as cluster:
        yield cluster
