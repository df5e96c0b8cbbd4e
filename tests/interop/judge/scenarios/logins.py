"""SASL, and SCRAM credentials."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.logins import Scram, plain_token, salted
from tests.interop.judge.stages import PASSWORDS
from tests.interop.judge.steps import metadata
from tools.wire import ConnectionClosed, frame

SHA_256, SHA_512 = 1, 2
SOFTWARE = {"client_software_name": "judge", "client_software_version": "1.0"}


def use(s, connection):
    metadata(s, to=connection, version=1)


def greeted(s, mechanism):
    connection = s.connect(log_in=False)
    s.ask("SaslHandshake", to=connection, mechanism=mechanism)
    return connection


def exchange(s, connection, token):
    """Send a token and return the answer, or None. After version 0 of the handshake, tokens travel bare."""
    if s.version("SaslHandshake") > 0:
        blur = ("auth_bytes", "session_lifetime_ms")
        reply = s.ask("SaslAuthenticate", to=connection, auth_bytes=token, blur=blur)
        return None if isinstance(reply, str) or reply.error_code else reply.auth_bytes
    try:
        connection.send_bytes(frame(token))
        answer = connection.receive_frame()
    except ConnectionClosed:
        answer = None
    s.note("answered", answer is not None)
    return answer


def log_in_with_plain(s, token):
    connection = greeted(s, "PLAIN")
    exchange(s, connection, token)
    use(s, connection)


def log_in_with_scram(s, bits, user, password, nonce=None):
    connection, scram = greeted(s, f"SCRAM-SHA-{bits}"), Scram(bits, user, password)
    if challenge := exchange(s, connection, scram.first):
        s.note("verified", exchange(s, connection, scram.final(challenge, nonce)) == scram.expected_verifier)
    use(s, connection)


def credential(name, mechanism=SHA_256, iterations=4096):
    secret = salted(256 if mechanism == SHA_256 else 512, "secret", b"salt", iterations)
    fields = {"salt": b"salt", "salted_password": secret}
    return {"name": name, "mechanism": mechanism, "iterations": iterations} | fields


def describe_users(s, *names):
    s.ask("DescribeUserScramCredentials", users=[{"name": name} for name in names])


@scenario(secured=True)
def plain(s):
    log_in_with_plain(s, plain_token("alice", PASSWORDS["alice"]))
    log_in_with_plain(s, plain_token("alice", PASSWORDS["alice"], act_as="alice"))


@scenario(secured=True)
def plain_with_a_wrong_password_or_an_unknown_user(s):
    for user, password in [("alice", "wrong"), ("alice", PASSWORDS["admin"]), ("mallory", "secret")]:
        log_in_with_plain(s, plain_token(user, password))


@scenario(secured=True)
def plain_with_a_malformed_token(s):
    acting = plain_token("alice", PASSWORDS["alice"], act_as="admin")
    for token in (b"alice", b"\0alice\0", b"\0\0secret", b"\0alice\0a\0b", b"\0\xff\0\xff", acting):
        log_in_with_plain(s, token)


@scenario(secured=True)
def scram(s):
    for bits in (256, 512):
        log_in_with_scram(s, bits, "alice", PASSWORDS["alice"])


@scenario(secured=True)
def scram_with_a_wrong_password_user_or_nonce(s):
    log_in_with_scram(s, 256, "alice", "wrong")
    log_in_with_scram(s, 512, "mallory", "secret")
    log_in_with_scram(s, 256, "alice", PASSWORDS["alice"], nonce="another")


@scenario(secured=True)
def scram_with_a_malformed_token(s):
    for token in (b"hello", b"n,,n=alice", b"n,a=admin,n=alice,r=nonce", b"n,,n=al=ice,r=nonce"):
        exchange(s, greeted(s, "SCRAM-SHA-256"), token)


@scenario(secured=True)
def a_mechanism_that_is_not_enabled(s):
    for mechanism in ("GSSAPI", "plain", ""):
        use(s, greeted(s, mechanism))


@scenario(secured=True)
def requests_before_a_login(s):
    for api in sorted(s.versions):
        if api not in ("ApiVersions", "SaslHandshake"):
            s.ask(api, to=s.connect(log_in=False))


@scenario(secured=True, once=True)
def api_versions_before_a_login(s):
    connection = s.connect(log_in=False)
    s.ask("ApiVersions", to=connection, version=0, blur=("api_keys",))
    s.ask("ApiVersions", to=connection, version=0, blur=("api_keys",))
    s.ask("ApiVersions", to=s.connect(log_in=False), version=3)


@scenario(secured=True, once=True)
def requests_in_the_middle_of_a_login(s):
    metadata(s, to=greeted(s, "PLAIN"))
    s.ask("SaslHandshake", to=greeted(s, "PLAIN"), mechanism="PLAIN")
    s.ask("ApiVersions", to=greeted(s, "PLAIN"), **SOFTWARE)


@scenario(secured=True, once=True)
def logging_in_again(s):
    for user in ("alice", "admin"):
        connection = s.connect(user="alice")
        s.ask("SaslHandshake", to=connection, mechanism="PLAIN")
        exchange(s, connection, plain_token(user, PASSWORDS[user]))
        use(s, connection)
    connection = s.connect()
    exchange(s, connection, plain_token("admin", PASSWORDS["admin"]))
    use(s, connection)


@scenario(secured=True, once=True)
def the_life_of_a_credential(s):
    user = s.name("user")
    s.ask("AlterUserScramCredentials", upsertions=[credential(user)])
    log_in_with_scram(s, 256, user, "secret")
    log_in_with_scram(s, 512, user, "secret")
    s.ask("AlterUserScramCredentials", upsertions=[credential(user, SHA_512, 8192)])
    describe_users(s, user)
    describe_users(s)
    for mechanism in (SHA_256, SHA_256, SHA_512):
        s.ask("AlterUserScramCredentials", deletions=[{"name": user, "mechanism": mechanism}])
        describe_users(s, user)
    log_in_with_scram(s, 256, user, "secret")


@scenario(secured=True, once=True)
def credentials_that_are_refused(s):
    user = s.name("user")
    for upsertions in [
        [credential("")],
        [credential(user, iterations=4095)],
        [credential(user, iterations=16385)],
        [credential(user, mechanism=9)],
        [credential(user), credential(user, SHA_512), credential(s.name("other"))],
    ]:
        s.ask("AlterUserScramCredentials", upsertions=upsertions)
    deletion = {"name": user, "mechanism": SHA_256}
    s.ask("AlterUserScramCredentials", upsertions=[credential(s.name("known"))])
    known = {"name": s.name("known"), "mechanism": SHA_256}
    s.ask("AlterUserScramCredentials", upsertions=[credential(s.name("known"))], deletions=[known])
    s.ask("AlterUserScramCredentials", upsertions=[credential(user)], deletions=[deletion])
    s.ask("AlterUserScramCredentials", upsertions=[credential(user), credential(user, iterations=1)])
    s.ask("AlterUserScramCredentials", upsertions=[credential(user, iterations=1), credential(user)])
    s.ask("AlterUserScramCredentials", deletions=[deletion | {"mechanism": 0}, deletion | {"name": ""}])
    describe_users(s, "alice", "alice", user)
