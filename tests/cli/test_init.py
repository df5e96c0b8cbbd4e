"""`mqhost init`."""

from pathlib import Path

import pytest

from mqhost import Cluster
from mqhost.config.cluster import TopicSpec
from mqhost.config.file import read_config_file
from tests.support.commands import Mqhost

mqhost = Mqhost()
TOML = Path("mqhost.toml")
MANIFESTS = """\
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaTopic
metadata:
  name: order-events
spec:
  topicName: orders.v1
  partitions: 12
  replicas: 4
  config:
    retention.ms: 604800000
    cleanup.policy: [compact, delete]
    min.cleanable.dirty.ratio: 0.10
    local.retention.ms: "5"
    message.format.version: 2.8
---
kind: KafkaUser
---
kind: List
items:
  - {kind: KafkaTopic, metadata: {name: prices}}
  - {kind: KafkaTopic, metadata: {name: offsets}, spec: {topicName: __consumer_offsets}}
---
"""
COMPOSE = """\
services:
  kafka:
    image: apache/kafka
    ports: ["19092:9092", "19094:9094"]
    environment:
      KAFKA_NODE_ID: 7
      KAFKA_LISTENERS: OPEN://:9092,LOGIN://:9094
      KAFKA_ADVERTISED_LISTENERS: OPEN://localhost:19092,LOGIN://localhost:19094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OPEN:PLAINTEXT,LOGIN:SASL_PLAINTEXT
      KAFKA_LISTENER_NAME_LOGIN_PLAIN_SASL_JAAS_CONFIG: PlainLoginModule required user_alice="sesame";
      KAFKA_SSL_KEY_PASSWORD: sesame
      KAFKA_SUPER_USERS: 'User:CN="a\\b"'
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("topics.yaml").write_text(MANIFESTS)
    Path("compose.yml").write_text(COMPOSE)


def written():
    spec = read_config_file(TOML)
    spec.check()
    return spec


def test_it_overwrites_only_with_force_and_only_with_a_whole_file():
    mqhost("init")
    assert (written().brokers, written().topics, written().config) == (3, (), {})
    TOML.write_text("brokers = 5")
    assert "--force" in mqhost.refusal("init topics.yaml")
    assert "missing.yml" in mqhost.refusal("init --force topics.yaml missing.yml")
    assert written().brokers == 5
    mqhost("init --force topics.yaml")
    assert written().brokers == 4


@pytest.mark.parametrize(
    "encoded", [MANIFESTS.encode(), MANIFESTS.replace("\n", "\r\n\r\n").encode("utf-8-sig")]
)
def test_strimzi_manifests(encoded):
    Path("topics.yaml").write_bytes(encoded)
    said = mqhost("init topics.yaml").err
    config = {
        "retention.ms": "604800000",
        "cleanup.policy": "compact,delete",
        "min.cleanable.dirty.ratio": "0.10",
        "local.retention.ms": "5",
    }
    assert written().topics == (TopicSpec("orders.v1", 12, 4, config), TopicSpec("prices"))
    assert "KafkaUser" in said and "message.format.version" in said


def test_every_fault_of_the_manifests_is_in_one_message():
    bad = MANIFESTS.replace("604800000", "a week").replace("replicas: 4", "replicas: many")
    Path("topics.yaml").write_text(bad + "kind: KafkaTopic\n")
    message = mqhost.refusal("init topics.yaml")
    assert all(cause in message for cause in ("'a week'", "'many'", "has no name"))
    assert not TOML.exists()


def test_a_compose_file_gives_names_and_no_password(monkeypatch):
    said = mqhost("init compose.yml topics.yaml").err
    assert "sesame" not in TOML.read_text() + said
    assert "MQHOST_PASSWORD_ALICE" in said and "ids count from 1" in said
    spec = written()
    assert (spec.brokers, spec.users, spec.topics[0].replication_factor) == (1, {}, 1)
    assert spec.config == {
        "super.users": 'User:CN="a\\b"',
        "listeners": "OPEN://localhost:19092,LOGIN://localhost:19094",
        "listener.security.protocol.map": "OPEN:PLAINTEXT,LOGIN:SASL_PLAINTEXT",
    }

    monkeypatch.setenv("MQHOST_PASSWORD_ALICE", "another")
    mqhost("init --force compose.yml")
    assert written().users == {"alice": "another"}
    assert "another" not in TOML.read_text()


def test_a_file_for_each_broker():
    for number in (1, 2):
        Path(f"{number}.properties").write_text(f"broker.id={number}\nlisteners=PLAINTEXT://:909{number}\n")
    mqhost("init 1.properties 2.properties")
    assert (written().brokers, written().port, written().config) == (2, 9091, {})


def test_more_partitions_than_a_cluster_holds_are_lowered():
    Path("topics.yaml").write_text(MANIFESTS.replace("partitions: 12", "partitions: 20000"))
    assert "lowered to 9,987 partitions" in mqhost("init topics.yaml").err
    assert [topic.partitions for topic in written().topics] == [9987, None]


@pytest.mark.processes
def test_a_running_kafka_is_only_read_and_the_file_starts_its_like():
    with Cluster(2, topics=["orders:3:2", "prices:1:1"], config={"log.retention.ms": 5000}) as source:
        Mqhost("--data-dir", source.data_dir)("topic alter prices -c cleanup.policy=compact")
        before = source.events()
        mqhost("init -b", source.bootstrap_servers)
        assert source.events() == before
    compacted = TopicSpec("prices", 1, 1, {"cleanup.policy": "compact"})
    assert (written().brokers, written().topics) == (2, (TopicSpec("orders", 3, 2), compacted))
    with Cluster(config_file=TOML) as copy:
        assert len(copy.partition("orders", 2).replicas) == 2
