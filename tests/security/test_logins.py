"""SASL, with and without TLS, and the APIs for SCRAM credentials."""

import time

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from mqhost import Cluster
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from mqhost.security.credentials import Credential
from mqhost.security.mechanisms import LoginRefused
from mqhost.security.mechanisms.scram import Scram
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.security import ECHOES, MECHANISMS, SMALL, connect, logged_in, new_name, send, try_plain
from tools.wire import ConnectionClosed, frame

USERS = {"alice": "correct horse", "b,o=b": "pässword"}


@pytest.fixture(scope="module")
def cluster():
    config = {
        "listeners": "PLAINTEXT://localhost:0,SSL://localhost:0",
        "connection.failed.authentication.delay.ms": 150,
    }
    with Cluster(2, topics=["orders:1:2"], users=USERS, config=config | SMALL) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def settings(cluster):
    """By security protocol."""
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    listed = [
        mqhost.json("env -f librdkafka --listener", name, "--user", "alice:correct horse")
        for name in ("plaintext", "ssl")
    ]
    return {each["security.protocol"]: each for each in listed}


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
def test_a_client_logs_in(settings, protocol, mechanism, echo):
    value = new_name().encode()
    assert echo(settings[protocol] | {"sasl.mechanism": mechanism}, "orders", value) == value


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_name_and_a_password_may_hold_any_printable_text(cluster, mechanism):
    login = {"sasl.mechanism": mechanism, "sasl.username": "b,o=b", "sasl.password": USERS["b,o=b"]}
    assert isinstance(send(cluster.client_config() | login, "orders"), int)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"sasl.password": "guess"}, "the password of user 'alice' is wrong"),
        ({"sasl.username": "mallory"}, "there is no user 'mallory'"),
    ],
)
def test_a_wrong_login_is_refused_and_only_the_owner_learns_why(cluster, mechanism, wrong, cause):
    assert (
        send(cluster.client_config() | {"sasl.mechanism": mechanism} | wrong, "orders") == "_AUTHENTICATION"
    )
    wait_for_event(cluster, "login_failed", cause)


def test_a_refusal_comes_late_says_nothing_of_the_user_and_ends_the_connection(cluster):
    replies = []
    for user in ("alice", "mallory"):
        with connect(cluster) as connection:
            started = time.monotonic()
            replies.append(try_plain(connection, user, "guess"))
            assert time.monotonic() - started >= 0.145
            assert connection.is_closed()
    assert replies[0].error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
    assert replies[0] == replies[1]


def test_a_client_that_does_not_log_in_is_named_in_an_event(cluster):
    with connect(cluster) as connection, pytest.raises(ConnectionClosed):
        connection.call(MetadataRequest())
    wait_for_event(cluster, "login_failed", "check its security.protocol")


def test_a_request_behind_a_failed_login_is_not_carried_out(cluster):
    with connect(cluster) as connection:
        connection.send(SaslHandshakeRequest(mechanism="PLAIN"))
        connection.send(SaslAuthenticateRequest(auth_bytes=b"\0alice\0guess"))
        connection.send(MetadataRequest())
        assert [connection.receive().error_code for _ in range(2)] == [
            0,
            ErrorCode.SASL_AUTHENTICATION_FAILED,
        ]
        assert connection.is_closed()


@pytest.mark.parametrize(("password", "is_right"), [("correct horse", True), ("guess", False)])
def test_the_oldest_handshake_is_followed_by_bare_tokens(cluster, password, is_right):
    with connect(cluster) as connection:
        connection.call(SaslHandshakeRequest(mechanism="PLAIN"), 0)
        connection.send_bytes(frame(f"\0alice\0{password}".encode()))
        assert connection.is_closed() != is_right
        if is_right:
            assert connection.receive_frame() == b""
            assert len(connection.call(MetadataRequest()).brokers) == 2


