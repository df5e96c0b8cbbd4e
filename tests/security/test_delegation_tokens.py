"""Delegation tokens. The judge compares their rules with Kafka's; here are time, reset and secrets."""

import time
from base64 import b64encode

import pytest

from mqhost import Cluster
from mqhost.config.cluster import ClusterSpec
from mqhost.config.file_writer import file_text
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_delegation_token import CreateDelegationTokenRequest
from mqhost.protocol.messages.describe_configs import DescribeConfigsRequest
from mqhost.protocol.messages.describe_delegation_token import DescribeDelegationTokenRequest
from mqhost.protocol.messages.expire_delegation_token import ExpireDelegationTokenRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.renew_delegation_token import RenewDelegationTokenRequest
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from mqhost.security.delegation_tokens import TOKENS
from tests.interop.judge.logins import Scram
from tests.support.commands import Mqhost
from tests.support.security import AUTHORIZER, SMALL, connect, logged_in
from tools.wire import ConnectionClosed, make

HOUR_MS = 3_600_000
KEY = "master-4be1c07d"
USERS = dict.fromkeys(["root", "alice", "bob"], "secret")
SETTINGS = {
    "delegation.token.secret.key": KEY,
    "delegation.token.expiry.time.ms": 10 * HOUR_MS,
    "delegation.token.max.lifetime.ms": 15 * HOUR_MS,
    "delegation.token.expiry.check.interval.ms": 3 * HOUR_MS,
    "connection.failed.authentication.delay.ms": 0,
    "super.users": "User:root",
}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(1, users=USERS, config=SETTINGS | AUTHORIZER | SMALL) as cluster:
        yield cluster


def ask(cluster, request, user="alice"):
    with logged_in(cluster, user, "secret") as connection:
        return connection.call(request)


def log_in(connection, token):
    """The last reply."""
    connection.call(SaslHandshakeRequest(mechanism="SCRAM-SHA-256"))
    scram = Scram(256, token.token_id, b64encode(token.hmac).decode(), ",tokenauth=true")
    reply = connection.call(SaslAuthenticateRequest(auth_bytes=scram.first))
    if reply.error_code:
        return reply
    return connection.call(SaslAuthenticateRequest(auth_bytes=scram.final(bytes(reply.auth_bytes))))


def works(cluster, token):
    with connect(cluster) as connection:
        return not log_in(connection, token).error_code


def hours_until(time_ms):
    return round((time_ms - time.time() * 1000) / HOUR_MS)


def test_advancing_time_expires_a_token_and_ends_its_sessions(cluster):
    token = ask(cluster, CreateDelegationTokenRequest())
    renewal = RenewDelegationTokenRequest(hmac=token.hmac)
    assert (hours_until(token.expiry_timestamp_ms), hours_until(token.max_timestamp_ms)) == (10, 15)
    cluster.advance_time(hours=8)
    assert hours_until(ask(cluster, renewal).expiry_timestamp_ms) == 7
    with connect(cluster) as worker:
        assert round(log_in(worker, token).session_lifetime_ms / HOUR_MS) == 7
        cluster.advance_time(hours=6)
        assert worker.call(MetadataRequest()).brokers
        cluster.advance_time(hours=2)
        with pytest.raises(ConnectionClosed):
            worker.call(MetadataRequest())
    assert not works(cluster, token)
    assert ask(cluster, renewal).error_code == ErrorCode.DELEGATION_TOKEN_EXPIRED

    cluster.advance_time(hours=3)
    assert ask(cluster, renewal).error_code == ErrorCode.DELEGATION_TOKEN_NOT_FOUND
    fresh = ask(cluster, CreateDelegationTokenRequest())
    assert (hours_until(fresh.expiry_timestamp_ms), works(cluster, fresh)) == (10, True)
    assert token.token_id not in cluster._session.image().children(TOKENS)


def test_a_token_is_its_owners_alone_and_a_reset_deletes_it(cluster):
    token, everything = (
        ask(cluster, CreateDelegationTokenRequest()),
        DescribeDelegationTokenRequest(owners=None),
    )
    for_alice = CreateDelegationTokenRequest(owner_principal_type="User", owner_principal_name="alice")
    assert ask(cluster, for_alice, "bob").error_code == ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED
    assert ask(cluster, everything, "bob").tokens == []
    assert token.token_id in [each.token_id for each in ask(cluster, everything).tokens]
    for layout in (RenewDelegationTokenRequest, ExpireDelegationTokenRequest):
        assert (
            ask(cluster, layout(hmac=token.hmac), "bob").error_code
            == ErrorCode.DELEGATION_TOKEN_OWNER_MISMATCH
        )
    with connect(cluster) as worker:
        assert not log_in(worker, token).error_code
        assert worker.call(for_alice).error_code == ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
    cluster.reset()
    assert not works(cluster, token)


def test_neither_the_key_nor_an_hmac_is_shown(cluster):
    token = ask(cluster, CreateDelegationTokenRequest())
    resource = {
        "resource_type": 4,
        "resource_name": "1",
        "configuration_keys": ["delegation.token.secret.key"],
    }
    reply = ask(cluster, make(DescribeConfigsRequest, resources=[resource], include_synonyms=True), "root")
    assert reply.results[0].configs[0].is_sensitive
    older = ClusterSpec(config={"delegation.token.master.key": KEY})
    assert older.config == {"delegation.token.secret.key": KEY}
    shown = [reply, cluster.snapshot(), cluster._session.image().broker_config(), file_text(older, [])]
    shown.append(Mqhost("--data-dir", cluster.data_dir).json("meta get /cluster/config"))
    for secret in (KEY, token.hmac.hex(), b64encode(token.hmac).decode()):
        assert secret not in repr(shown)


@pytest.mark.slow
@pytest.mark.processes
def test_a_token_outlasts_a_restart_but_not_its_key(tmp_path):
    file = tmp_path / "mqhost.toml"
    file.write_text(f'[config]\n"delegation.token.secret.key" = "{KEY}"')
    cluster = Cluster(1, users=USERS, config=SMALL, data_dir=tmp_path / "data", config_file=file)
    with cluster:
        token = ask(cluster, CreateDelegationTokenRequest())
    with cluster:
        assert works(cluster, token)
    file.write_text("")
    with (
        pytest.warns(UserWarning, match="no longer gives delegation.token.secret.key: "),
        Cluster(data_dir=tmp_path / "data", config_file=file) as cluster,
    ):
        assert not works(cluster, token)
        reply = ask(cluster, CreateDelegationTokenRequest())
        assert reply.error_code == ErrorCode.DELEGATION_TOKEN_AUTH_DISABLED
