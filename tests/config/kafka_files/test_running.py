"""A real cluster from a Compose file."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, Producer

from mqhost import Cluster, faults
from mqhost.errors import ConfigError
from mqhost.protocol.messages.describe_quorum import DescribeQuorumRequest
from tests.support.commands import Mqhost
from tools.wire import Client, make

pytestmark = pytest.mark.processes

COMPOSE = """
x-environment: &environment
  KAFKA_CFG_LISTENERS: PLAINTEXT://:9092,SASL_PLAINTEXT://:9094
  KAFKA_CFG_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,SASL_PLAINTEXT://kafka:9094
  KAFKA_CLIENT_USERS: ada
  KAFKA_CLIENT_PASSWORDS: secret
  KAFKA_CREATE_TOPICS: orders:2:2
services:
  a:
    image: bitnami/kafka
    ports: ["{}:9092", "{}:9094"]
    environment: {{<<: *environment, KAFKA_CFG_NODE_ID: 0}}
  b:
    image: bitnami/kafka
    ports: ["{}:9092", "{}:9094"]
    environment: {{<<: *environment, KAFKA_CFG_NODE_ID: 1001}}
  shop: {{build: .}}
"""


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def controller_id(servers):
    topic = {"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}
    with Client(servers) as client:
        return client.call(make(DescribeQuorumRequest, topics=[topic])).topics[0].partitions[0].leader_id


def test_a_cluster_has_the_files_ids_ports_topics_and_users(write, tmp_path, caplog):
    ports = free_ports(4)
    servers = f"127.0.0.1:{ports[0]},127.0.0.1:{ports[2]}"
    path, data_dir = write("compose.yml", COMPOSE.format(*ports)), tmp_path / "data"
    mqhost = Mqhost("--data-dir", data_dir)
    with Cluster(config_file=path, data_dir=data_dir) as cluster:
        assert "Services left out: shop." in caplog.messages
        assert cluster.bootstrap_servers == servers
        assert controller_id(servers) == 1
        login = mqhost.json("env -f librdkafka --listener sasl_plaintext")
        assert (login["sasl.username"], login["sasl.password"]) == ("ada", "secret")
        producer = Producer(login)
        with cluster.inject(faults.Disconnect(broker=0, times=1)) as fault:
            for partition in (0, 1):  # Each broker leads one.
                producer.produce("orders", "42", partition=partition)
            assert producer.flush(30) == 0
        assert fault.hits == 1

        mqhost("broker kill 0")
        consumer = Consumer({"bootstrap.servers": servers, "group.id": "g", "auto.offset.reset": "earliest"})
        consumer.subscribe(["orders"])
        assert consumer.poll(30).value() == b"42"
        consumer.close()

    with Cluster(data_dir=data_dir) as cluster:  # All is remembered.
        assert cluster.bootstrap_servers == servers
        assert cluster.add_broker().id == 1
        assert [broker.id for broker in cluster.brokers] == [0, 1, 1001]

    with pytest.raises(ConfigError, match="broker ids are 0, 1, 1001, but the file's are 5, 1, 2"):
        Cluster(3, config_file=write("server.properties", "broker.id=5"), data_dir=data_dir).start()


def test_the_fixture_takes_a_compose_file_and_frees_its_ports(write, tmp_path):
    write("compose.yml", COMPOSE.format(1, 2, 3, 4))
    write("infra/server.properties", "broker.id=8")
    write("pytest.ini", "[pytest]\nmqhost_config_file = compose.yml\nfilterwarnings = error::UserWarning")
    tests = """
        import pytest

        def test_the_projects_file(kafka_cluster):
            assert [broker.id for broker in kafka_cluster.brokers] == [0, 1001]
            assert kafka_cluster.records("orders") == []

        @pytest.mark.mqhost(config_file="infra/server.properties")
        def test_the_markers_file(kafka_cluster):
            assert [broker.id for broker in kafka_cluster.brokers] == [8]
        """
    command = [sys.executable, "-m", "pytest", "-q", write("test_app.py", tests)]
    result = subprocess.run(command, cwd=tmp_path / "infra", capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout
