"""PLAIN (RFC 4616): the client sends its name and password in one token, so only TLS keeps them secret."""

import hmac
from dataclasses import dataclass

from mqhost.security.authorizer import OWNER
from mqhost.security.credentials import CredentialsOf
from mqhost.security.mechanisms import LoginRefused


@dataclass(repr=False)
class Plain:
    credentials: CredentialsOf
    owner_secret: bytes | None  # If set, it is the only password, and logs in the cluster's owner.
    principal: str | None = None
    remaining_ms: int | None = None

    def answer(self, token: bytes) -> bytes:
        parts = token.split(b"\0")
        if len(parts) != 3 or not all(parts[1:]):
            raise LoginRefused("its PLAIN message is malformed")
        acting_as, name, password = parts
        if self.owner_secret is not None:
            if not hmac.compare_digest(password, self.owner_secret):
                raise LoginRefused("that listener is for mqhost's own commands")
            self.principal = OWNER
            return b""
        user = name.decode(errors="replace")
        credentials = self.credentials(user)
        if not credentials:
            raise LoginRefused(f"there is no user {user!r}")
        if not any(credential.matches(mechanism, password) for mechanism, credential in credentials.items()):
            raise LoginRefused(f"the password of user {user!r} is wrong")
        if acting_as not in (b"", name):
            raise LoginRefused(f"user {user!r} asked to act as another")
        self.principal = f"User:{user}"
        return b""
