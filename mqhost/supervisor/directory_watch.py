"""Noticing that a running cluster's own files were deleted, moved or replaced.

People run `rm -rf .mqhost` and rename projects, and systems clean their temporary directories. A cluster
that carried on would keep nothing, or hold its ports where no command can reach it. So the controller
checks these files at every tick and after every change of the metadata, and stops if one is gone.
Brokers check their own segments: see `disk/guarded_files.py`.
"""

import os

from mqhost.disk.pinned_path import leads_to


class DirectoryWatch:
    """It opens nothing, because closing a second descriptor of a database would drop SQLite's locks."""

    def __init__(self) -> None:
        self._stored: dict[str, os.stat_result] = {}
        self._others: dict[str, os.stat_result] = {}

    def add_storage(self, *paths: str) -> None:
        """Paths without which nothing that is written would be kept."""
        self._stored |= {path: os.stat(path) for path in paths}

    def add(self, *paths: str) -> None:
        """Paths by which commands and brokers reach the controller."""
        self._others |= {path: os.stat(path) for path in paths}

    def lost_storage(self) -> str | None:
        return _describe_loss(self._stored)

    def lost(self) -> str | None:
        """Words that say what is gone, or None if all is in place."""
        return self.lost_storage() or _describe_loss(self._others)


def _describe_loss(watched: dict[str, os.stat_result]) -> str | None:
    for path, status in watched.items():
        try:
            if not leads_to(path, status):
                return f"{path} was deleted, moved or replaced"
        except OSError as error:
            return f"{path} cannot be reached ({error.strerror})"
    return None
