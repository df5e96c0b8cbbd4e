"""Java, Go and kcat with their production settings. `tests/security` tries the Python clients."""

import subprocess

import pytest

from mqhost import Cluster
from tests.interop.clients import CLIENTS, kafka_tool, kcat
from tests.interop.records import by_key, numbered
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, MECHANISMS, new_name

pytestmark = pytest.mark.timeout(600)  # the first use of a driver builds it

USERS = {"alice": "correct horse", "b ö": 'it\'s "$(x)" \\ #:= é🔑'}


@pytest.fixture(scope="module")
def clusters():
    """By security protocol. With a login, ACLs allow no more than a producer and a consumer need."""
    with (
        Cluster(tls=True) as tls,
        Cluster(users=USERS, config=AUTHORIZER) as sasl,
        Cluster(tls=True, users=USERS, config=AUTHORIZER) as both,
    ):
        for cluster in (sasl, both):
            command = "acl create --allow-principal alice --producer --consumer --topic * --group *"
            Mqhost("--data-dir", cluster.data_dir)(command)
        yield {"SSL": tls, "SASL_PLAINTEXT": sasl, "SASL_SSL": both}


@pytest.mark.parametrize("client", [each for each in CLIENTS if each.name in ("java", "franz-go")], ids=str)
@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        *((protocol, each) for protocol in ("SASL_PLAINTEXT", "SASL_SSL") for each in MECHANISMS),
    ],
)
def test_a_client_produces_and_consumes(clusters, client, protocol, mechanism):
    cluster, name, orders = clusters[protocol], new_name(), numbered(0, 100)
    connection = cluster.client_config() | ({"sasl.mechanism": mechanism} if mechanism else {})
    assert connection["security.protocol"] == protocol
    cluster.create_topic(name, partitions=3)

    with client.start("consume", connection, topic=name, group=name) as consumer:
        client.run("produce", connection, orders, topic=name)
        consumer.wait_for_lines(orders)
        assert by_key(consumer.stop()) == by_key(orders)


def list_topics_with_java(cluster, properties, tmp_path):
    file = tmp_path / "client.properties"
    file.write_bytes(properties)
    arguments = ("--bootstrap-server", cluster.bootstrap_servers, "--command-config", file, "--list")
    command = kafka_tool("TopicCommand", *arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    return done.returncode, done.stdout + done.stderr


def test_java_and_kcat_read_what_env_prints_and_java_learns_why_it_is_refused(tmp_path):
    config = {"ssl.client.auth": "required"}
    with Cluster(
        1, topics=["orders"], data_dir=tmp_path / "my dätä", tls=True, users=USERS, config=config
    ) as cluster:
        mqhost = Mqhost("--data-dir", cluster.data_dir, "--user", f"b ö:{USERS['b ö']}")
        (tmp_path / "kcat.conf").write_bytes(mqhost("env -f librdkafka").out)
        assert b'topic "orders"' in subprocess.check_output([kcat(), "-F", tmp_path / "kcat.conf", "-L"])

        properties = mqhost("env -f java").out
        status, output = list_topics_with_java(cluster, properties, tmp_path)
        assert (status, "orders" in output.split()) == (0, True), output

        # Both are errors that Java does not retry, where a bare disconnection would time out.
        without_certificate = b"\n".join(line for line in properties.splitlines() if b"keystore" not in line)
        for wrong, exception in [
            (properties.replace(b"it's", b"it is"), "SaslAuthenticationException"),
            (without_certificate, "SslAuthenticationException"),
        ]:
            status, output = list_topics_with_java(cluster, wrong, tmp_path)
            assert (status, exception in output) == (1, True), output
