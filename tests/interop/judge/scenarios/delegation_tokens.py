"""Delegation tokens, and logging in with one."""

import hmac
import time
from base64 import b64encode

from tests.interop.judge.cases import scenario
from tests.interop.judge.logins import Scram
from tests.interop.judge.rights import DESCRIBE, acl, as_alice
from tests.interop.judge.scenarios.logins import exchange, greeted, use
from tests.interop.judge.stages import SECURED_SETTINGS

DELEGATION_TOKEN, USER = 6, 7
CREATE_TOKENS, DESCRIBE_TOKENS = 13, 14
HOUR_MS = 3_600_000
PICKED = ("token_id", "hmac", "issue_timestamp_ms", "expiry_timestamp_ms", "max_timestamp_ms")


def users(*names, kind="User"):
    return [{"principal_type": kind, "principal_name": name} for name in names]


def create(s, **fields):
    token = s.ask("CreateDelegationToken", blur=PICKED, **fields)
    s.note(
        "lifetimes",
        [end - token.issue_timestamp_ms for end in (token.expiry_timestamp_ms, token.max_timestamp_ms)],
    )
    return token


def change(s, api, token_hmac, period_ms, **arguments):
    field = "renew_period_ms" if api == "Renew" else "expiry_time_period_ms"
    reply = s.ask(f"{api}DelegationToken", hmac=token_hmac, blur=PICKED, **{field: period_ms}, **arguments)
    if not reply.error_code:
        s.note("hours left", round((reply.expiry_timestamp_ms - time.time() * 1000) / HOUR_MS))
    if s.stage.is_kafka:
        s.let_metadata_spread()


def describe(s, owners=None, **arguments):
    blur = ("token_id", "hmac", "issue_timestamp", "expiry_timestamp", "max_timestamp")
    return s.ask("DescribeDelegationToken", owners=owners, blur=blur, **arguments)


def delete(s, *tokens):
    for token in tokens:
        change(s, "Expire", token.hmac, -1, user=token.principal_name)


def log_in(s, token, bits=256, password=None, extensions=",tokenauth=true"):
    connection = greeted(s, f"SCRAM-SHA-{bits}")
    scram = Scram(bits, token.token_id, password or b64encode(token.hmac).decode(), extensions)
    if challenge := exchange(s, connection, scram.first):
        s.note("verified", exchange(s, connection, scram.final(challenge)) == scram.expected_verifier)
    use(s, connection)
    return connection


def ask_everything(s, token_hmac, **arguments):
    create(s, **arguments)
    describe(s, **arguments)
    for api in ("Renew", "Expire"):
        change(s, api, token_hmac, 1, **arguments)


@scenario
def a_client_without_a_login(s):
    ask_everything(s, b"unknown")


@scenario(secured=True)
def a_tokens_life(s):
    token = create(s, renewers=users("alice"), max_lifetime_ms=48 * HOUR_MS)
    secret = SECURED_SETTINGS["delegation.token.secret.key"].encode()
    s.note("hmac", hmac.digest(secret, token.token_id.encode(), "sha512") == token.hmac)
    s.note("described", describe(s).tokens[0].hmac == token.hmac)
    for period_ms in (2 * HOUR_MS, 30 * HOUR_MS, 0, -1):
        change(s, "Renew", token.hmac, period_ms, user="alice")
    for period_ms in (HOUR_MS, 30 * HOUR_MS, 2**63 - 1, -1, -1):
        change(s, "Expire", token.hmac, period_ms, user="alice")
    change(s, "Renew", token.hmac, 1)
    describe(s)


@scenario(secured=True)
def lifetimes_and_renewers(s):
    delete(s, *(create(s, max_lifetime_ms=lifetime_ms) for lifetime_ms in (-1, 0, HOUR_MS, 2**63 - 1)))
    create(s, renewers=users("staff", kind="Group"))


@scenario(secured=True)
def an_expired_token(s):
    token = create(s)
    change(s, "Expire", token.hmac, 0)
    time.sleep(0.01)  # Its expiry was now, and must be in the past.
    describe(s)
    for user in ("admin", "alice"):
        for api in ("Renew", "Expire"):
            change(s, api, token.hmac, HOUR_MS, user=user)
    delete(s, token)


@scenario(secured=True, once=True)
def logging_in_with_an_expired_token(s):
    token = create(s, max_lifetime_ms=1)
    time.sleep(0.01)
    log_in(s, token)
    delete(s, token)


@scenario(secured=True)
def logging_in(s):
    token = create(s, user="alice")
    log_in(s, token, 512)
    log_in(s, token, password="wrong")
    log_in(s, token, extensions="")
    connection = log_in(s, token)
    s.ask("DescribeUserScramCredentials", to=connection, users=[{"name": "alice"}])  # It is alice, not admin.
    ask_everything(s, token.hmac, to=connection)
    delete(s, token)
    use(s, connection)
    log_in(s, token)


@scenario(secured=True)
def who_sees_a_token(s):
    own, renewable, other = create(s, user="alice"), create(s, renewers=users("alice")), create(s)
    for owners in (None, [], users("alice"), users("admin"), users("nobody")):
        describe(s, owners)
        describe(s, owners, user="alice")
    for grant in (acl(DESCRIBE, DELEGATION_TOKEN, other.token_id), acl(DESCRIBE_TOKENS, USER, "User:admin")):
        with as_alice(s, grant):
            describe(s)
            change(s, "Renew", other.hmac, 1)
    delete(s, own, renewable, other)


@scenario(secured=True, once=True)
def a_token_for_another_owner(s):
    for_admin = {"owner_principal_type": "User", "owner_principal_name": "admin"}
    create(s, user="alice", **for_admin)
    with as_alice(s, acl(CREATE_TOKENS, USER, "User:admin")):
        token = create(s, **for_admin)
    describe(s, user="alice")
    describe(s, users("alice"))
    change(s, "Renew", token.hmac, HOUR_MS, user="alice")
    delete(s, token)
