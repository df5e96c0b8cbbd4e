"""`mqhost env`."""

import subprocess

import pytest

from mqhost import Cluster
from tests.support.commands import Mqhost
from tests.support.security import SMALL, send

PASSWORD = 'it\'s "$(touch x)" \\ `a` #:= é🔑'


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("env") / "my $data's"
    users = {"alice": PASSWORD, "bob": "ends in a space "}
    with Cluster(1, topics=["orders"], data_dir=data_dir, tls=True, users=users, config=SMALL) as cluster:
        yield cluster


@pytest.fixture
def mqhost(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Mqhost("--data-dir", cluster.data_dir)


def test_a_shell_gets_the_values_and_runs_none_of_them(cluster, mqhost, tmp_path):
    script = mqhost("env --user", f"alice:{PASSWORD}").out.decode()
    lines = subprocess.check_output(["/bin/sh", "-c", 'eval "$1"; env', "sh", script], text=True).splitlines()
    assert dict(line.split("=", 1) for line in lines if line.startswith(("KAFKA_", "SPRING_KAFKA_"))) == {
        "KAFKA_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
        "SPRING_KAFKA_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
        "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "KAFKA_SSL_CA_LOCATION": str(cluster.data_dir / "security/ca.pem"),
        "KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
        "KAFKA_SASL_USERNAME": "alice",
        "KAFKA_SASL_PASSWORD": PASSWORD,
    }
    assert list(tmp_path.iterdir()) == []


def test_the_librdkafka_settings_are_enough_to_produce(mqhost, monkeypatch):
    monkeypatch.setenv("MQHOST_PASSWORD_ALICE", PASSWORD)
    settings = dict(line.split("=", 1) for line in mqhost("env -f librdkafka").lines)
    assert settings == mqhost.json("env -f librdkafka")
    assert send(settings, "orders") == 0


def test_java_properties_are_escaped_for_both_of_their_readers(mqhost):
    assert mqhost("env -f java --user", f"alice:{PASSWORD}").lines[-1] == (
        "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
        r"""username="alice" password="it's \\"$(touch x)\\" \\\\ `a` #:= \u00e9\ud83d\udd11";"""
    )


def test_the_password_comes_from_mqhost_toml_or_is_left_out(mqhost, tmp_path):
    result = mqhost("env")
    assert b"PASSWORD" not in result.out
    assert "Add --user" in result.err
    (tmp_path / "mqhost.toml").write_text('users = ["gone:x", "bob:ends in a space "]')
    for options in ("", "--user bob"):
        assert mqhost.json(f"env {options}")["KAFKA_SASL_PASSWORD"] == "ends in a space "
    assert "which a file loses" in mqhost.refusal("env -f librdkafka")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--user alice", "set MQHOST_PASSWORD_ALICE"),
        ("--user alice:guess", "not the password"),
        ("--user mallory:guess", "no such user"),
        ("--listener mqhost_owner", "choose from LOCAL."),
    ],
)
def test_settings_that_would_not_work_are_refused(mqhost, options, words):
    message = mqhost.refusal(f"env {options}")
    assert words in message
    assert "guess" not in message
