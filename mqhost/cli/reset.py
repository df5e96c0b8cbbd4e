"""`mqhost reset`."""

from argparse import Namespace

from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cli.target import session
from mqhost.cluster import launch


def define(parser: Parser) -> None:
    parser.runs(reset, example="mqhost reset")
    parser.description = (
        "Bring back the state just after start. Every record, group and transaction is deleted, "
        "including those of earlier runs, and each records_file is loaded again."
    )


def reset(arguments: Namespace) -> None:
    for warning in launch.reset(session(arguments)):
        note(warning)
    note("Reset the cluster.")
