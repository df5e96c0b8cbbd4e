"""`DATA/security/`: the cluster's keys and the owner's secret, which only the owner can read."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from mqhost.config.broker import BrokerConfig
from mqhost.config.listeners import OWNER_LISTENER, Listener


class SecurityDirectory:
    def __init__(self, data_dir: str | os.PathLike[str]) -> None:
        self.path = Path(data_dir, "security")
        self.owner_secret = self.path / "owner-secret"
        self.ca_certificate = self.path / "ca.pem"
        self.ca_key = self.path / "ca-key.pem"
        # Each of these is a key followed by its certificate.
        self.broker_identity = self.path / "broker.pem"
        self.client_identity = self.path / "client.pem"

    def prepare(self, config: BrokerConfig, listeners: Iterable[Listener]) -> None:
        """Make what these listeners need, before any broker starts. Raises ConfigError for a bad TLS file."""
        listeners = list(listeners)
        if any(listener.name == OWNER_LISTENER for listener in listeners):
            self.write(self.owner_secret, secrets.token_hex(32).encode())
        if hosts := [listener.advertised_host for listener in listeners if listener.uses_tls]:
            from mqhost.security.certificates import prepare_tls

            prepare_tls(self, config, hosts)

    def write(self, path: Path, content: bytes, mode: int = 0o600) -> None:
        """Replace a file whole. At no moment can anyone else read it."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        unfinished = path.with_suffix(".new")
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
