"""Telling whether a path still leads to the file or directory that it led to before."""

import os


class PinnedPath:
    """Keeps the file open for the life of the process, or a replacement could be given its inode number."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.status = os.fstat(os.open(path, os.O_RDONLY))

    def is_in_place(self) -> bool:
        """False once the file, or a directory above it, was deleted, moved or replaced."""
        return leads_to(self.path, self.status)


def leads_to(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except (FileNotFoundError, NotADirectoryError):
        return False
