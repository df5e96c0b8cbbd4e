"""The plugin, in pytest runs of its own."""

import signal
import subprocess
import sys

import pytest

from tests.support.footprint import Footprint
from tests.support.projects import ENVIRONMENT, PYTEST, outcomes, run_in
from tools.waiting import until

SUITE = """
import socket
import pytest
from confluent_kafka import Consumer, KafkaException, Producer
from mqhost import faults

pytestmark = pytest.mark.mqhost(topics=["audit"])
seen = {}

def begin(cluster):
    producer = Producer(cluster.client_config() | {"transactional.id": "checkout"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("orders", "a")
    assert producer.flush(30) == 0
    return producer

def test_leaves_a_wreck(kafka_cluster):
    seen.update(producer=begin(kafka_cluster))
    kafka_cluster.inject(faults.Disconnect())
    kafka_cluster.broker(1).kill()
    kafka_cluster.broker(2).pause()
    assert False

def test_passes_but_leaves_a_producer_retrying(kafka_cluster):
    kafka_cluster.wait_until_healthy(timeout=0)
    kafka_cluster.inject(faults.ErrorReply("NOT_ENOUGH_REPLICAS", api="Produce"))
    quick = {"retry.backoff.ms": 1, "retry.backoff.max.ms": 1, "reconnect.backoff.max.ms": 100}
    seen.update(retrying=Producer(kafka_cluster.client_config() | quick))
    seen["retrying"].produce("audit", "stale")
    assert seen["retrying"].flush(0.05) == 1

def test_finds_none_of_it(kafka_cluster):
    seen.update(cluster_id=kafka_cluster.cluster_id)
    assert seen["retrying"].flush(0.3) == 1
    begin(kafka_cluster).commit_transaction(30)
    assert [record.offset for record in kafka_cluster.wait_for_records("orders", 1)] == [0]
    assert kafka_cluster.records("audit") == []
    assert kafka_cluster.broker(1).port != 1

def test_earns_a_finding(kafka_cluster):
    assert kafka_cluster.cluster_id == seen["cluster_id"]
    assert kafka_cluster.records("orders") == []
    producer = Producer(kafka_cluster.client_config())
    producer.produce("small", "a" * 1000)
    producer.flush(30)
    assert kafka_cluster.records("small")

def join(cluster):
    quick = {"reconnect.backoff.ms": 1, "reconnect.backoff.max.ms": 10, "heartbeat.interval.ms": 10}
    consumer = Consumer(cluster.client_config() | quick | {"group.id": "billing", "log_level": 0})
    consumer.subscribe(["orders"])
    while not consumer.assignment():
        consumer.poll(0.01)
    return consumer

def test_passes_but_leaves_a_consumer_open(kafka_cluster):
    seen.update(consumer=join(kafka_cluster), ports={broker.port for broker in kafka_cluster.brokers})

def test_has_its_group_to_itself(kafka_cluster):
    assert kafka_cluster.cluster_id == seen["cluster_id"]
    assert seen["ports"].isdisjoint(broker.port for broker in kafka_cluster.brokers)
    for port in seen["ports"]:
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind(("127.0.0.1", port))
    with pytest.raises(KafkaException):
        seen["consumer"].list_topics(timeout=0.2)
    consumer = join(kafka_cluster)
    assert len(kafka_cluster.group("billing").members) == 1
    consumer.close()

@pytest.mark.mqhost(brokers=1, topics=["orders:2"])
def test_has_another_shape_and_stops_it(kafka_cluster):
    assert len(kafka_cluster.brokers) == 1
    assert kafka_cluster.partition("orders", 1).leader == kafka_cluster.partition("audit").leader
    kafka_cluster.stop()

@pytest.mark.mqhost(brokers=1, topics=["orders:2"])
def test_gets_it_running(kafka_cluster):
    assert kafka_cluster.records("orders") == []

@pytest.mark.mqhost(broker=1)
def test_has_a_wrong_marker(kafka_cluster):
    pass
"""
CONFIG = """
port = 1
[topics.orders]
[topics.small]
config = { "max.message.bytes" = 200 }
"""

ONE_PER_WORKER = """
import os, pathlib

def test_notes_its_cluster(kafka_cluster):
    pathlib.Path(os.environ["PYTEST_XDIST_WORKER"]).write_text(kafka_cluster.bootstrap_servers)
    kafka_cluster.produce("orders", "a")
    assert len(kafka_cluster.records("orders")) == 1
"""

HANGING = """
import pathlib, time

def test_hangs(kafka_cluster):
    kafka_cluster.produce("orders", "a")
    kafka_cluster.broker(2).pause()
    pathlib.Path("new").write_text(str(kafka_cluster.data_dir))
    pathlib.Path("new").rename("data_dir")
    time.sleep(120)
"""


@pytest.mark.processes
def test_a_run_that_does_not_use_it_loads_nothing_else(tmp_path):
    script = "import sys, pytest; old = {*sys.modules}; import mqhost.pytest_plugin; "
    script += "print(*sys.modules.keys() - old)"
    loaded = run_in(tmp_path, sys.executable, "-c", script).stdout.split()
    assert sorted(loaded) == ["mqhost", "mqhost.errors", "mqhost.pytest_plugin"]


@pytest.mark.processes
def test_each_test_starts_afresh_and_a_failure_shows_what_happened(tmp_path):
    (tmp_path / "mqhost.toml").write_text(CONFIG)
    (tmp_path / "test_suite.py").write_text(SUITE)
    seen, printed = outcomes(tmp_path)
    assert seen == {
        "test_leaves_a_wreck": "FAILED",
        "test_passes_but_leaves_a_producer_retrying": "PASSED",
        "test_finds_none_of_it": "PASSED",
        "test_earns_a_finding": "FAILED",
        "test_passes_but_leaves_a_consumer_open": "PASSED",
        "test_has_its_group_to_itself": "PASSED",
        "test_has_another_shape_and_stops_it": "PASSED",
        "test_gets_it_running": "PASSED",
        "test_has_a_wrong_marker": "ERROR",
    }, printed
    _, wreck, finding = printed.split("mqhost events (kafka_cluster)")
    assert "Broker 1 was killed" in wreck
    assert "Broker 1 was killed" not in finding
    assert "max.message.bytes" in finding.partition("mqhost findings (kafka_cluster)")[2]
    assert "takes no 'broker'. Did you mean 'brokers'?" in printed


@pytest.mark.processes
def test_each_xdist_worker_has_its_own_cluster(tmp_path):
    (tmp_path / "mqhost.toml").write_text("brokers = 1\nport = 9092\n")
    (tmp_path / "test_suite.py").write_text(ONE_PER_WORKER)
    result = run_in(tmp_path, *PYTEST, "-n", "2", "--dist", "each")
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "gw0").read_text() != (tmp_path / "gw1").read_text()


@pytest.mark.processes
@pytest.mark.timeout(900)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_nothing_is_left_when_pytest_is(pytestconfig, tmp_path, ending):
    (tmp_path / "test_suite.py").write_text(HANGING)
    for _ in range(10 if pytestconfig.getoption("full") else 1):
        with subprocess.Popen(PYTEST, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as run:
            try:
                until((tmp_path / "data_dir").exists, timeout_seconds=60)
                footprint = Footprint((tmp_path / "data_dir").read_text())
            finally:
                run.send_signal(ending)
        footprint.assert_released()
        (tmp_path / "data_dir").unlink()
