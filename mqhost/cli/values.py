"""Options that several of the data commands share."""

import os
import re
from argparse import ArgumentTypeError, Namespace

from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.client.positions import Position, parse_position
from mqhost.errors import ConfigError

POSITIONS = "start, end, an offset N, -N from the end, or @TIME"

_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}


def position(text: str) -> Position:
    try:
        return parse_position(text)
    except ConfigError as error:
        raise ArgumentTypeError(str(error)) from None


def group_name(text: str) -> str:
    """Refuse an empty name, so that `-g "$UNSET"` does not silently read without a group."""
    if not text:
        raise ArgumentTypeError("a group's name cannot be empty")
    return text


def escaped_bytes(text: str) -> bytes:
    r"""An argument's own bytes, with \n, \r, \t, \0 and \\ read as in C."""
    return re.sub(rb"\\([nrt0\\])", lambda found: _ESCAPES[found[1]], os.fsencode(text))


def add_partitions_option(parser: Parser) -> None:
    parser.add_argument(
        "-p",
        "--partition",
        dest="partitions",
        action="extend",
        type=lambda text: map(integer(0), text.split(",")),
        default=[],
        metavar="N[,N]",
        help="only these partitions",
    )


def changed_settings(arguments: Namespace) -> dict[str, str | None]:
    """From `--config` and `--unset`. None brings back the default."""
    changes: dict[str, str | None] = dict(arguments.config)
    if both := changes.keys() & arguments.unset:
        raise UsageError(f"{min(both)} is both set and unset")
    changes |= dict.fromkeys(arguments.unset)
    if not changes:
        raise UsageError("give a setting to change with -c KEY=VALUE, or --unset KEY")
    return changes
