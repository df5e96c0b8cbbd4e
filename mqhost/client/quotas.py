"""Setting, listing and deleting client quotas. librdkafka cannot, so these go over our own connection."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from confluent_kafka import KafkaError

from mqhost.client import direct
from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.errors import ClientError, failure
from mqhost.config.listeners import DEFAULT_PORT
from mqhost.errors import ConfigError
from mqhost.metadata import quotas
from mqhost.metadata.quotas import CLIENT_ID, ENTITY_TYPES, IP, USER, Entity
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import alter_client_quotas as alter
from mqhost.protocol.messages.describe_client_quotas import DescribeClientQuotasRequest
from mqhost.protocol.schema import Request
from mqhost.protocol.wire import MalformedMessageError

DEFAULT = "<default>"  # In place of a name, as Kafka's own tool prints it.


@dataclass(frozen=True)
class QuotaInfo:
    """One quota, with the fields of `mqhost quota list --json`. A name may be `"<default>"`."""

    user: str | None
    client_id: str | None
    ip: str | None
    key: str
    value: float


def entity_for(user: str | None, client_id: str | None, ip: str | None) -> Entity:
    """Here None leaves that part out."""
    named = {
        kind: name for kind, name in zip(ENTITY_TYPES, (user, client_id, ip), strict=True) if name is not None
    }
    if not all(name.isprintable() for name in named.values()):
        raise ConfigError("The name in a quota must be printable text.")
    return quotas.entity_of({kind: None if name == DEFAULT else name for kind, name in named.items()})


def set_quotas(settings: Settings, entity: Entity, values: Mapping[str, float]) -> list[QuotaInfo]:
    """The entity's other quotas stay as they are."""
    _check(entity, values)
    if not values:
        raise ConfigError(f"Give a value for one of {', '.join(quotas.KEYS)}.")
    _alter(settings, entity, [alter.OpData(key=key, value=value) for key, value in values.items()], "set")
    return _described(entity, values)


def find_quotas(settings: Settings, entity: Entity = ()) -> list[QuotaInfo]:
    """Those of each entity that has all of these parts."""
    return [
        quota
        for stored, values in _stored(settings).items()
        if set(entity) <= set(stored)
        for quota in _described(stored, values)
    ]


def delete_quotas(settings: Settings, entity: Entity, keys: Collection[str] = ()) -> list[QuotaInfo]:
    """These quotas of exactly this entity, or all that it has. Returns those that existed."""
    _check(entity, dict.fromkeys(keys, 1))
    stored = _stored(settings).get(entity, {})
    doomed = {key: value for key, value in stored.items() if key in keys or not keys}
    _alter(settings, entity, [alter.OpData(key=key, remove=True) for key in doomed], "delete")
    return _described(entity, doomed)


def _check(entity: Entity, values: Mapping[str, float]) -> None:
    try:
        # Another Kafka may look a host's name up, so leave addresses to the cluster.
        quotas.check_entity(tuple((kind, name and "::1" if kind == IP else name) for kind, name in entity))
        for key, value in values.items():
            quotas.check_key(entity, key)
            quotas.check_value(key, value)
    except ApiError as error:
        raise ConfigError(str(error.message)) from None


def _described(entity: Entity, values: Mapping[str, float]) -> list[QuotaInfo]:
    name_of = {kind: DEFAULT if name is None else name for kind, name in entity}.get
    return [
        QuotaInfo(name_of(USER), name_of(CLIENT_ID), name_of(IP), key, quotas.plain_number(value))
        for key, value in sorted(values.items())
    ]


def _stored(settings: Settings) -> dict[Entity, dict[str, float]]:
    reply = _call(settings, DescribeClientQuotasRequest())
    _raise_if_refused("list the quotas", reply)
    stored = {}
    for entry in reply.entries or ():
        entity = quotas.entity_of({part.entity_type: part.entity_name for part in entry.entity})
        stored[entity] = {each.key: each.value for each in entry.values}
    return dict(sorted(stored.items(), key=lambda item: quotas.path_of(item[0])))


def _alter(settings: Settings, entity: Entity, operations: list[alter.OpData], verb: str) -> None:
    parts = [alter.RequestEntityData(entity_type=kind, entity_name=name) for kind, name in entity]
    request = alter.AlterClientQuotasRequest(entries=[alter.RequestEntryData(entity=parts, ops=operations)])
    for result in _call(settings, request).entries:
        _raise_if_refused(f"{verb} the quotas of {quotas.in_words(entity)}", result)


def _raise_if_refused(doing: str, result: Any) -> None:
    if result.error_code == ErrorCode.INVALID_REQUEST and result.error_message:
        raise ClientError(f"Cannot {doing}: {result.error_message}", "INVALID_REQUEST")
    if result.error_code:
        raise failure(doing, KafkaError(result.error_code))


def _call(settings: Settings, request: Request) -> Any:
    """Any broker answers these requests, and sending one twice does no harm."""
    direct.require_following(settings, "work on quotas")
    servers, cause = settings["bootstrap.servers"], ""
    for server in servers.replace(",", " ").split():
        try:
            address = urlsplit("//" + server.rpartition("://")[2])
            host, port = address.hostname or "localhost", address.port or DEFAULT_PORT
            with direct.open_connection((host, port), settings, TIMEOUT_SECONDS) as connection:
                direct.send(connection, request, 0)
                return direct.receive(connection, request, 0)
        except MalformedMessageError as error:
            raise ClientError(f"Cannot work on quotas: {error}.") from None
        except (OSError, ValueError) as error:
            cause = f": {error}"
    advice = "Check the address, security.protocol, and that the cluster is running."
    raise ClientError(f"Cannot reach Kafka at {servers}{cause}. {advice}", "_TRANSPORT")
