"""`export` from mqhost into Apache Kafka."""

import pytest

from tests.cli.exports import *  # noqa: F403
from tests.cli.support import Mqhost
from tools.reference_kafka import ReferenceKafka


@pytest.fixture
def servers(cluster):
    return cluster.bootstrap_servers


@pytest.fixture
def mqhost(cluster):
    return Mqhost("--data-dir", cluster.data_dir)


@pytest.fixture(scope="module")
def target_servers():
    with ReferenceKafka(1, {"group.initial.rebalance.delay.ms": 0}) as kafka:
        yield kafka.bootstrap_servers


@pytest.fixture
def target(target_servers):
    return Mqhost("-b", target_servers)
