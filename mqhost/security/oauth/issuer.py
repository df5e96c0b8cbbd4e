"""Signs the tokens of `--oauth`. The key lasts as long as the data, as clients keep tokens over a restart."""

import hashlib
import uuid
from typing import Any

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from mqhost.config.broker import BrokerConfig
from mqhost.errors import ConfigError
from mqhost.security.directory import SecurityDirectory

TOKEN_LIFETIME_SECONDS = 3600
_ALGORITHM = "ES256"  # Its keys are made at once, where RSA's would add a tenth of a second to a start.


class Issuer:
    def __init__(self, directory: SecurityDirectory) -> None:
        """It blocks."""
        if not directory.oauth_key.exists():
            pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            directory.write(directory.oauth_key, pem)
        try:
            key = serialization.load_pem_private_key(directory.oauth_key.read_bytes(), None)
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ConfigError(f"The key in {directory.oauth_key} is damaged: delete that file.")
        self._key = key
        public = ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
        key_id = hashlib.sha256(public["x"].encode()).hexdigest()[:16]
        self.public_key: dict[str, Any] = {**public, "kid": key_id, "use": "sig", "alg": _ALGORITHM}

    def issue(self, user: str, scope: str, config: BrokerConfig, now_ms: int) -> str:
        """A token with the issuer, audience and claim names that the brokers' settings expect."""
        claims = {
            "iss": config.sasl_oauthbearer_expected_issuer or "mqhost",
            "aud": (*config.sasl_oauthbearer_expected_audience, "kafka")[0],
            "iat": now_ms // 1000,
            "exp": now_ms // 1000 + TOKEN_LIFETIME_SECONDS,
            "jti": str(uuid.uuid4()),
            **dict.fromkeys(["scope", config.sasl_oauthbearer_scope_claim_name] if scope else [], scope),
            **dict.fromkeys(["sub", config.sasl_oauthbearer_sub_claim_name], user),
        }
        return jwt.encode(claims, self._key, _ALGORITHM, {"kid": self.public_key["kid"]})
