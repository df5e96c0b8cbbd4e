"""Which cluster a command means."""

from __future__ import annotations

import os
from pathlib import Path

from mqhost.config.paths import absolute_path, data_dir_path

CONFIG_FILE_NAME = "mqhost.toml"
PROJECT_DATA_DIR_NAME = ".mqhost"


def find_config_file(start: str | os.PathLike[str] | None = None) -> Path | None:
    """The mqhost.toml in `start` (by default the working directory), or the nearest one above it."""
    directory = Path(os.path.realpath(absolute_path("The directory", start or ".")))
    for candidate in (directory, *directory.parents):
        if os.path.isfile(candidate / CONFIG_FILE_NAME):
            return candidate / CONFIG_FILE_NAME
    return None


def find_data_dir(option: str | os.PathLike[str] | None = None) -> Path:
    """The option, else MQHOST_DATA_DIR, else beside the nearest mqhost.toml, else the user's own.

    The path is absolute and need not exist.
    """
    if option:
        return Path(data_dir_path("--data-dir", option))
    if variable := os.environ.get("MQHOST_DATA_DIR"):
        return Path(data_dir_path("MQHOST_DATA_DIR", variable))
    if config_file := find_config_file():
        return Path(data_dir_path("the project's data directory", config_file.parent / PROJECT_DATA_DIR_NAME))
    import platformdirs

    return Path(
        data_dir_path("your default data directory", platformdirs.user_data_path("mqhost") / "default")
    )
