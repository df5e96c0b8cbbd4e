"""OAUTHBEARER: the two validators, key sets, the settings in teams' files, and `--oauth`."""

import asyncio
import base64
import json
import random
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from mqhost import Cluster
from mqhost.client import direct
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import ClusterSpec
from mqhost.config.file import read_config_file
from mqhost.config.listeners import exposure_warning, plan_listeners
from mqhost.errors import ConfigError
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.security.login import Login, LoginRules, NotLoggedIn, Stage
from mqhost.security.oauth.checker import MAX_KEY_SET_BYTES, TokenChecker
from tests.server.test_mutations import mutate
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.oauth import EXPECTED, Signer, bearer, claims_of, try_token, unsigned
from tests.support.security import SMALL, connect, send
from tests.support.streams import StreamsMember, request, subtopology, topology
from tools.waiting import until

JWKS_URL = "sasl.oauthbearer.jwks.endpoint.url"
HANDLER = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
SECRET = "sesame +%41:é-90d1"
sign = Signer("first")


class Door:
    """A listener's logins, with no socket, on a clock that the test moves."""

    def __init__(self, settings=()):
        image = MetadataImage()
        settings = {"sasl.enabled.mechanisms": "OAUTHBEARER", **dict(settings)}
        image.apply(1, {nodes.CLUSTER_CONFIG: {"settings": settings, "brokers": 1, "timings": "fast"}})
        self.now_ms, self.failures = 0, []
        liveness = SimpleNamespace(now_ms=lambda: self.now_ms)
        clock = SimpleNamespace(liveness=liveness, wall_ms=lambda: time.time_ns() // 10**6)
        checker = TokenChecker(image, clock)
        self._rules = LoginRules(image.broker_config(), image, clock, self.failures.append, None, checker)

    def greet(self, login=None):
        login = login or Login(self._rules)
        asyncio.run(login.choose_mechanism("OAUTHBEARER", raw_tokens=False))
        return login

    def log_in(self, token, login=None):
        login = self.greet(login)
        with suppress(ApiError):
            login.answer(bearer(token))
        return login

    def outcome(self, token):
        """The principal, or why the token was refused."""
        login = self.log_in(token)
        return login.principal if login.stage is Stage.LOGGED_IN else self.failures[-1]


@pytest.fixture
def key_file(tmp_path):
    path = tmp_path / "my keys.json"
    path.write_text(json.dumps({"keys": [{"kty": "EC", "kid": "first"}, 7, sign.public_key]}), "utf-8-sig")
    return path


@pytest.mark.parametrize(
    ("claims", "outcome"),
    [
        ({}, "User:alice"),
        ({"iat": None, "exp": 60.5}, "User:alice"),
        ({"exp": 1e300}, "User:alice"),
        ({"exp": -1}, "has expired"),
        ({"exp": None}, "no expiry"),
        ({"exp": "never"}, "no number"),
        ({"iat": 60}, "in the future"),
        ({"sub": " "}, "names no user"),
        ({"sub": 7}, "names no user"),
    ],
)
def test_the_unsecured_validator(claims, outcome):
    assert outcome in Door().outcome(unsigned(**claims))


def test_the_unsecured_validators_options():
    door = Door(
        {
            "sasl.oauthbearer.unsecured.principal.claim.name": "client",
            "sasl.oauthbearer.unsecured.scope.claim.name": "scp",
            "sasl.oauthbearer.unsecured.required.scope": "read write",
            "sasl.oauthbearer.unsecured.allowable.clock.skew.ms": "90000",
        }
    )
    assert door.outcome(unsigned(client="bob", scp=["write", "read"], iat=60)) == "User:bob"
    reply = door.greet().answer(bearer(unsigned(client="bob", scp=["read"])))
    assert json.loads(reply) == {"status": "insufficient_scope", "scope": "[read, write]"}
    assert "is signed" in door.outcome(sign(client="bob"))


@pytest.mark.parametrize(
    ("claims", "outcome"),
    [
        ({}, "User:alice"),
        ({"names_key": False, "aud": ["x", "other"], "nbf": 20}, "User:alice"),
        ({"iat": -99, "exp": -40}, "has expired"),
        ({"iat": None}, "no time of issue"),
        ({"nbf": 60}, "not valid yet"),
        ({"iss": "other"}, "expected.issuer"),
        ({"aud": None}, "expected.audience"),
        ({"aud": {"kafka": 1}}, "expected.audience"),
        ({"sub": None}, "names no user"),
    ],
)
def test_the_jwks_validator(key_file, claims, outcome):
    assert outcome in Door(EXPECTED | {JWKS_URL: key_file.as_uri()}).outcome(sign(**claims))


def test_the_jwks_validators_settings(key_file):
    door = Door(
        {
            JWKS_URL: key_file.as_uri(),
            "sasl.oauthbearer.clock.skew.seconds": "100",
            "sasl.oauthbearer.sub.claim.name": "client",
            "sasl.oauthbearer.scope.claim.name": "scp",
        }
    )
    assert door.outcome(sign(client="bob", nbf=60)) == "User:bob"
    assert "repeated scope" in door.outcome(sign(client="bob", scp=["a", "a"]))


def test_a_key_set_takes_no_token_that_its_keys_did_not_sign(key_file):
    door = Door({JWKS_URL: key_file.as_uri()})
    header, _, signature = sign().split(".")
    assert "not signed" in door.outcome(unsigned())
    assert "wrong signature" in door.outcome(Signer("first")())
    assert "wrong signature" in door.outcome(f"{header}.{sign(sub='admin').split('.')[1]}.{signature}")
    assert "does not trust" in door.outcome(Signer("second")())
    assert "does not trust" in door.outcome(jwt.encode(claims_of(), sign.public_key["x"], "HS256"))


@pytest.mark.filterwarnings("ignore:The .* key is")
def test_a_key_that_is_too_short_signs_nothing(tmp_path):
    short = rsa.generate_private_key(65537, 1024)
    door = Door({JWKS_URL: (tmp_path / "keys.json").as_uri()})
    signers = {"RS256": (short, short.public_key()), "HS512": (b"x" * 32,) * 2}
    keys = [jwt.get_algorithm_by_name(name).to_jwk(key, as_dict=True) for name, (_, key) in signers.items()]
    (tmp_path / "keys.json").write_text(json.dumps({"keys": keys}))
    for algorithm, (key, _) in signers.items():
        assert "too short" in door.outcome(jwt.encode(claims_of(), key, algorithm))
    assert door.outcome(jwt.encode(claims_of(), b"x" * 32, "HS256")) == "User:alice"


def test_a_password_in_the_key_sets_address_reaches_no_event(key_file):
    door = Door({JWKS_URL: f"file://ada:hunter2@localhost{key_file}"})
    assert door.outcome(sign()) == "User:alice"


def test_a_damaged_message_logs_in_nobody_else_and_raises_nothing_else(key_file):
    door, chance, message = Door({JWKS_URL: key_file.as_uri()}), random.Random(1), bearer(sign())
    for _ in range(150):
        login = door.greet()
        with suppress(ApiError):
            login.answer(bytes(mutate(chance, message)))
        assert login.stage is not Stage.LOGGED_IN or login.principal == "User:alice"
    assert len(door.failures) > 100


def test_a_bad_token_takes_two_rounds_and_gives_no_second_try():
    login = Door().greet()
    assert json.loads(login.answer(bearer(unsigned(exp=-1)))) == {"status": "invalid_token"}
    with pytest.raises(ApiError, match="invalid_token"):
        login.answer(bearer(unsigned()))
    assert login.must_close


def test_a_session_ends_with_its_token_unless_the_same_user_renews_it():
    door = Door()
    login = door.log_in(unsigned(exp=10))
    assert 8000 < login.session_lifetime_ms <= 10_000
    door.log_in(unsigned(exp=100), login)
    with pytest.raises(ApiError) as too_soon:
        door.greet(login)
    assert too_soon.value.code is ErrorCode.ILLEGAL_SASL_STATE
    door.now_ms = 50_000
    login.admit(MetadataRequest.API_KEY)
    door.now_ms = 101_000
    with pytest.raises(NotLoggedIn):
        login.admit(MetadataRequest.API_KEY)
    assert door.log_in(unsigned(sub="bob"), door.log_in(unsigned())).must_close
    assert Door({"connections.max.reauth.ms": "5000"}).log_in(unsigned()).session_lifetime_ms == 5000


def test_a_key_set_is_read_again_when_it_is_old_or_lacks_a_key():
    second, served, readings = Signer("second"), [sign.public_key], []

    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            readings.append(self.path)
            self.send_response(200 if served else 503)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": served}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/keys"
        door = Door({JWKS_URL: url, "sasl.oauthbearer.jwks.endpoint.refresh.ms": "60000"})
        assert door.outcome(sign()) == "User:alice"
        served.append(second.public_key)
        assert all("does not trust" in door.outcome(second()) for _ in range(3))
        assert len(readings) == 1
        door.now_ms += 1000
        assert door.outcome(second()) == "User:alice"
        del served[0]
        door.now_ms += 60_000
        assert "does not trust" in door.outcome(sign())
        served.clear()
        door.now_ms += 60_000
        assert door.outcome(second()) == "User:alice"  # An outage of the provider keeps its last keys.
        assert "503" in door.outcome(sign())
        server.shutdown()


@pytest.mark.parametrize("content", [None, "[]", "{", " " * MAX_KEY_SET_BYTES + '{"keys": []}'], ids=range(4))
def test_a_key_set_that_cannot_be_read_lets_nobody_in_and_says_so(key_file, content):
    key_file.write_text(content) if content else key_file.unlink()
    door = Door({JWKS_URL: key_file.as_uri()})
    assert "cannot be read" in door.outcome(sign())
    assert "not signed" in door.outcome(unsigned())


def test_settings_that_would_check_less_than_they_seem_to_are_refused():
    config = {"sasl.enabled.mechanisms": "OAUTHBEARER", JWKS_URL: "file:/keys.json"}
    with pytest.raises(ConfigError, match=r"(?s)expected.audience.*expected.issuer"):
        ClusterSpec(config=config).check()
    with pytest.raises(ConfigError, match="must begin"):
        ClusterSpec(config=config | EXPECTED | {JWKS_URL: "keys.json"}).check()
    with pytest.raises(ConfigError, match="has no keys"):
        ClusterSpec(config={"sasl.server.callback.handler.class": HANDLER}).check()
    excuses = ["sasl.oauthbearer.allow.unverified.audience", "sasl.oauthbearer.allow.unverified.issuer"]
    ClusterSpec(config=config | dict.fromkeys(excuses, "true")).check()
    ClusterSpec(config=config, oauth=True).check()


def test_unsigned_tokens_beyond_this_machine_get_a_warning():
    config = BrokerConfig.resolve({"sasl.enabled.mechanisms": "OAUTHBEARER"})
    listeners = plan_listeners(config, broker_id=1, advertise="box", all_interfaces=True, has_users=True)
    assert "unsigned" in exposure_warning(listeners, config)
    assert exposure_warning(listeners, config, oauth=True) is None


def test_a_compose_files_oauth_settings_are_obeyed(tmp_path, key_file):
    prefix = "KAFKA_LISTENER_NAME_OUTSIDE_OAUTHBEARER_SASL"
    environment = {
        "KAFKA_LISTENERS": "OUTSIDE://:9092",
        "KAFKA_ADVERTISED_LISTENERS": "OUTSIDE://localhost:9092",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "OUTSIDE:SASL_PLAINTEXT",
        "KAFKA_SASL_ENABLED_MECHANISMS": "OAUTHBEARER",
        f"{prefix}_SERVER_CALLBACK_HANDLER_CLASS": HANDLER,
        f"{prefix}_JAAS_CONFIG": 'x.OAuthBearerLoginModule required unsecuredValidatorRequiredScope="a b";',
        f"{prefix}_OAUTHBEARER_JWKS_ENDPOINT_URL": "file:///etc/keys.json",
        f"{prefix}_OAUTHBEARER_EXPECTED_AUDIENCE": "kafka",
        "KAFKA_SASL_OAUTHBEARER_EXPECTED_ISSUER": "acme",
    }

    def read():
        service = {"image": "apache/kafka", "ports": ["9092:9092"], "environment": environment}
        service["volumes"] = [f"./{key_file.name}:/etc/keys.json"]
        (tmp_path / "compose.yml").write_text(json.dumps({"services": {"kafka": service}}))
        return read_config_file(tmp_path / "compose.yml")

    spec = read()
    spec.check()
    assert spec.config["sasl.oauthbearer.unsecured.required.scope"] == "a b"
    assert (Door(spec.config).outcome(sign()), spec.notices) == ("User:alice", ())
    environment[f"{prefix}_SERVER_CALLBACK_HANDLER_CLASS"] = "com.example.Validator"
    with pytest.raises(ConfigError, match="Java plug-ins"):
        read()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With a production's settings, whose key set `--oauth` replaces."""
    directory = tmp_path_factory.mktemp("oauth")
    (directory / "keys.json").write_text(json.dumps({"keys": [sign.public_key]}))
    config = {JWKS_URL: (directory / "keys.json").as_uri(), "sasl.oauthbearer.sub.claim.name": "client"}
    with Cluster(
        1,
        topics=["orders"],
        oauth=True,
        users={"alice": SECRET},
        config=config | EXPECTED | SMALL,
        data_dir=directory / "data",
    ) as cluster:
        yield cluster


def post(cluster, form="grant_type=client_credentials", login=f"alice:{SECRET}"):
    headers = {"Authorization": b"Basic " + base64.b64encode(login.encode())} if login else {}
    with closing(HTTPConnection(cluster.oauth_token_url.split("/")[2])) as connection:
        connection.request("POST", "/token", form, headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def is_let_in(cluster, token):
    with connect(cluster) as connection:
        return not try_token(connection, token).error_code


def test_librdkafka_logs_in_through_the_endpoint(cluster):
    settings = cluster.client_config()
    assert settings["sasl.oauthbearer.token.endpoint.url"] == cluster.oauth_token_url
    assert isinstance(send(settings, "orders"), int)


def test_our_own_requests_log_in_through_the_endpoint_and_find_a_streams_group(cluster):
    settings = cluster.client_config() | {"sasl.oauthbearer.extensions": "pool=a,region=b"}
    host, port = cluster.bootstrap_servers.split(":")
    send = partial(direct.call, settings, (host, int(port)), version=0, timeout_seconds=10)
    member = StreamsMember(lambda **fields: send(request(**fields)), "app", "thread")
    until(lambda: not member.join(topology(subtopology(0, reads=["orders"]))).error_code)
    with Admin(settings) as admin:
        assert [(group.name, group.type) for group in Groups(admin).describe_all()] == [("app", "streams")]
    with pytest.raises(ClientError, match=r"Cannot get a token.*401"):
        direct.open_connection((host, int(port)), settings | {"sasl.oauthbearer.client.secret": "wrong"}, 10)
    with (
        Admin(settings | {"ssl.cipher.suites": "HIGH"}) as admin,
        pytest.raises(ClientError, match="not seen"),
    ):
        Groups(admin).describe("app")


def test_the_endpoints_clients_are_the_users(cluster):
    form, encoded = "grant_type=client_credentials&scope=a+b", "sesame+%2B%2541%3A%C3%A9-90d1"
    status, reply = post(cluster, form)
    claims = jwt.decode(reply["access_token"], options={"verify_signature": False})
    assert (status, claims["client"], claims["iss"], claims["scope"]) == (200, "alice", "acme", "a b")
    assert post(cluster, login=f"alice:{encoded}")[0] == 200
    assert post(cluster, f"{form}&client_id=alice&client_secret={encoded}", None)[0] == 200
    assert [post(cluster, login=login)[0] for login in ("alice:guess", "alice", "bob:")] == [401] * 3
    assert post(cluster, "grant_type=password")[1]["error"] == "unsupported_grant_type"
    assert post(cluster, "x" * 66_000)[0] == 413
    wait_for_event(cluster, "login_failed", "the secret of client 'alice' is wrong")


def test_only_the_endpoints_tokens_are_taken_and_none_is_kept(cluster):
    token, foreign = post(cluster)[1]["access_token"], sign(client="alice")
    assert [is_let_in(cluster, each) for each in (token, unsigned(client="alice"), foreign)] == [
        True,
        False,
        False,
    ]
    wait_for_event(cluster, "login_failed", "does not trust")
    kept = repr(cluster.snapshot()).encode()
    kept += b"".join(path.read_bytes() for path in cluster.data_dir.rglob("*") if path.is_file())
    assert [each for each in (SECRET, token[-30:], foreign[-30:]) if each.encode() in kept] == []


def test_a_jump_in_time_ends_no_session_and_spoils_no_fresh_token(cluster):
    with connect(cluster) as connection:
        assert try_token(connection, post(cluster)[1]["access_token"]).session_lifetime_ms > 3_500_000
        cluster.advance_time(days=8)
        assert connection.call(MetadataRequest()).brokers
    assert is_let_in(cluster, post(cluster)[1]["access_token"])


@pytest.mark.slow
def test_the_commands_give_the_endpoint_which_outlasts_a_reset_and_a_restart(cluster, tmp_path):
    mqhost, url = Mqhost("--data-dir", cluster.data_dir), cluster.oauth_token_url
    token = post(cluster)[1]["access_token"]
    assert mqhost.json("status")["oauth_token_url"] == url
    variables = mqhost.json("env --user", f"alice:{SECRET}")
    assert variables["KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL"] == url
    assert variables["JAVA_TOOL_OPTIONS"].endswith(f"allowed.urls={url}")
    assert "Stop it with" in mqhost.refusal("up -d --no-oauth")
    cluster.reset()
    cluster.stop()
    cluster.start()
    assert (cluster.oauth_token_url, is_let_in(cluster, token)) == (url, True)

    app = "import os; print(os.environ['OAUTH_TOKEN_URL'], os.environ['KAFKA_SASL_OAUTHBEARER_CLIENT_ID'])"
    with Mqhost().process(
        "run -n 1 --oauth --user bob:x --", sys.executable, "-c", app, cwd=Path(tmp_path)
    ) as run:
        assert run.communicate()[0].endswith(b"/token bob\n")
