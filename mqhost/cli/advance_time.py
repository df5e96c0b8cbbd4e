"""`mqhost advance-time`."""

from argparse import ArgumentTypeError, Namespace

from mqhost.bus.messages.time import MAX_AHEAD_MS, AdvanceTime
from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cli.target import session
from mqhost.text import duration_text, parse_duration_ms


def define(parser: Parser) -> None:
    parser.runs(advance_time, example="mqhost advance-time 8d\nmqhost advance-time 1h30m")
    parser.add_argument(
        "duration", type=duration_ms, help="such as 90s or 8d; units are ms, s, m, h, d and w"
    )
    parser.add_switch("-y", "--yes", help="also age what earlier runs stored, which may delete it")
    parser.description = (
        "Act as if that long had passed, with connected members heartbeating and nobody writing. "
        "It returns once retention, compaction, expiry and transaction timeouts have caught up. "
        "Clients keep their own clocks, and a reset undoes it."
    )


def duration_ms(text: str) -> int:
    try:
        total_ms = parse_duration_ms(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    if not 0 < total_ms <= MAX_AHEAD_MS:
        raise ArgumentTypeError("time advances by at least 1 ms, and by at most 100 years")
    return total_ms


def advance_time(arguments: Namespace) -> None:
    ahead_ms = session(arguments).call(AdvanceTime(arguments.duration, arguments.yes), 600)
    note(f"Advanced time by {duration_text(arguments.duration)}. It is {duration_text(ahead_ms)} ahead.")
