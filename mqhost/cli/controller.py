"""`mqhost controller`."""

from argparse import Namespace

from mqhost.bus.messages.supervisor import SetControllerPaused
from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cli.target import session


def define(parser: Parser) -> None:
    parser.action("pause", pause, "Stop elections and every other change of metadata")
    parser.action("resume", resume, "Let the controller decide again")


def pause(arguments: Namespace) -> None:
    session(arguments).call(SetControllerPaused(True))
    note("Paused the controller. Produce and fetch go on, but no leader or ISR changes.")


def resume(arguments: Namespace) -> None:
    session(arguments).call(SetControllerPaused(False))
    note("Resumed the controller.")
