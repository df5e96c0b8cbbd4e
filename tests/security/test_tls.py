"""The private CA, people's own certificates, and client certificates."""

import os
import socket
import ssl
import stat

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from mqhost import Cluster, MqhostError
from mqhost.config.broker import BrokerConfig
from mqhost.errors import ConfigError
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.security.certificates import PrincipalRules, prepare_tls
from mqhost.security.directory import SecurityDirectory
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, ECHOES, SMALL, connect, send
from tools.wire import ConnectionClosed


@pytest.fixture(scope="module")
def cluster():
    config = {"listeners": "LOCAL://localhost:0,NAMED://localhost:0"} | SMALL
    config["advertised.listeners"] = "NAMED://kafka.test:0"
    config["listener.security.protocol.map"] = "LOCAL:SSL,NAMED:SSL"
    with Cluster(2, topics=["orders:1:2"], config=config) as cluster:
        yield cluster


def handshake(cluster, context, name="localhost"):
    """The version of TLS, once the broker has accepted the client too."""
    with connect(cluster) as connection:
        connection.socket = context.wrap_socket(connection.socket, server_hostname=name)
        assert connection.call(MetadataRequest()).brokers
        return connection.socket.version()


def trusting(ca_file):
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
    return context


def saved(blob, path):
    blob.write_to_path(path)
    return str(path)


def identity(certificate, path):
    file = saved(certificate.private_key_and_cert_chain_pem, path)
    return {"ssl.certificate.location": file, "ssl.key.location": file}


@pytest.mark.parametrize("echo", ECHOES)
def test_a_client_sends_and_receives_many_tls_records_worth(cluster, echo):
    value = os.urandom(900_000)
    assert echo(cluster.client_config(), "orders", value) == value


def test_the_certificate_is_valid_for_every_advertised_name_and_no_other(cluster):
    context = trusting(cluster.client_config()["ssl.ca.location"])
    for name in ("localhost", "127.0.0.1", "::1", "kafka.test"):
        assert handshake(cluster, context, name) == "TLSv1.3"
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(cluster, context, "other.test")


def test_a_client_that_trusts_another_ca_is_named_in_an_event(cluster, tmp_path):
    other = {"ssl.ca.location": saved(trustme.CA().cert_pem, tmp_path / "other.pem")}
    assert send(cluster.client_config() | other, "orders") == "_SSL"
    wait_for_event(cluster, "login_failed", "does not trust the broker's certificate")


def test_a_client_without_tls_is_closed_and_named_in_an_event(cluster):
    with connect(cluster) as connection, pytest.raises(ConnectionClosed):
        connection.call(MetadataRequest())
    wait_for_event(cluster, "login_failed", "it spoke no TLS")


def test_a_check_of_whether_the_port_is_open_is_no_event(cluster):
    before = cluster.events()
    with connect(cluster) as connection:
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.is_closed()
    assert [event for event in cluster.events() if event.kind == "login_failed" and event not in before] == []


def test_only_the_owner_can_read_keys(cluster):
    directory = cluster.data_dir / "security"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [directory, *directory.iterdir()]}
    del modes["ca.pem"]
    assert modes == {"security": 0o700, "ca-key.pem": 0o600, "broker.pem": 0o600, "owner-secret": 0o600}


@pytest.mark.processes
def test_the_private_ca_issues_a_client_certificate_when_one_is_required():
    with Cluster(1, topics=["orders"], tls=True, config={"ssl.client.auth": "required"} | SMALL) as cluster:
        settings = cluster.client_config()
        for echo in ECHOES:
            assert echo(settings, "orders", b"hello") == b"hello"
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
            handshake(cluster, trusting(settings["ssl.ca.location"]))
        wait_for_event(cluster, "login_failed", "it showed no certificate")
        assert [record.value for record in cluster.records("orders")] == [b"hello"] * 2


