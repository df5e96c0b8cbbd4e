"""`mqhost up`."""

from argparse import Namespace

from mqhost.cli.cluster_options import add_cluster_options
from mqhost.cli.parser import Parser
from mqhost.cluster.standby import Standby


def define(parser: Parser) -> None:
    parser.runs(
        up,
        example="mqhost up --topic orders:6\nmqhost up -d -n 5 --port 0 -c min.insync.replicas=2 --json",
        json=True,
    )
    add_cluster_options(parser)
    add = parser.add_argument
    add("--ephemeral", action="store_true", help="keep the data in a temporary directory, removed at the end")
    add(
        "-y",
        "--yes",
        action="store_true",
        help="undo lines taken out of mqhost.toml even if that deletes records",
    )
    add("-d", "--detach", action="store_true", help="return once it is ready, and leave it running")
    add("--no-dashboard", action="store_true", help="print events line by line instead")


def up(arguments: Namespace) -> None:
    standby = Standby()
    try:
        from mqhost.cli.up_steps import bring_up  # It loads while the controller does.

        bring_up(arguments, standby)
    finally:
        standby.dismiss()
