"""`DATA/security/`: the cluster's keys and the owner's secret, which only the owner can read."""

import os
from pathlib import Path

from mqhost.layout import SECURITY_DIR


class SecurityDirectory:
    def __init__(self, storage_dir: str | os.PathLike[str]) -> None:
        self.path = Path(storage_dir, SECURITY_DIR)
        self.owner_secret = self.path / "owner-secret"
        self.ca_certificate = self.path / "ca.pem"
        self.ca_key = self.path / "ca-key.pem"
        self.oauth_key = self.path / "oauth-key.pem"  # Signs the token endpoint's tokens.
        # Each of these is a key followed by its certificate.
        self.broker_identity = self.path / "broker.pem"
        self.client_identity = self.path / "client.pem"

    def write(self, path: Path, content: bytes, mode: int = 0o600) -> None:
        """Replace a file whole. It has its mode from its first byte."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        unfinished = path.with_suffix(".new")
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