@pytest.mark.processes
def test_own_certificates_name_the_principals(tmp_path, monkeypatch):
    ca, stranger = trustme.CA(), trustme.CA()
    issuer = ca.create_child_ca()
    saved(issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem, tmp_path / "broker.pem")
    ca_file = saved(ca.cert_pem, tmp_path / "ca.pem")
    monkeypatch.chdir(tmp_path)
    config = {
        "ssl.keystore.location": "broker.pem",
        "ssl.truststore.location": "ca.pem",
        "ssl.client.auth": "requested",
        "ssl.enabled.protocols": "TLSv1.2",
        "ssl.principal.mapping.rules": "RULE:^CN=(app-[^,]*),.*$/$1/L",
        "super.users": "User:app-shop",
    }
    cluster = Cluster(1, topics=["orders"], tls=True, config=config | AUTHORIZER | SMALL)
    monkeypatch.chdir("/")
    with cluster:
        assert "own certificate" in Mqhost("--data-dir", cluster.data_dir)("env").err
        settings = cluster.client_config() | {"ssl.ca.location": ca_file}

        def as_client(issuer, name):
            return settings | identity(issuer.issue_cert("client", common_name=name), tmp_path / "client.pem")

        assert handshake(cluster, trusting(ca_file), "127.0.0.1") == "TLSv1.2"
        assert send(as_client(ca, "app-SHOP"), "orders") == 0
        assert send(as_client(ca, "app-other"), "orders") == "TOPIC_AUTHORIZATION_FAILED"
        wait_for_event(cluster, "access_denied", "User:app-other was denied")
        assert send(settings, "orders") == "TOPIC_AUTHORIZATION_FAILED"
        wait_for_event(cluster, "access_denied", "User:ANONYMOUS was denied")

        for issuer, name, error, cause in [
            (stranger, "app-shop", ssl.SSLError, "its certificate is not trusted"),
            (ca, "unmapped", ConnectionClosed, "none of ssl.principal.mapping.rules matches"),
        ]:
            context = trusting(ca_file)
            context.load_cert_chain(as_client(issuer, name)["ssl.key.location"])
            with pytest.raises(error):
                handshake(cluster, context, "127.0.0.1")
            wait_for_event(cluster, "login_failed", cause)


@pytest.mark.processes
def test_an_unusable_keystore_stops_the_start_and_says_why(tmp_path):
    leaf = trustme.CA().issue_cert("localhost")
    encrypted = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"secret"),
    )
    certificate, keystore = leaf.cert_chain_pems[0].bytes(), tmp_path / "keystore"
    config = {"ssl.keystore.location": str(keystore)}
    with pytest.raises(MqhostError, match="No such file"):
        Cluster(1, tls=True, config=config).start()
    for content, words in [
        (b"\xfe\xed\xfe\xed a Java keystore", "give one PEM file"),
        (certificate, "a key and its certificate chain"),
        ((leaf.private_key_pem.bytes() + certificate).replace(b"\n", b"\r"), "lines end in CR alone"),
        (encrypted + certificate, "is encrypted"),
    ]:
        keystore.write_bytes(content)
        with pytest.raises(ConfigError, match=words):
            prepare_tls(SecurityDirectory(tmp_path), BrokerConfig.resolve(config), ["localhost"])


@pytest.mark.parametrize(
    ("rules", "user"),
    [
        ("DEFAULT", "CN=Shop,OU=Apps"),
        ("RULE:^CN=(.*?),OU=Apps$/$1/", "Shop"),
        ("RULE:^CN=(.*?),OU=People$/$1/, RULE:^CN=(.*?),OU=(.*)$/$1@$2/U, DEFAULT", "SHOP@APPS"),
        (r"RULE:CN=(\w+).*/apps\/$1/L", "apps/shop"),
        ("RULE:^CN=Other$/x/", None),
    ],
)
def test_principal_mapping_rules(rules, user):
    assert PrincipalRules(rules).user_of("CN=Shop,OU=Apps") == user


@pytest.mark.parametrize("rules", ["default", "RULE:a/b", "RULE:(/b/"])
def test_a_malformed_rule_is_refused(rules):
    with pytest.raises(ConfigError, match=r"ssl\.principal\.mapping\.rules"):
        PrincipalRules(rules)
