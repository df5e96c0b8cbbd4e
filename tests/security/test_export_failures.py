"""`export` to a target that is in trouble. `tests/cli/exports.py` has what any Kafka must pass."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from mqhost import Cluster, faults
from mqhost.client.errors import ClientError
from mqhost.client.export import export
from tests.cli.exports import DYING
from tests.support.commands import Mqhost
from tests.support.security import SMALL, new_name
from tools.waiting import until

pytestmark = pytest.mark.processes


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
        if done == 3:
            target.produce(second, "x")

    with pytest.raises(ClientError, match="records that this export did not write"):
        export(
            source.client_config(), target.client_config(), [first, second], on_progress=write_to_the_second
        )
    assert (values(target, first), set(values(target, second))) == (b"abc", set(b"x"))


def test_a_refused_record_stops_the_export_with_its_cause_and_leaves_no_gap(source, target):
    name, mqhost = new_name(), Mqhost("--data-dir", source.data_dir)
    source.create_topic(name, partitions=1)
    mqhost("produce", name, stdin=b"a\n" + os.urandom(2000).hex().encode() + b"\nc" * 3000)
    mqhost("topic alter -c max.message.bytes=1000", name)
    with mqhost.process("export --to", target.bootstrap_servers, "-t", name) as process:
        message = process.communicate()[1].decode()
    assert message.startswith(f"mqhost: Cannot write to {name}-0 on the target: Message size too large. ")
    assert len(message.splitlines()) == 1

    mqhost("topic alter -c max.message.bytes=10000", name)
    mqhost("export --to", target.bootstrap_servers, "-t", name)
    assert values(target, name) == values(source, name)


def test_a_target_that_is_not_ready_for_a_new_topic_or_group_is_waited_for(source, target):
    name = filled(source)
    mqhost = Mqhost("--data-dir", source.data_dir, "-t", name)
    mqhost("group seek --to 2", name)
    with ExitStack() as stack:
        injected = [
            stack.enter_context(target.inject(faults.ErrorReply(error, api=api, client_id="late", times=1)))
            for api, error in [
                ("DescribeConfigs", "UNKNOWN_TOPIC_OR_PARTITION"),
                ("OffsetFetch", "NOT_COORDINATOR"),
                ("OffsetCommit", "COORDINATOR_LOAD_IN_PROGRESS"),
            ]
        ]
        with mqhost.process("export -X client.id=late --to", target.bootstrap_servers) as process:
            assert (process.communicate()[1], process.returncode) == (b"", 0)
    assert [fault.hits for fault in injected] == [1, 1, 1]
    assert Mqhost("--data-dir", target.data_dir)("consume -e -g", name, name).lines == ["c"]


def test_ctrl_c_amid_a_write_ends_cleanly(source, target):
    name, mqhost = filled(source), Mqhost("--data-dir", source.data_dir, "--to", target.bootstrap_servers)
    with (
        target.inject(faults.Delay(0.5, api="Produce", topic=name)) as delay,
        mqhost.process("export -X client.id=slow -t", name) as process,
    ):
        until(lambda: delay.hits)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b"Interrupted. The same command carries on from here.\n"
    assert process.returncode == 130
    mqhost("export -t", name)
    assert values(target, name) == b"abc"
