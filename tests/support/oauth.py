"""An identity provider's keys and tokens, and the client's half of OAUTHBEARER."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest

EXPECTED = {"sasl.oauthbearer.expected.issuer": "acme", "sasl.oauthbearer.expected.audience": "kafka,other"}


def claims_of(**changes):
    """Those of a good token. Times count in seconds from now, and None leaves a claim out."""
    claims = {"sub": "alice", "iss": "acme", "aud": "kafka", "iat": -5, "exp": 600} | changes
    now = int(time.time())
    return {
        name: value + now if name in ("iat", "exp", "nbf") and type(value) in (int, float) else value
        for name, value in claims.items()
        if value is not None
    }


def unsigned(**changes):
    return jwt.encode(claims_of(**changes), None, "none")


class Signer:
    def __init__(self, key_id, algorithm="ES256"):
        self._key_id, self._algorithm = key_id, algorithm
        is_elliptic = algorithm == "ES256"
        self._key = (
            ec.generate_private_key(ec.SECP256R1()) if is_elliptic else rsa.generate_private_key(65537, 2048)
        )
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self._key.public_key(), as_dict=True)
        self.public_key = public | {"kid": key_id}

    def __call__(self, *, names_key=True, **changes):
        return jwt.encode(
            claims_of(**changes), self._key, self._algorithm, {"kid": self._key_id} if names_key else {}
        )


def bearer(token, act_as="", extensions=""):
    return f"n,{act_as and 'a=' + act_as},\1auth=Bearer {token}\1{extensions}\1".encode()


def try_token(connection, token):
    """The last reply. It holds an error or the session's lifetime."""
    assert not connection.call(SaslHandshakeRequest(mechanism="OAUTHBEARER")).error_code
    reply = connection.call(SaslAuthenticateRequest(auth_bytes=bearer(token)))
    return connection.call(SaslAuthenticateRequest(auth_bytes=b"\1")) if reply.auth_bytes else reply
