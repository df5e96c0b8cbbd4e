"""The broker's side of each SASL mechanism. `login.py` picks one, and passes it the client's tokens."""

from typing import Protocol


class LoginRefused(Exception):
    """Says why, for the cluster's owner. Of what the client sent, it may quote only the user's name."""

    def __init__(self, cause: str, last_challenge: bytes = b"") -> None:
        """A mechanism may have a `last_challenge` to send, before the client is told that it failed."""
        super().__init__(cause)
        self.last_challenge = last_challenge


class Mechanism(Protocol):
    """One attempt to log in."""

    principal: str | None  # Set once the client has proved who it is.
    remaining_ms: int | None  # How long that proof holds, if it expires.

    def answer(self, token: bytes) -> bytes:
        """Take the client's next token and return the broker's, or raise `LoginRefused`."""
