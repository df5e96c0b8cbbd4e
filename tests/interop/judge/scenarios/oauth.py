"""OAUTHBEARER, with the unsecured validator and with a key set."""

import json
import time

from tests.interop.judge.cases import scenario
from tests.interop.judge.scenarios.logins import exchange, greeted, use
from tests.interop.judge.stages import SIGNERS
from tests.support.oauth import Signer, bearer, unsigned
from tools.wire import Connection


def converse(s, connection, message):
    if challenge := exchange(s, connection, message):
        s.note("challenge", json.loads(challenge))
        exchange(s, connection, b"\1")


def log_in(s, message, address=None):
    with Connection(address or s.stage.addresses[1]) as connection:
        s.ask("SaslHandshake", to=connection, mechanism="OAUTHBEARER")
        converse(s, connection, message)
        s.ask("DescribeCluster", to=connection, blur=("brokers",))


@scenario(secured=True)
def unsigned_tokens(s):
    log_in(s, bearer(unsigned()))
    log_in(s, bearer(unsigned(iat=None, exp=600.5, nbf=300, scope=["a", "b"])))
    log_in(s, bearer(unsigned(exp=-1)))
    log_in(s, bearer(SIGNERS["ES256"]()))


@scenario(secured=True, once=True)
def unsigned_tokens_with_bad_claims(s):
    for claims in [{"exp": None}, {"exp": "never"}, {"iat": 60}, {"sub": None}, {"sub": " "}, {"sub": 7}]:
        log_in(s, bearer(unsigned(**claims)))
    for token in ("word", "a.b.", "e30.e30."):
        log_in(s, bearer(token))


@scenario(secured=True, once=True)
def the_first_message(s):
    token = unsigned()
    log_in(s, bearer(token, act_as="alice"))
    log_in(s, bearer(token, act_as="admin"))
    log_in(s, bearer(token, extensions="logicalCluster=lkc-1\1"))
    log_in(s, bearer(token, extensions="a_b=1\1"))
    log_in(s, bearer(token).replace(b"Bearer", b"bEARER "))
    for message in (bearer(token).replace(b"Bearer", b"Basic"), bearer(token)[:-1], b"n,,\1\1", b"\1"):
        log_in(s, message)


@scenario(secured=True)
def signed_tokens(s):
    for sign in (*SIGNERS.values(), unsigned, Signer("elliptic"), Signer("stranger")):
        log_in(s, bearer(sign()), s.stage.key_set_address)


@scenario(secured=True, once=True)
def the_claims_of_signed_tokens(s):
    for claims in [
        *({name: None} for name in ("exp", "iat", "sub", "iss", "aud")),
        {"names_key": False},
        {"aud": ["unknown", "other"]},
        {"aud": "unknown"},
        {"iss": "unknown"},
        {"nbf": 20},
        {"nbf": 60},
        {"iat": 60},
        {"iat": 700},
        {"iat": -99, "exp": -10},
        {"iat": -99, "exp": -40},
        *({"scope": scope} for scope in ("a b", "", ["a", "a"], ["a", "b"])),
    ]:
        log_in(s, bearer(SIGNERS["ES256"](**claims)), s.stage.key_set_address)


@scenario(secured=True, once=True)
def a_session_is_renewed_or_ends_with_its_token(s):
    def logged_in(**claims):
        connection = greeted(s, "OAUTHBEARER")
        converse(s, connection, bearer(unsigned(**claims)))
        return connection

    ending, renewed, changed = logged_in(exp=3), logged_in(exp=3), logged_in()
    for connection, user in [(renewed, "alice"), (changed, "admin")]:
        s.ask("SaslHandshake", to=connection, mechanism="OAUTHBEARER")
        converse(s, connection, bearer(unsigned(sub=user)))
    s.ask("SaslHandshake", to=renewed, mechanism="OAUTHBEARER")  # Too soon.
    time.sleep(3.2)  # Only time ends a session.
    for connection in (ending, renewed, changed):
        use(s, connection)
