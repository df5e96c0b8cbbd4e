"""Salted password hashes, and the server's side of SCRAM (RFC 5802).

A credential cannot be turned back into its password, nor used to log in. PLAIN logins
are checked against the same credentials, so no password is ever stored.
"""

import hashlib
import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mqhost.metadata.image import MetadataImage

USERS = "/security/users/"  # Each node holds one user's credentials, by mechanism.

DIGESTS = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16384

_NAME = r"(?:[^,=\0]|=2C|=3D)+"
_EXTENSIONS = r"(?:,[A-Za-z]+=[^,\0]+)*"
_CLIENT_FIRST = rf"n,(?:a=(?P<as>{_NAME}))?,(?P<bare>n=(?P<user>{_NAME}),r=(?P<nonce>[^,]+){_EXTENSIONS})"
_CLIENT_FINAL = rf"(?P<signed>c=[^,]*,r=(?P<nonce>[^,]+){_EXTENSIONS}),p=(?P<proof>[A-Za-z0-9+/=]*)"


class LoginRefused(Exception):
    """Says why, for the cluster's owner. It never quotes what the client sent, but for a user's name."""


class Credential(NamedTuple):
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes

    @classmethod
    def from_password(cls, mechanism: str, password: bytes, salt: bytes, iterations: int) -> "Credential":
        salted_password = hashlib.pbkdf2_hmac(DIGESTS[mechanism], password, salt, iterations)
        return cls.from_salted_password(mechanism, salted_password, salt, iterations)

    @classmethod
    def from_salted_password(
        cls, mechanism: str, salted: bytes, salt: bytes, iterations: int
    ) -> "Credential":
        digest = DIGESTS[mechanism]
        stored_key = hashlib.new(digest, hmac.digest(salted, b"Client Key", digest)).digest()
        return cls(salt, iterations, stored_key, hmac.digest(salted, b"Server Key", digest))

    def matches(self, mechanism: str, password: bytes) -> bool:
        offered = self.from_password(mechanism, password, self.salt, self.iterations)
        return hmac.compare_digest(offered.stored_key, self.stored_key)

    def to_node(self) -> dict[str, Any]:
        return {name: v.hex() if isinstance(v, bytes) else v for name, v in self._asdict().items()}

    @classmethod
    def from_node(cls, node: dict[str, Any]) -> "Credential":
        fields: dict[str, Any] = {
            name: bytes.fromhex(v) if isinstance(v, str) else v for name, v in node.items()
        }
        return cls(**fields)


def new_user_node(password: str) -> dict[str, Any]:
    """The node of a user who can log in with every mechanism."""
    return {
        mechanism: Credential.from_password(
            mechanism, password.encode(), os.urandom(24), MIN_ITERATIONS
        ).to_node()
        for mechanism in DIGESTS
    }


def credentials_of(image: MetadataImage, user: str) -> dict[str, Credential]:
    return {name: Credential.from_node(node) for name, node in image.nodes.get(USERS + user, {}).items()}


def has_password(image: MetadataImage, user: str, password: str) -> bool:
    return any(each.matches(name, password.encode()) for name, each in credentials_of(image, user).items())


class ScramExchange:
    """Two rounds: `challenge` answers the client's first message, and `verify` its last."""

    def __init__(self, mechanism: str, credentials: Callable[[str], Mapping[str, Credential]]) -> None:
        self._mechanism = mechanism
        self._credentials = credentials
        self._transcript = ""
        self._nonce = ""
        self.user = ""

    def challenge(self, token: bytes, server_nonce: str) -> bytes:
        first = _parse(_CLIENT_FIRST, token)
        self.user = first["user"].replace("=2C", ",").replace("=3D", "=")
        if first["as"] not in (None, first["user"]):
            raise LoginRefused(f"user {self.user!r} asked to act as another")
        credential = self._credentials(self.user).get(self._mechanism)
        if credential is None:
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
        return b"v=" + b64encode(hmac.digest(self._credential.server_key, transcript, digest))


def _parse(pattern: str, token: bytes) -> re.Match[str]:
    if found := re.fullmatch(pattern, token.decode(errors="replace")):
        return found
    raise LoginRefused("its SCRAM message is malformed")
