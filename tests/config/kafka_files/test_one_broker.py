"""server.properties and KAFKA_* lines, each of which describes one broker of a cluster."""

import subprocess
import sys

import pytest

from mqhost.config.listeners import BrokerPorts
from mqhost.errors import ConfigError

PRODUCTION = """\
node.id=12
process.roles=broker
listeners=PLAINTEXT://0.0.0.0:9092,SSL://10.0.0.5:9093
advertised.listeners=PLAINTEXT://kafka.example.com:443,SSL://kafka.example.com:9093
default.replication.factor=3
min.insync.replicas=2
authorizer.class.name=kafka.security.authorizer.AclAuthorizer
"""


def test_the_cluster_is_large_enough_for_the_replicas_and_stays_on_loopback(read):
    spec = read(PRODUCTION, "server.properties")
    spec.check()
    assert spec.broker_ports == (
        BrokerPorts(12, {"PLAINTEXT": 9092, "SSL": 9093}),
        BrokerPorts(1, {"PLAINTEXT": 9094, "SSL": 9096}),
        BrokerPorts(2, {"PLAINTEXT": 9095, "SSL": 9097}),
    )
    assert spec.config["listeners"] == "PLAINTEXT://localhost:9092,SSL://localhost:9093"
    assert spec.config["advertised.listeners"] == "PLAINTEXT://127.0.0.1:9092,SSL://127.0.0.1:9093"
    assert spec.config["authorizer.class.name"].endswith(".StandardAuthorizer")


def test_fewer_brokers_lower_the_replicas(read):
    config = read(PRODUCTION, "server.properties", brokers=1).config
    assert (config["default.replication.factor"], config["min.insync.replicas"]) == ("1", "1")


def test_the_other_voters_of_a_combined_node_are_brokers(read):
    text = "node.id=5\nprocess.roles=broker,controller\ncontroller.quorum.voters=4@a:1,5@b:1,6@c:1"
    assert read(text, "kraft.properties").broker_ports == (BrokerPorts(5), BrokerPorts(4), BrokerPorts(6))


def test_javas_rules(read):
    text = b"\xef\xbb\xbfnum.partitions : 4 \r\n! caf\xe9\r\nsuper.users User:\\u0061;\\\r\n    User:b\r\n"
    assert read(text, "server.properties.example").config == {
        "num.partitions": "4",
        "super.users": "User:a;User:b",
    }


def test_variables_for_a_container_use_the_port_that_is_advertised_to_this_machine(read):
    text = """
        KAFKA_CFG_NODE_ID=0
        export KAFKA_CFG_LISTENERS="HOST://:9092"
        KAFKA_CFG_ADVERTISED_LISTENERS=HOST://localhost:7001
        POSTGRES_PASSWORD=secret
        """
    assert read(text, ".env").broker_ports == (BrokerPorts(0, {"HOST": 7001}),)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.properties", "process.roles=controller", "describes a controller"),
        ("c.properties", "bootstrap.servers=a:1", "a client's settings"),
        ("c.properties", "# nothing", "no setting"),
        ("c.properties", "log.dirs=C:\\users", "double the backslash"),
        ("c.properties", "listeners=localhost:9092", "write NAME://HOST:PORT"),
        (".env", "DEBUG=1", "no KAFKA_"),
        (".env", "KAFKA_NODE_ID=1\n\nnot a line\n", "Line 3"),
        (".env", "A=xx\n" + "A=$A$A\n" * 40, "expand"),
    ],
)
def test_a_file_that_is_not_a_brokers_is_refused(read, name, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text, name)


@pytest.mark.processes
def test_mqhost_toml_imports_none_of_this(write):
    code = (
        "import sys; from mqhost.config.file import read_config_file; read_config_file(sys.argv[1]);"
        "print({'yaml', 'dotenv', 'javaproperties', 'mqhost.config.kafka_files'} & set(sys.modules))"
    )
    path = write("mqhost.toml", "brokers = 1")
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"
