"""The data commands and `export` against mqhost. `tests/interop` runs the same against Apache Kafka."""

import subprocess
import sys

import pytest

from mqhost import Cluster
from tests.cli.data_commands import *  # noqa: F403
from tests.cli.exports import *  # noqa: F403
from tests.cli.exports import DYING
from tests.support.commands import Mqhost


@pytest.fixture
def servers(cluster):
    return cluster.bootstrap_servers


@pytest.fixture(scope="module")
def target_servers():
    with Cluster(1) as target:
        yield target.bootstrap_servers


@pytest.fixture
def target(target_servers):
    return Mqhost("-b", target_servers)


def test_an_export_keeps_what_the_targets_defaults_would_delete_and_leaves_nothing_lifted(mqhost, name):
    mqhost("topic create", name)
    mqhost("produce", name, stdin=b"a\nb\n")
    defaults = {"log.retention.ms": 3_600_000, "log.message.timestamp.type": "LogAppendTime"}
    with Cluster(1, config=defaults) as strict:
        options = ("--to", strict.bootstrap_servers, "--topic", name)
        target = Mqhost("-b", strict.bootstrap_servers)
        subprocess.run([sys.executable, "-c", DYING, "1", *mqhost.words("export", options)])
        assert target.json("topic describe", name)["config"]["message.timestamp.type"] == "CreateTime"
        mqhost("export", *options)
        assert target.json("topic describe", name)["config"] == {"retention.ms": "604800000"}
