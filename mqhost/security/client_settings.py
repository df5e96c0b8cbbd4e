"""The librdkafka settings that reach a running cluster, for an app and for the cluster's owner."""

from collections.abc import Mapping

from mqhost.config.listeners import OWNER_LISTENER, join_address
from mqhost.errors import ConfigError
from mqhost.metadata.image import MetadataImage
from mqhost.security.credentials import credentials_of
from mqhost.security.directory import SecurityDirectory
from mqhost.security.setup import SETUP


def app_settings(
    image: MetadataImage, login: tuple[str, str] | None = None, listener: str | None = None
) -> dict[str, str]:
    """For the named listener, or the first. `login` is a user and a password, where the caller knows one."""
    protocols = _protocols(image)
    protocols.pop(OWNER_LISTENER, None)
    listener = listener.upper() if listener else next(iter(protocols))
    if listener not in protocols:
        raise ConfigError(f"There is no listener {listener!r}: choose from {', '.join(protocols)}.")
    protocol, config, directory = protocols[listener], image.broker_config(), _directory(image)
    settings = {"bootstrap.servers": _addresses(image, listener)}
    if protocol != "PLAINTEXT":
        settings["security.protocol"] = protocol
    if protocol.endswith("SSL"):
        if not config.ssl_keystore_location:
            settings["ssl.ca.location"] = str(directory.ca_certificate)
        if config.ssl_client_auth != "none" and not config.ssl_truststore_location:
            for name in ("ssl.certificate.location", "ssl.key.location"):
                settings[name] = str(directory.client_identity)
    if protocol.startswith("SASL"):
        # A user who was made through the API may have a credential for only one mechanism.
        own = {"PLAIN", *credentials_of(image, login[0])} if login else set()
        enabled = set(config.sasl_enabled_mechanisms)
        settings["sasl.mechanism"] = max(enabled & own or enabled)  # The strongest sorts last.
        if login:
            settings["sasl.username"], settings["sasl.password"] = login
    return settings


def registry_settings(url: str, settings: Mapping[str, str]) -> dict[str, str]:
    """For the Schema Registry, from `app_settings` for the first listener, whose security it shares."""
    found = {"url": url} | {name: value for name, value in settings.items() if name.startswith("ssl.")}
    if "sasl.username" in settings:
        found["basic.auth.user.info"] = f"{settings['sasl.username']}:{settings['sasl.password']}"
    return found


def owner_settings(image: MetadataImage) -> dict[str, str]:
    """For mqhost's own clients, which no login, certificate or ACL keeps out."""
    if OWNER_LISTENER not in _protocols(image):
        return app_settings(image)
    return {
        "bootstrap.servers": _addresses(image, OWNER_LISTENER),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "owner",
        "sasl.password": _directory(image).owner_secret.read_text(),
    }


def _protocols(image: MetadataImage) -> dict[str, str]:
    return {listener["name"]: listener["protocol"] for listener in image.nodes[SETUP]["listeners"]}


def _directory(image: MetadataImage) -> SecurityDirectory:
    return SecurityDirectory(image.nodes[SETUP]["storage_dir"])


def _addresses(image: MetadataImage, listener: str) -> str:
    endpoints = (broker.listeners.get(listener) for _, broker in sorted(image.brokers.items()))
    return ",".join(join_address(*endpoint) for endpoint in endpoints if endpoint)
