"""The data commands and `export` against mqhost. `tests/interop` runs the same against Apache Kafka."""

import pytest

from mqhost import Cluster
from tests.cli.data_commands import *  # noqa: F403
from tests.cli.exports import *  # noqa: F403
from tests.cli.support import Mqhost


@pytest.fixture
def servers(cluster):
    return cluster.bootstrap_servers


@pytest.fixture
def mqhost(cluster):
    return Mqhost("--data-dir", cluster.data_dir)


@pytest.fixture(scope="module")
def target_servers():
    with Cluster(1) as target:
        yield target.bootstrap_servers


@pytest.fixture
def target(target_servers):
    return Mqhost("-b", target_servers)
