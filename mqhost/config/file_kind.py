"""What kind of file `--config-file` names."""

from enum import Enum, auto
from pathlib import Path


class FileKind(Enum):
    TOML = auto()
    COMPOSE = auto()
    PROPERTIES = auto()
    VARIABLES = auto()

    @classmethod
    def of(cls, path: Path) -> "FileKind":
        """By the last ending that is known, so `server.properties.example` and `.env.local` count too."""
        endings = reversed(path.name.lower().split("."))
        return next((_KINDS[ending] for ending in endings if ending in _KINDS), cls.TOML)


_KINDS = {
    "toml": FileKind.TOML,
    "yml": FileKind.COMPOSE,
    "yaml": FileKind.COMPOSE,
    "properties": FileKind.PROPERTIES,
    "env": FileKind.VARIABLES,
}
