"""`mqhost clear-records`."""

from argparse import Namespace

from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cluster.handle import Cluster


def define(parser: Parser) -> None:
    parser.runs(clear_records, example="mqhost clear-records")
    parser.description = (
        "Delete the records of every topic, also those that earlier runs stored. Topics, groups, "
        "offsets and schemas stay, so connected clients carry on."
    )


def clear_records(arguments: Namespace) -> None:
    Cluster.attach(arguments.data_dir).clear_records()
    note("Cleared the records of every topic.")
