"""Who is at the other end of one connection: Kafka's SASL conversation (KIP-43, KIP-152), without IO.

    client sends                      stage afterwards
    ApiVersions (optional)            VERSIONS_KNOWN
    SaslHandshake("SCRAM-SHA-512")    TOKENS
    SaslAuthenticate(first token)     TOKENS            The mechanism decides how many tokens it takes.
    SaslAuthenticate(last token)      LOGGED_IN         From now on, ACLs are checked against `principal`.

Invariant: until the stage is LOGGED_IN, no request but these reaches a handler. Every failure ends the
connection, so each guess at a password costs a new connection.

A login expires with its OAuth or delegation token, or after connections.max.reauth.ms (KIP-368). The client
must then repeat the conversation on the same connection, with the same mechanism and as the same user, before
it sends anything else.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.metadata.image import MetadataImage
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.security.credentials import Credential, credentials_of
from mqhost.security.mechanisms import LoginRefused, Mechanism
from mqhost.security.mechanisms.plain import Plain
from mqhost.security.mechanisms.scram import Scram, TokenLogin

if TYPE_CHECKING:
    from mqhost.security.oauth.checker import TokenChecker

ANONYMOUS = "User:ANONYMOUS"
SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
_SHORTEST_RENEWAL_MS = 1000  # As in Kafka, so that one client cannot keep a broker busy with logins.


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
    image: MetadataImage
    clock: Clock
    report_failure: Callable[[str], None]
    owner_secret: bytes | None = None  # If set, it is the only password, and PLAIN the only mechanism.
    oauth: "TokenChecker | None" = None  # Set if OAUTHBEARER is enabled.

    def credentials(self, user: str) -> dict[str, Credential]:
        return credentials_of(self.image, user)

    def token_login(self, token_id: str) -> TokenLogin | None:
        from mqhost.security.delegation_tokens import find_token

        token, now_ms = find_token(self.image, token_id), self.clock.kafka.now_ms()
        if token is None or token.expires_ms <= now_ms:
            return None
        return TokenLogin(
            token.owner, token.password(self.config), token.expires_ms, token.expires_ms - now_ms
        )


class Login:
    __slots__ = (
        "_attempt",
        "_expires_ms",
        "_failure",
        "_mechanism",
        "_renewed_ms",
        "_rules",
        "_token_expires_ms",
        "principal",
        "session_lifetime_ms",
        "stage",
    )

    def __init__(self, rules: LoginRules | None = None, principal: str = ANONYMOUS) -> None:
        """With no rules, the listener has no SASL and the connection is `principal` from the start."""
        self.principal = principal
        self.stage = Stage.CONNECTED if rules else Stage.LOGGED_IN
        self._rules = rules
        self._mechanism = ""
        self._attempt: Mechanism | None = None
        self._failure = ""  # Set once a login has failed, while the client has yet to be told.
        self.session_lifetime_ms = 0  # Of a login that has just completed. 0: as long as the connection.
        # In liveness time, because a connected client would have renewed its session during `advance_time`.
        self._expires_ms: int | None = None
        self._renewed_ms: int | None = None
        # In Kafka time, because no client could have renewed a session past its delegation token's expiry.
        self._token_expires_ms: int | None = None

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
    def may_manage_tokens(self) -> bool:
        """Delegation tokens are for clients that proved who they are by something other than such a token."""
        return self._token_expires_ms is None and (self._rules is not None or self.principal != ANONYMOUS)

    def admit(self, api_key: int, size_bytes: int = 0) -> None:
        """Let a request through to its handler, or raise NotLoggedIn or ApiError."""
        rules = self._rules
        if self.stage is Stage.REFUSED:
            raise NotLoggedIn
        if rules is None:
            return
        if self.stage is Stage.LOGGED_IN:
            if api_key == SASL_HANDSHAKE or not self._has_expired(rules.clock):
                return
            has_token = self._mechanism == "OAUTHBEARER" or self._token_expires_ms is not None
            limit = "its token, or " * has_token + "connections.max.reauth.ms"
            self._refuse(f"the session of {self.principal} outlived {limit}")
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

    def _has_expired(self, clock: Clock) -> bool:
        if self._token_expires_ms is not None and clock.kafka.now_ms() > self._token_expires_ms:
            return True
        return self._expires_ms is not None and clock.liveness.now_ms() >= self._expires_ms

    async def choose_mechanism(self, mechanism: str, *, raw_tokens: bool) -> None:
        """Begin a login, or renew one that expires. For OAUTHBEARER it may wait for the provider's keys."""
        rules, renewing = self._rules, self.stage is Stage.LOGGED_IN
        if rules is None or (renewing and self._expires_ms is None):
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE)
        if renewing:
            now_ms = rules.clock.liveness.now_ms()
            if self._renewed_ms is not None and now_ms < self._renewed_ms + _SHORTEST_RENEWAL_MS:
                raise ApiError(ErrorCode.ILLEGAL_SASL_STATE)
            self._renewed_ms = now_ms
        if mechanism not in self.mechanisms or (renewing and mechanism != self._mechanism):
            self._refuse(f"it asked for the mechanism {mechanism[:40]!r}, which it cannot use here")
            raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism, self.session_lifetime_ms = mechanism, 0
        if mechanism == "PLAIN":
            self._attempt = Plain(rules.credentials, rules.owner_secret)
        elif mechanism == "OAUTHBEARER":
            from mqhost.security.mechanisms.oauthbearer import OAuthBearer

            assert rules.oauth is not None
            await rules.oauth.refresh()
            self._attempt = OAuthBearer(rules.oauth.validate)
        else:
            self._attempt = Scram(mechanism, rules.credentials, rules.token_login)
        self.stage = Stage.RAW_TOKENS if raw_tokens else Stage.TOKENS

    def answer(self, token: bytes) -> bytes:
        """Take the client's next token and return the server's."""
        rules, attempt = self._rules, self._attempt
        if rules is None or attempt is None or self.stage not in (Stage.TOKENS, Stage.RAW_TOKENS):
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE, "No login is under way on this connection.")
        if self._failure:
            self.stage = Stage.REFUSED
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, self._failure)
        try:
            reply = attempt.answer(token)
            if (principal := attempt.principal) is None:
                return reply
            if self._expires_ms is not None and principal != self.principal:
                raise LoginRefused(f"{self.principal} tried to renew its session as {principal}")
        except LoginRefused as refusal:
            if refusal.last_challenge:
                rules.report_failure(str(refusal))  # Now, since some clients hang up without an answer.
                self._failure = refusal.last_challenge.decode()
                return refusal.last_challenge
            self._refuse(str(refusal))
            # The client is not told whether the user exists.
            offered = "token" if self._mechanism == "OAUTHBEARER" else "user name or password"
            message = f"Authentication failed: invalid {offered} for {self._mechanism}"
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, message) from None
        self.principal, self.stage = principal, Stage.LOGGED_IN
        self._start_session(rules, attempt)
        return reply

    def _start_session(self, rules: LoginRules, attempt: Mechanism) -> None:
        limits_ms = [] if attempt.remaining_ms is None else [max(attempt.remaining_ms, 0)]
        if rules.config.connections_max_reauth_ms and not rules.owner_secret:
            limits_ms.append(rules.config.connections_max_reauth_ms)
        self.session_lifetime_ms = min(limits_ms, default=0)
        self._expires_ms = rules.clock.liveness.now_ms() + self.session_lifetime_ms if limits_ms else None
        token = attempt.token if isinstance(attempt, Scram) else None
        self._token_expires_ms = token.expires_ms if token else None

    def _refuse(self, cause: str) -> None:
        assert self._rules is not None
        self.stage = Stage.REFUSED
        self._rules.report_failure(cause)
