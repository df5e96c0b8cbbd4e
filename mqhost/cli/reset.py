"""`mqhost reset`."""

from argparse import Namespace

from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cli.target import session
from mqhost.cluster import launch


def define(parser: Parser) -> None:
    parser.runs(reset, example="mqhost reset\nmqhost reset --yes")
    parser.add_switch("-y", "--yes", help="also delete what earlier runs stored")
    parser.description = (
        "Bring back the state just after start. Every record, group and transaction is deleted, "
        "and each records_file is loaded again. If earlier runs stored any of them, "
        "it only lists those, unless you give --yes."
    )


def reset(arguments: Namespace) -> None:
    for warning in launch.reset(session(arguments), force=arguments.yes):
        note(warning)
    note("Reset the cluster.")
