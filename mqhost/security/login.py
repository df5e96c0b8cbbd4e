"""Who is at the other end of one connection: Kafka's SASL conversation (KIP-43, KIP-152), without IO.

    client sends                      stage afterwards
    ApiVersions (optional)            VERSIONS_KNOWN
    SaslHandshake("SCRAM-SHA-512")    TOKENS
    SaslAuthenticate(first token)     TOKENS            The mechanism decides how many tokens it takes.
    SaslAuthenticate(last token)      LOGGED_IN         From now on, ACLs are checked against `principal`.

Invariant: until the stage is LOGGED_IN, no request but these reaches a handler. Every failure ends the
connection, so each guess at a password costs a new connection.

With connections.max.reauth.ms, a login expires (KIP-368). The client must then repeat the conversation on the
same connection, with the same mechanism and as the same user, before it sends anything else.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.security.credentials import CredentialsOf
from mqhost.security.mechanisms import LoginRefused, Mechanism
from mqhost.security.mechanisms.plain import Plain
from mqhost.security.mechanisms.scram import Scram

ANONYMOUS = "User:ANONYMOUS"
SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36


class Stage(Enum):
    CONNECTED = auto()  # Takes ApiVersions or SaslHandshake.
    VERSIONS_KNOWN = auto()  # Takes SaslHandshake.
    TOKENS = auto()  # Takes SaslAuthenticate.
    RAW_TOKENS = auto()  # After a v0 handshake, frames are bare tokens with no header.
    LOGGED_IN = auto()  # Takes anything. A listener without SASL starts here.
    REFUSED = auto()  # The connection closes once any reply is sent.


class NotLoggedIn(Exception):
    """The connection must close without a reply."""


class LoginRules(NamedTuple):
    """What one SASL listener accepts."""

    config: BrokerConfig
    credentials: CredentialsOf
    now_ms: Callable[[], int]
    report_failure: Callable[[str], None]
    owner_secret: bytes | None = None  # If set, it is the only password, and PLAIN the only mechanism.


class Login:
    __slots__ = ("_attempt", "_expires_ms", "_mechanism", "_rules", "principal", "stage")

    def __init__(self, rules: LoginRules | None = None, principal: str = ANONYMOUS) -> None:
        """With no rules, the listener has no SASL and the connection is `principal` from the start."""
        self.principal = principal
        self.stage = Stage.CONNECTED if rules else Stage.LOGGED_IN
        self._rules = rules
        self._mechanism = ""
        self._attempt: Mechanism | None = None
        self._expires_ms: int | None = None

    @property
    def is_open(self) -> bool:
        """Whether requests need no `admit`: the connection is logged in, and stays so."""
        return self.stage is Stage.LOGGED_IN and self._expires_ms is None

    @property
    def wants_raw_token(self) -> bool:
        return self.stage is Stage.RAW_TOKENS

    @property
    def must_close(self) -> bool:
        return self.stage is Stage.REFUSED

    @property
    def mechanisms(self) -> tuple[str, ...]:
        if self._rules is None:
            return ()
        return ("PLAIN",) if self._rules.owner_secret else self._rules.config.sasl_enabled_mechanisms

    @property
    def session_lifetime_ms(self) -> int:
        """How long a completed login lasts, or 0 for as long as the connection."""
        if self._rules is None or self._rules.owner_secret or self.stage is not Stage.LOGGED_IN:
            return 0
        return self._rules.config.connections_max_reauth_ms

    def admit(self, api_key: int, size_bytes: int = 0) -> None:
        """Let a request through to its handler, or raise NotLoggedIn or ApiError."""
        rules = self._rules
        if self.stage is Stage.REFUSED:
            raise NotLoggedIn
        if rules is None:
            return
        if self.stage is Stage.LOGGED_IN:
            if self._expires_ms is None or api_key == SASL_HANDSHAKE or rules.now_ms() <= self._expires_ms:
                return
            self._refuse(f"the session of {self.principal} outlived connections.max.reauth.ms")
            raise NotLoggedIn
        if size_bytes > rules.config.sasl_server_max_receive_size:
            self._refuse("it sent more than sasl.server.max.receive.size before logging in")
            raise NotLoggedIn
        if self.stage is Stage.TOKENS:
            if api_key != SASL_AUTHENTICATE:
                self._refuse("it sent another request in the middle of its login")
                raise ApiError(ErrorCode.ILLEGAL_SASL_STATE, "Finish logging in first.")
        elif self.stage is Stage.CONNECTED and api_key == API_VERSIONS:
            self.stage = Stage.VERSIONS_KNOWN
        elif api_key != SASL_HANDSHAKE:
            self._refuse("it sent a request before logging in; check its security.protocol")
            raise NotLoggedIn

    def choose_mechanism(self, mechanism: str, *, raw_tokens: bool) -> None:
        """Begin a login, or renew one that expires."""
        renewing = self.stage is Stage.LOGGED_IN
        if renewing and self._expires_ms is None:
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE)
        if mechanism not in self.mechanisms or (renewing and mechanism != self._mechanism):
            self._refuse(f"it asked for the mechanism {mechanism[:40]!r}, which it cannot use here")
            raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism = mechanism
        rules = self._rules
        assert rules is not None  # Without rules there are no mechanisms.
        if mechanism == "PLAIN":
            self._attempt = Plain(rules.credentials, rules.owner_secret)
        else:
            self._attempt = Scram(mechanism, rules.credentials)
        self.stage = Stage.RAW_TOKENS if raw_tokens else Stage.TOKENS

    def answer(self, token: bytes) -> bytes:
        """Take the client's next token and return the server's."""
        rules, attempt = self._rules, self._attempt
        if rules is None or attempt is None or self.stage not in (Stage.TOKENS, Stage.RAW_TOKENS):
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE, "No login is under way on this connection.")
        try:
            reply = attempt.answer(token)
            if (principal := attempt.principal) is None:
                return reply
            if self._expires_ms is not None and principal != self.principal:
                raise LoginRefused(f"{self.principal} tried to renew its session as {principal}")
        except LoginRefused as refusal:
            self._refuse(str(refusal))
            # The client is not told whether the user exists.
            message = f"Authentication failed: invalid user name or password for {self._mechanism}"
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, message) from None
        self.principal, self.stage = principal, Stage.LOGGED_IN
        if self.session_lifetime_ms:
            self._expires_ms = rules.now_ms() + self.session_lifetime_ms
        return reply

    def _refuse(self, cause: str) -> None:
        assert self._rules is not None
        self.stage = Stage.REFUSED
        self._rules.report_failure(cause)
