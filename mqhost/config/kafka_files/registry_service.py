"""The Schema Registry of a Compose file: Confluent's, or Karapace or Apicurio in its place."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mqhost.config.kafka_files.compose import Service
from mqhost.config.kafka_files.report import Report, listed

# These match the end of an image's name, so that a mirror's copy is recognised too.
_CONFLUENT = re.compile(r"(^|[/-])schema-registry(:|@|$)")  # Bitnami's too.
_KARAPACE = re.compile(r"(^|/)karapace(-registry)?(:|@|$)")
_APICURIO = re.compile(r"(^|/)apicurio-registry(-mem|-sql|-kafkasql)?(:|@|$)")

# The settings that a client of the registry would notice.
_LEVEL_VARIABLE = re.compile(r"SCHEMA_REGISTRY_(SCHEMA|AVRO)_COMPATIBILITY_LEVEL|KARAPACE_COMPATIBILITY")
_SECURITY_VARIABLE = re.compile(
    r"SCHEMA_REGISTRY_(AUTHENTICATION_METHOD|SSL_KEYSTORE_LOCATION)"
    r"|KARAPACE_(REGISTRY_AUTHFILE|SERVER_TLS_CERTFILE)"
)


class RegistryService(NamedTuple):
    service: Service
    host_ports: list[int]  # Empty if it publishes none. 0 stands for a free port.

    @property
    def compatibility_level(self) -> str | None:
        variables = self.service.environment.items()
        return next((text for name, text in variables if text and _LEVEL_VARIABLE.fullmatch(name)), None)


def find_registry_service(services: Iterable[Service], report: Report) -> RegistryService | None:
    found = [
        RegistryService(service, service.host_ports(port))
        for service in services
        if (port := _container_port(service)) is not None
    ]
    if not found:
        return None
    # Confluent's image also runs the console tools, in a service that publishes nothing.
    registry = next((each for each in found if each.host_ports), found[0])
    report.notices += [f"Service {registry.service.name}: {each}" for each in _differences(registry.service)]
    return registry


def _container_port(service: Service) -> int | None:
    """None if the service is no registry."""
    variables = service.environment
    if _KARAPACE.search(service.image):
        words = f"{service.entrypoint} {service.command}"
        is_registry = variables.get("KARAPACE_KARAPACE_REGISTRY", "").lower() == "true"
        is_rest_proxy = variables.get("KARAPACE_KARAPACE_REST", "").lower() == "true" or re.search(
            r"\brest\b|_rest_", words
        )
        return None if is_rest_proxy and not is_registry else _port(variables.get("KARAPACE_PORT", ""), 8081)
    if _APICURIO.search(service.image):
        return _port(variables.get("QUARKUS_HTTP_PORT", ""), 8080)
    if _CONFLUENT.search(service.image) or any(
        name.startswith("SCHEMA_REGISTRY_KAFKASTORE_") for name in variables
    ):
        return _port(variables.get("SCHEMA_REGISTRY_LISTENERS", ""), 8081)
    return None


def _port(text: str, default: int) -> int:
    """From a bare number, or from the first of a list of URLs."""
    found = re.search(r"(?:^|:)([0-9]{1,5})[\s/'\"]*(?:,|$)", text)
    return int(found[1]) if found else default


def _differences(service: Service) -> list[str]:
    differences = [*service.report.problems]
    if names := list(filter(_SECURITY_VARIABLE.fullmatch, service.environment)):
        differences.append(f"The registry has the brokers' logins and TLS, and not those of {listed(names)}.")
    if _APICURIO.search(service.image):
        differences.append(
            "Only Confluent's API is served, as under /apis/ccompat/v7, and not Apicurio's own."
        )
    return differences
