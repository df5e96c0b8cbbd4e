"""Delegation tokens (KIP-48): a short-lived password with which a job logs in as the user who started it.

    day 0     alice creates a token, with bob as its renewer.      It expires on day 1, and ends on day 7.
    day 0.5   A worker logs in by SCRAM with its id and HMAC.      The worker is User:alice.
    day 0.9   bob renews it.                                       It expires on day 1.9.

The HMAC is that of the token's id under `delegation.token.secret.key`. So it is never stored, and a new key
voids every token.

Invariant: a login by token can neither create nor renew one, so no token outlives its `max_ms`.

The times are Kafka time, which `advance_time` moves. Kafka sweeps expired tokens away with a timer. Here an
expired token counts as swept after one check interval, and its node goes when the next token is created.
"""

import hmac
from base64 import b64encode
from typing import NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.metadata.image import MetadataImage

TOKENS = "/security/delegation-tokens/"  # By id.


class DelegationToken(NamedTuple):
    id: str
    owner: str  # A principal, such as "User:alice". So are the requester and the renewers.
    requester: str
    renewers: list[str]
    issued_ms: int
    expires_ms: int
    max_ms: int  # No renewal goes past this.

    def hmac(self, config: BrokerConfig) -> bytes:
        return hmac.digest(config.delegation_token_secret_key.encode(), self.id.encode(), "sha512")

    def password(self, config: BrokerConfig) -> bytes:
        return b64encode(self.hmac(config))

    def concerns(self, principal: str) -> bool:
        return principal in (self.owner, self.requester, *self.renewers)

    def is_swept(self, config: BrokerConfig, now_ms: int) -> bool:
        return now_ms > self.expires_ms + config.delegation_token_expiry_check_interval_ms


def find_token(image: MetadataImage, token_id: str) -> DelegationToken | None:
    """Without the secret key no token counts, as anyone could compute its HMAC."""
    node = image.nodes.get(TOKENS + token_id)
    return DelegationToken(**node) if node and image.broker_config().delegation_token_secret_key else None


def stored_tokens(image: MetadataImage) -> list[DelegationToken]:
    return [DelegationToken(**node) for node in image.children(TOKENS).values()]
