"""What the supervisor prepares before any broker starts: keys, users, and how to reach each listener."""

import os
import secrets
from collections.abc import Sequence

from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import ClusterSpec
from mqhost.config.listeners import OWNER_LISTENER, Listener
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import Changes
from mqhost.security.credentials import DIGESTS, USERS, credentials_of, new_user_node
from mqhost.security.directory import SecurityDirectory

SETUP = "/security/setup"


def prepare(
    storage_dir: str | os.PathLike[str],
    spec: ClusterSpec,
    image: MetadataImage,
    listeners: Sequence[Listener],
    needs_login: bool,
) -> Changes:
    """Write the files that one broker's listeners need, and return the metadata to store. It blocks.

    Raises ConfigError for a TLS file that cannot be used. An unchanged password keeps its hashes.
    """
    directory = SecurityDirectory(storage_dir)
    if any(each.name == OWNER_LISTENER for each in listeners) and not directory.owner_secret.exists():
        directory.write(directory.owner_secret, secrets.token_hex(32).encode())
    if hosts := [listener.advertised_host for listener in listeners if listener.uses_tls]:
        from mqhost.security.certificates import prepare_tls

        prepare_tls(directory, BrokerConfig.resolve(spec.config), hosts)
    changes: Changes = {
        USERS + user: new_user_node(password)
        for user, password in spec.users.items()
        if not _is_current(image, user, password)
    }
    setup = {
        "storage_dir": os.fspath(storage_dir),
        "listeners": [{"name": each.name, "protocol": each.security_protocol} for each in listeners],
        "has_users": needs_login,
    }
    return changes if image.nodes.get(SETUP) == setup else changes | {SETUP: setup}


def has_users(image: MetadataImage) -> bool:
    """Whether clients must log in. Forgetting --user at a restart must not open the cluster."""
    return bool(image.nodes.get(SETUP, {}).get("has_users"))


def _is_current(image: MetadataImage, user: str, password: str) -> bool:
    stored = credentials_of(image, user)
    return all(name in stored and stored[name].matches(name, password.encode()) for name in DIGESTS)
