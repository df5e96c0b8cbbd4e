"""Kafka's DumpLogSegments reads the files that a cluster leaves."""

import json
import re
import subprocess

import pytest

import mqhost
from tests.interop.clients import CLIENTS, kafka_tool
from tests.interop.records import numbered, stored

pytestmark = pytest.mark.timeout(600)  # The first test fetches Kafka's jars.

ORDERS = numbered(0, 2000)


@pytest.fixture(scope="module")
def log_dir(tmp_path_factory):
    """One broker's directory after compressed writes, transactions, and groups of both protocols."""
    data_dir = tmp_path_factory.mktemp("data")
    with mqhost.Cluster(data_dir=data_dir) as cluster:
        connection = {"bootstrap.servers": cluster.bootstrap_servers}
        cluster.create_topic("orders", partitions=1)
        for client in CLIENTS:
            if client.name in ("java", "java-consumer-protocol"):
                cluster.create_topic(client.name, partitions=1, config={"index.interval.bytes": "100"})
                if not stored(cluster, "orders"):
                    client.run("produce", connection, ORDERS, topic="orders")
                with client.start(
                    "copy", connection, topic="orders", target=client.name, group=client.name
                ) as app:
                    app.wait_until(lambda topic=client.name: len(stored(cluster, topic)) == len(ORDERS))
                    app.stop()
        cluster.wait_until_healthy()
    return data_dir / "broker-1"


def dump(log_dir, pattern, *options):
    files = ",".join(map(str, sorted(log_dir.glob(pattern))))
    command = kafka_tool("DumpLogSegments", "--files", files, *options)
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")  # where it reports mismatches
    assert "isvalid: false" not in result.stdout
    assert "invalid bytes" not in result.stdout
    return result.stdout


def decoded(output):
    """The keys and values that a decoder printed, leaving out transaction markers and tombstones."""
    assert "Error at offset" not in output
    assert "Unknown record type" not in output
    pairs = re.findall(r" key: (\{.*\}) payload: (\{.*\})$", output, re.MULTILINE)
    return [json.loads(key)["data"] | json.loads(value)["data"] for key, value in pairs]


def test_compressed_records(log_dir):
    output = dump(log_dir, "orders-0/*.log", "--print-data-log")
    assert "compresscodec: snappy" in output
    assert [":".join(pair) for pair in re.findall(r"key: (\S+) payload: (\S+)", output)] == ORDERS


def test_transaction_markers_and_indexes(log_dir):
    output = dump(log_dir, "java-0/*.log", "--deep-iteration")
    aborts = output.count("endTxnMarker: ABORT")
    assert aborts == output.count("endTxnMarker: COMMIT") > 0
    assert dump(log_dir, "java-0/*.txnindex").count("firstOffset: ") == aborts
    assert len(re.findall(r"offset: \d+ position: [1-9]", dump(log_dir, "java-0/*.index"))) > 1
    assert len(re.findall(r"timestamp: [1-9]\d+ offset: \d+", dump(log_dir, "java-0/*.timeindex"))) > 1
    assert "passed sanity check" in dump(log_dir, "java-0/*.index", "--index-sanity-check")


def test_consumer_offsets(log_dir):
    records = decoded(dump(log_dir, "__consumer_offsets-*/*.log", "--offsets-decoder"))
    commits = {(each["group"], each["topic"], each["offset"]) for each in records if "offset" in each}
    assert {("java", "orders", len(ORDERS)), ("java-consumer-protocol", "orders", len(ORDERS))} <= commits
    [member] = next(
        each["members"] for each in records if each.get("group") == "java" and each.get("members")
    )
    assert member["subscription"]["topics"] == ["orders"]
    assert any(each.get("subscribedTopicNames") == ["orders"] for each in records)


def test_transaction_state(log_dir):
    records = decoded(dump(log_dir, "__transaction_state-*/*.log", "--transaction-log-decoder"))
    states = {each["transactionStatus"] for each in records if each["transactionalId"] == "java"}
    assert states == {"Empty", "Ongoing", "PrepareCommit", "CompleteCommit", "PrepareAbort", "CompleteAbort"}
