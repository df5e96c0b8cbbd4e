"""Kafka's two ways to check an OAuth token, a JSON Web Token (JWT) of a header, claims and a signature.

    unsecured (KIP-255)   Takes only tokens with no signature. So anyone can be anyone: it is for development.
    JWKS (KIP-768)        Takes only tokens that a key of the identity provider's key set (JWKS) has signed.

Invariant: a cluster that has a key set, its own or another's, never takes an unsigned token.

A token's times come from clocks outside the cluster, so they are compared with the time of day, which
`advance_time` does not move. No refusal quotes a token, nor any claim but the user's name.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import jwt
import orjson

from mqhost.config.broker import BrokerConfig
from mqhost.security.mechanisms import LoginRefused

Claims = dict[str, Any]
Key = dict[str, Any]  # One entry of a key set.

# The token chooses its algorithm. Without this table it could pass off a public key as an HMAC's secret.
_KEY_TYPES = {"RS": "RSA", "PS": "RSA", "ES": "EC", "Ed": "OKP", "HS": "oct"}
_SHORTEST_RSA_KEY_BITS = 2048
_LATEST_SECONDS = 2**52  # Later times would not fit the 64 bits of a session's lifetime.


class InvalidToken(LoginRefused):
    def __init__(self, flaw: str) -> None:
        super().__init__(f"its OAuth token {flaw}", last_challenge=b'{"status":"invalid_token"}')


class UnknownKey(InvalidToken):
    """The provider may have a new key, so its key set is worth reading again."""


def validate_unsigned(token: str, config: BrokerConfig, now_ms: int) -> tuple[str, int]:
    """The token's user, and when it expires."""
    header, claims = _parse(token)
    if header.get("alg") != "none" or not token.endswith("."):
        raise InvalidToken(
            "is signed, and there is no key to check it: set sasl.oauthbearer.jwks.endpoint.url"
        )
    user = _user(claims, config.sasl_oauthbearer_unsecured_principal_claim_name)
    skew_ms = config.sasl_oauthbearer_unsecured_allowable_clock_skew_ms
    expires_ms, issued_ms = _expiry_ms(claims, now_ms - skew_ms), _time_ms(claims, "iat")
    if issued_ms is not None and (issued_ms > now_ms + skew_ms or issued_ms >= expires_ms):
        raise InvalidToken("was issued in the future, or after its own expiry")
    required = config.sasl_oauthbearer_unsecured_required_scope.split()
    if not set(required) <= set(_scopes(claims, config.sasl_oauthbearer_unsecured_scope_claim_name)):
        status = f'{{"status":"insufficient_scope", "scope":"[{", ".join(required)}]"}}'
        raise LoginRefused(f"the OAuth token of user {user!r} lacks a required scope", status.encode())
    return user, expires_ms


def validate_signed(token: str, keys: Iterable[Key], config: BrokerConfig, now_ms: int) -> tuple[str, int]:
    """The token's user, and when it expires."""
    header, claims = _parse(token)
    _verify_signature(token, header, keys)
    skew_ms = config.sasl_oauthbearer_clock_skew_seconds * 1000
    expires_ms, issued_ms = _expiry_ms(claims, now_ms - skew_ms), _time_ms(claims, "iat")
    if issued_ms is None or not 0 <= issued_ms <= expires_ms:
        raise InvalidToken("has no time of issue (iat) before its expiry")
    if (_time_ms(claims, "nbf") or 0) > min(now_ms + skew_ms, expires_ms):
        raise InvalidToken("is not valid yet")
    issuer, audiences = config.sasl_oauthbearer_expected_issuer, config.sasl_oauthbearer_expected_audience
    if issuer and claims.get("iss") != issuer:
        raise InvalidToken("is not from sasl.oauthbearer.expected.issuer")
    if audiences and not any(each in audiences for each in _listed(claims.get("aud"))):
        raise InvalidToken("is not for sasl.oauthbearer.expected.audience")
    scopes = _scopes(claims, config.sasl_oauthbearer_scope_claim_name)
    if not all(scopes) or len(set(scopes)) < len(scopes):
        raise InvalidToken("has an empty or repeated scope")
    return _user(claims, config.sasl_oauthbearer_sub_claim_name).strip(), expires_ms


def _parse(token: str) -> tuple[dict[str, Any], Claims]:
    try:
        parts = jwt.PyJWS().decode_complete(token, options={"verify_signature": False})
        claims = orjson.loads(parts["payload"])
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise InvalidToken("is not a JWT") from None
    if not isinstance(claims, dict):
        raise InvalidToken("is not a JWT")
    return parts["header"], claims


def _verify_signature(token: str, header: dict[str, Any], keys: Iterable[Key]) -> None:
    algorithm = str(header.get("alg"))
    if algorithm[:2] not in _KEY_TYPES:
        raise InvalidToken("is not signed")
    candidates = list(_fitting_keys(keys, algorithm, header.get("kid")))
    if not candidates:
        raise UnknownKey("is signed by a key that the cluster does not trust")
    if not (candidates := [key for key in candidates if not _is_weak(key, algorithm)]):
        raise InvalidToken("is signed by a key that is too short for its algorithm")
    for key in candidates:
        try:
            jwt.PyJWS().decode_complete(token, key, algorithms=[algorithm])
            return
        except jwt.PyJWTError:
            continue
    raise InvalidToken("has a wrong signature")


def _fitting_keys(keys: Iterable[Key], algorithm: str, key_id: str | None) -> Iterator[Any]:
    for key in keys:
        if (
            key.get("kty") == _KEY_TYPES[algorithm[:2]]
            and key_id in (None, key.get("kid"))
            and key.get("use", "sig") == "sig"
            and key.get("alg", algorithm) == algorithm
        ):
            try:
                # "d" would make it a private key, which can only sign.
                yield jwt.PyJWK({name: part for name, part in key.items() if name != "d"}, algorithm).key
            except (jwt.PyJWTError, ValueError, TypeError, KeyError):
                continue  # As in Kafka, one unusable key does not spoil its set.


def _is_weak(key: Any, algorithm: str) -> bool:
    """Kafka refuses what RFC 7518 forbids, where PyJWT at most warns."""
    if algorithm.startswith("HS"):
        return len(key) * 8 < int(algorithm[2:])
    return algorithm.startswith(("RS", "PS")) and key.key_size < _SHORTEST_RSA_KEY_BITS


def _user(claims: Claims, name: str) -> str:
    user = claims.get(name)
    if not isinstance(user, str) or not user.strip():
        raise InvalidToken(f"names no user in the claim {name!r}")
    return user


def _expiry_ms(claims: Claims, earliest_ms: int) -> int:
    expires_ms = _time_ms(claims, "exp")
    if expires_ms is None:
        raise InvalidToken("has no expiry (exp)")
    if expires_ms <= earliest_ms:
        raise InvalidToken("has expired")
    return expires_ms


def _time_ms(claims: Claims, name: str) -> int | None:
    seconds = claims.get(name)
    if seconds is None:
        return None
    if type(seconds) not in (int, float):
        raise InvalidToken(f"has no number in the claim {name!r}")
    return int(max(-_LATEST_SECONDS, min(seconds, _LATEST_SECONDS)) * 1000)


def _scopes(claims: Claims, name: str) -> list[str]:
    """As in Kafka, text is one scope even if it has spaces."""
    return [scope.strip() for scope in _listed(claims.get(name)) if isinstance(scope, str)]


def _listed(claim: Any) -> list[Any]:
    return claim if isinstance(claim, list) else [claim]
