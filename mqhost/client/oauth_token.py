"""The OAuth token with which a connection of our own logs in, got as librdkafka would get it."""

import base64
import ssl
from http.client import HTTPException
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import orjson

from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.errors import ClientError
from mqhost.real_time import real_seconds

_ASKED_WITH = [f"sasl.oauthbearer.{n}" for n in ("token.endpoint.url", "client.id", "client.secret", "scope")]
_MAX_REPLY_BYTES = 1024 * 1024
# One command opens many connections, and identity providers limit how often they are asked.
_KEPT_SECONDS = 30

_tokens: dict[tuple[str, ...], tuple[str, float]] = {}  # Each with the time until which it is used.


def first_message(settings: Settings) -> str:
    """The whole of an OAUTHBEARER login (RFC 7628)."""
    key = tuple(str(settings.get(name, "")) for name in _ASKED_WITH)
    token, until_seconds = _tokens.get(key, ("", 0.0))
    if not token or real_seconds() >= until_seconds:
        token, lifetime_seconds = _ask_endpoint(settings, *key)
        _tokens[key] = token, real_seconds() + min(_KEPT_SECONDS, lifetime_seconds / 2)
    extensions = filter(None, map(str.strip, settings.get("sasl.oauthbearer.extensions", "").split(",")))
    return "\1".join(["n,,", f"auth=Bearer {token}", *extensions, "\1"])


def forget_tokens() -> None:
    _tokens.clear()


def _ask_endpoint(settings: Settings, url: str, client_id: str, secret: str, scope: str) -> tuple[str, float]:
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    login = base64.b64encode(f"{client_id}:{secret}".encode()).decode()
    try:
        request = Request(url, urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {login}")
        file, text = settings.get("https.ca.location"), settings.get("https.ca.pem")
        context = ssl.create_default_context(cafile=file, cadata=text) if request.type == "https" else None
        with urlopen(request, timeout=TIMEOUT_SECONDS, context=context) as source:
            reply = orjson.loads(source.read(_MAX_REPLY_BYTES))
        return str(reply["access_token"]), float(reply.get("expires_in", 0))
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        # A message about the address could quote a password in it.
        cause = error if isinstance(error, OSError) and "@" not in url else "it gave none"
        raise ClientError(
            f"Cannot get a token from sasl.oauthbearer.token.endpoint.url: {cause}. "
            "Check that address, and the client's id and secret."
        ) from None
