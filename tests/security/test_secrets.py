"""What a cluster keeps across a restart, and what it keeps nowhere."""

import base64
import json
import os
import stat
from pathlib import Path

import psutil
import pytest

from mqhost import Cluster
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, MECHANISMS, SMALL, connect, send, try_plain

pytestmark = pytest.mark.processes

PASSWORD, GUESS = "sesame-7c1f09e2", "guess-5b8d44a6"


def test_users_acls_and_the_ca_survive_a_restart_that_does_not_mention_them(tmp_path):
    users = {"alice": PASSWORD, "bob": "old"}
    with Cluster(
        1, topics=["orders"], data_dir=tmp_path, tls=True, users=users, config=AUTHORIZER | SMALL
    ) as first:
        mqhost, alice = Mqhost("--data-dir", tmp_path), first.client_config()
        acls = mqhost.json("acl create --allow-principal alice --operation write --topic orders")
        ca = Path(alice["ssl.ca.location"]).read_bytes()

    with Cluster(data_dir=tmp_path) as second:
        alice["bootstrap.servers"] = second.bootstrap_servers
        bob = alice | {"sasl.username": "bob", "sasl.password": "old"}
        assert (mqhost.json("acl list"), Path(alice["ssl.ca.location"]).read_bytes()) == (acls, ca)
        assert send(alice, "orders") == 0
        assert send(bob, "orders") == "TOPIC_AUTHORIZATION_FAILED"

        mqhost("up -d --user bob:new")
        assert send(bob, "orders") == "_AUTHENTICATION"
        assert send(bob | {"sasl.password": "new"}, "orders") == "TOPIC_AUTHORIZATION_FAILED"

        second.add_broker()
        second.create_topic("everywhere", replication_factor=2)
        assert (
            send(second.client_config() | {"sasl.username": "alice", "sasl.password": PASSWORD}, "orders")
            == 1
        )


@pytest.fixture(scope="module")
def mqhost(tmp_path_factory):
    """A cluster started from the command line, with a password from the environment."""
    mqhost = Mqhost("--data-dir", tmp_path_factory.mktemp("secrets") / "data")
    options = [f"-c{name}={value}" for name, value in SMALL.items()]
    environment = os.environ | {"MQHOST_PASSWORD_ALICE": PASSWORD}
    with mqhost.process(
        "up -d -n 1 --port 0 -t orders --user alice", *options, env=environment, umask=0
    ) as up:
        assert up.wait() == 0, up.stderr.read()
    yield mqhost
    mqhost("down")


def test_a_password_is_in_no_file_log_event_trace_or_process(mqhost):
    cluster = Cluster.attach(mqhost.options[1])
    with mqhost.process("trace --json --api SaslAuthenticate -n 7") as trace:
        assert b"Tracing" in trace.stderr.readline()
        for mechanism in MECHANISMS:
            login = {"sasl.mechanism": mechanism, "sasl.username": "alice", "sasl.password": PASSWORD}
            assert isinstance(send(cluster.client_config() | login, "orders"), int)
        for _ in range(2):
            with connect(cluster) as connection:
                assert try_plain(connection, "alice", GUESS).error_code
        traced, _ = trace.communicate(timeout=30)
    assert {json.loads(line)["request"]["auth_bytes"] for line in traced.splitlines()} == {"<hidden>"}
    wait_for_event(cluster, "login_failed", "is wrong")

    location = cluster._session.location()
    controller = psutil.Process(location.controller_pid)
    places = {"trace": traced, "events": repr(cluster.events()).encode()}
    places["snapshot"] = repr(cluster.snapshot()).encode()
    for process in [controller, *controller.children(recursive=True)]:
        places[f"process {process.pid}"] = repr([process.cmdline(), process.environ()]).encode()
    for directory in (location.storage_dir, location.runtime_dir):
        places |= {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
    assert any(b"stored_key" in content for content in places.values())

    for secret in (PASSWORD.encode(), GUESS.encode()):
        spellings = [secret, secret.hex().encode(), base64.b64encode(secret)[:16]]
        assert [name for name, content in places.items() if any(each in content for each in spellings)] == []


@pytest.mark.parametrize(
    "command",
    [
        "up -d --user alice={}",
        "up -d --user :{}",
        "up -d -c ssl.keystore.pasword={}",
        "env --user alice={}",
        "env --user alice:{}",
        "acl list -X sasl.password={}",
        "export --to unused -X sasl.pasword={}",
    ],
)
def test_a_mistake_is_reported_without_the_password(mqhost, command):
    assert GUESS not in mqhost.refusal(command.format(GUESS))


def test_a_password_that_has_no_effect_is_neither_shown_nor_stored(mqhost):
    result = mqhost.attempt(f"up -d -c ssl.keystore.password={GUESS}")
    assert result.status == 0 and "ssl.keystore.password" in str(result) and GUESS not in str(result)
    stored = (path for path in Path(mqhost.options[1]).rglob("*") if path.is_file())
    assert [path for path in stored if GUESS.encode() in path.read_bytes()] == []


def test_the_directories_are_private_whatever_the_umask(mqhost):
    location = Cluster.attach(mqhost.options[1])._session.location()
    for directory in (location.storage_dir, location.runtime_dir):
        assert stat.S_IMODE(os.stat(directory).st_mode) == 0o700
