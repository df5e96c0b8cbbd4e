"""Which cluster a command means: the one of `--data-dir`, or any Kafka that `-b` names."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from mqhost.cli.parser import Parser, UsageError

if TYPE_CHECKING:
    from mqhost.client.registry import Registry
    from mqhost.cluster.session import Session


def session(arguments: Namespace) -> Session:
    """A session with the running mqhost cluster. Raises NotRunningError if there is none."""
    from mqhost.cluster.session import Session

    return Session.attach(arguments.data_dir)


def client_settings(arguments: Namespace) -> dict[str, str]:
    """librdkafka settings, for a command that was defined with `kafka=True`."""
    overrides = dict(arguments.client_settings)
    if arguments.bootstrap_server is not None:
        return {"bootstrap.servers": arguments.bootstrap_server} | overrides
    if "bootstrap.servers" in overrides:
        return overrides
    return session(arguments).owner_settings() | overrides


def is_other_kafka(arguments: Namespace) -> bool:
    settings = dict(getattr(arguments, "client_settings", ()))
    return getattr(arguments, "bootstrap_server", None) is not None or "bootstrap.servers" in settings


def add_registry_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--registry", metavar="URL", help="use this Schema Registry instead; the URL may hold NAME:PASSWORD@")
    add("--registry-ca", metavar="FILE", help="trust these certificates for that registry")


def registry(arguments: Namespace) -> Registry:
    """The Schema Registry, for a command that was defined with `add_registry_options`."""
    from mqhost.client.registry import Registry

    if arguments.registry is not None:
        return Registry.at_url(arguments.registry, arguments.registry_ca)
    # The local registry's ids would name other schemas in another cluster's records.
    if is_other_kafka(arguments):
        raise UsageError("another cluster has its own Schema Registry: give its URL with --registry")
    return session(arguments).registry()
