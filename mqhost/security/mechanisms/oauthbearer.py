"""OAUTHBEARER (RFC 7628, KIP-255): the client shows a token that an identity provider gave it.

    client:  n,,^Aauth=Bearer TOKEN^A^A       ^A is the byte 1. Further pairs are extensions.
    broker:  (nothing)                        The client is whom the token names, until the token expires.

A bad token takes one more round, because SASL cannot give a reason together with a failure:

    broker:  {"status":"invalid_token"}
    client:  ^A
    broker:  SASL_AUTHENTICATION_FAILED

`security/oauth/` decides whether a token is good.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mqhost.security.mechanisms import LoginRefused

_MESSAGE = re.compile(
    rb"n,(?:a=(?P<as>(?:[^\0=,\x80-\xff]|=2C|=3D)+))?,\x01(?P<pairs>(?:[A-Za-z]+=[ -~\t\r\n]+\x01)*)\x01"
)
_BEARER = re.compile(rb"(?i:bearer) +([-_~+/.a-zA-Z0-9]+=*)")


@dataclass(repr=False)
class OAuthBearer:
    validate: Callable[[str], tuple[str, int]]  # From a token to its user, and the milliseconds it has left.
    principal: str | None = None
    remaining_ms: int | None = None

    def answer(self, token: bytes) -> bytes:
        message = _MESSAGE.fullmatch(token)
        pairs = dict(pair.split(b"=", 1) for pair in message["pairs"].split(b"\1")[:-1]) if message else {}
        bearer = _BEARER.fullmatch(pairs.get(b"auth", b""))
        if not message or not bearer:
            raise LoginRefused("its OAUTHBEARER message is malformed")
        user, self.remaining_ms = self.validate(bearer[1].decode())
        if message["as"] not in (None, user.encode()):
            raise LoginRefused(f"user {user!r} asked to act as another")
        self.principal = f"User:{user}"
        return b""
