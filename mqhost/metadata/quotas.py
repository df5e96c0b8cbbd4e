"""Client quotas as the metadata stores them: whom each is for, and which values it may have (KIP-546).

A quota belongs to an *entity*: a user, a client id, both together, or an IP address. In place of a name,
None stands for the default, which covers everyone who has no quota under their own name. Each entity is one
node, with a value for each of its keys:

    /config/quotas/user=ada,client-id=<default>      {"producer_byte_rate": 1024.0}

Names in a path are percent-encoded, so no name can be taken for a separator or for the default.
"""

import sys
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import quote, unquote

from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import QUOTAS
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import did_you_mean

Entity = tuple[tuple[str, str | None], ...]  # Each part's type and name, with the user first.

USER, CLIENT_ID, IP = ENTITY_TYPES = ("user", "client-id", "ip")
PRODUCE, FETCH, REQUEST, MUTATION = CLIENT_KEYS = (
    "producer_byte_rate",
    "consumer_byte_rate",
    "request_percentage",
    "controller_mutation_rate",
)
CONNECTION = "connection_creation_rate"
KEYS = (*CLIENT_KEYS, CONNECTION)
MATCH_NAME, MATCH_DEFAULT, MATCH_ANY = range(3)  # The kinds of filter in DescribeClientQuotas.

_DEFAULT = "<default>"
_LARGEST_WHOLE_VALUE = {PRODUCE: 2**63, FETCH: 2**63, CONNECTION: 2**31 - 1}


def entity_of(names: Mapping[str, str | None]) -> Entity:
    return tuple(sorted(names.items(), key=lambda part: part[0], reverse=True))


def path_of(entity: Entity) -> str:
    parts = (f"{kind}={_DEFAULT if name is None else quote(name, safe=':')}" for kind, name in entity)
    return QUOTAS + ",".join(parts)


def stored_quotas(image: MetadataImage) -> dict[Entity, dict[str, float]]:
    return {_entity_at(path): values for path, values in image.children(QUOTAS).items()}


def _entity_at(path: str) -> Entity:
    parts = (part.split("=") for part in path.split(","))
    return tuple((kind, None if name == _DEFAULT else unquote(name)) for kind, name in parts)


def in_words(entity: Entity) -> str:
    parts = (f"the default {kind}" if name is None else f"{kind} {name!r}" for kind, name in entity)
    return " with ".join(parts)


def plain_number(value: float) -> int | float:
    """Every value travels as a float, but people write 1024 and not 1024.0."""
    return int(value) if float(value).is_integer() else value


def addresses_of(name: str) -> tuple[str, ...]:
    """As a socket reports them. Raises ValueError for any host name but localhost, as none is looked up."""
    return ("127.0.0.1", "::1") if name == "localhost" else (str(ip_address(name)),)


def check_entity(entity: Entity) -> None:
    names = dict(entity)
    if not names:
        raise invalid("A quota is for a user, a client id, both, or an IP address: name one.")
    for kind, name in entity:
        if kind not in ENTITY_TYPES:
            raise invalid(f"There is no entity type {kind[:100]!r}: use {', '.join(ENTITY_TYPES)}.")
        if name == "":
            raise invalid(f"The name of the {kind} is empty.")
    if IP in names and len(names) > 1:
        raise invalid("A quota for an IP address cannot also name a user or a client id.")
    if address := names.get(IP):
        try:
            addresses_of(address)
        except ValueError:
            raise invalid(f"{address[:100]!r} is not an IP address, and names are not looked up.") from None


def check_key(entity: Entity, key: str) -> None:
    known = (CONNECTION,) if IP in dict(entity) else CLIENT_KEYS
    if key not in known:
        advice = did_you_mean(key[:100], known, f"Use {', '.join(known)}.")
        raise invalid(
            f"There is no quota {key[:100]!r} for a{'n' * (len(known) == 1)} {entity[0][0]}. {advice}"
        )


def check_value(key: str, value: float) -> None:
    if not 0 < value <= sys.float_info.max:
        raise invalid(f"{key} must be a number above 0.")
    if key in _LARGEST_WHOLE_VALUE and (value > _LARGEST_WHOLE_VALUE[key] or value % 1 > 1e-6):
        raise invalid(f"{key} must be a whole number, up to {_LARGEST_WHOLE_VALUE[key]}.")


def invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
