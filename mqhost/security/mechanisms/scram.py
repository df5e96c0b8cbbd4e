"""SCRAM (RFC 5802, KIP-84): client and broker each prove that they know the password, without sending it.

    client:  n,,n=alice,r=CLIENT_NONCE
    broker:  r=BOTH_NONCES,s=SALT,i=4096         `challenge`
    client:  c=biws,r=BOTH_NONCES,p=PROOF
    broker:  v=SIGNATURE                         `verify`

The client derives its key from the password and the salt. Its proof is that key, XORed with a signature of
the conversation so far. The broker can compute the same signature, so it recovers the key, and compares
the key's hash with the stored one. The nonces are new each time, so a recorded proof is useless later.

With the extension `tokenauth=true`, the name is a delegation token's id, and the password is its HMAC.
"""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import NamedTuple

from mqhost.security.credentials import DIGESTS, MIN_ITERATIONS, Credential, CredentialsOf
from mqhost.security.mechanisms import LoginRefused

_NAME = r"(?:[^,=\0]|=2C|=3D)+"
_EXTENSIONS = r"(?:,[A-Za-z]+=[^,\0]+)*"
_CLIENT_FIRST = rf"n,(?:a=(?P<as>{_NAME}))?,(?P<bare>n=(?P<user>{_NAME}),r=(?P<nonce>[^,]+){_EXTENSIONS})"
_CLIENT_FINAL = rf"(?P<signed>c=[^,]*,r=(?P<nonce>[^,]+){_EXTENSIONS}),p=(?P<proof>[A-Za-z0-9+/=]*)"


class TokenLogin(NamedTuple):
    """What a delegation token that has not expired gives to a login."""

    owner: str
    password: bytes
    expires_ms: int  # In Kafka time.
    remaining_ms: int


class Scram:
    def __init__(
        self,
        mechanism: str,
        credentials: CredentialsOf,
        find_token: Callable[[str], TokenLogin | None] = lambda token_id: None,
    ) -> None:
        self.principal: str | None = None
        self.remaining_ms: int | None = None
        self.token: TokenLogin | None = None
        self._find_token = find_token
        self._mechanism = mechanism
        self._credentials = credentials
        self._transcript = self._nonce = self.user = ""

    def answer(self, token: bytes) -> bytes:
        return self.verify(token) if self._transcript else self.challenge(token, secrets.token_hex(16))

    def challenge(self, token: bytes, server_nonce: str) -> bytes:
        first = _parse(_CLIENT_FIRST, token)
        self.user = first["user"].replace("=2C", ",").replace("=3D", "=")
        if first["as"] not in (None, first["user"]):
            raise LoginRefused(f"user {self.user!r} asked to act as another")
        if "tokenauth=true" in first["bare"].lower().split(","):
            self.token = self._require_token()
            salt = secrets.token_bytes(24)
            credential = Credential.from_password(self._mechanism, self.token.password, salt, MIN_ITERATIONS)
        elif stored := self._credentials(self.user).get(self._mechanism):
            credential = stored
        else:
            raise LoginRefused(f"there is no user {self.user!r} with a {self._mechanism} credential")
        self._credential = credential
        self._nonce = first["nonce"] + server_nonce
        challenge = f"r={self._nonce},s={b64encode(credential.salt).decode()},i={credential.iterations}"
        self._transcript = f"{first['bare']},{challenge}"
        return challenge.encode()

    def verify(self, token: bytes) -> bytes:
        final = _parse(_CLIENT_FINAL, token)
        # librdkafka before 2.6.1 repeats its own nonce in front, and Kafka lets that pass.
        if not final["nonce"].endswith(self._nonce):
            raise LoginRefused(f"user {self.user!r} answered another challenge")
        try:
            proof = b64decode(final["proof"])
        except ValueError:
            raise LoginRefused("its SCRAM message is malformed") from None
        digest = DIGESTS[self._mechanism]
        transcript = f"{self._transcript},{final['signed']}".encode()
        signature = hmac.digest(self._credential.stored_key, transcript, digest)
        client_key = bytes(a ^ b for a, b in zip(proof, signature, strict=False))
        stored_key = hashlib.new(digest, client_key).digest()
        if len(proof) != len(signature) or not hmac.compare_digest(stored_key, self._credential.stored_key):
            raise LoginRefused(f"the password of user {self.user!r} is wrong")
        if self.token:
            self.token = self._require_token()  # Again, as the client chooses how long it takes to answer.
            self.remaining_ms = self.token.remaining_ms
        self.principal = self.token.owner if self.token else f"User:{self.user}"
        return b"v=" + b64encode(hmac.digest(self._credential.server_key, transcript, digest))

    def _require_token(self) -> TokenLogin:
        if token := self._find_token(self.user):
            return token
        raise LoginRefused("its delegation token is unknown, or has expired")


def _parse(pattern: str, token: bytes) -> re.Match[str]:
    if found := re.fullmatch(pattern, token.decode(errors="replace")):
        return found
    raise LoginRefused("its SCRAM message is malformed")
