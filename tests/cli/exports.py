"""`export`, into another mqhost and into Apache Kafka.

The module that imports these supplies the runners `mqhost` and `target`, and the addresses `servers` and
`target_servers`.
"""

import signal
import subprocess
import sys
import uuid

import pytest
from confluent_kafka import Producer

from tools.waiting import until

# The real command, killed as it is about to send one record too many.
DYING = """
import os, signal, sys
from mqhost.cli.main import main
from mqhost.client.writer import Writer

def write(writer, record, original=Writer.write, limit=int(sys.argv.pop(1))):
    if not writer.topic.startswith("_") and writer.sent == limit:
        writer.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    original(writer, record)

Writer.write = write
main()
"""


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def export(mqhost, target_servers, name):
    def run(*, dying_after=None):
        options = ("--to", target_servers, "--topic", name)
        if dying_after is None:
            return mqhost.json("export", *options)
        command = [sys.executable, "-c", DYING, str(dying_after), *mqhost.words("export", options)]
        assert subprocess.run(command).returncode == -signal.SIGKILL

    return run


def contents(mqhost, topic, *options):
    return [record | {"offset": None} for record in mqhost.records(topic, *options)]


def numbered(numbers):
    return b"".join(b"k%d:%d\n" % (number, number) for number in numbers)


def test_an_export_killed_halfway_is_finished_by_the_next(mqhost, target, export, name):
    mqhost("topic create", name, "-p", 3, "-c", "retention.ms=-1")
    mqhost("produce -K : -H a=1 -H a -z lz4", name, stdin=numbered(range(14_000)))
    mqhost("topic trim -o 100", name)
    read_here = mqhost("consume -n 6000 -g", name, name).lines

    export(dying_after=12_000)
    assert len(target("consume -e", name).lines) == 12_000
    export(dying_after=700)
    assert export()["topics"][0]["copied_records"] == 1000
    assert contents(target, name, "--isolation-level", "read_uncommitted") == contents(mqhost, name)
    assert target.json("topic describe", name)["config"] == {"retention.ms": "-1"}
    read_there = target("consume -e -g", name, name).lines
    assert sorted(read_here + read_there) == sorted(mqhost("consume -e", name).lines)

    mqhost("produce", name, stdin=b"later")
    assert export()["topics"][0]["copied_records"] == 1
    assert target("consume -e -g", name, name).lines == ["later"]  # The group was not moved back.


def test_only_committed_records_are_exported(mqhost, servers, target, target_servers, export, name):
    mqhost("topic create", name, "-p", 1)
    producer = Producer({"bootstrap.servers": servers, "transactional.id": name})
    producer.init_transactions(60)
    for values in ("ab", "XY", "cd", "e"):
        producer.begin_transaction()
        for value in values:
            producer.produce(name, value)
        producer.flush(30)
        if values != "e":
            (producer.commit_transaction if values.islower() else producer.abort_transaction)(30)
    mqhost("group seek --to 4 -t", name, name)  # Among the aborted records.

    assert "open transaction holds back 1 offset" in mqhost("export -t", name, "--to", target_servers).err
    assert target("consume -e --isolation-level read_uncommitted", name).lines == list("abcd")
    producer.commit_transaction(30)
    until(lambda: mqhost("consume -e", name).lines == list("abcde"))
    export()
    assert target("consume -e -g", name, name).lines == list("cde")


def test_compaction_between_runs_loses_and_repeats_nothing(mqhost, target, export, name):
    mqhost("topic create", name, "-p", 1, "-c", "cleanup.policy=compact", "-c", "min.compaction.lag.ms=0")
    mqhost("produce -K :", name, stdin=b"a:1\nb:2\nc:3\nd:4\ne:5\nf:6\n")
    mqhost("group seek --to 2 -t", name, name)
    export(dying_after=4)
    mqhost("produce -K : -Z", name, stdin=b"b:7\nd:8\ne:\n")
    mqhost("topic run-cleanup", name)
    assert mqhost("consume -e -f %k%s,", name).out == b"a1,c3,f6,b7,d8,e,"

    export()
    assert target("consume -e -f %k%s,", name).out == b"a1,b2,c3,d4,f6,b7,d8,e,"
    assert target.records(name)[-1]["value"] is None
    assert target("consume -n 1 -g", name, name).lines == ["3"]


def test_times_that_the_broker_gave_are_kept(mqhost, target, export, name):
    config = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": "2000"}
    mqhost("topic create -p 1", name, *(f"-c{key}={value}" for key, value in config.items()))
    mqhost("produce -K :", name, stdin=numbered(range(1000)))
    export()
    assert target.records(name) == mqhost.records(name)
    assert target.json("topic describe", name)["config"] == config


@pytest.mark.parametrize("when", ["before", "halfway", "after"])
def test_a_target_topic_with_other_data_is_refused(mqhost, target, target_servers, export, name, when):
    mqhost("topic create", f"{name}-first", name, "-p", 1)
    mqhost("produce", name, stdin=b"a\nb\nc\n")
    target("topic create", name, "-p", 1)
    if when != "before":
        export(dying_after=1 if when == "halfway" else None)
    target("produce", name, stdin=b"other")
    held = target.records(name)

    message = mqhost.refusal("export --to", target_servers, "-t", f"{name}-first", "-t", name)
    assert "records that this export did not write" in message
    assert target.records(name) == held
    assert "no topic" in target.refusal("topic describe", f"{name}-first")

    target("topic delete", name)
    export()
    assert target("consume -e", name).lines == list("abc")


def test_other_data_that_is_gone_again_does_not_misplace_a_group(mqhost, target, export, name):
    mqhost("topic create", name, "-p", 1)
    mqhost("produce", name, stdin=b"a\nb\n")
    export()
    target("produce", name, stdin=b"other\nother\n")
    target("topic trim -o end", name)
    mqhost("group seek --to end -t", name, name)
    export()
    assert target.json("group describe", name)["offsets"][0]["committed_offset"] == 4


def test_a_target_that_cannot_be_right_is_refused(mqhost, servers, target, target_servers, name):
    mqhost("topic create", name, "-p", 1)
    target("topic create", name, "-p", 2)
    assert "2 partitions on the target" in mqhost.refusal("export --to", target_servers, "-t", name)
    assert "same cluster" in mqhost.refusal("export --to", servers)


def test_a_terminal_shows_progress(mqhost, target_servers, name):
    mqhost("produce -K :", name, stdin=numbered(range(50)))
    assert "50/50" in mqhost.on_terminal("export --to", target_servers, "-t", name)
