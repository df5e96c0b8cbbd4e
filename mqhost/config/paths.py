"""Paths that people give, made absolute, or refused with the reason why they cannot be used."""

import errno
import os

from mqhost.errors import ConfigError


def absolute_path(what: str, given: str | os.PathLike[str], start: str | os.PathLike[str] = "") -> str:
    """From `start`, or else the working directory, with `~` expanded. The path need not exist.

    `what` names the option or variable for a message.
    """
    path = os.fsdecode(given)
    if "\0" in path:
        raise ConfigError(f"Cannot use {path!r}: it holds a NUL character. Check {what}.")
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise ConfigError(
            f"Cannot use {path!a}: paths here cannot hold such characters. Check {what}."
        ) from None
    path = os.path.expanduser(path)
    if path.startswith("~") and not os.path.lexists(os.path.join(start, path.partition("/")[0])):
        raise ConfigError(f"Cannot use {path}: that home directory is unknown. Check {what}.")
    path = os.path.join(start, path)
    try:
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        raise ConfigError("The working directory has been deleted. Change to one that exists.") from None


def require_utf8(what: str, path: str) -> str:
    """For a path that is sent to the controller or stored, both of which happen as JSON."""
    try:
        path.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise ConfigError(f"Cannot use {shown} as {what}: the path is not UTF-8. Rename it.") from None
    return path


def data_dir_path(what: str, given: str | os.PathLike[str]) -> str:
    """The real path of a directory that exists, or that nothing in its path keeps from being made."""
    path = require_utf8(what, os.path.realpath(absolute_path(what, given)))
    try:
        os.stat(path + "/")  # The slash makes a file fail.
    except FileNotFoundError:
        pass
    except OSError as error:
        cause = "its symbolic links form a loop" if error.errno == errno.ELOOP else error.strerror
        raise ConfigError(f"Cannot use {path}: {cause}. Check {what}.") from None
    return path
