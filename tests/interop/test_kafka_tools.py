"""Kafka's own command-line tools. Many exit with 0 after an error, so each test reads what they print."""

import json
import re
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import mqhost
from tests.interop.clients import kafka_tool
from tests.interop.records import by_key, numbered, stored
from tools.reference_kafka import run_checked

pytestmark = pytest.mark.timeout(600)  # The first test fetches Kafka's jars.


@pytest.fixture
def cluster():
    """Its leaders move only when a tool says so."""
    with mqhost.Cluster(topics=["orders:3:3"], config={"auto.leader.rebalance.enable": False}) as cluster:
        yield cluster


@pytest.fixture
def tool(cluster):
    def run(name, arguments, stdin=""):
        command = kafka_tool(name, "--bootstrap-server", cluster.bootstrap_servers, *arguments.split())
        return run_checked(command, stdin=stdin, timeout_seconds=120)

    return run


def table(output):
    """A printed table's rows, as dictionaries."""
    header, *rows = [line.split() for line in output.splitlines() if line.strip()]
    return [dict(zip(header, row, strict=False)) for row in rows]


def fill(cluster, partition, count):
    for number in range(count):
        cluster.produce("orders", str(number).encode(), key=b"key", partition=partition)


def test_topics(tool):
    tool(
        "TopicCommand",
        "--create --topic audit --partitions 2 --replication-factor 3 --config retention.ms=5000",
    )
    tool("TopicCommand", "--alter --topic audit --partitions 3")
    description = tool("TopicCommand", "--describe --topic audit")
    tool("TopicCommand", "--delete --topic audit")

    assert re.search(r"PartitionCount: 3\tReplicationFactor: 3\tConfigs: .*retention.ms=5000", description)
    assert len(re.findall(r"Leader: \d\tReplicas: \d,\d,\d\tIsr: \d,\d,\d", description)) == 3
    assert tool("TopicCommand", "--list --exclude-internal").split() == ["orders"]


@pytest.mark.parametrize(
    ("entity", "setting"),
    [
        ("topics --entity-name orders", "retention.ms=5000"),
        ("brokers --entity-name 1", "message.max.bytes=5000"),
        ("brokers --entity-default", "message.max.bytes=5000"),
        ("groups --entity-name billing", "consumer.session.timeout.ms=50000"),
    ],
)
def test_configs(tool, entity, setting):
    tool("ConfigCommand", f"--entity-type {entity} --alter --add-config {setting}")
    assert f"{setting} sensitive=false" in tool("ConfigCommand", f"--entity-type {entity} --describe")


def test_console_producer_and_consumer(tool):
    orders = numbered(0, 50)
    keys = "--reader-property parse.key=true --reader-property key.separator=:"
    tool("ConsoleProducer", f"--topic orders {keys}", stdin="\n".join(orders))
    keys = "--formatter-property print.key=true --formatter-property key.separator=:"
    output = tool("consumer.ConsoleConsumer", f"--topic orders --from-beginning --max-messages 50 {keys}")
    assert by_key(line for line in output.splitlines() if line.startswith("key-")) == by_key(orders)


def test_consumer_groups(cluster, connection, tool):
    def groups(arguments):
        return tool("consumer.group.ConsumerGroupCommand", arguments)

    fill(cluster, partition=0, count=10)
    consumer = Consumer(connection | {"group.id": "billing", "client.id": "till"})
    consumer.commit(offsets=[TopicPartition("orders", 0, 7)], asynchronous=False)
    consumer.subscribe(["orders"])
    assert consumer.poll(30).offset() == 7
    consumer.commit(asynchronous=False)

    [row] = [row for row in table(groups("--describe --group billing")) if row["PARTITION"] == "0"]
    columns = ["CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID"]
    assert [row[column] for column in columns] == ["8", "10", "2", "till"]
    assert "Stable" in groups("--list --state")
    consumer.close()

    for reset, offset in [
        ("--shift-by -3", 5),
        ("--to-datetime 2020-01-01T00:00:00.000", 0),
        ("--to-latest", 10),
    ]:
        output = groups(f"--reset-offsets --group billing --topic orders:0 {reset} --execute")
        assert re.search(rf"billing +orders +0 +{offset}\b", output)
    cluster.wait_until_consumed("billing")
    assert "was successful" in groups("--delete --group billing")
    assert groups("--list").split() == []


