"""What is stored of a user's password: for each SCRAM mechanism, a salt and two keys (RFC 5802).

A credential cannot be turned back into its password, nor used to log in. PLAIN logins
are checked against the same credentials, so no password is ever stored.
"""

import hashlib
import hmac
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mqhost.metadata.image import MetadataImage

USERS = "/security/users/"  # Each node holds one user's credentials, by mechanism.

DIGESTS = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16384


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


CredentialsOf = Callable[[str], Mapping[str, Credential]]  # A user's credentials, by mechanism.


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
