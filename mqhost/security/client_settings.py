"""The librdkafka settings that reach a cluster, for an app and for the cluster's owner."""

import os
from collections.abc import Sequence

from mqhost.config.broker import BrokerConfig
from mqhost.config.listeners import OWNER_LISTENER, Listener
from mqhost.security.directory import SecurityDirectory


def app_settings(
    listeners: Sequence[Listener],
    config: BrokerConfig,
    data_dir: str | os.PathLike[str],
    login: tuple[str, str] | None = None,
) -> dict[str, str]:
    """For one listener, given as each broker has it. `login` is a user and a password, where known."""
    listener, directory = listeners[0], SecurityDirectory(data_dir)
    settings = {"bootstrap.servers": ",".join(each.address for each in listeners)}
    if listener.security_protocol != "PLAINTEXT":
        settings["security.protocol"] = listener.security_protocol
    if listener.uses_tls and not config.ssl_keystore_location:
        settings["ssl.ca.location"] = str(directory.ca_certificate)
    if listener.uses_tls and config.ssl_client_auth != "none" and not config.ssl_truststore_location:
        settings["ssl.certificate.location"] = settings["ssl.key.location"] = str(directory.client_identity)
    if listener.needs_login:
        settings["sasl.mechanism"] = max(config.sasl_enabled_mechanisms)  # The strongest sorts last.
        if login:
            settings["sasl.username"], settings["sasl.password"] = login
    return settings


def owner_settings(brokers: Sequence[Sequence[Listener]], data_dir: str | os.PathLike[str]) -> dict[str, str]:
    """For mqhost's own clients, given every broker's listeners."""
    own = [listener for listeners in brokers for listener in listeners if listener.name == OWNER_LISTENER]
    if not own:
        return {"bootstrap.servers": ",".join(listeners[0].address for listeners in brokers)}
    return {
        "bootstrap.servers": ",".join(listener.address for listener in own),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "owner",
        "sasl.password": SecurityDirectory(data_dir).owner_secret.read_text(),
    }
