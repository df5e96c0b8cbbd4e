"""`export` from mqhost into Apache Kafka."""

import pytest

from mqhost import Cluster
from tests.cli.exports import *  # noqa: F403
from tests.support.commands import Mqhost
from tools.reference_kafka import ReferenceKafka


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def servers(cluster):
    return cluster.bootstrap_servers


@pytest.fixture
def mqhost(cluster):
    return Mqhost("--data-dir", cluster.data_dir)


@pytest.fixture(scope="module")
def target_servers():
    # Several nodes, since each hears of a new topic in its own time.
    config = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 3}
    with ReferenceKafka(3, config) as kafka:
        yield kafka.bootstrap_servers


@pytest.fixture
def target(target_servers):
    return Mqhost("-b", target_servers)
