"""The librdkafka settings that reach a running cluster, for an app and for the cluster's owner."""

from collections.abc import Mapping

from mqhost.config.listeners import CONTAINER_LISTENER, OWNER_LISTENER, join_address
from mqhost.errors import ConfigError
from mqhost.metadata.image import MetadataImage
from mqhost.security.client_formats import CLIENT_ID, CLIENT_SECRET, TOKEN_URL
from mqhost.security.credentials import credentials_of
from mqhost.security.directory import SecurityDirectory
from mqhost.security.oauth import token_endpoint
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
        settings |= _login_settings(image, login, listener)
    return settings


def _login_settings(image: MetadataImage, login: tuple[str, str] | None, listener: str) -> dict[str, str]:
    config = image.broker_config()
    if endpoint := token_endpoint(image):
        url = endpoint["container_url" if listener == CONTAINER_LISTENER else "url"]
        settings = {"sasl.mechanism": "OAUTHBEARER", TOKEN_URL: url, "sasl.oauthbearer.method": "oidc"}
        return settings | dict(zip((CLIENT_ID, CLIENT_SECRET), login or (), strict=False))
    enabled = set(config.sasl_enabled_mechanisms)
    if enabled == {"OAUTHBEARER"}:  # Only its own identity provider knows how the app gets a token.
        return {"sasl.mechanism": "OAUTHBEARER"}
    enabled.discard("OAUTHBEARER")
    # A user who was made through the API may have a credential for only one mechanism.
    own = {"PLAIN", *credentials_of(image, login[0])} if login else set()
    settings = {"sasl.mechanism": max(enabled & own or enabled)}  # The strongest sorts last.
    return settings | dict(zip(("sasl.username", "sasl.password"), login or (), strict=False))


def registry_settings(url: str, settings: Mapping[str, str]) -> dict[str, str]:
    """For the Schema Registry, from `app_settings` for the first listener, whose security it shares."""
    found = {"url": url} | {name: value for name, value in settings.items() if name.startswith("ssl.")}
    for user, password in (("sasl.username", "sasl.password"), (CLIENT_ID, CLIENT_SECRET)):
        if user in settings:
            found["basic.auth.user.info"] = f"{settings[user]}:{settings[password]}"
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
