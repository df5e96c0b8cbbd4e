"""Who may use the registry: no web page, and with `--user`, only those who know a password.

A page in the user's browser can send requests to loopback. Its browser then adds `Origin` or
`Sec-Fetch-Site`, which no registry client sends. A page can avoid both by pointing its own domain name at
127.0.0.1 (*DNS rebinding*), but then `Host` holds that name. So `Host` must be an address or a name of ours.
"""

import base64
import hashlib
import ipaddress
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import lru_cache

from mqhost.observe.events import Event, EventKind
from mqhost.schema_registry.errors import Code, Refusal, quoted
from mqhost.schema_registry.parsing import in_thread
from mqhost.security.credentials import Credential

CredentialsOf = Callable[[str], Awaitable[Mapping[str, Credential]]]


class Guard:
    def __init__(
        self,
        host_names: Collection[str],
        credentials_of: CredentialsOf | None,
        report: Callable[[Event], None],
    ) -> None:
        """Without `credentials_of`, nobody needs to log in."""
        self._host_names = frozenset(["localhost", *map(str.lower, host_names)])
        self._credentials_of = credentials_of
        self._report = report
        # Checking a password takes milliseconds on purpose, and every request brings one. So keep a quick
        # hash of each user's last good login, which holds until the user's credentials change.
        self._accepted: dict[str, bytes] = {}

    async def admit(self, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "").lower()
        if not _is_ours(host, self._host_names):
            raise self._forbid(
                f"its Host, {quoted(host)}, is not this registry's; use its address, or --advertise"
            )
        own_origins = (None, f"http://{host}", f"https://{host}")
        if headers.get("origin") not in own_origins or headers.get("sec-fetch-site", "").endswith("-site"):
            raise self._forbid("it came from a web page")
        if self._credentials_of and (cause := await self._why_not(self._credentials_of, headers)):
            self._report(
                Event(EventKind.LOGIN_FAILED, "A client failed to log in to the Schema Registry", cause)
            )
            raise Refusal(Code.UNAUTHORIZED, "Unauthorized")

    def _forbid(self, cause: str) -> Refusal:
        self._report(Event(EventKind.ACCESS_DENIED, "The Schema Registry refused a request", cause))
        return Refusal(Code.FORBIDDEN, f"The request was refused, because {cause}.")

    async def _why_not(self, credentials_of: CredentialsOf, headers: Mapping[str, str]) -> str | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return "it sent no Basic authentication; set basic.auth.user.info"
        try:
            name, _, password = base64.b64decode(token).partition(b":")
        except ValueError:
            return "its Authorization header is malformed"
        user = name.decode(errors="replace")
        credentials = await credentials_of(user)
        if not credentials:
            return f"there is no user {quoted(user)}"
        login = hashlib.sha256(repr(credentials).encode() + password).digest()
        if self._accepted.get(user) != login:
            if not await in_thread(
                lambda: any(each.matches(kind, password) for kind, each in credentials.items())
            ):
                return f"the password of user {quoted(user)} is wrong"
            self._accepted[user] = login
        return None


@lru_cache(maxsize=64)
def _is_ours(host_header: str, names: frozenset[str]) -> bool:
    name = host_header[1:].partition("]")[0] if host_header.startswith("[") else host_header.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.removesuffix(".") in names
    return True
