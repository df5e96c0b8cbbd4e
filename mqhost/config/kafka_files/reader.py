"""Reading a Compose file, a server.properties or KAFKA_* lines."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from mqhost.config.cluster import ClusterSpec
from mqhost.config.file_kind import FileKind
from mqhost.config.kafka_files.assemble import assemble
from mqhost.config.kafka_files.compose import ComposeProject
from mqhost.config.kafka_files.formats import parse_properties, read_bytes, read_env_file
from mqhost.config.kafka_files.images import Node, node_from_variables
from mqhost.config.kafka_files.report import Report
from mqhost.config.kafka_files.services import KafkaServices, find_kafka_services
from mqhost.errors import ConfigError
from mqhost.text import safe_text

# An app's own file would otherwise start a default cluster, as if it had been understood.
_CLIENT_SETTINGS = ("bootstrap.servers", "brokers", "broker", "url")
_BROKER_SETTINGS = (
    "listeners",
    "advertised.listeners",
    "broker.id",
    "node.id",
    "zookeeper.connect",
    "log.dirs",
)


def read_kafka_file(path: Path, given: ClusterSpec | None = None) -> ClusterSpec:
    """`path` is absolute, and `given` is what flags or arguments will lay over the result.

    Raises one ConfigError with every cause.
    """
    report = Report()
    kind = FileKind.of(path)
    if kind is FileKind.COMPOSE:
        services = find_kafka_services(ComposeProject(path, os.environ, report), report)
    else:
        services = KafkaServices([_one_broker(path, kind)], {}, None)
    spec = ClusterSpec()
    if services.brokers:
        spec = assemble(services.brokers, services.scripts, path.parent, given or ClusterSpec(), report)
    if services.schema_registry_port is not None:
        spec = replace(
            spec,
            schema_registry=True,
            schema_registry_port=services.schema_registry_port,
            schema_compatibility=services.schema_compatibility,
        )
        if _first_listener_is_secured(spec):
            report.notices.append(
                "The Schema Registry asks for the same login and TLS as the brokers: see `mqhost env`."
            )
    report.raise_problems()
    notices = tuple(dict.fromkeys(map(safe_text, report.notices)))
    return replace(spec, notices=notices, no_effect=tuple(report.no_effect))


def _first_listener_is_secured(spec: ClusterSpec) -> bool:
    name = spec.config.get("listeners", "").partition(":")[0]
    protocols = spec.config.get("listener.security.protocol.map", "").split(",")
    return bool(name) and f"{name}:PLAINTEXT" not in protocols


def _one_broker(path: Path, kind: FileKind) -> Node:
    if kind is FileKind.PROPERTIES:
        node = Node(
            path.name, {name: text for name, text in parse_properties(read_bytes(path)).items() if name}
        )
    else:
        node = node_from_variables(path.name, read_env_file(path, os.environ), image=None)
    if not node.settings:
        raise ConfigError(
            f"It has no {'setting' if kind is FileKind.PROPERTIES else 'KAFKA_* line'} for a broker."
        )
    if not node.is_broker:
        raise ConfigError("It describes a controller, which mqhost runs itself: give a broker's file.")
    names = node.settings.keys()
    if names & set(_CLIENT_SETTINGS) and not names & set(_BROKER_SETTINGS):
        raise ConfigError("It has a client's settings, which say where Kafka is: give a broker's file.")
    return node
