"""`export` to a target that is in trouble. `tests/cli/exports.py` has what any Kafka must pass."""

import subprocess
import sys

import pytest

from mqhost import Cluster, faults
from mqhost.client.errors import ClientError
from mqhost.client.export import export
from tests.cli.exports import DYING
from tests.cli.support import Mqhost
from tests.security.support import SMALL, new_name


@pytest.fixture(scope="module")
def source():
    with Cluster(1, config=SMALL) as source:
        yield source


@pytest.fixture(scope="module")
def target():
    with Cluster(2, config=SMALL) as target:
        yield target


def filled(cluster):
    name = new_name()
    cluster.create_topic(name, partitions=1)
    Mqhost("--data-dir", cluster.data_dir)("produce", name, stdin=b"a\nb\nc\n")
    return name


def values(cluster, name):
    return b"".join(record.value for record in cluster.records(name))


def test_a_killed_runs_write_that_still_waits_for_a_follower_is_not_repeated(source, target):
    name = filled(source)
    target.create_topic(name, partitions=1, replication_factor=2)
    mqhost = Mqhost("--data-dir", source.data_dir, "--to", target.bootstrap_servers, "-t", name, "-r", 1)
    assert subprocess.run([sys.executable, "-c", DYING, "1", *mqhost.words("export", ())]).returncode < 0

    with target.inject(faults.SlowReplica(target.partition(name, 0).replicas[1], 1)):
        # What the killed run would have sent next: the leader has it, and no consumer sees it yet.
        Mqhost("--data-dir", target.data_dir)("produce --acks 1", name, stdin=b"b")
        assert mqhost.json("export")["topics"][0]["copied_records"] == 1
    assert values(target, name) == b"abc"


def test_other_data_that_arrives_while_an_earlier_topic_is_copied_is_refused(source, target):
    first, second = filled(source), filled(source)
    target.create_topic(second, partitions=1)

    def write_to_the_second(done, total):
        target.produce(second, "x")

    with pytest.raises(ClientError, match="records that this export did not write"):
        export(
            source.client_config(), target.client_config(), [first, second], on_progress=write_to_the_second
        )
    assert (values(target, first), set(values(target, second))) == (b"abc", set(b"x"))
