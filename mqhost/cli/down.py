"""`mqhost down`."""

from argparse import Namespace

from mqhost.cli.output import note
from mqhost.cli.parser import Parser
from mqhost.cluster.launch import stop
from mqhost.cluster.purge import purge
from mqhost.cluster.session import Session
from mqhost.config.data_dir import find_data_dir


def define(parser: Parser) -> None:
    parser.runs(down, example="mqhost down\nmqhost down --purge")
    parser.add_switch("--purge", help="also delete the cluster's data")


def down(arguments: Namespace) -> None:
    data_dir = find_data_dir(arguments.data_dir)
    note("Stopped the cluster." if stop(Session(data_dir)) else f"No cluster is running on {data_dir}.")
    if arguments.purge:
        note(f"Deleted its data in {data_dir}." if purge(data_dir) else "There is no data to delete.")
