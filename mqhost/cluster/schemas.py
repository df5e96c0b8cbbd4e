"""`Cluster`'s calls that use the Schema Registry."""

import os
from collections.abc import Callable, Mapping

from mqhost.client.registry import Link
from mqhost.client.schema_files import read_schema_file
from mqhost.client.serdes import Encoder
from mqhost.cluster import arguments
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError


def encoder_for(
    session: Session, subject: str | None, message: str | None = None
) -> Callable[[object], object]:
    """With no subject, a value stays as it is. So does None, which serializers send as null."""
    if subject is None:
        if message is not None:
            raise ConfigError("message= chooses among the messages of a schema: give schema= too.")
        return lambda value: value
    arguments.expect("message", message, str | None, "a Protobuf message's name")
    encoder = Encoder.for_subject(session.registry(), _subject(subject), message)
    return lambda value: None if value is None else encoder.encode(value)


def register(
    session: Session, subject: str, file: str | os.PathLike[str], references: Mapping[str, str] | None
) -> int:
    arguments.expect("references", references, Mapping | None, 'a dict, such as {"shop.Money": "money"}')
    schema, registry = read_schema_file(arguments.path("A schema's file", file)), session.registry()
    links = tuple(
        Link(str(name), source, registry.entry(_subject(source)).version)
        for name, source in (references or {}).items()
    )
    return registry.register(_subject(subject), schema._replace(references=links))


def _subject(name: str) -> str:
    return arguments.expect("A subject", name, str, 'a name, such as "orders-value"')