def test_the_owner_needs_no_login_and_a_user_cannot_pass_for_the_owner(cluster):
    mqhost, topic = Mqhost("--data-dir", cluster.data_dir), new_name()
    mqhost("topic create", topic)
    mqhost("produce", topic, stdin=b"one")
    cluster.produce(topic, "two")
    assert mqhost("consume -e -g", topic, topic).lines == ["one", "two"]
    assert cluster.group(topic).lag == 0

    posing = cluster._session.owner_settings() | {"sasl.username": "alice", "sasl.password": USERS["alice"]}
    assert send(posing, topic) == "_AUTHENTICATION"


def test_credentials_are_set_described_and_deleted_by_the_api(cluster):
    admin = AdminClient(cluster.client_config() | {"enable.sparse.connections": False})

    def alter(change):
        admin.alter_user_scram_credentials([change])["carol"].result(30)

    def logs_in(mechanism):
        login = {"sasl.mechanism": mechanism, "sasl.username": "carol", "sasl.password": "new"}
        return send(cluster.client_config() | login, "orders") != "_AUTHENTICATION"

    sha_256 = ScramMechanism.SCRAM_SHA_256
    with pytest.raises(KafkaException, match="UNACCEPTABLE_CREDENTIAL"):
        alter(UserScramCredentialUpsertion("carol", ScramCredentialInfo(sha_256, 100), b"new"))
    alter(UserScramCredentialUpsertion("carol", ScramCredentialInfo(sha_256, 5000), b"new"))
    described = admin.describe_user_scram_credentials().result(30)
    assert set(described) == {*USERS, "carol"}
    [credential] = described["carol"].scram_credential_infos
    assert (credential.mechanism, credential.iterations) == (sha_256, 5000)
    assert [logs_in(mechanism) for mechanism in MECHANISMS] == [True, True, False]
    printed = Mqhost("--data-dir", cluster.data_dir).json("env --user carol:new")
    assert printed["KAFKA_SASL_MECHANISM"] == "SCRAM-SHA-256"

    alter(UserScramCredentialDeletion("carol", sha_256))
    assert not logs_in("SCRAM-SHA-256")


@pytest.mark.processes
def test_the_settings_that_limit_logins():
    config = {
        "sasl.enabled.mechanisms": "PLAIN",
        "connections.max.reauth.ms": 300,
        "sasl.server.max.receive.size": 100,
    }
    with Cluster(1, users=USERS, config=config | SMALL) as cluster:
        assert cluster.client_config()["sasl.mechanism"] == "PLAIN"
        with connect(cluster) as connection:
            reply = connection.call(SaslHandshakeRequest(mechanism="SCRAM-SHA-256"))
            assert (reply.error_code, reply.mechanisms) == (ErrorCode.UNSUPPORTED_SASL_MECHANISM, ["PLAIN"])
        with connect(cluster) as connection, pytest.raises(ConnectionClosed):
            try_plain(connection, "alice", "long" * 30)

        renewed, lapsed, changed = (logged_in(cluster, "alice", USERS["alice"]) for _ in range(3))
        time.sleep(0.35)  # The sessions' own lifetime, which cannot be seen without ending them.
        with lapsed, pytest.raises(ConnectionClosed):
            lapsed.call(MetadataRequest())
        with changed:
            assert (
                try_plain(changed, "b,o=b", USERS["b,o=b"]).error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
            )
        with renewed:
            renewed.send(SaslHandshakeRequest(mechanism="PLAIN"))
            renewed.send(SaslAuthenticateRequest(auth_bytes=b"\0alice\0correct horse"))
            renewed.send(MetadataRequest())
            _, login, metadata = (renewed.receive() for _ in range(3))
            assert (login.session_lifetime_ms, len(metadata.brokers)) == (300, 1)


@pytest.mark.parametrize(
    "token", [b"", b"n,,", b"y,,n=alice,r=x", b"n,a=bob,n=alice,r=x", b"n,,n=a=b,r=x", b"\xff" * 9]
)
def test_a_malformed_scram_message_is_refused(token):
    credential = Credential.from_password("SCRAM-SHA-256", b"secret", b"salt", 1)
    exchange = Scram("SCRAM-SHA-256", lambda user: {"SCRAM-SHA-256": credential})
    with pytest.raises(LoginRefused):
        exchange.challenge(token, "nonce")
