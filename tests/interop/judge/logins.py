"""The client's half of SASL PLAIN and SCRAM (RFC 5802)."""

import base64
import hashlib
import hmac

from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest


def plain_token(user, password, act_as=""):
    return f"{act_as}\0{user}\0{password}".encode()


def plain(connection, user, password):
    assert not connection.call(SaslHandshakeRequest(mechanism="PLAIN")).error_code
    assert not connection.call(SaslAuthenticateRequest(auth_bytes=plain_token(user, password))).error_code


def salted(bits, password, salt, iterations):
    return hashlib.pbkdf2_hmac(f"sha{bits}", password.encode(), salt, iterations)


class Scram:
    def __init__(self, bits, user, password, extensions=""):
        self._bits, self._password = bits, password
        self._bare = f"n={user},r=clientnonce{extensions}"
        self.first = f"n,,{self._bare}".encode()
        self.expected_verifier = None

    def final(self, challenge, nonce=None):
        digest = f"sha{self._bits}"
        parts = dict(part.split("=", 1) for part in challenge.decode().split(","))
        secret = salted(self._bits, self._password, base64.b64decode(parts["s"]), int(parts["i"]))
        unproven = f"c=biws,r={nonce or parts['r']}"
        exchange = f"{self._bare},{challenge.decode()},{unproven}".encode()
        client_key = hmac.digest(secret, b"Client Key", digest)
        signature = hmac.digest(hashlib.new(digest, client_key).digest(), exchange, digest)
        proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
        verifier = hmac.digest(hmac.digest(secret, b"Server Key", digest), exchange, digest)
        self.expected_verifier = b"v=" + base64.b64encode(verifier)
        return f"{unproven},p=".encode() + base64.b64encode(proof)
