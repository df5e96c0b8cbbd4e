"""Java and librdkafka through the token endpoint, and Kafka's tools for delegation tokens and features."""

import re
import subprocess

import pytest

from mqhost import Cluster
from mqhost.cluster.app_variables import app_variables
from tests.interop.clients import kafka_tool
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, echo_with_confluent_kafka

pytestmark = pytest.mark.timeout(600)  # The first test fetches Kafka's jars.

PASSWORD = 'it\'s "$(x)" + 100%:'


@pytest.fixture(scope="module")
def cluster():
    config = {
        "super.users": "User:alice",
        "delegation.token.secret.key": "key",
        "connections.max.reauth.ms": 2000,
    }
    with Cluster(
        1, topics=["orders"], oauth=True, users={"alice": PASSWORD}, config=AUTHORIZER | config
    ) as cluster:
        yield cluster


@pytest.fixture
def properties(cluster, tmp_path):
    file = tmp_path / "client.properties"
    file.write_bytes(Mqhost("--data-dir", cluster.data_dir)("env -f java --user", f"alice:{PASSWORD}").out)
    return file


@pytest.fixture
def tool(cluster, properties, monkeypatch):
    """Runs with the JVM option that `mqhost run` gives, and returns all that the tool printed."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", app_variables(cluster._session, None)["JAVA_TOOL_OPTIONS"])

    def run(name, arguments):
        connection = ["--bootstrap-server", cluster.bootstrap_servers, "--command-config", properties]
        command = kafka_tool(name, *connection, *arguments.split())
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.stdout + done.stderr

    return run


def test_librdkafka_logs_in(cluster):
    assert echo_with_confluent_kafka(cluster.client_config(), "orders", b"hello") == b"hello"


def test_java_logs_in_and_renews_its_session(cluster, tool):
    before = len(cluster.records("orders"))
    output = tool("ProducerPerformance", "--topic orders --num-records 40 --throughput 10 --record-size 9")
    assert len(cluster.records("orders")) == before + 40, output
    assert [event for event in cluster.events() if event.kind == "login_failed"] == []


def test_java_learns_that_its_secret_is_wrong(tool, properties):
    properties.write_text(properties.read_text().replace("100%", "99%"))
    assert "invalid_client" in tool("TopicCommand", "--list")


def test_delegation_tokens(tool, properties):
    created = tool(
        "DelegationTokenCommand", "--create --max-life-time-period -1 --renewer-principal User:bob"
    )
    token_id, hmac = re.search(r"(?m)^(\S{22}) +(\S{88}) +User:alice", created).groups()
    assert "Completed renew" in tool(
        "DelegationTokenCommand", f"--renew --renew-time-period -1 --hmac {hmac}"
    )
    assert "[User:bob]" in tool("DelegationTokenCommand", "--describe --owner-principal User:alice")

    as_owner = properties.read_text()
    properties.write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n"
        "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
        f'username="{token_id}" password="{hmac}" tokenauth="true";'
    )
    assert "orders" in tool("TopicCommand", "--list").split()
    properties.write_text(as_owner)
    assert "Completed expire" in tool(
        "DelegationTokenCommand", f"--expire --expiry-time-period -1 --hmac {hmac}"
    )


def test_features(tool):
    assert "was downgraded to 1" in tool("FeatureCommand", "downgrade --feature transaction.version=1")
    assert re.search(r"transaction.version.*FinalizedVersionLevel: 1\b", tool("FeatureCommand", "describe"))
    assert "was upgraded to 2" in tool("FeatureCommand", "upgrade --feature transaction.version=2")
