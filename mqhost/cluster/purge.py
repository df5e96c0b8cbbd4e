"""Deleting a stopped cluster's data, and nothing else that its directory may hold."""

import fcntl
import shutil
from contextlib import suppress
from pathlib import Path

from mqhost.errors import MqhostError
from mqhost.layout import FORMAT_FILE, GITIGNORE_FILE, GITIGNORE_TEXT, LOCK_FILE, is_cluster_data


def purge(data_dir: Path) -> bool:
    """False if the directory holds no cluster."""
    if not (data_dir / FORMAT_FILE).is_file():
        return False
    with open(data_dir / LOCK_FILE, "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MqhostError(f"A cluster is starting on {data_dir}. Try again once it is up.") from None
        for path in data_dir.iterdir():
            if is_cluster_data(path.name) and path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif is_cluster_data(path.name):
                path.unlink()
        gitignore = data_dir / GITIGNORE_FILE
        with suppress(FileNotFoundError):
            if gitignore.read_bytes() == GITIGNORE_TEXT.encode():  # One with other text is the user's own.
                gitignore.unlink()
        for name in (FORMAT_FILE, LOCK_FILE):  # Last, so that an interrupted purge can be run again.
            (data_dir / name).unlink(missing_ok=True)
    with suppress(OSError):
        data_dir.rmdir()
    return True