def test_get_offsets_and_delete_records(cluster, tool, tmp_path):
    fill(cluster, partition=1, count=5)
    (plan := tmp_path / "plan.json").write_text(
        json.dumps({"version": 1, "partitions": [{"topic": "orders", "partition": 1, "offset": 2}]})
    )
    assert "low_watermark: 2" in tool("DeleteRecordsCommand", f"--offset-json-file {plan}")
    assert tool("GetOffsetShell", "--topic orders").split() == ["orders:0:0", "orders:1:5", "orders:2:0"]
    assert tool("GetOffsetShell", "--topic-partitions orders:1 --time earliest").split() == ["orders:1:2"]


def test_reassign_partitions_and_leader_election(cluster, tool, tmp_path):
    fill(cluster, partition=0, count=10)
    leader, second, third = cluster.partition("orders", 0).replicas

    def move(replicas, options=""):
        partitions = [{"topic": "orders", "partition": 0, "replicas": replicas}]
        (plan := tmp_path / "plan.json").write_text(json.dumps({"version": 1, "partitions": partitions}))
        command = "reassign.ReassignPartitionsCommand"
        assert "Successfully started" in tool(command, f"--reassignment-json-file {plan} --execute {options}")
        deadline = time.monotonic() + 60
        while "is completed" not in tool(command, f"--reassignment-json-file {plan} --verify"):
            assert time.monotonic() < deadline
        assert list(cluster.partition("orders", 0).replicas) == replicas

    move([second, leader])
    move([third, leader])
    output = tool("LeaderElectionCommand", "--election-type preferred --topic orders --partition 0")

    assert "Successfully completed leader election" in output
    assert cluster.partition("orders", 0).leader == third
    assert len(stored(cluster, "orders")) == 10


def test_log_dirs(cluster, tool):
    fill(cluster, partition=0, count=10)
    report = json.loads(tool("LogDirsCommand", "--describe --topic-list orders").splitlines()[-1])
    sizes = [
        partition["size"]
        for broker in report["brokers"]
        for partition in broker["logDirs"][0]["partitions"]
        if partition["partition"] == "orders-0"
    ]
    assert len(sizes) == 3
    assert len(set(sizes)) == 1
    assert sizes[0] > 0


def test_transactions(cluster, connection, tool):
    producer = Producer(connection | {"transactional.id": "import"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", b"never committed", b"key", partition=0)
    producer.flush()

    [listed] = table(tool("TransactionsCommand", "list"))
    assert (listed["TransactionalId"], listed["TransactionState"]) == ("import", "Ongoing")
    [described] = table(tool("TransactionsCommand", "describe --transactional-id import"))
    assert described["TopicPartitions"] == "orders-0"
    [writer] = table(tool("TransactionsCommand", "describe-producers --topic orders --partition 0"))
    assert (writer["ProducerId"], writer["CurrentTransactionStartOffset"]) == (listed["ProducerId"], "0")
    assert table(tool("TransactionsCommand", "find-hanging --broker-id 1")) == []

    tool("TransactionsCommand", "abort --topic orders --partition 0 --start-offset 0")
    fill(cluster, partition=0, count=1)
    assert stored(cluster, "orders") == ["key:0"]


def test_performance_tests(tool):
    produced = tool(
        "ProducerPerformance", "--topic orders --num-records 20000 --record-size 100 --throughput -1"
    )
    consumed = tool("ConsumerPerformance", "--topic orders --num-records 20000")

    assert produced.splitlines()[-1].startswith("20000 records sent")
    header, figures = (line.split(", ") for line in consumed.splitlines()[-2:])
    assert figures[header.index("data.consumed.in.nMsg")] == "20000"


def test_tools_that_describe_the_cluster(cluster, tool):
    assert tool("BrokerApiVersionsCommand", "").count("Produce(0): ") == 3
    assert re.search(r"LeaderId: +\d+", tool("MetadataQuorumCommand", "describe --status"))
    assert "transaction.version" in tool("FeatureCommand", "describe")
