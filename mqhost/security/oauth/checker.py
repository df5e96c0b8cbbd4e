"""One broker's check of OAuth tokens: which validator applies, and the identity provider's keys."""

import asyncio
import re
from http.client import HTTPException
from urllib.request import ProxyHandler, build_opener

import orjson

from mqhost.clock import Clock
from mqhost.metadata.image import MetadataImage
from mqhost.security.oauth import has_token_endpoint, token_endpoint
from mqhost.security.oauth.validators import InvalidToken, Key, UnknownKey, validate_signed, validate_unsigned

MAX_KEY_SET_BYTES = 1024 * 1024
_READ_TIMEOUT_SECONDS = 5
# Anyone can send a token with an unknown key, and must not make the broker flood the provider.
_SHORTEST_REFRESH_MS = 1000


class TokenChecker:
    def __init__(self, image: MetadataImage, clock: Clock) -> None:
        self._image = image
        self._clock = clock
        self._keys: list[Key] = []
        self._read_ms: int | None = None
        self._wants_keys = False
        self._failure = ""  # Of the latest reading.
        self._reading = asyncio.Lock()

    async def refresh(self) -> None:
        """Call this as a login begins. It reads the key set if that is due, so no timer is needed."""
        config = self._image.broker_config()
        url = config.sasl_oauthbearer_jwks_endpoint_url
        if not url or has_token_endpoint(self._image):
            return
        async with self._reading:
            interval_ms = config.sasl_oauthbearer_jwks_endpoint_refresh_ms
            if self._wants_keys:
                interval_ms = min(interval_ms, _SHORTEST_REFRESH_MS)
            if self._read_ms is not None and self._clock.liveness.now_ms() < self._read_ms + interval_ms:
                return
            try:
                self._keys = await asyncio.get_running_loop().run_in_executor(None, read_key_set, url)
                self._failure = ""
            except (OSError, ValueError, HTTPException) as error:  # The earlier keys stay in use.
                self._failure = str(error)
            self._read_ms, self._wants_keys = self._clock.liveness.now_ms(), bool(self._failure)

    def validate(self, token: str) -> tuple[str, int]:
        """The token's user, and the milliseconds that it has left. Raises `LoginRefused`."""
        config, now_ms = self._image.broker_config(), self._clock.wall_ms()
        if has_token_endpoint(self._image):
            own = token_endpoint(self._image)
            user, expires_ms = validate_signed(token, [own["key"]] if own else [], config, now_ms)
        elif config.sasl_oauthbearer_jwks_endpoint_url:
            try:
                user, expires_ms = validate_signed(token, self._keys, config, now_ms)
            except UnknownKey:
                self._wants_keys = True
                if self._failure:
                    raise InvalidToken(
                        f"cannot be checked, as sasl.oauthbearer.jwks.endpoint.url cannot be read "
                        f"({self._failure}); --oauth needs no identity provider"
                    ) from None
                raise
        else:
            user, expires_ms = validate_unsigned(token, config, now_ms)
        return user, expires_ms - now_ms


def read_key_set(url: str) -> list[Key]:
    """It blocks. Like Java, it takes no proxy from the environment, and passes over a URL's password."""
    url = re.sub(r"^(\w+://)[^/]*@", r"\1", url)  # urllib would quote it in an error, and so in an event.
    with build_opener(ProxyHandler({})).open(url, timeout=_READ_TIMEOUT_SECONDS) as source:
        content = source.read(MAX_KEY_SET_BYTES + 1)
    if len(content) > MAX_KEY_SET_BYTES:
        raise ValueError(f"it has more than {MAX_KEY_SET_BYTES} bytes")
    document = orjson.loads(content.decode("utf-8-sig"))
    if not isinstance(document, dict) or not isinstance(document.get("keys"), list):
        raise ValueError('it is not a key set, as it has no list "keys"')
    return [key for key in document["keys"] if isinstance(key, dict)]
